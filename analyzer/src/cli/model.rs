//! `tacho model`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::ExitStatus;
use crate::cli::{messages, stdout};
use crate::import::model::{self, ModelSizeSummary};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// Model file in GGUF, safetensors, ONNX or .l3r format. For .rknn, .rkllm and TFLite files,
    /// only the file size is reported
    file: PathBuf,

    /// Output format
    #[arg(long, value_enum, default_value_t = ModelOutputFormat::Text)]
    format: ModelOutputFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum ModelOutputFormat {
    /// Table of data types, largest first
    Text,
    /// Number of tensors and bytes for each data type
    Json,
    /// Sizes in MiB by data type, in a legacy JSON format
    AuditJson,
}

/// Reads a model file and prints its warning, if it has one.
pub fn read(path: &Path) -> Result<ModelSizeSummary> {
    let (model, warning) = model::read(path)?;
    warning.iter().for_each(messages::warn);
    Ok(model)
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let model = read(&self.file)?;
        match self.format {
            ModelOutputFormat::Text => stdout::print(&render::import::model::text(&model))?,
            ModelOutputFormat::Json => stdout::print_json(&model)?,
            ModelOutputFormat::AuditJson => stdout::print_json(&model.audit())?,
        }
        Ok(ExitStatus::Success)
    }
}
