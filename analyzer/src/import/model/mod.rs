//! Reports the size of a model file's tensors by data type. Only headers are read, never the
//! weights.

mod cursor;
mod format;
mod gguf;
mod l3r;
mod onnx;
mod protobuf;
mod safetensors;
#[cfg(test)]
pub mod test_files;
mod totals;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::cursor::ModelFileCursor;
pub use self::format::{ModelFormat, SplitModelPart};
pub use self::totals::TensorTotalsByDtype;
use crate::format::units::mib;

/// The size of a model file and of the tensors in it.
#[derive(Debug, Serialize)]
pub struct ModelSizeSummary {
    #[serde(skip)]
    pub format: ModelFormat,
    pub file_bytes: u64,
    /// How many of the bytes in `dtypes` an ONNX model keeps in other files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_bytes: Option<u64>,
    #[serde(skip)]
    pub external_files: Vec<OnnxExternalFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<SplitModelPart>,
    /// This is `None` for a format whose tensors cannot be read.
    pub dtypes: Option<TensorTotalsByDtype>,
}

/// A file that holds external data of an ONNX model.
#[derive(Debug)]
pub struct OnnxExternalFile {
    pub path: PathBuf,
    /// The file's size or, if it is missing, the minimum size that the model requires.
    pub bytes: u64,
}

/// The model's keys in the legacy memory audit format (`--format audit-json`).
#[derive(Serialize)]
pub struct ModelAuditJson {
    model_mib: Option<BTreeMap<String, f64>>,
    model_file_mib: f64,
}

impl ModelSizeSummary {
    pub fn audit(&self) -> ModelAuditJson {
        let mib_by_group = |dtypes: &TensorTotalsByDtype| {
            let key = |dtype: &str, role: Option<&str>| match role {
                Some(role) => format!("{dtype}_{role}"),
                None => dtype.to_owned(),
            };
            dtypes
                .groups()
                .map(|(dtype, role, totals)| (key(dtype, role), mib(totals.bytes)))
                .collect()
        };
        ModelAuditJson {
            model_mib: self.dtypes.as_ref().map(mib_by_group),
            model_file_mib: mib(self.file_bytes),
        }
    }
}

/// Returns the model, and a warning if any of its external data files is missing.
pub fn read(path: &Path) -> Result<(ModelSizeSummary, Option<String>)> {
    read_file(path).with_context(|| format!("cannot read the model {}", path.display()))
}

fn read_file(path: &Path) -> Result<(ModelSizeSummary, Option<String>)> {
    // The file type is checked first, because opening a named pipe would wait for a writer.
    let seekable = path != Path::new("-") && fs::metadata(path)?.is_file();
    ensure!(seekable, "the path is not a regular file");
    let mut file = ModelFileCursor::new(File::open(path)?)?;
    let file_bytes = file.file_bytes();
    let format = ModelFormat::detect(path, &file.head(format::HEAD_BYTES)?, file_bytes)?;

    let (mut external_bytes, mut external_files, mut part) = (None, Vec::new(), None);
    let mut warning = None;
    let invalid_file = || format!("bad {format} file");
    let dtypes = match format {
        ModelFormat::Gguf => {
            let dtypes;
            (dtypes, part) = gguf::read(&mut file).with_context(invalid_file)?;
            Some(dtypes)
        }
        ModelFormat::L3r => Some(l3r::read(&mut file).with_context(invalid_file)?),
        ModelFormat::Safetensors => {
            part = SplitModelPart::from_name(path);
            Some(safetensors::read(&mut file).with_context(invalid_file)?)
        }
        ModelFormat::Onnx => {
            let weights = onnx::read(&mut file).with_context(invalid_file)?;
            (external_files, warning) = find_external_files(path, &weights)?;
            external_bytes = (!weights.external_ends.is_empty()).then_some(weights.external_bytes);
            Some(weights.dtypes)
        }
        ModelFormat::Rkllm | ModelFormat::Rknn | ModelFormat::Tflite => None,
    };
    Ok((
        ModelSizeSummary { format, file_bytes, external_bytes, external_files, part, dtypes },
        warning,
    ))
}

/// The model itself gives the tensors' sizes, so a missing data file only causes a warning.
fn find_external_files(
    model: &Path,
    weights: &onnx::OnnxWeights,
) -> Result<(Vec<OnnxExternalFile>, Option<String>)> {
    let (mut files, mut missing) = (Vec::new(), Vec::new());
    let resolved = model.canonicalize()?;
    for (location, &end) in &weights.external_ends {
        // If the model is a symbolic link, its data may be beside the link or beside its target.
        let [by_link, by_target] = [model, &resolved].map(|path| path.with_file_name(location));
        let path = if !by_link.exists() && by_target.exists() { by_target } else { by_link };
        let bytes = fs::metadata(&path).map(|data| data.len()).unwrap_or_else(|error| {
            missing.push(format!("{}: {error}", path.display()));
            end
        });
        ensure!(
            end <= bytes,
            "its external data runs to byte {end} of {}, which ends at byte {bytes}",
            path.display()
        );
        files.push(OnnxExternalFile { path, bytes });
    }
    let warning = missing.split_first().map(|(first, others)| {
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
