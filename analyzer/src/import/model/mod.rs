//! What a model file holds, by data type. Only headers are read, never the weights.

mod cursor;
mod format;
mod ggml_types;
mod gguf;
mod l3r;
mod onnx;
mod part;
mod render;
mod safetensors;
#[cfg(test)]
pub mod staged;
mod tally;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::cursor::Cursor;
use self::format::Format;
use self::part::Part;
pub use self::render::Audit;
use self::tally::Dtypes;

#[derive(Debug, Serialize)]
pub struct Model {
    #[serde(skip)]
    format: Format,
    pub file_bytes: u64,
    /// The part of `dtypes` that an ONNX model keeps in other files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_bytes: Option<u64>,
    #[serde(skip)]
    pub external_files: Vec<ExternalFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<Part>,
    /// Unknown for a format whose tensors we cannot see.
    dtypes: Option<Dtypes>,
}

/// A file that holds external data of an ONNX model.
#[derive(Debug)]
pub struct ExternalFile {
    pub path: PathBuf,
    /// Its size, or the least that the model needs if it is absent.
    pub bytes: u64,
}

/// Returns the model, and a warning if any of its external data files is missing.
pub fn read(path: &Path) -> Result<(Model, Option<String>)> {
    read_file(path).with_context(|| format!("cannot read the model {}", path.display()))
}

fn read_file(path: &Path) -> Result<(Model, Option<String>)> {
    // Asked before opening, since opening a named pipe waits for a writer.
    let seekable = path != Path::new("-") && fs::metadata(path)?.is_file();
    ensure!(seekable, "it is not a regular file");
    let mut file = Cursor::new(File::open(path)?)?;
    let file_bytes = file.file_bytes();
    let format = Format::of(path, &file.head(format::HEAD_BYTES)?, file_bytes)?;

    let (mut external_bytes, mut external_files, mut part) = (None, Vec::new(), None);
    let mut warning = None;
    let bad = || format!("bad {format} file");
    let dtypes = match format {
        Format::Gguf => {
            let dtypes;
            (dtypes, part) = gguf::read(&mut file).with_context(bad)?;
            Some(dtypes)
        }
        Format::L3r => Some(l3r::read(&mut file).with_context(bad)?),
        Format::Safetensors => {
            part = Part::from_name(path);
            Some(safetensors::read(&mut file).with_context(bad)?)
        }
        Format::Onnx => {
            let found = onnx::read(&mut file).with_context(bad)?;
            (external_files, warning) = find_external_files(path, &found)?;
            external_bytes = (!found.external_ends.is_empty()).then_some(found.external_bytes);
            Some(found.dtypes)
        }
        Format::Rkllm | Format::Rknn | Format::Tflite => None,
    };
    Ok((Model { format, file_bytes, external_bytes, external_files, part, dtypes }, warning))
}

/// Sizes are known without the data files, so an absent one is only worth a warning.
fn find_external_files(
    model: &Path,
    found: &onnx::Weights,
) -> Result<(Vec<ExternalFile>, Option<String>)> {
    let (mut files, mut absent) = (Vec::new(), Vec::new());
    let resolved = model.canonicalize()?;
    for (location, &end) in &found.external_ends {
        // If the model is a link, its data is beside the link or beside the link's target.
        let [by_link, by_target] = [model, &resolved].map(|path| path.with_file_name(location));
        let path = if !by_link.exists() && by_target.exists() { by_target } else { by_link };
        let bytes = fs::metadata(&path).map(|data| data.len()).unwrap_or_else(|error| {
            absent.push(format!("{}: {error}", path.display()));
            end
        });
        ensure!(
            end <= bytes,
            "its external data runs to byte {end} of {}, which ends at byte {bytes}",
            path.display()
        );
        files.push(ExternalFile { path, bytes });
    }
    let warning = absent.split_first().map(|(first, others)| {
        let more = match others.len() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        format!(
            "external data is counted as {} declares it, but cannot be checked: {first}{more}",
            model.display()
        )
    });
    Ok((files, warning))
}
