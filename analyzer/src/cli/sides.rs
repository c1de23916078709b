//! What `diff` and `check` share: reading the runs of a side, and showing a result.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use serde::Serialize;

use super::selection::Narrowing;
use crate::analysis::compare::ending::Ending;
use crate::analysis::compare::runs::{Run, Side};
use crate::analysis::summary::Summary;
use crate::cli::stdout;
use crate::input;
use crate::load::{self, Capture, CaptureReader};
use crate::render::page::Page;

/// The width of a page that is not going to a terminal.
const COLUMNS: usize = 120;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// For a terminal or a log
    Text,
    /// Every figure, in the unit of its key
    Json,
    /// For a pull request or a job summary
    Markdown,
}

impl Format {
    pub fn print(self, result: &impl Serialize, page: impl FnOnce() -> Page) -> Result<()> {
        match self {
            Format::Text => {
                let columns = stdout::terminal().map_or(COLUMNS, |terminal| terminal.columns);
                stdout::print(&page().to_text(columns))
            }
            Format::Json => stdout::print_json(result),
            Format::Markdown => stdout::print(&page().to_markdown()),
        }
    }
}

pub fn ensure_stdin_once<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let uses = paths.into_iter().filter(|path| input::is_stdin(path)).count();
    ensure!(uses <= 1, "standard input can be read only once: give - for one input at most");
    Ok(())
}

/// Every recording at these paths is a run, and counts once however often it is named.
pub fn read(paths: &[PathBuf], narrowing: &Narrowing) -> Result<Side> {
    let captures = load::open(paths)?;
    // Each load already uses every core and up to its whole allowance of memory when it is long.
    const SHORT_BYTES: u64 = 1 << 20;
    let runs: Result<Vec<Run>> = if captures.iter().all(|capture| capture.bytes() < SHORT_BYTES) {
        captures.into_par_iter().map(|capture| run(capture, narrowing)).collect()
    } else {
        captures.into_iter().map(|capture| run(capture, narrowing)).collect()
    };
    let name = match paths {
        [first, _, _, _, ..] => format!("{} and {} more", first.display(), paths.len() - 1),
        _ => paths.iter().map(|path| input::name(path)).collect::<Vec<_>>().join(", "),
    };
    Ok(Side { name, runs: runs? })
}

fn run(capture: Capture, narrowing: &Narrowing) -> Result<Run> {
    let capture = &CaptureReader::new(capture);
    let (window, whole) = (narrowing.window(capture)?, capture.full_window());
    let recording = capture.load(window.as_ref().unwrap_or(&whole))?;
    let summary = Summary::new(capture, &recording);
    let ending = match &summary.exit {
        Some(exit) => Ending::of_launched(exit),
        None if recording.window.spans() == whole.spans() => Ending::of_watched(&recording),
        None => Ending::of_watched(&capture.outline(&Ending::METRICS)?),
    };
    let run = Run::new(&summary, &recording, ending)?;
    match window {
        Some(_) => Ok(run),
        // Passing over it would hide a run that crashed before it got that far.
        None => Ok(run.without_figures(&narrowing.explain_absence(capture)?)),
    }
}
