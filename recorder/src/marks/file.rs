//! The file that markers are appended to.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;

use super::tail::{self, OVERLAP_BYTES, Tail};
use crate::metadata;

/// Space is given back this much at a time, so a short file stays whole for people to read.
const PUNCH_BYTES: u64 = 1 << 20;

pub struct MarkerFile {
    pub path: PathBuf,
    /// The file and its identity, if the recorder made it. No other is ever changed.
    own: Option<(File, (u64, u64))>,
    punched: u64,
    pub is_temporary: bool,
}

impl MarkerFile {
    pub fn named(path: PathBuf) -> io::Result<Self> {
        tail::ensure_plain(&path)?;
        path.parent().map(fs::create_dir_all).transpose()?;
        match Self::create(path.clone(), false) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Ok(MarkerFile { path, own: None, punched: 0, is_temporary: false })
            }
            made => made,
        }
    }

    /// `/tmp` is on flash on many boards, which a recording that is streamed must leave alone.
    pub fn temporary(is_streamed: bool) -> io::Result<Self> {
        let name = format!("tacho-marks-{:016x}", metadata::new_recording_id());
        let within = |folder: &Path| Self::create(std::path::absolute(folder.join(&name))?, true);
        let mut folders = [std::env::temp_dir(), "/dev/shm".into()];
        if is_streamed && std::env::var_os("TMPDIR").is_none() {
            folders.reverse();
        }
        within(&folders[0]).or_else(|error| within(&folders[1]).or(Err(error)))
    }

    fn create(path: PathBuf, is_temporary: bool) -> io::Result<Self> {
        let mode = if is_temporary { 0o600 } else { 0o666 };
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
        let inode = tail::inode(&file.metadata()?);
        Ok(MarkerFile { path, own: Some((file, inode)), punched: 0, is_temporary })
    }

    /// Gives back the space of what has been read.
    pub fn release_behind(&mut self, tail: &Tail) {
        if let Some(offset) = self.own.as_ref().and_then(|&(_, inode)| tail.offset_in(inode)) {
            self.punch(offset.saturating_sub(OVERLAP_BYTES as u64));
        }
    }

    /// For when the recording is over, but the command writes on.
    pub fn release_all(&mut self) {
        if let Some(now) = self.own.as_ref().and_then(|(file, _)| file.metadata().ok()) {
            self.punch(now.len());
        }
    }

    /// Truncating it instead would race with its writers.
    fn punch(&mut self, end: u64) {
        let end = end - end % PUNCH_BYTES;
        let from = std::mem::replace(&mut self.punched, end);
        if let Some((file, _)) = self.own.as_ref().filter(|_| from < end) {
            // On a file system without holes, it just grows.
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(file, flags, from, end - from);
        }
    }
}

impl Drop for MarkerFile {
    fn drop(&mut self) {
        if self.is_temporary {
            let _ = fs::remove_file(&self.path);
        }
    }
}
