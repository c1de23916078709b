//! `tacho model`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::Status;
use crate::cli::messages;
use crate::import::model::{self, Model};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A GGUF, safetensors, ONNX or .l3r file; for .rknn, .rkllm and TFLite only the size is known
    file: PathBuf,

    /// How to show the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A table, largest type first
    Text,
    /// Tensors and bytes by data type
    Json,
    /// The model's keys of the memory audit layout, in MiB
    AuditJson,
}

/// Reads a model file and prints its warning, if it has one.
pub fn read(path: &Path) -> Result<Model> {
    let (model, warning) = model::read(path)?;
    warning.iter().for_each(messages::warn);
    Ok(model)
}

impl Args {
    pub fn run(self) -> Result<Status> {
        let model = read(&self.file)?;
        match self.format {
            Format::Text => output::print(&model.to_text())?,
            Format::Json => output::print_json(&model)?,
            Format::AuditJson => output::print_json(&model.audit())?,
        }
        Ok(Status::Fine)
    }
}
