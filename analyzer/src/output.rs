//! Writes output files atomically: a file appears complete or not at all.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use tachograph_schema::{Error, Reader};

use crate::temporary::TemporaryPath;

const BUFFER_BYTES: usize = 1 << 16;

/// Writes `path`, creating its folders. If writing fails, the existing file is left unchanged. A
/// capture is never overwritten.
pub fn to_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    // Renaming over a device, a pipe or a link would replace it rather than write to it.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        let device = File::options().write(true).open(path).with_context(cannot_write)?;
        return to_writer(device, &path.display(), write);
    }
    if is_capture(path) {
        bail!("{} is a capture: choose another name for the output", path.display());
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let (file, temporary) = TemporaryPath::file_in(folder).with_context(cannot_write)?;
    // Keep the replaced file's permissions. Errors are ignored, as some file systems have none.
    if let Ok(replaced) = fs::metadata(&path) {
        let _ = file.set_permissions(replaced.permissions());
    }
    let result = to_writer(file, &path.display(), write)?;
    temporary.rename_to(&path).with_context(cannot_write)?;
    Ok(result)
}

/// Like [`to_file`], but compresses with gzip if the name ends in `.gz`.
pub fn to_file_or_gzip<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    if !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
        return to_file(path, write);
    }
    to_file(path, |out| {
        let mut encoder = GzEncoder::new(out, Compression::fast());
        let result = buffered(&mut encoder, write)?;
        encoder.try_finish()?;
        Ok(result)
    })
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    to_file(path, |out| Ok(out.write_all(text.as_bytes())?))
}

/// Removes what an earlier run wrote at `path`, so that it is not mistaken for this run's result.
pub fn remove_stale(path: &Path) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|it| it.is_file()) && !is_capture(path) {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// Fails if the two paths lead to the same file.
pub fn ensure_distinct(output: &Path, input: &Path) -> Result<()> {
    match (fs::canonicalize(output), fs::canonicalize(input)) {
        (Ok(a), Ok(b)) if a == b => {
            bail!("{} is the input: choose another name for the output", output.display())
        }
        _ => Ok(()),
    }
}

/// Captures are protected because, unlike results, they cannot be regenerated.
pub fn is_capture(path: &Path) -> bool {
    const HEADER_BYTES: u64 = 256;
    let first = File::open(path).ok().and_then(|file| Reader::new(file.take(HEADER_BYTES)).next());
    matches!(first, Some(Ok(_) | Err(Error::NewerVersion(_))))
}

fn buffered<T>(sink: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, sink);
    let result = write(&mut out)?;
    out.flush()?;
    Ok(result)
}

/// Writes to `sink` through a buffer, and reports a failure with the sink's name and original
/// error. Encoders replace that error with their own: the Parquet encoder calls a full disk "File
/// out of specification".
pub fn to_writer<T>(
    sink: impl Write,
    name: &dyn Display,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let mut sink = ErrorRecordingWriter { sink, error: None };
    let written = buffered(&mut sink, write);
    match sink.error {
        Some(error) => Err(error).with_context(|| format!("cannot write {name}")),
        None => written,
    }
}

struct ErrorRecordingWriter<W> {
    sink: W,
    error: Option<io::Error>,
}

impl<W> ErrorRecordingWriter<W> {
    /// Stores the error, and returns one of the same kind for the caller.
    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        if kind != io::ErrorKind::Interrupted {
            self.error.get_or_insert(error);
        }
        kind.into()
    }
}

impl<W: Write> Write for ErrorRecordingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush().map_err(|error| self.keep(error))
    }
}
