//! The flight recorder's folder: numbered files, of which the oldest make room for the newest.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::Access;

use super::file::{self, CaptureFile};
use super::{NumberedFiles, space};
use crate::messages;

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
        let mut folder = Folder {
            files: NumberedFiles { folder: path.to_owned(), prefix: "flight", digits: 8 },
            handle: lock_folder(path)?,
            keep_bytes,
            kept: VecDeque::new(),
            total_bytes: 0,
            next_number: 1,
            current: None,
            part: 0,
        };
        folder.list_files().with_context(|| cannot_use(path))?;
        space::warn_if_unsuitable(path, keep_bytes.map(|it| it.saturating_sub(folder.total_bytes)));
        Ok(folder)
    }

    fn list_files(&mut self) -> io::Result<()> {
        let taken = self.files.taken()?;
        let kept = |&number: &u64| Some(Kept { number, bytes: self.files.capture_bytes(number)? });
        self.kept = taken.iter().filter_map(kept).collect();
        self.total_bytes = self.kept.iter().map(|file| file.bytes).sum();
        self.next_number = self.next_number.max(taken.last().map_or(1, |last| last + 1));
        Ok(())
    }

    /// `part` counts the rotations before this chunk.
    pub fn append(&mut self, chunk: &[u8], part: u64, starts_segment: bool) -> io::Result<()> {
        let deleted = self.current.take_if(|current| current.is_deleted());
        if part != self.part {
            self.part = part;
            self.current.take().map_or(Ok(()), |finished| finished.sync())?;
        }
        if self.current.is_none() {
            self.remake_if_gone()?;
        }
        let Some(mut deleted) = deleted else { return self.store(chunk, starts_segment) };
        messages::note(format_args!(
            "the capture that was being written in {} was deleted: going on in a new file",
            self.files.folder.display()
        ));
        self.list_files()?;
        let earlier = if starts_segment { Vec::new() } else { deleted.read_last_segment()? };
        self.store(&[&earlier, chunk].concat(), true)
    }

    /// Makes and locks the folder again, if it has been deleted or moved away.
    fn remake_if_gone(&mut self) -> io::Result<()> {
        let identity = |folder: fs::Metadata| (folder.dev(), folder.ino());
        if fs::metadata(&self.files.folder).map(identity).ok()
            != Some(identity(self.handle.metadata()?))
        {
            let locked = lock_folder(&self.files.folder);
            self.handle = locked.map_err(|error| io::Error::other(format!("{error:#}")))?;
            self.list_files()?;
        }
        Ok(())
    }

    fn store(&mut self, chunk: &[u8], starts_segment: bool) -> io::Result<()> {
        self.make_room(chunk.len() as u64)?;
        match &mut self.current {
            Some(file) => file.append(chunk, starts_segment)?,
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
        file.append(chunk, true)?;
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

/// Makes a folder of captures, and keeps other recorders out of it while the result is open.
pub fn lock_folder(path: &Path) -> Result<File> {
    fs::create_dir_all(path).with_context(|| cannot_use(path))?;
    rustix::fs::access(path, Access::WRITE_OK).with_context(|| cannot_use(path))?;
    let handle = File::open(path).with_context(|| cannot_use(path))?;
    if file::lock(&handle).is_err() {
        bail!("another tacho-record is writing to {}: give each its own folder", path.display());
    }
    Ok(handle)
}

fn cannot_use(path: &Path) -> String {
    format!("cannot use {} as a folder of captures", path.display())
}
