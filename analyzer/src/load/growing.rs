//! A capture that is still being written: a file, a folder of rotated files, or a pipe.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use super::store::{CopyError, Store};
use super::{CaptureReader, catalog, newest};

pub enum GrowingCapture {
    Files(PathBuf),
    Stream(Arc<Store>, Option<JoinHandle<Result<()>>>),
}

impl GrowingCapture {
    pub fn new(path: &Path) -> Result<Self> {
        if !Store::is_stream(path) {
            return Ok(GrowingCapture::Files(path.to_owned()));
        }
        let store = Arc::new(Store::new(path)?);
        let filled = Arc::clone(&store);
        Ok(GrowingCapture::Stream(store, Some(thread::spawn(move || filled.fill()))))
    }

    /// How many bytes there are now. Zero for a file that is not there yet.
    pub fn length(&self) -> u64 {
        let length = |file: &PathBuf| fs::metadata(file).map_or(0, |file| file.len());
        match self {
            GrowingCapture::Files(folder) if folder.is_dir() => {
                catalog::capture_files(folder).iter().flatten().map(length).sum()
            }
            GrowingCapture::Files(file) => length(file),
            GrowingCapture::Stream(store, _) => store.length().unwrap_or(0),
        }
    }

    /// Whether nothing more can come. Only a stream can tell.
    pub fn is_closed(&mut self) -> Result<bool> {
        let GrowingCapture::Stream(store, filling) = self else { return Ok(false) };
        if let Some(filled) = filling.take_if(|filling| filling.is_finished()) {
            let filled = filled.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match filled {
                Err(error) if error.is::<CopyError>() => return Err(error),
                filled => filled.with_context(|| format!("cannot read {}", store.name))?,
            }
        }
        Ok(filling.is_none())
    }

    /// Whether the capture comes from a pipe rather than from files.
    pub fn is_stream(&self) -> bool {
        matches!(self, GrowingCapture::Stream(..))
    }

    /// A reader of the newest recording, with everything that has been written so far.
    pub fn refresh(&mut self) -> Result<Option<CaptureReader>> {
        let mut captures = match self {
            GrowingCapture::Files(path) => catalog::open(&[path]),
            GrowingCapture::Stream(store, _) => catalog::open_store(store),
        }?;
        Ok(newest(&captures).map(|newest| CaptureReader::new(captures.swap_remove(newest))))
    }
}
