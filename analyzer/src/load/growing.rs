//! A capture that is still being written: a file, a folder of rotated files, or a pipe.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use super::store::{CopyError, Store};
use super::{Capture, catalog};

pub enum Growing {
    Files(PathBuf),
    Stream(Arc<Store>, Option<JoinHandle<Result<()>>>),
}

impl Growing {
    pub fn new(path: &Path) -> Result<Self> {
        if !Store::is_stream(path) {
            return Ok(Growing::Files(path.to_owned()));
        }
        let store = Arc::new(Store::new(path)?);
        let filled = Arc::clone(&store);
        Ok(Growing::Stream(store, Some(thread::spawn(move || filled.fill()))))
    }

    /// How many bytes there are now. Zero for a file that is not there yet.
    pub fn length(&self) -> u64 {
        let length = |file: &PathBuf| fs::metadata(file).map_or(0, |file| file.len());
        match self {
            Growing::Files(folder) if folder.is_dir() => {
                catalog::capture_files(folder).iter().flatten().map(length).sum()
            }
            Growing::Files(file) => length(file),
            Growing::Stream(store, _) => store.length().unwrap_or(0),
        }
    }

    /// Whether nothing more can come. Only a stream can tell.
    pub fn is_closed(&mut self) -> Result<bool> {
        let Growing::Stream(store, filling) = self else { return Ok(false) };
        if let Some(filled) = filling.take_if(|filling| filling.is_finished()) {
            let filled = filled.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match filled {
                Err(error) if error.is::<CopyError>() => return Err(error),
                filled => filled.with_context(|| format!("cannot read {}", store.name))?,
            }
        }
        Ok(filling.is_none())
    }

    /// Its recordings as they stand.
    pub fn open(&self) -> Result<Vec<Capture>> {
        match self {
            Growing::Files(path) => catalog::open(&[path]),
            Growing::Stream(store, _) => catalog::open_store(store),
        }
    }
}
