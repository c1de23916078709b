//! `tacho diff`

use std::path::PathBuf;

use anyhow::Result;

use super::ExitStatus;
use super::selection::TimeFilterArgs;
use super::sides::{self, ComparisonFormat};
use crate::analysis::compare::diff::DiffReport;
use crate::render::compare::diff::page;

#[derive(clap::Args)]
pub struct Args {
    /// Baseline runs: a capture, or a folder of repeated runs
    base: PathBuf,

    /// New runs to compare with the baseline
    new: PathBuf,

    /// Show every metric, including those that did not change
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
        sides::ensure_stdin_once([&self.base, &self.new])?;
        let base = sides::read(&[self.base], &self.time.to_filter())?;
        let new = sides::read(&[self.new], &self.time.to_filter())?;
        let diff = DiffReport::new(&base, &new);
        self.format.print(&diff, || page(&diff, self.all))?;
        Ok(ExitStatus::Success)
    }
}
