//! The file that markers are appended to, and the disk space that it takes.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::tail::{self, FileTail, OVERLAP_BYTES};
use crate::os::reader_lock::FileInUseLock;
use crate::sources::temporary::{self, TemporaryPath};

/// A named file's space is freed in steps of this size, so that a short file stays readable in
/// full.
const NAMED_STEP_BYTES: u64 = 1 << 20;
const TEMPORARY_STEP_BYTES: u64 = 64 << 10;
/// A temporary file has this much space allocated past what has been read, so that writes succeed
/// even after something else has filled the disk.
const RESERVE_BYTES: u64 = 256 << 10;

pub struct MarkerFile {
    pub path: PathBuf,
    /// The file and its device and inode, if the recorder created it. No other file is ever
    /// modified.
    own: Option<(File, (u64, u64))>,
    temporary: Option<TemporaryPath>,
    /// Keeps the recorder that created the file from discarding what another recorder has yet to
    /// read.
    readers: Option<FileInUseLock>,
    /// The offset up to which the file's space has been freed.
    punched: u64,
}

impl MarkerFile {
    pub fn named(path: PathBuf, owner: Option<(u32, u32)>) -> io::Result<Self> {
        tail::ensure_regular_file(&path)?;
        path.parent().map(fs::create_dir_all).transpose()?;
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Self::new(path, None, None),
            made => {
                let made = made?;
                if let Some((uid, gid)) = owner {
                    // A file system without owners refuses, and needs none.
                    let _ = std::os::unix::fs::fchown(&made, Some(uid), Some(gid));
                }
                Self::new(path, Some(made), None)
            }
        }
    }

    /// If no folder works, this fails with the error of the preferred folder.
    pub fn temporary(is_streamed: bool) -> io::Result<Self> {
        let mut first_error = None;
        for folder in temporary::folders(is_streamed) {
            match Self::temporary_in(&folder) {
                Ok(file) => return Ok(file),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or(ErrorKind::NotFound.into()))
    }

    fn temporary_in(folder: &Path) -> io::Result<Self> {
        let (temporary, file) = TemporaryPath::create(folder, "tacho-marks", 0o622)?;
        // Not every file system can reserve space.
        if let Err(full @ (Errno::NOSPC | Errno::DQUOT)) = reserve(&file, 0) {
            return Err(full.into());
        }
        Self::new(temporary.path.clone(), Some(file), Some(temporary))
    }

    fn new(
        path: PathBuf,
        made: Option<File>,
        temporary: Option<TemporaryPath>,
    ) -> io::Result<Self> {
        let inode = made.as_ref().map(File::metadata).transpose()?.as_ref().map(tail::inode);
        let readers = FileInUseLock::for_file(&path).ok();
        readers.iter().for_each(FileInUseLock::take);
        Ok(MarkerFile { path, own: made.zip(inode), temporary, readers, punched: 0 })
    }

    /// Whether another file may replace this one at any time. A temporary file has to be deleted
    /// first.
    pub fn is_replaceable(&self) -> bool {
        let found = || fs::metadata(&self.path).ok().as_ref().map(tail::inode);
        self.temporary.is_none() || found() != self.own.as_ref().map(|&(_, inode)| inode)
    }

    /// Lets processes that outlive the recorder keep writing markers, which are discarded.
    pub fn keep_writable(&mut self) {
        self.temporary.iter_mut().for_each(TemporaryPath::keep_writable);
    }

    /// Frees the space of the lines that have been read.
    pub fn release_read_lines(&mut self, tail: &FileTail) {
        if let Some(offset) = self.own.as_ref().and_then(|&(_, inode)| tail.offset_in(inode)) {
            self.punch(offset.saturating_sub(OVERLAP_BYTES as u64));
        }
    }

    /// Frees the whole file, for when the recording has ended but the command is still writing.
    pub fn release_all(&mut self) {
        if let Some(now) = self.own.as_ref().and_then(|(file, _)| file.metadata().ok()) {
            self.punch(now.len());
        }
    }

    /// Frees space by punching a hole. Truncating the file instead would race with its writers.
    fn punch(&mut self, end: u64) {
        let step = if self.temporary.is_some() { TEMPORARY_STEP_BYTES } else { NAMED_STEP_BYTES };
        let end = end - end % step;
        let Some((file, _)) = self.own.as_ref().filter(|_| end != self.punched) else { return };
        if self.readers.as_ref().is_some_and(FileInUseLock::is_taken_by_another) {
            return;
        }
        let from = std::mem::replace(&mut self.punched, end);
        if from < end {
            // On a file system without holes, the file keeps growing.
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(file, flags, from, end - from);
        }
        if self.temporary.is_some() {
            let _ = reserve(file, end);
        }
    }
}

fn reserve(file: &File, from: u64) -> Result<(), Errno> {
    rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, from, RESERVE_BYTES)
}
