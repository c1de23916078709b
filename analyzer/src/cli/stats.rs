//! `tacho stats`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::{ExitStatus, messages, stdout};
use crate::analysis::across_runs::stats::StatsReport;
use crate::analysis::compare::key::MetricKey;
use crate::batch::StatsQuery;
use crate::input;
use crate::render::stats::{markdown, text};
use crate::selection::{RunCondition, RunKey};
use crate::tables::{self, TableFormat};

/// The page width when the output is not a terminal.
const DEFAULT_COLUMNS: usize = 100;

const EXAMPLES: &str = "\
Examples:
  tacho stats runs                                       throughput, duration, CPU time and peak RSS
  tacho stats runs --by tag.build --latency decode       a phase's percentiles for each build
  tacho stats results --by day --value cpu.total_s       one value over time, from a batch's folder";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Capture files, folders to search for .tacho files, and output folders of `tacho batch`
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Group the runs by tag.NAME, host.NAME or day. Repeat it to group by several keys
    #[arg(long, value_name = "KEY")]
    by: Vec<RunKey>,

    /// Include only the runs with this value, such as tag.model=small. Repeat a key to allow
    /// several values
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<RunCondition>,

    /// Show the spread of this key of the summary, such as cpu.total_s [default, without --latency:
    /// throughput, duration, CPU time and peak RSS]
    #[arg(long, value_name = "KEY")]
    value: Vec<MetricKey>,

    /// Show percentiles of this phase's length, over all its runs in each group
    #[arg(long, value_name = "PHASE")]
    latency: Vec<String>,

    /// Leave out the runs that failed or are incomplete
    #[arg(long)]
    exclude_failed: bool,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Text for a terminal or a log
    Text,
    /// JSON, with each value in the unit of its key
    Json,
    /// One row for each group, for a spreadsheet
    Csv,
    /// Markdown for a pull request or a CI job summary
    Markdown,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let reads_stdin = self.paths.iter().any(|path| input::is_stdin(path));
        ensure!(!reads_stdin, "stats cannot read stdin: name a file");
        let query = StatsQuery {
            paths: &self.paths,
            by: &self.by,
            conditions: &self.conditions,
            values: &self.value,
            phases: &self.latency,
            excludes_failed: self.exclude_failed,
        };
        let mut faults = Vec::new();
        let report = query.run(&mut faults);
        faults.sort();
        faults.iter().for_each(|fault| messages::note(format_args!("error: {fault}")));
        let status = if faults.is_empty() { ExitStatus::Success } else { ExitStatus::Failure };
        Ok(status.with_write_result(self.print(&report?)))
    }

    fn print(&self, report: &StatsReport) -> Result<()> {
        match self.format {
            Format::Text => {
                let columns = stdout::terminal().map_or(DEFAULT_COLUMNS, |size| size.columns);
                stdout::print(&text(report, columns, stdout::styling()))
            }
            Format::Json => stdout::print_json(report),
            Format::Csv => {
                report.warnings.iter().for_each(messages::warn);
                let table = tables::stats::table(report)?;
                stdout::stream(|out| tables::write(table, TableFormat::Csv, out))
            }
            Format::Markdown => stdout::print(&markdown(report)),
        }
    }
}

/// Prints the default table for these captures.
#[cfg(unix)]
pub(super) fn print_text(captures: &[PathBuf]) -> Result<()> {
    let (by, conditions, value, latency, exclude_failed) = Default::default();
    let (paths, format) = (captures.to_vec(), Format::Text);
    Args { paths, by, conditions, value, latency, exclude_failed, format }.run().map(drop)
}
