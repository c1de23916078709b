//! Writes results to stdout, or to an output path for which `-` means stdout.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{colour, progress_bar};
use crate::output;
use crate::render::style::Styling;

/// The size of a terminal, in characters.
#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub columns: usize,
    pub rows: usize,
}

/// Returns `None` if stdout is a file or a pipe.
pub fn terminal() -> Option<TerminalSize> {
    let (width, height) = terminal_size::terminal_size_of(io::stdout())?;
    Some(TerminalSize { columns: width.0.into(), rows: height.0.into() })
}

pub fn styling() -> Styling {
    colour::styling_of(&io::stdout())
}

pub fn stream<T>(write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    // Only a regular file is sure not to reach the terminal, since the reader of a pipe may print
    // too.
    let _hidden = (!Path::new("/dev/stdout").is_file()).then(progress_bar::hide);
    output::to_writer(io::stdout().lock(), &"stdout", write)
}

pub fn print(text: &str) -> Result<()> {
    stream(|out| Ok(out.write_all(text.as_bytes())?))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    stream(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        Ok(writeln!(out)?)
    })
}

/// Writes `text` to the file at `path`, or to stdout if `path` is `-`.
pub fn print_or_save(path: &Path, text: &str) -> Result<()> {
    if is_stdout(path) { print(text) } else { output::write_text(path, text) }
}

/// Writes to the file at `path`, compressed if its name ends in `.gz`, or to stdout if `path` is
/// `-`.
pub fn stream_or_save<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let _hidden = (path.exists() && !path.is_file()).then(progress_bar::hide);
    if is_stdout(path) { stream(write) } else { output::to_file_or_gzip(path, write) }
}

/// Rejects `-` as the value of an option that names a folder for several files.
pub fn ensure_folder(path: &Path, option: &str) -> Result<()> {
    ensure!(
        !is_stdout(path),
        "the results are several files, which cannot go to stdout: give {option} a folder"
    );
    Ok(())
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether the reader of the output has closed the pipe, as `head` does. That is not a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = match cause.downcast_ref::<serde_json::Error>() {
            Some(json) => json.io_error_kind(),
            None => cause.downcast_ref::<io::Error>().map(io::Error::kind),
        };
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
