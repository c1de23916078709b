//! Loads sets of runs and prints results, for both `diff` and `check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::compare::runs::TargetOutcome;
use crate::analysis::compare::runs::{ComparedRun, RunSet};
use crate::analysis::summary::Summary;
use crate::cli::stdout;
use crate::input;
use crate::load::{self, Capture, CaptureReader};
use crate::render::page::Page;
use crate::selection::TimeFilter;

/// The page width when the output is not a terminal.
const DEFAULT_COLUMNS: usize = 120;

#[derive(Clone, Copy, ValueEnum)]
pub enum ComparisonFormat {
    /// Text for a terminal or a log
    Text,
    /// JSON with every metric, in the unit of its key
    Json,
    /// Markdown for a pull request or a CI job summary
    Markdown,
}

impl ComparisonFormat {
    pub fn print(self, result: &impl Serialize, page: impl FnOnce() -> Page) -> Result<()> {
        match self {
            ComparisonFormat::Text => {
                let columns =
                    stdout::terminal().map_or(DEFAULT_COLUMNS, |terminal| terminal.columns);
                stdout::print(&page().to_text(columns))
            }
            ComparisonFormat::Json => stdout::print_json(result),
            ComparisonFormat::Markdown => stdout::print(&page().to_markdown()),
        }
    }
}

pub fn ensure_stdin_once<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let uses = paths.into_iter().filter(|path| input::is_stdin(path)).count();
    ensure!(uses <= 1, "standard input can be read only once: give - for one input at most");
    Ok(())
}

/// Loads each recording at these paths as one run, even if several paths name it.
pub fn read(paths: &[PathBuf], filter: &TimeFilter) -> Result<RunSet> {
    let captures = load::open(paths)?;
    // Loading a large capture already uses every core and the whole memory budget, so only small
    // captures are loaded in parallel.
    const MAX_PARALLEL_LOAD_BYTES: u64 = 1 << 20;
    let runs: Result<Vec<ComparedRun>> =
        if captures.iter().all(|capture| capture.bytes() < MAX_PARALLEL_LOAD_BYTES) {
            captures.into_par_iter().map(|capture| load_run(capture, filter)).collect()
        } else {
            captures.into_iter().map(|capture| load_run(capture, filter)).collect()
        };
    let name = match paths {
        [first, _, _, _, ..] => format!("{} and {} more", first.display(), paths.len() - 1),
        _ => paths.iter().map(|path| input::name(path)).collect::<Vec<_>>().join(", "),
    };
    Ok(RunSet { name, runs: runs? })
}

fn load_run(capture: Capture, filter: &TimeFilter) -> Result<ComparedRun> {
    let capture = &CaptureReader::new(capture);
    let (window, whole) = (filter.window(capture)?, capture.full_window());
    let recording = capture.load(window.as_ref().unwrap_or(&whole))?;
    let summary = Summary::new(capture, &recording);
    let outcome = match &summary.exit {
        Some(exit) => TargetOutcome::from_launched(exit),
        None if recording.window.spans() == whole.spans() => {
            TargetOutcome::from_observed(&recording)
        }
        None => TargetOutcome::from_observed(&capture.outline(&TargetOutcome::METRICS)?),
    };
    let run = ComparedRun::new(&summary, &recording, outcome)?;
    match window {
        Some(_) => Ok(run),
        // Skipping this run would hide a crash that happened before the selected time.
        None => Ok(run.without_metrics(&filter.explain_absence(capture)?)),
    }
}
