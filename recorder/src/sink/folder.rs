//! The flight recorder's folder: numbered files, of which the oldest make room for the newest.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::{Access, FlockOperation};
use rustix::io::Errno;

use super::NumberedFiles;
use super::file::CaptureFile;

/// A file has this name until its first chunk is stored, so no crash leaves an empty capture.
const UNFINISHED: &str = ".flight.part";

struct Kept {
    number: u64,
    bytes: u64,
}

pub struct Folder {
    files: NumberedFiles,
    /// Holds the lock that keeps a second recorder out.
    handle: File,
    keep_bytes: Option<u64>,
    /// Oldest first, with those of earlier recordings. The current file is the last.
    kept: VecDeque<Kept>,
    total_bytes: u64,
    next_number: u64,
    current: Option<CaptureFile>,
    /// Which of this recording's files the current one is.
    part: u64,
}

impl Folder {
    pub fn open(path: &Path, keep_bytes: Option<u64>) -> Result<Self> {
        let cannot = || format!("cannot use {} as a folder of captures", path.display());
        fs::create_dir_all(path).with_context(cannot)?;
        rustix::fs::access(path, Access::WRITE_OK).with_context(cannot)?;
        let handle = File::open(path).with_context(cannot)?;
        // Some network file systems have no locks. Recording matters more.
        if rustix::fs::flock(&handle, FlockOperation::NonBlockingLockExclusive) == Err(Errno::AGAIN)
        {
            bail!(
                "another tacho-record is writing to {}: give each its own folder",
                path.display()
            );
        }
        let files = NumberedFiles { folder: path.to_owned(), prefix: "flight", digits: 8 };
        let taken = files.taken().with_context(cannot)?;
        let kept: VecDeque<_> = taken
            .iter()
            .filter_map(|&number| Some(Kept { number, bytes: files.capture_bytes(number)? }))
            .collect();
        let total_bytes = kept.iter().map(|file| file.bytes).sum();
        let next_number = taken.last().map_or(1, |last| last + 1);
        Ok(Folder {
            files,
            handle,
            keep_bytes,
            kept,
            total_bytes,
            next_number,
            current: None,
            part: 0,
        })
    }

    pub fn append(&mut self, chunk: &[u8], part: u64) -> io::Result<()> {
        if part != self.part {
            self.part = part;
            self.current.take().map_or(Ok(()), |finished| finished.sync())?;
        }
        self.make_room(chunk.len() as u64)?;
        match &mut self.current {
            Some(file) => file.append(chunk)?,
            None => self.start_file(chunk)?,
        }
        self.total_bytes += chunk.len() as u64;
        if let Some(current) = self.kept.back_mut() {
            current.bytes += chunk.len() as u64;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.current.as_ref().map_or(Ok(()), CaptureFile::sync)
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        while self.keep_bytes.is_some_and(|keep_bytes| self.total_bytes + bytes > keep_bytes)
            && self.kept.len() > usize::from(self.current.is_some())
        {
            self.files.delete(self.kept[0].number)?;
            self.total_bytes -= self.kept.pop_front().map_or(0, |oldest| oldest.bytes);
        }
        Ok(())
    }

    fn start_file(&mut self, chunk: &[u8]) -> io::Result<()> {
        let unfinished = self.files.folder.join(UNFINISHED);
        let _ = fs::remove_file(&unfinished);
        let mut file = CaptureFile::create(&unfinished)?;
        file.append(chunk)?;
        file.sync()?;
        while fs::symlink_metadata(self.files.path(self.next_number)).is_ok() {
            self.next_number += 1;
        }
        fs::rename(&unfinished, self.files.path(self.next_number))?;
        // Not every file system can sync a folder.
        let _ = self.handle.sync_all();
        // With no limit nothing is ever deleted, and the list would only grow.
        if self.keep_bytes.is_some() {
            self.kept.push_back(Kept { number: self.next_number, bytes: 0 });
        }
        self.next_number += 1;
        self.current = Some(file);
        Ok(())
    }
}
