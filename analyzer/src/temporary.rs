//! Temporary files and folders that are removed however the process ends.
//!
//! Destructors do not run when a signal kills the process or a panic aborts it. Every temporary
//! path is therefore also in a global list, which a signal thread and a panic hook clear. Both keep
//! the list locked until the process is dead, so that no other thread can create more.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::{io, mem, panic};

type PathRegistry = BTreeMap<PathBuf, PathKind>;

/// Code that holds this lock must not panic, because the panic hook takes it.
static PATHS: Mutex<PathRegistry> = Mutex::new(BTreeMap::new());
static INSTALL_HANDLERS: OnceLock<fn()> = OnceLock::new();

#[derive(Clone, Copy)]
enum PathKind {
    File,
    Folder,
}

/// A file or a folder that is removed unless it is renamed or kept.
pub struct TemporaryPath {
    path: PathBuf,
}

impl TemporaryPath {
    /// Creates a hidden file in `folder`, and the folder if it is missing.
    pub fn file_in(folder: &Path) -> io::Result<(File, TemporaryPath)> {
        let mut paths = lock_to_add();
        fs::create_dir_all(folder)?;
        // The file gets the usual permissions, whereas `tempfile_in` would make it private.
        let made = tempfile::Builder::new()
            .prefix(".tacho-")
            .make_in(folder, |path| File::create_new(path));
        let (file, path) = made?.keep()?;
        Ok((file, TemporaryPath::add(&mut paths, path, PathKind::File)))
    }

    pub fn folder_in(parent: &Path) -> io::Result<TemporaryPath> {
        let mut paths = lock_to_add();
        let path = tempfile::tempdir_in(parent)?.keep();
        Ok(TemporaryPath::add(&mut paths, path, PathKind::Folder))
    }

    /// Registers a file that another program is about to write.
    pub fn file_at(path: PathBuf) -> TemporaryPath {
        TemporaryPath::add(&mut lock_to_add(), path, PathKind::File)
    }

    fn add(paths: &mut PathRegistry, path: PathBuf, kind: PathKind) -> TemporaryPath {
        paths.insert(path.clone(), kind);
        TemporaryPath { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn rename_to(self, destination: &Path) -> io::Result<()> {
        uninterrupted(|| fs::rename(&self.path, destination))?;
        self.keep();
        Ok(())
    }

    pub fn keep(self) {
        lock().remove(&self.path);
    }
}

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        let mut paths = lock();
        if let Some(kind) = paths.remove(&self.path) {
            remove(&self.path, kind);
        }
    }
}

/// Delays the clean-up after a signal until `work` is done. The work must be brief, and must not
/// create or drop a [`TemporaryPath`].
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _paths = lock();
    work()
}

fn lock() -> MutexGuard<'static, PathRegistry> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Registers a function that installs the clean-up handlers. It runs just before the first temporary
/// path is created, so a command that writes no file keeps the default signal actions.
pub fn before_first_use(install_handlers: fn()) {
    INSTALL_HANDLERS.get_or_init(|| install_handlers);
}

fn lock_to_add() -> MutexGuard<'static, PathRegistry> {
    static INSTALLED: Once = Once::new();
    if let Some(install_handlers) = INSTALL_HANDLERS.get() {
        INSTALLED.call_once(install_handlers);
    }
    lock()
}

pub fn install_panic_hook() {
    let print_message = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        print_message(info);
        remove_all_before_exit();
    }));
}

/// Removes every temporary path, and blocks any thread that tries to create another.
pub fn remove_all_before_exit() {
    let paths = lock();
    paths.iter().for_each(|(path, &kind)| remove(path, kind));
    mem::forget(paths);
}

/// Errors are ignored: the process is ending, or has a more important error to report.
fn remove(path: &Path, kind: PathKind) {
    const MAX_ATTEMPTS: usize = 10;
    match kind {
        PathKind::File => drop(fs::remove_file(path)),
        // Another thread or gnuplot may add a file to the folder while it is being emptied.
        PathKind::Folder => drop((0..MAX_ATTEMPTS).any(|_| fs::remove_dir_all(path).is_ok())),
    }
}

#[cfg(test)]
mod tests {
    use std::{env, process};

    use super::*;

    /// Tests are built to unwind, so a child process stands in for a release build: it exits right
    /// after the panic hook, before any `TemporaryPath` is dropped.
    #[test]
    #[allow(clippy::exit)]
    fn a_panic_that_runs_no_destructor_leaves_nothing() {
        const FOLDER: &str = "TACHO_TEST_PANIC_IN";
        const STATUS: i32 = 42;
        if let Some(folder) = env::var_os(FOLDER) {
            install_panic_hook();
            let _file = TemporaryPath::file_in(folder.as_ref()).unwrap();
            let inner = TemporaryPath::folder_in(folder.as_ref()).unwrap();
            fs::write(inner.path().join("part"), "data").unwrap();
            let _ = panic::catch_unwind(|| panic!("on purpose"));
            process::exit(STATUS);
        }
        let folder = tempfile::tempdir().unwrap();
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.arg("a_panic_that_runs_no_destructor_leaves_nothing").env(FOLDER, folder.path());
        assert_eq!(child.output().unwrap().status.code(), Some(STATUS));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
