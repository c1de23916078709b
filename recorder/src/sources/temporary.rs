//! Where to put the files that a launched command writes for the recorder, so that its writes do
//! not fail.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::os;

/// This much free space holds a burst of several hundred thousand markers.
const SUFFICIENT_FREE_BYTES: u64 = 8 << 20;

/// The folders to try for markers, best first: by whether the command can reach them, then by free
/// space up to [`SUFFICIENT_FREE_BYTES`], then in the usual order.
pub fn folders(is_streamed: bool) -> Vec<PathBuf> {
    // `/tmp` is on flash on many boards, which a recording that is streamed must leave alone.
    let usual = if is_streamed { ["/dev/shm", "/tmp"] } else { ["/tmp", "/dev/shm"] };
    let named = env::var_os("TMPDIR").and_then(|folder| fs::canonicalize(folder).ok());
    let mut folders: Vec<_> = named.into_iter().chain(usual.map(PathBuf::from)).collect();
    folders.sort_by_cached_key(|folder| {
        let free =
            rustix::fs::statvfs(folder).map_or(0, |fs| fs.f_bavail.saturating_mul(fs.f_frsize));
        // A command may empty its own `$TMPDIR`. A later write recreates the file, but not a
        // folder.
        let may_be_emptied =
            may_change_user() && !usual.iter().any(|usual| folder == Path::new(usual));
        (
            may_change_user() && !is_public(folder),
            SUFFICIENT_FREE_BYTES.saturating_sub(free),
            may_be_emptied,
        )
    });
    folders
}

/// Whether a launched command can change to another user.
pub fn may_change_user() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether every user can reach the files in a folder.
pub fn is_public(folder: &Path) -> bool {
    let is_searchable = |it: fs::Metadata| it.permissions().mode() & 0o001 != 0;
    folder.ancestors().all(|folder| fs::metadata(folder).is_ok_and(is_searchable))
}

/// A temporary file's path. The file is removed when this is dropped.
pub struct TemporaryPath {
    pub path: PathBuf,
    /// The unlistable folder that was created for the file, if any.
    private_folder: Option<PathBuf>,
    is_kept: bool,
}

impl TemporaryPath {
    /// Creates a file that only the command can write to.
    ///
    /// A command that starts as root may change to any user, so then the file gets `shared_mode`,
    /// which lets any user write to it. But it has a random name in a folder that nobody else can
    /// list, and only the command is told.
    pub fn create(folder: &Path, prefix: &str, shared_mode: u32) -> io::Result<(Self, File)> {
        let name = || format!("{prefix}-{:016x}", os::random_u64());
        let mut temporary =
            TemporaryPath { path: folder.join(name()), private_folder: None, is_kept: false };
        if may_change_user() {
            // The leading dot protects the folder from a command's `rm -r /tmp/*`, after which no
            // write could succeed.
            let private_folder = folder.join(format!(".{}", name()));
            DirBuilder::new().mode(0o700).create(&private_folder)?;
            temporary.path = private_folder.join(name());
            temporary.private_folder = Some(private_folder);
        }
        let file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary.path)?;
        if let Some(private_folder) = &temporary.private_folder {
            file.set_permissions(Permissions::from_mode(shared_mode))?;
            fs::set_permissions(private_folder, Permissions::from_mode(0o711))?;
        }
        Ok((temporary, file))
    }

    /// Keeps the path writable for processes that outlive the recorder. Their writes recreate a
    /// removed file but not its folder, so the folder stays, with a link to /dev/null in place of
    /// the file.
    pub fn keep_writable(&mut self) {
        let Some(folder) = &self.private_folder else { return };
        let link = folder.join("link");
        self.is_kept =
            symlink("/dev/null", &link).and_then(|()| fs::rename(&link, &self.path)).is_ok();
    }
}

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_file(&self.path);
            let _ = self.private_folder.as_ref().map(fs::remove_dir);
        }
    }
}
