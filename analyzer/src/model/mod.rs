//! What a model file holds, by data type. Only headers are read, never the weights.

mod cursor;
mod format;
mod ggml_types;
mod gguf;
mod l3r;
mod onnx;
mod render;
mod safetensors;
#[cfg(test)]
pub mod staged;
mod tally;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::cursor::Cursor;
use self::format::Format;
pub use self::render::Audit;
use self::tally::Dtypes;
use crate::messages;

#[derive(Debug, Serialize)]
pub struct Model {
    #[serde(skip)]
    format: Format,
    pub file_bytes: u64,
    /// The part of `dtypes` that an ONNX model keeps in other files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_bytes: Option<u64>,
    /// Unknown for a format whose tensors we cannot see.
    dtypes: Option<Dtypes>,
}

pub fn read(path: &Path) -> Result<Model> {
    read_file(path).with_context(|| format!("cannot read the model {}", path.display()))
}

fn read_file(path: &Path) -> Result<Model> {
    // Asked before opening, since opening a named pipe waits for a writer.
    let seekable = path != Path::new("-") && fs::metadata(path)?.is_file();
    ensure!(seekable, "it is not a regular file");
    let mut file = Cursor::new(File::open(path)?)?;
    let file_bytes = file.file_bytes();
    let format = Format::of(path, &file.head(format::HEAD_BYTES)?, file_bytes)?;

    let mut external_bytes = None;
    let bad = || format!("bad {format} file");
    let dtypes = match format {
        Format::Gguf => Some(gguf::read(&mut file).with_context(bad)?),
        Format::L3r => Some(l3r::read(&mut file).with_context(bad)?),
        Format::Safetensors => Some(safetensors::read(&mut file).with_context(bad)?),
        Format::Onnx => {
            let found = onnx::read(&mut file).with_context(bad)?;
            check_external_files(path, &found)?;
            external_bytes = (!found.external_ends.is_empty()).then_some(found.external_bytes);
            Some(found.dtypes)
        }
        Format::Rkllm | Format::Rknn | Format::Tflite => None,
    };
    Ok(Model { format, file_bytes, external_bytes, dtypes })
}

/// Sizes are known without the data files, so an absent one is only worth a warning.
fn check_external_files(model: &Path, found: &onnx::Initializers) -> Result<()> {
    let mut absent = Vec::new();
    for (location, &end) in &found.external_ends {
        let path = model.with_file_name(location);
        match fs::metadata(&path) {
            Ok(data) => ensure!(
                end <= data.len(),
                "its external data runs to byte {end} of {}, which ends at byte {}",
                path.display(),
                data.len()
            ),
            Err(error) => absent.push(format!("{}: {error}", path.display())),
        }
    }
    if let [first, others @ ..] = absent.as_slice() {
        let more = match others.len() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        messages::warn(format_args!(
            "external data is counted as {} declares it, but cannot be checked: {first}{more}",
            model.display()
        ));
    }
    Ok(())
}
