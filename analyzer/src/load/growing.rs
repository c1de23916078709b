//! A capture that is still being written: a file, a folder of rotated files, or a pipe.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use super::capture::{CaptureFile, StreamCopyError};
use super::newest::newest;
use super::open::{Indexer, capture_files};
use super::reader::{CaptureReader, ReaderCache};

/// Follows a capture as it is written. Each refresh reuses the index, the paired markers and the
/// decoded segments of the previous ones.
pub struct GrowingCapture {
    origin: CaptureOrigin,
    indexer: Indexer,
    cache: Arc<ReaderCache>,
}

enum CaptureOrigin {
    /// A file, or a folder of files.
    Files(PathBuf),
    /// The copy of a stream, and the thread that writes it until the stream ends.
    Stream(Arc<CaptureFile>, Option<JoinHandle<Result<()>>>),
}

impl GrowingCapture {
    pub fn new(path: &Path) -> Result<Self> {
        let origin = if CaptureFile::is_stream(path) {
            let file = Arc::new(CaptureFile::new(path)?);
            let destination = Arc::clone(&file);
            CaptureOrigin::Stream(file, Some(thread::spawn(move || destination.copy_stream())))
        } else {
            CaptureOrigin::Files(path.to_owned())
        };
        Ok(GrowingCapture { origin, indexer: Indexer::default(), cache: Arc::default() })
    }

    /// Whether the capture comes from a pipe rather than from files.
    pub fn is_stream(&self) -> bool {
        matches!(self.origin, CaptureOrigin::Stream(..))
    }

    /// How many bytes have been written so far. This is zero for a file that does not exist yet.
    pub fn length(&self) -> u64 {
        let length = |file: &PathBuf| fs::metadata(file).map_or(0, |file| file.len());
        match &self.origin {
            CaptureOrigin::Files(folder) if folder.is_dir() => {
                capture_files(folder).iter().flatten().map(length).sum()
            }
            CaptureOrigin::Files(file) => length(file),
            CaptureOrigin::Stream(file, _) => file.length().unwrap_or(0),
        }
    }

    /// Whether no more data can arrive. This can be known only for a stream.
    pub fn is_closed(&mut self) -> Result<bool> {
        let CaptureOrigin::Stream(file, copier) = &mut self.origin else { return Ok(false) };
        if let Some(finished) = copier.take_if(|copier| copier.is_finished()) {
            match finished.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Err(error) if error.is::<StreamCopyError>() => return Err(error),
                copied => copied.with_context(|| format!("cannot read {}", file.name))?,
            }
        }
        Ok(copier.is_none())
    }

    /// A reader of the newest recording, with everything that has been written so far.
    pub fn refresh(&mut self) -> Result<Option<CaptureReader>> {
        let mut captures = match &self.origin {
            CaptureOrigin::Files(path) => self.indexer.open(&[path])?,
            CaptureOrigin::Stream(file, _) => self.indexer.open_stream(file)?,
        };
        let capture = newest(&captures).map(|newest| captures.swap_remove(newest));
        Ok(capture.map(|capture| CaptureReader::with_cache(capture, Arc::clone(&self.cache))))
    }
}
