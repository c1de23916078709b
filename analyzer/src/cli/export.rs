//! `tacho export`

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;

use super::selection::RecordingArgs;
use super::{ExitStatus, choice_parser, default_output, stdout};
use crate::pipeline::export;
use crate::tables::TableFormat;

const EXAMPLES: &str = "\
Examples:
  tacho export run.tacho                       write Parquet files in run-tables/
  tacho export run.tacho -o out --format csv   write CSV files in out/";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Output folder for the tables: samples, tasks, phases, findings and others [default:
    /// NAME-tables for NAME.tacho]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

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
        if let Some(folder) = &self.output {
            stdout::ensure_folder(folder, "-o")?;
            export::write(&self.recording.open()?, folder, self.format)?;
        } else {
            let selected = self.recording.open()?;
            let folder = default_output::named_after(&self.recording.capture, "-tables");
            default_output::claim_tables(&folder, self.format.extension())?;
            export::write(&selected, &folder, self.format)?;
            default_output::announce(&folder)?;
        }
        Ok(ExitStatus::Success)
    }
}
