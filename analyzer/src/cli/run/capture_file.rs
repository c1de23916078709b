//! Stores the captures that arrive from a relay, by the recorder's own rules: nothing is replaced
//! without `--force`, nor by a run that never started.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Destination;
use crate::{load, output};

/// The files of one run, or of a series of repeats.
pub struct CaptureStore {
    /// The file, or the folder of a series.
    path: PathBuf,
    /// It is opened before anything runs, so that a mistake in its name costs no run.
    first: Option<CaptureFile>,
    /// The other captures of a series that the new one replaces.
    earlier_series: Vec<PathBuf>,
}

impl CaptureStore {
    pub fn new(destination: &Destination, repeats: Option<u32>) -> Result<Self> {
        let (path, may_replace) = (destination.path.clone(), destination.may_replace);
        let (first, mut earlier_series) = match repeats {
            Some(runs) => (run_path(&path, 1), earlier_series(&path, runs, may_replace)?),
            None => (path.clone(), Vec::new()),
        };
        earlier_series.retain(|earlier| *earlier != first);
        Ok(CaptureStore {
            path,
            first: Some(CaptureFile::open(&first, may_replace)?),
            earlier_series,
        })
    }

    /// Runs are numbered from 1, and opened in order.
    pub fn open(&mut self, number: u32) -> Result<CaptureFile> {
        self.first
            .take()
            .map_or_else(|| CaptureFile::open(&run_path(&self.path, number), false), Ok)
    }

    /// Two series must not be mixed, but a mistyped command must not destroy the earlier one.
    pub fn retire_earlier_series(&mut self, latest: &CaptureFile) -> Result<()> {
        for path in self.earlier_series.drain(..).filter(|_| latest.has_data) {
            fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(())
    }
}

fn run_path(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("run-{number:03}.tacho"))
}

fn earlier_series(folder: &Path, runs: u32, may_replace: bool) -> Result<Vec<PathBuf>> {
    let mut earlier = Vec::new();
    for path in if folder.is_dir() { load::capture_files(folder)? } else { Vec::new() } {
        let number =
            path.file_stem().and_then(|it| it.to_str()?.strip_prefix("run-")?.parse().ok());
        let Some(number) = number.filter(|&number| run_path(folder, number) == path) else {
            continue;
        };
        let name = path.display();
        if output::is_capture(&path) {
            ensure!(may_replace, "{name} exists: add --force to replace the earlier runs");
            earlier.push(path);
        } else {
            ensure!(number > runs, "{name} is in the way, and is not a capture");
        }
    }
    Ok(earlier)
}

/// A file that was created but never written is removed when this is dropped.
pub struct CaptureFile {
    path: PathBuf,
    file: File,
    was_created: bool,
    has_data: bool,
    failure: Option<io::Error>,
}

impl CaptureFile {
    fn open(path: &Path, may_replace: bool) -> Result<Self> {
        let name = path.display();
        let cannot = || format!("cannot write to {name}");
        path.parent().map(fs::create_dir_all).transpose().with_context(cannot)?;
        let (file, was_created) = match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                ensure!(!path.is_dir(), "{name} is a folder: name a file, or add --repeat");
                ensure!(may_replace, "{name} exists: add --force to replace it");
                (File::options().write(true).open(path).with_context(cannot)?, false)
            }
            created => (created.with_context(cannot)?, true),
        };
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            bail!("{}: another recording is writing it", cannot());
        }
        Ok(CaptureFile { path: path.to_owned(), file, was_created, has_data: false, failure: None })
    }

    /// A failure does not stop the command, so it is kept for [`finish`](Self::finish).
    pub fn append(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            let is_first = !std::mem::replace(&mut self.has_data, true);
            let emptied = if is_first { self.file.set_len(0) } else { Ok(()) };
            self.failure = emptied.and_then(|()| self.file.write_all(bytes)).err();
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        let stored = self.failure.take().map_or_else(|| self.file.sync_data(), Err);
        stored.with_context(|| {
            format!("the capture is incomplete: cannot write to {}", self.path.display())
        })
    }
}

impl Drop for CaptureFile {
    fn drop(&mut self) {
        if self.was_created && !self.has_data {
            let _ = fs::remove_file(&self.path);
        }
    }
}
