//! A rotating folder of numbered captures, in which the oldest are deleted to make room.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::Access;

use super::file::{self, CaptureFileWriter};
use super::numbered::NumberedFiles;
use super::space;
use crate::messages;

/// A file has this name until its first chunk is stored, so no crash leaves an empty capture.
const PARTIAL_FILE_NAME: &str = ".flight.part";

struct RetainedFile {
    number: u64,
    bytes: u64,
}

pub struct RotatingFolder {
    files: NumberedFiles,
    /// Holds the lock that keeps a second recorder out.
    handle: File,
    keep_bytes: Option<u64>,
    /// Oldest first, including the files of earlier recordings. The current file is the last.
    retained: VecDeque<RetainedFile>,
    total_bytes: u64,
    next_number: u64,
    current: Option<CaptureFileWriter>,
    /// The index of the current file within this recording.
    file_index: u64,
}

impl RotatingFolder {
    pub fn open(path: &Path, keep_bytes: Option<u64>) -> Result<Self> {
        let mut folder = RotatingFolder {
            files: NumberedFiles { folder: path.to_owned(), prefix: "flight", digits: 8 },
            handle: lock_folder(path)?,
            keep_bytes,
            retained: VecDeque::new(),
            total_bytes: 0,
            next_number: 1,
            current: None,
            file_index: 0,
        };
        folder.list_files().with_context(|| cannot_use(path))?;
        space::warn_if_unsuitable(path, keep_bytes.map(|it| it.saturating_sub(folder.total_bytes)));
        Ok(folder)
    }

    fn list_files(&mut self) -> io::Result<()> {
        let existing_numbers = self.files.existing_numbers()?;
        let retained =
            |&number: &u64| Some(RetainedFile { number, bytes: self.files.capture_bytes(number)? });
        self.retained = existing_numbers.iter().filter_map(retained).collect();
        self.total_bytes = self.retained.iter().map(|file| file.bytes).sum();
        self.next_number = self.next_number.max(existing_numbers.last().map_or(1, |last| last + 1));
        Ok(())
    }

    /// `file_index` is the number of rotations before this chunk.
    pub fn append(
        &mut self,
        chunk: &[u8],
        file_index: u64,
        starts_segment: bool,
    ) -> io::Result<()> {
        let deleted = self.current.take_if(|current| current.is_deleted());
        if file_index != self.file_index {
            self.file_index = file_index;
            self.current.take().map_or(Ok(()), |finished| finished.sync())?;
        }
        if self.current.is_none() {
            self.recreate_if_missing()?;
        }
        let Some(mut deleted) = deleted else { return self.store(chunk, starts_segment) };
        messages::note(format_args!(
            "the capture that was being written in {} was deleted: continuing in a new file",
            self.files.folder.display()
        ));
        self.list_files()?;
        let earlier = if starts_segment { Vec::new() } else { deleted.read_last_segment()? };
        self.store(&[&earlier, chunk].concat(), true)
    }

    /// Creates and locks the folder again, if it has been deleted or moved away.
    fn recreate_if_missing(&mut self) -> io::Result<()> {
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
        if let Some(current) = self.retained.back_mut() {
            current.bytes += chunk.len() as u64;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.current.as_ref().map_or(Ok(()), CaptureFileWriter::sync)
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        while self.keep_bytes.is_some_and(|keep_bytes| self.total_bytes + bytes > keep_bytes)
            && self.retained.len() > usize::from(self.current.is_some())
        {
            self.files.delete(self.retained[0].number)?;
            self.total_bytes -= self.retained.pop_front().map_or(0, |oldest| oldest.bytes);
        }
        Ok(())
    }

    fn start_file(&mut self, chunk: &[u8]) -> io::Result<()> {
        let unfinished = self.files.folder.join(PARTIAL_FILE_NAME);
        let _ = fs::remove_file(&unfinished);
        let mut file = CaptureFileWriter::create(&unfinished)?;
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
            self.retained.push_back(RetainedFile { number: self.next_number, bytes: 0 });
        }
        self.next_number += 1;
        self.current = Some(file);
        Ok(())
    }
}

/// Creates a folder for captures, and locks other recorders out of it while the result is open.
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
