//! `tacho report`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::selection::{ProcessArgs, TimeFilterArgs};
use super::{ExitStatus, messages, stdout};
use crate::pipeline::report;
use crate::selection::SelectedRecording;

/// More runs than this cannot be distinguished on one chart.
const MAX_RUNS: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// Capture files, folders of captures, or `-` for stdin. Several recordings are overlaid on the
    /// same charts
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// HTML file to write (`-` for stdout)
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    tasks: ProcessArgs,

    #[command(flatten)]
    time: TimeFilterArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let filter = self.time.to_filter();
        let mut runs = Vec::new();
        for path in &self.captures {
            for run in filter.open_all(path)? {
                runs.push(self.tasks.apply(run)?);
            }
            ensure!(
                runs.len() <= MAX_RUNS,
                "a report overlays at most {MAX_RUNS} recordings: name fewer, or use `tacho batch`"
            );
        }
        runs.iter().flat_map(SelectedRecording::loss_warnings).for_each(messages::warn);
        runs.iter().try_for_each(|run| run.ensure_not_overwritten_by(&self.output))?;
        stdout::print_or_save(&self.output, &report::html(&runs, &filter, None)?)?;
        Ok(ExitStatus::Success)
    }
}
