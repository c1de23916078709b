//! The file, stream or folder that the chunks of a recording are written to.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::file::CaptureFileWriter;
use super::folder::RotatingFolder;
use super::{CaptureDestination, SinkConfig};
use crate::{messages, os};

/// What the output needs to know about a chunk besides its bytes.
#[derive(Clone, Copy)]
pub struct ChunkInfo {
    pub starts_segment: bool,
    pub is_last: bool,
    /// The index of the rotated file that the chunk belongs in.
    pub file_index: u64,
    /// How many lost chunks this chunk reports. If it is lost too, they must be reported again.
    pub reported_losses: i64,
}

pub struct CaptureOutput {
    /// The name of the output in messages.
    pub name: String,
    kind: OutputKind,
}

enum OutputKind {
    /// A file or stream, with its path if it has one.
    File(CaptureFileWriter, Option<PathBuf>),
    Folder(RotatingFolder),
}

impl CaptureOutput {
    pub fn open(config: &SinkConfig) -> Result<Self> {
        match &config.destination {
            CaptureDestination::Stdout => {
                let kind = OutputKind::File(CaptureFileWriter::stdout()?, None);
                Ok(CaptureOutput { name: "stdout".into(), kind })
            }
            CaptureDestination::File(Some(path)) => {
                Ok(Self::at(path, CaptureFileWriter::open(path, config.force)?))
            }
            CaptureDestination::File(None) => {
                create_with_default_name(".tacho", CaptureFileWriter::create)
                    .map(|(path, file)| Self::at(&path, file))
            }
            CaptureDestination::Folder { path, keep_bytes, .. } => {
                let path = path.clone().map_or_else(create_default_folder, Ok)?;
                let kind = OutputKind::Folder(RotatingFolder::open(&path, *keep_bytes)?);
                Ok(CaptureOutput { name: path.display().to_string(), kind })
            }
        }
    }

    fn at(path: &Path, file: CaptureFileWriter) -> Self {
        // `/dev/fd/N` can name a file that has no name of its own.
        let own_path = (!file.is_deleted()).then(|| path.to_owned());
        CaptureOutput { name: path.display().to_string(), kind: OutputKind::File(file, own_path) }
    }

    pub(super) fn append(&mut self, chunk: &[u8], info: ChunkInfo) -> io::Result<()> {
        match &mut self.kind {
            OutputKind::File(file, _) => file.append(chunk, info.starts_segment),
            OutputKind::Folder(folder) => {
                folder.append(chunk, info.file_index, info.starts_segment)
            }
        }
    }

    /// Restores a single file if it was deleted, for example by a recorded `make clean`. This
    /// happens only at the end, so that the command does not find the file there again.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        let OutputKind::File(file, Some(path)) = &mut self.kind else { return Ok(()) };
        if file.is_deleted() {
            let cause = |error| io::Error::other(format!("it was deleted or replaced: {error}"));
            file.copy_to(path).map_err(cause)?;
            messages::note(format_args!("{} was deleted while recording: restored it", self.name));
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        match &self.kind {
            OutputKind::File(file, _) => file.sync(),
            OutputKind::Folder(folder) => folder.sync(),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.kind, OutputKind::Folder(_))
    }
}

/// Creates the folder for rotation or repeats when `-o` names none.
pub fn create_default_folder() -> Result<PathBuf> {
    Ok(create_with_default_name("", |path| fs::create_dir(path))?.0)
}

/// Creates a file or folder with a timestamped name, and tells the user. `create` must fail if the
/// name exists, so that recorders that start in the same second get different names.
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
