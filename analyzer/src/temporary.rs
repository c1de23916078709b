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

type Paths = BTreeMap<PathBuf, Kind>;

/// Code that holds this lock must not panic, because the panic hook takes it.
static PATHS: Mutex<Paths> = Mutex::new(BTreeMap::new());
static INSTALL_HANDLERS: OnceLock<fn()> = OnceLock::new();

#[derive(Clone, Copy)]
enum Kind {
    File,
    Folder,
}

/// A file or a folder that is removed unless it is renamed or kept.
pub struct Temporary {
    path: PathBuf,
}

impl Temporary {
    /// Creates a hidden file in `folder`, and the folder if it is missing.
    pub fn file_in(folder: &Path) -> io::Result<(File, Temporary)> {
        let mut paths = lock_to_add();
        fs::create_dir_all(folder)?;
        // The file gets the usual permissions, whereas `tempfile_in` would make it private.
        let made = tempfile::Builder::new()
            .prefix(".tacho-")
            .make_in(folder, |path| File::create_new(path));
        let (file, path) = made?.keep()?;
        Ok((file, Temporary::add(&mut paths, path, Kind::File)))
    }

    pub fn folder_in(parent: &Path) -> io::Result<Temporary> {
        let mut paths = lock_to_add();
        let path = tempfile::tempdir_in(parent)?.keep();
        Ok(Temporary::add(&mut paths, path, Kind::Folder))
    }

    /// Takes charge of a file that another program is about to write.
    pub fn file_at(path: PathBuf) -> Temporary {
        Temporary::add(&mut lock_to_add(), path, Kind::File)
    }

    fn add(paths: &mut Paths, path: PathBuf, kind: Kind) -> Temporary {
        paths.insert(path.clone(), kind);
        Temporary { path }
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

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut paths = lock();
        if let Some(kind) = paths.remove(&self.path) {
            remove(&self.path, kind);
        }
    }
}

/// Delays the clean-up after a signal until `work` is done. The work must be brief, and must not
/// create or drop a [`Temporary`].
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _paths = lock();
    work()
}

fn lock() -> MutexGuard<'static, Paths> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Registers a function that installs the clean-up handlers. It runs just before the first temporary
/// path is created, so a command that writes no file keeps the default signal actions.
pub fn before_first_use(install_handlers: fn()) {
    INSTALL_HANDLERS.get_or_init(|| install_handlers);
}

fn lock_to_add() -> MutexGuard<'static, Paths> {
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
fn remove(path: &Path, kind: Kind) {
    const ATTEMPTS: usize = 10;
    match kind {
        Kind::File => drop(fs::remove_file(path)),
        // Another thread or gnuplot may add a file to the folder while it is being emptied.
        Kind::Folder => drop((0..ATTEMPTS).any(|_| fs::remove_dir_all(path).is_ok())),
    }
}

#[cfg(test)]
mod tests {
    use std::{env, process};

    use super::*;

    /// Tests are built to unwind, so a child process stands in for a release build: it exits right
    /// after the panic hook, before any `Temporary` is dropped.
    #[test]
    #[allow(clippy::exit)]
    fn a_panic_that_runs_no_destructor_leaves_nothing() {
        const FOLDER: &str = "TACHO_TEST_PANIC_IN";
        const STATUS: i32 = 42;
        if let Some(folder) = env::var_os(FOLDER) {
            install_panic_hook();
            let _file = Temporary::file_in(folder.as_ref()).unwrap();
            let inner = Temporary::folder_in(folder.as_ref()).unwrap();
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
