//! Bytes of captures that can be read more than once: a file, or a copy of what a pipe gave.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tachograph_schema::Reader;

use crate::input;

pub struct Store {
    pub name: String,
    pub path: PathBuf,
    /// It is on disk so that memory does not grow, and has no name so that nothing is left behind.
    copy: Option<Mutex<File>>,
}

impl Store {
    /// Whether a path is something that can be read only once, such as stdin.
    pub fn is_stream(path: &Path) -> bool {
        input::is_stdin(path) || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
    }

    /// The store of a stream is empty until it is filled.
    pub fn new(path: &Path) -> Result<Store> {
        let copy = Store::is_stream(path).then(tempfile::tempfile).transpose();
        let copy = copy.context("cannot make a temporary copy")?.map(Mutex::new);
        Ok(Store { name: input::name(path), path: path.to_owned(), copy })
    }

    /// Copies a stream to its end. What has arrived can be read meanwhile.
    pub fn fill(&self) -> Result<()> {
        let Some(copy) = &self.copy else { return Ok(()) };
        let input: Box<dyn Read> = if input::is_stdin(&self.path) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        // Copying through a reader stops at a foreign input, which may have no end.
        Ok(Reader::new(Tee { input, copy }).try_for_each(|item| item.map(drop))?)
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(match &self.copy {
            Some(copy) => lock(copy).metadata()?.len(),
            None => fs::metadata(&self.path)?.len(),
        })
    }

    pub(super) fn read_from<T>(&self, at: u64, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let seek_and_read = |mut file: &File| {
            file.seek(SeekFrom::Start(at))?;
            read(file)
        };
        match &self.copy {
            Some(copy) => seek_and_read(&lock(copy)),
            None => seek_and_read(&File::open(&self.path)?),
        }
    }
}

/// Every user seeks first, so a panic elsewhere leaves nothing to mend.
fn lock(copy: &Mutex<File>) -> MutexGuard<'_, File> {
    copy.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Appends all that is read to a copy.
struct Tee<'a> {
    input: Box<dyn Read>,
    copy: &'a Mutex<File>,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let mut copy = lock(self.copy);
        copy.seek(SeekFrom::End(0))?;
        copy.write_all(&buffer[..length])?;
        Ok(length)
    }
}
