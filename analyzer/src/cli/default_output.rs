//! Chooses where `report`, `trace` and `export` write if they are given no `-o`.
//!
//! The output is in the current folder, and is named after the capture. The user did not choose
//! that name, so whatever already has it is replaced only if `tacho` wrote it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::stdout;
use crate::format::text::printable;
use crate::{input, load, output};

/// A file's signature must be within this many bytes of its start.
const HEAD_BYTES: usize = 512;

/// The name of a capture without its folder and its `.tacho`, followed by `suffix`.
pub fn named_after(capture: &Path, suffix: &str) -> PathBuf {
    // The folders `.` and `..` have names only once they are resolved.
    let resolved = capture.file_name().is_none().then(|| fs::canonicalize(capture).ok()).flatten();
    let path = resolved.as_deref().unwrap_or(capture);
    let stem = if load::has_capture_extension(path) { path.file_stem() } else { path.file_name() };
    // The output of a hidden folder, such as `.tacho`, should not be hidden too.
    let stem =
        stem.map(|stem| stem.to_str().map_or(stem, |it| it.trim_start_matches('.').as_ref()));
    let stem = stem.filter(|stem| !stem.is_empty() && !input::is_stdin(path));
    let mut name = stem.map_or(OsString::from("run"), OsString::from);
    name.push(suffix);
    name.into()
}

/// Returns `path` if nothing is there, or a file whose start, once decompressed, holds `signature`.
pub fn file(path: PathBuf, signature: &str) -> Result<PathBuf> {
    let has_signature = || {
        let head = input::read(&path, |mut input| Ok(input.peek(HEAD_BYTES)?));
        head.is_ok_and(|head| String::from_utf8_lossy(&head).contains(signature))
    };
    let is_free = fs::symlink_metadata(&path).is_err() || (path.is_file() && has_signature());
    ensure_replaceable(is_free, &path)?;
    Ok(path)
}

/// Claims the files with this extension in `folder`. Tables cannot hold a signature, so a hidden
/// file beside them records that they are `tacho`'s.
pub fn claim_tables(folder: &Path, extension: &str) -> Result<()> {
    let marker = folder.join(format!(".tacho-export-{extension}"));
    if marker.is_file() {
        return Ok(());
    }
    ensure_replaceable(fs::symlink_metadata(folder).is_err() || folder.is_dir(), folder)?;
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        let is_table = path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
        ensure_replaceable(!is_table, &path)?;
    }
    output::write_text(
        &marker,
        "tacho export may replace the tables of this format in this folder.\n",
    )
}

fn ensure_replaceable(is_replaceable: bool, path: &Path) -> Result<()> {
    ensure!(
        is_replaceable,
        "{} already exists, and is not known to be an earlier output: move it, or name the output with -o",
        path.display()
    );
    Ok(())
}

/// Prints the path by itself, so that a script can use it.
pub fn announce(path: &Path) -> Result<()> {
    stdout::print(&(printable(&path.to_string_lossy()) + "\n"))
}
