//! The `run` table of an export, and the `runs` table of a batch: one row per recording.

use std::fs::File;

use anyhow::Result;
use polars::prelude::{ParallelStrategy, ParquetReader, SerReader};
use serde_json::Value;

use super::builder::TableBuilder;
use super::table::Table;
use crate::analysis::overview::{ColumnType, FIELDS, RunOverview};
use crate::analysis::summary::Summary;

const SUMMARY: &str = "summary";

pub struct RunRow {
    pub overview: RunOverview,
    /// The summary as JSON, for values that have no column, such as per-phase metrics.
    summary: String,
    /// The folder of the run's trace, plots and report, relative to the batch's output folder.
    pub outputs: Option<String>,
}

impl RunRow {
    pub fn new(summary: &Summary) -> Result<Self> {
        let overview = RunOverview::new(summary);
        Ok(RunRow { overview, summary: serde_json::to_string(summary)?, outputs: None })
    }
}

pub fn table(runs: &[RunRow]) -> Result<Table> {
    let mut table = TableBuilder::of(runs);
    // `finish` adds the `simulated` column, as it does to every table.
    for &(name, kind, _) in FIELDS.iter().filter(|(name, ..)| *name != "simulated") {
        table = match kind {
            ColumnType::Text => table.text(name, |run| run.overview.text(name)),
            ColumnType::Int => table.int(name, |run| run.overview.get(name)?.as_i64()),
            ColumnType::Float => table.float(name, |run| run.overview.number(name)),
            ColumnType::Flag => table.flag(name, |run| run.overview.is(name)),
            ColumnType::Json => {
                table.text(name, |run| run.overview.get(name).map(Value::to_string))
            }
        };
    }
    table
        .text(SUMMARY, |run| Some(&run.summary))
        .text("outputs", |run| run.outputs.as_ref())
        .text("analyzer_version", |_| Some(env!("CARGO_PKG_VERSION")))
        .finish(|run| run.overview.is("simulated"))
}

/// Reads the summary of each row of a Parquet file of this table.
pub fn read_summaries(file: File) -> Result<Vec<String>> {
    let reader = ParquetReader::new(file).read_parallel(ParallelStrategy::None);
    let rows = reader.with_columns(Some(vec![SUMMARY.to_owned()])).finish()?;
    Ok(rows.column(SUMMARY)?.str()?.iter().map(|it| it.unwrap_or_default().to_owned()).collect())
}
