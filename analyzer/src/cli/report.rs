//! `tacho report`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::selection::{ProcessArgs, TimeFilterArgs};
use super::{ExitStatus, browser, default_output, messages, stdout};
use crate::pipeline::report;
use crate::render::report::SIGNATURE;
use crate::selection::SelectedRecording;

/// More runs than this cannot be distinguished on one chart.
const MAX_RUNS: usize = 32;

const EXAMPLES: &str = "\
Examples:
  tacho report run.tacho --open                   write run.html, and open it
  tacho report old.tacho new.tacho -o both.html   overlay two runs";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Capture files, folders of captures, or `-` for stdin. Several recordings are overlaid on the
    /// same charts
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// HTML file to write (`-` for stdout) [default: NAME.html for NAME.tacho, or report.html for
    /// several paths]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Open the page with $BROWSER, or else with the default browser
    #[arg(long)]
    open: bool,

    #[command(flatten)]
    tasks: ProcessArgs,

    #[command(flatten)]
    time: TimeFilterArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let output = match (&self.output, &self.captures[..]) {
            (Some(output), _) => output.clone(),
            (None, [capture]) => {
                default_output::file(default_output::named_after(capture, ".html"), SIGNATURE)?
            }
            (None, _) => default_output::file("report.html".into(), SIGNATURE)?,
        };
        ensure!(
            !(self.open && stdout::is_stdout(&output)),
            "--open needs a file, so -o cannot be -"
        );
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
        runs.iter().try_for_each(|run| run.ensure_not_overwritten_by(&output))?;
        stdout::print_or_save(&output, &report::html(&runs, &filter, None)?)?;
        if self.output.is_none() {
            default_output::announce(&output)?;
        }
        if self.open {
            browser::open(&output)?;
        }
        Ok(ExitStatus::Success)
    }
}
