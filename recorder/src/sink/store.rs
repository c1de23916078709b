//! Where the chunks of a recording end up.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::file::CaptureFile;
use super::folder::Folder;
use super::queue::Label;
use crate::cli::options::Options;
use crate::{messages, os};

pub struct Store {
    /// What messages call it.
    pub name: String,
    place: Place,
}

enum Place {
    /// With its path, if it has one.
    File(CaptureFile, Option<PathBuf>),
    Folder(Folder),
}

impl Store {
    pub fn open(options: &Options) -> Result<Self> {
        if let Some(path) = &options.run_output {
            return Self::file(path, options.force);
        }
        if options.is_streamed() {
            let place = Place::File(CaptureFile::stdout()?, None);
            return Ok(Store { name: "stdout".into(), place });
        }
        if options.rotates() {
            let path = options.output.clone().map_or_else(create_default_folder, Ok)?;
            let place = Place::Folder(Folder::open(&path, options.keep_bytes)?);
            return Ok(Store { name: path.display().to_string(), place });
        }
        match &options.output {
            Some(path) => Self::file(path, options.force),
            None => create_with_default_name(".tacho", CaptureFile::create)
                .map(|(path, file)| Self::at(&path, file)),
        }
    }

    pub fn file(path: &Path, force: bool) -> Result<Self> {
        Ok(Self::at(path, CaptureFile::open(path, force)?))
    }

    fn at(path: &Path, file: CaptureFile) -> Self {
        // `/dev/fd/N` can name a file that has no name of its own.
        let own_path = (!file.is_deleted()).then(|| path.to_owned());
        Store { name: path.display().to_string(), place: Place::File(file, own_path) }
    }

    pub(super) fn append(&mut self, chunk: &[u8], label: Label) -> io::Result<()> {
        match &mut self.place {
            Place::File(file, _) => file.append(chunk, label.starts_segment),
            Place::Folder(folder) => folder.append(chunk, label.part, label.starts_segment),
        }
    }

    /// Puts a single file back if it was deleted, as by a recorded `make clean`. This waits until the
    /// end, so that the command does not find the file there again.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        let Place::File(file, Some(path)) = &mut self.place else { return Ok(()) };
        if file.is_deleted() {
            let cause = |error| io::Error::other(format!("it was deleted or replaced: {error}"));
            file.copy_to(path).map_err(cause)?;
            messages::note(format_args!("{} was deleted while recording: restored it", self.name));
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        match &self.place {
            Place::File(file, _) => file.sync(),
            Place::Folder(folder) => folder.sync(),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.place, Place::Folder(_))
    }
}

/// Makes the folder for rotation or repeats when `-o` names none.
pub fn create_default_folder() -> Result<PathBuf> {
    Ok(create_with_default_name("", |path| fs::create_dir(path))?.0)
}

/// Creates something with a timestamped name, and tells the user. `create` must fail if the name is
/// taken, so that recorders that start in the same second get different names.
fn create_with_default_name<T>(
    suffix: &str,
    create: impl Fn(&Path) -> io::Result<T>,
) -> Result<(PathBuf, T)> {
    let stem = format!("tacho-{}", os::timestamp());
    let (mut path, mut attempt) = (PathBuf::from(format!("{stem}{suffix}")), 1);
    loop {
        match create(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            created => {
                let created =
                    created.with_context(|| format!("cannot write to {}", path.display()))?;
                messages::note(format_args!("recording to {}", path.display()));
                return Ok((path, created));
            }
        }
        path = format!("{stem}-{attempt}{suffix}").into();
    }
}
