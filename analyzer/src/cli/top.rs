//! `tacho top`

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tachograph_schema::catalogue::entity;

use super::selection::RecordingArgs;
use super::{ExitStatus, choice_parser, stdout};
use crate::analysis::process_table::{ProcessTable, RssReading, SortKey, moment_span};
use crate::load::WallClock;
use crate::render::top::{self, TableLayout};
use crate::selection::{SelectedRecording, TimeSpec};

/// The width of a table that is not going to a terminal.
const DEFAULT_COLUMNS: usize = 120;

const SORT_KEYS: [(SortKey, &str, &str); 6] = [
    (SortKey::Cpu, "cpu", "CPU time"),
    (SortKey::Rss, "rss", "Resident memory: its value at a moment, or its peak in a span"),
    (SortKey::Growth, "growth", "The rise in resident memory"),
    (SortKey::Io, "io", "Bytes read from and written to storage"),
    (SortKey::RunQueue, "runqueue", "Time spent waiting for a core"),
    (SortKey::Blocked, "blocked", "Time spent neither running nor waiting for a core"),
];

const EXAMPLES: &str = "\
Examples:
  tacho top run.tacho                            the busiest processes of the whole run
  tacho top run.tacho --at 14:30:05              those of one second
  tacho top run.tacho --threads --sort blocked   the threads that waited longest";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show the second that ends at this time: a time of day (14:30:05), elapsed time (90s, 1h30m),
    /// time before the end (-30s) or a date and time
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["from", "to", "phase"])]
    at: Option<TimeSpec>,

    /// Column to sort by, largest first
    #[arg(long, ignore_case = true, default_value = "cpu", value_parser = choice_parser(SORT_KEYS))]
    sort: SortKey,

    /// List threads instead of processes
    #[arg(long)]
    threads: bool,

    /// Number of rows in the text
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = TopFormat::Text)]
    format: TopFormat,

    #[command(flatten)]
    recording: RecordingArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum TopFormat {
    /// A table of the first rows
    Text,
    /// Every process, with its threads
    Json,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let (selected, rss_reading) = match self.at {
            Some(time) => (self.recording.open_at(time, moment_span)?.0, RssReading::Last),
            None => (self.recording.open()?, RssReading::Peak),
        };
        let SelectedRecording { capture, window } = &selected;
        let recording = capture.totals(window, ProcessTable::UNUSED_METRICS)?;
        ensure!(
            recording.entity(entity::TREE).is_some(),
            "{} records no process: record a command, or use --pid or --all",
            capture.name
        );
        let mut table = ProcessTable::new(capture, &recording, rss_reading);
        if self.format == TopFormat::Text {
            table = table.with_short_lived_rows();
        }
        table.sort(self.sort);
        match self.format {
            TopFormat::Json => stdout::print_json(&table)?,
            TopFormat::Text => {
                let columns = stdout::terminal().map_or(DEFAULT_COLUMNS, |it| it.columns);
                let time = top::span_title(window.bounds(), &WallClock::new(capture.anchors()?));
                let title = format!("{time} · {}", capture.name);
                let layout = TableLayout { sort: self.sort, columns };
                let page = top::page(title, &table, layout, self.threads, self.top);
                stdout::print(&page.to_styled_text(columns, stdout::styling()))?;
            }
        }
        Ok(ExitStatus::Success)
    }
}
