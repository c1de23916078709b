//! How one recorder tells others that it is reading a file.
//!
//! A lock on the file itself would block a program that locks the file to write to it. So the lock
//! is on one byte of the file's folder, at an offset given by the file's inode. It is a read lock,
//! and since no program can open a folder for writing, it conflicts with nothing.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The lock is released when this is dropped.
pub struct FileInUseLock {
    folder: File,
    inode: u64,
}

impl FileInUseLock {
    /// Opens the file's folder, but does not take the lock yet.
    pub fn for_file(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let folder = File::open(path.parent().unwrap_or(&path))?;
        Ok(FileInUseLock { folder, inode: fs::metadata(path)?.ino() })
    }

    /// Does nothing on a file system without locks.
    pub fn take(&self) {
        self.fcntl(libc::F_OFD_SETLK, libc::F_RDLCK);
    }

    pub fn is_taken_by_another(&self) -> bool {
        self.fcntl(libc::F_OFD_GETLK, libc::F_WRLCK) == Some(libc::F_RDLCK)
    }

    /// Returns the type of the lock that the kernel reports.
    fn fcntl(&self, command: c_int, lock_type: c_int) -> Option<c_int> {
        // SAFETY: zeros are a valid `flock`.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = lock_type as _;
        (lock.l_start, lock.l_len) = ((self.inode % i32::MAX as u64) as _, 1);
        // SAFETY: both commands take a pointer to a `flock`, and it is to a local.
        let status = unsafe { libc::fcntl(self.folder.as_raw_fd(), command, &raw mut lock) };
        (status == 0).then_some(lock.l_type.into())
    }
}
