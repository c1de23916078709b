//! Bytes of captures that can be read more than once: a file, or a copy of what a pipe gave.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fmt};

use anyhow::Result;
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
        let name = input::name(path);
        let copy = copy.map_err(|cause| CopyError { name: name.clone(), cause })?.map(Mutex::new);
        Ok(Store { name, path: path.to_owned(), copy })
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
        let mut tee = Tee { input, copy, write_error: None };
        let read = Reader::new(&mut tee).try_for_each(|item| item.map(drop));
        match tee.write_error {
            Some(cause) => Err(CopyError { name: self.name.clone(), cause }.into()),
            None => Ok(read?),
        }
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

/// The temporary copy of a stream cannot be written. The stream itself is not at fault.
#[derive(Debug)]
pub struct CopyError {
    name: String,
    cause: io::Error,
}

impl fmt::Display for CopyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "cannot write a temporary copy of {} in {}: {}. Set TMPDIR to another folder, or name \
             the capture's file",
            self.name,
            env::temp_dir().display(),
            self.cause
        )
    }
}

impl Error for CopyError {}

/// Every user seeks first, so a panic elsewhere leaves nothing to mend.
fn lock(copy: &Mutex<File>) -> MutexGuard<'_, File> {
    copy.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Appends all that is read to a copy.
struct Tee<'a> {
    input: Box<dyn Read>,
    copy: &'a Mutex<File>,
    write_error: Option<io::Error>,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let mut copy = lock(self.copy);
        if let Err(error) =
            copy.seek(SeekFrom::End(0)).and_then(|_| copy.write_all(&buffer[..length]))
        {
            return Err(self.write_error.insert(error).kind().into());
        }
        Ok(length)
    }
}
