//! `tacho report`

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Status;
use super::selection::{Narrowing, Selected};
use crate::analysis::bands::bands;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::cli::stdout;
use crate::render::report::Report;

/// More cannot be told apart on one chart.
const MOST_RUNS: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// Captures, folders of them, or - for stdin. Several recordings are overlaid
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// The HTML page to write; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        let mut runs = Vec::new();
        for path in &self.captures {
            runs.extend(self.narrowing.open_all(path)?);
            ensure!(
                runs.len() <= MOST_RUNS,
                "a report overlays at most {MOST_RUNS} recordings: name fewer, or use `tacho batch`"
            );
        }
        runs.iter().for_each(Selected::warn_of_losses);
        overlay(&runs, &self.output)?;
        Ok(Status::Fine)
    }
}

pub fn write(selected: &Selected, path: &Path) -> Result<()> {
    overlay(std::slice::from_ref(selected), path)
}

fn overlay(runs: &[Selected], path: &Path) -> Result<()> {
    runs.iter().try_for_each(|run| run.protect_from(path))?;
    let mut report = Report::new(runs.len());
    for (run, label) in runs.iter().zip(labels(runs)) {
        let recording = run.load()?;
        let timeline = Timeline::new(&recording, report.most_steps(&Timeline::new(&recording, 1)));
        let bands = bands(&recording.markers, &timeline.steps);
        report.add(&label, &Summary::new(&run.capture, &recording), &timeline, &bands);
    }
    stdout::print_or_save(path, &report.into_html()?)
}

/// The shortest names that tell the runs apart: of their files, or their paths, or else numbers.
fn labels(runs: &[Selected]) -> Vec<String> {
    let paths = || runs.iter().map(|run| Path::new(&run.capture.name));
    let stems =
        paths().map(|path| path.file_stem().unwrap_or(path.as_os_str()).display().to_string());
    let whole = paths().map(|path| path.display().to_string());
    let are_distinct =
        |labels: &Vec<String>| HashSet::<&String>::from_iter(labels).len() == runs.len();
    let distinct = [stems.collect(), whole.collect()].into_iter().find(are_distinct);
    distinct.unwrap_or_else(|| (1..=runs.len()).map(|number| format!("run {number}")).collect())
}
