//! `tacho diff`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ExitStatus;
use super::run_sets::{self, ComparisonFormat};
use super::selection::TimeFilterArgs;
use crate::analysis::compare::diff::DiffReport;
use crate::render::compare::diff::page;
use crate::selection::TimeFilter;

#[derive(clap::Args)]
pub struct Args {
    /// Baseline runs: a capture, or a folder of repeated runs
    base: PathBuf,

    /// New runs to compare with the baseline
    new: PathBuf,

    /// Show every metric, changed or not [default: the 10 largest changes in each section]
    #[arg(long)]
    all: bool,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = ComparisonFormat::Text)]
    format: ComparisonFormat,

    #[command(flatten)]
    time: TimeFilterArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        run_sets::ensure_stdin_once([&self.base, &self.new])?;
        let base = run_sets::read(&[self.base], &self.time.to_filter())?;
        let new = run_sets::read(&[self.new], &self.time.to_filter())?;
        let diff = DiffReport::new(&base, &new);
        self.format.print(&diff, || page(&diff, self.all))?;
        Ok(ExitStatus::Success)
    }
}

/// Prints the text comparison of the whole runs at two paths.
pub(super) fn print_text(base: &Path, new: &Path) -> Result<()> {
    let read = |path: &Path| run_sets::read(&[path.to_owned()], &TimeFilter::default());
    let diff = DiffReport::new(&read(base)?, &read(new)?);
    ComparisonFormat::Text.print(&diff, || page(&diff, false))
}
