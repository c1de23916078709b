//! The two files that the command needs: the library to preload, and the ring.
//!
//! The dynamic loader prints an error whenever it cannot load a preloaded library. The library must
//! therefore stay readable after the recorder has exited, and after the command has changed its
//! user. It is never removed, and its name depends on its contents, so all recordings share it.

use std::env;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::ring::RING_BYTES;
use crate::os;
use crate::sources::temporary::{TemporaryPath, is_public, may_change_user};

/// This is empty if the library does not support the architecture.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// Returns the path of the library. The error is the reason for the user.
pub fn install_library(is_streamed: bool) -> Result<PathBuf, String> {
    if LIBRARY.is_empty() {
        return Err("this works only on x86-64, aarch64 and armv7".to_owned());
    }
    // A logout may empty /dev/shm, but a streamed recording must leave the board's flash alone.
    let usual = if is_streamed { ["/dev/shm", "/tmp"] } else { ["/tmp", "/dev/shm"] };
    let mut failures = String::new();
    for folder in folders(usual) {
        match install_library_in(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures += &format!("; {}: {error}", folder.display()),
        }
    }
    Err(format!(
        "no folder can hold the library to preload{failures}. Set TMPDIR to a writable folder \
         that is not mounted noexec"
    ))
}

/// Creates an empty ring. The error is the reason for the user.
pub fn create_ring() -> Result<(TemporaryPath, File), String> {
    let mut failures = String::new();
    // On a disk, the ring's pages would be written back again and again.
    for folder in folders(["/dev/shm", "/tmp"]) {
        match create_ring_in(&folder) {
            Ok(ring) => return Ok(ring),
            Err(error) => failures += &format!("; {}: {error}", folder.display()),
        }
    }
    Err(format!(
        "no folder can hold the ring of calls{failures}. Set TMPDIR to a folder with 1 MiB free"
    ))
}

/// `$TMPDIR` comes last, because it is often removed while the command's descendants still run.
fn folders(usual: [&str; 2]) -> Vec<PathBuf> {
    let all = usual.map(PathBuf::from).into_iter().chain(env::var_os("TMPDIR").map(PathBuf::from));
    all.filter_map(|folder| fs::canonicalize(folder).ok()).collect()
}

fn install_library_in(parent: &Path) -> io::Result<PathBuf> {
    let refuse = |reason: &'static str| Err(io::Error::other(reason));
    if parent.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return refuse("LD_PRELOAD cannot name a path with a space, a colon or a dollar sign");
    }
    if may_change_user() && !is_public(parent) {
        return refuse("a command that changes its user could not reach it");
    }
    if !parent.ancestors().all(|folder| fs::metadata(folder).is_ok_and(protects_our_files)) {
        return refuse("other users could replace the library");
    }
    let user = rustix::process::geteuid().as_raw();
    // The leading dot protects the folder from a command's `rm -r /tmp/*`.
    let folder = parent.join(format!(".tacho-record-{user}"));
    match DirBuilder::new().mode(0o755).create(&folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return refuse("other users could replace the library");
    }
    if found.mode() & 0o777 != 0o755 {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    }

    let mut hasher = DefaultHasher::new();
    hasher.write(LIBRARY);
    let path = folder.join(format!("libtacho-npu-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|contents| contents == LIBRARY) {
        // Another recorder's command may be loading the library, so it must appear whole.
        let partial = folder.join(format!("{:016x}.part", os::random_u64()));
        fs::write(&partial, LIBRARY)
            .and_then(|()| fs::set_permissions(&partial, Permissions::from_mode(0o644)))
            .and_then(|()| fs::rename(&partial, &path))
            .inspect_err(|_| _ = fs::remove_file(&partial))?;
    }
    if !os::file_system::can_map_as_code(&File::open(&path)?) {
        return refuse("code cannot be run from it");
    }
    Ok(path)
}

/// Whether only we and root can rename or remove our files in a folder.
fn protects_our_files(folder: Metadata) -> bool {
    /// In a user namespace, the real root's folders appear to belong to this user.
    const UNMAPPED_USER: u32 = 65_534;
    let is_sticky = folder.mode() & 0o1000 != 0;
    let owners = [0, UNMAPPED_USER, rustix::process::geteuid().as_raw()];
    owners.contains(&folder.uid()) && (is_sticky || folder.mode() & 0o022 == 0)
}

fn create_ring_in(folder: &Path) -> io::Result<(TemporaryPath, File)> {
    // A write beyond this limit would raise SIGXFSZ.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|bytes| bytes < RING_BYTES as u64) {
        return Err(io::Error::other("`ulimit -f` is too low"));
    }
    let (temporary, mut file) = TemporaryPath::create(folder, "tacho-npu", 0o666)?;
    // Writing to a hole on a full disk would kill the command with SIGBUS.
    for start in (0..RING_BYTES).step_by(4096) {
        file.write_all(&[0; 4096][..4096.min(RING_BYTES - start)])?;
    }
    let reader = File::open(&temporary.path)?;
    Ok((temporary, reader))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn public_folder() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        folder
    }

    #[test]
    fn a_damaged_library_is_replaced() {
        let parent = public_folder();
        let path = install_library_in(parent.path()).unwrap();
        fs::write(&path, "damaged").unwrap();
        assert_eq!(install_library_in(parent.path()).unwrap(), path);
        assert_eq!(fs::read(&path).unwrap(), LIBRARY);
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn a_folder_that_others_can_change_is_refused() {
        let parent = public_folder();
        let is_refused = || {
            install_library_in(parent.path()).is_err_and(|it| it.to_string().contains("replace"))
        };
        let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        let folder = install_library_in(parent.path()).unwrap().parent().unwrap().to_owned();
        set_mode(parent.path(), 0o777).unwrap();
        assert!(is_refused());
        set_mode(parent.path(), 0o1777).unwrap();
        assert!(!is_refused());
        set_mode(&folder, 0o775).unwrap();
        assert!(is_refused());
        set_mode(&folder, 0o755).unwrap();
        fs::rename(&folder, parent.path().join("elsewhere")).unwrap();
        symlink("elsewhere", &folder).unwrap();
        assert!(is_refused());
    }
}
