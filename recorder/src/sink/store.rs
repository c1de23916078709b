//! Where the chunks of a recording end up.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file::CaptureFile;
use super::folder::Folder;
use crate::options::Options;
use crate::{messages, sys};

pub struct Store {
    /// What messages call it.
    pub name: String,
    place: Place,
}

enum Place {
    File(CaptureFile),
    Folder(Folder),
}

impl Store {
    pub fn open(options: &Options) -> Result<Self> {
        if let Some(path) = &options.run_output {
            return Self::file(path, options.force);
        }
        let suffix = if options.rotates() { "" } else { ".tacho" };
        let path = options.output.clone().unwrap_or_else(|| new_name(suffix));
        if options.is_streamed() {
            return Ok(Store { name: "stdout".into(), place: Place::File(CaptureFile::stdout()?) });
        }
        if !options.rotates() {
            return Self::file(&path, options.force);
        }
        let place = Place::Folder(Folder::open(&path, options.keep_bytes)?);
        Ok(Store { name: path.display().to_string(), place })
    }

    pub fn file(path: &Path, force: bool) -> Result<Self> {
        let place = Place::File(CaptureFile::open(path, force)?);
        Ok(Store { name: path.display().to_string(), place })
    }

    /// `part` counts the rotations before this chunk.
    pub(super) fn append(&mut self, chunk: &[u8], part: u64) -> io::Result<()> {
        match &mut self.place {
            Place::File(file) => file.append(chunk),
            Place::Folder(folder) => folder.append(chunk, part),
        }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        match &self.place {
            Place::File(file) => file.sync(),
            Place::Folder(folder) => folder.sync(),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.place, Place::Folder(_))
    }
}

/// Picks a timestamped name that is not in use, and tells the user.
pub fn new_name(suffix: &str) -> PathBuf {
    let stem = format!("tacho-{}", sys::timestamp());
    let mut path = PathBuf::from(format!("{stem}{suffix}"));
    if path.symlink_metadata().is_ok() {
        path = format!("{stem}-{}{suffix}", std::process::id()).into();
    }
    messages::note(format_args!("recording to {}", path.display()));
    path
}
