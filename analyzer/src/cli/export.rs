//! `tacho export`

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;

use super::selection::RecordingArgs;
use super::{ExitStatus, choice_parser, stdout};
use crate::pipeline::export;
use crate::tables::TableFormat;

#[derive(clap::Args)]
pub struct Args {
    /// Output folder for the tables: samples, tasks, phases, findings and others
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// File format of the tables
    #[arg(long, value_parser = format_parser(), ignore_case = true, default_value = "parquet")]
    format: TableFormat,

    #[command(flatten)]
    recording: RecordingArgs,
}

fn format_parser() -> impl TypedValueParser<Value = TableFormat> {
    choice_parser([
        (TableFormat::Parquet, "parquet", "Typed and compressed columns"),
        (TableFormat::Csv, "csv", "Comma-separated values, for spreadsheets"),
        (TableFormat::Jsonl, "jsonl", "One JSON object per line"),
    ])
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        stdout::ensure_folder(&self.output, "-o")?;
        export::write(&self.recording.open()?, &self.output, self.format)?;
        Ok(ExitStatus::Success)
    }
}
