//! The `run` table of an export, and the `runs` of a batch: a row for each recording.

use anyhow::Result;
use polars::prelude::DataFrame;
use serde_json::Value;

use super::frame::Frame;
use crate::analysis::overview::{ColumnType, FIELDS, Overview};
use crate::analysis::summary::Summary;

pub struct Run {
    pub overview: Overview,
    /// All that has no column, such as figures by phase, as JSON.
    summary: String,
    /// The folder of its trace, plots and report, from the top of the batch.
    pub outputs: Option<String>,
}

impl Run {
    pub fn new(summary: &Summary) -> Result<Self> {
        let overview = Overview::new(summary);
        Ok(Run { overview, summary: serde_json::to_string(summary)?, outputs: None })
    }
}

pub fn table(runs: &[Run]) -> Result<DataFrame> {
    let mut frame = Frame::of(runs);
    // `finish` adds that one, as it does to every table.
    for &(name, kind, _) in FIELDS.iter().filter(|(name, ..)| *name != "simulated") {
        frame = match kind {
            ColumnType::Text => frame.text(name, |run| run.overview.text(name)),
            ColumnType::Int => frame.int(name, |run| run.overview.get(name)?.as_i64()),
            ColumnType::Float => frame.float(name, |run| run.overview.number(name)),
            ColumnType::Flag => frame.flag(name, |run| run.overview.is(name)),
            ColumnType::Json => {
                frame.text(name, |run| run.overview.get(name).map(Value::to_string))
            }
        };
    }
    frame
        .text("summary", |run| Some(&run.summary))
        .text("outputs", |run| run.outputs.as_ref())
        .text("analyzer_version", |_| Some(env!("CARGO_PKG_VERSION")))
        .finish(|run| run.overview.is("simulated"))
}
