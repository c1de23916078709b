//! `tacho diff`

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::selection::Narrowing;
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
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        sides::ensure_stdin_once([&self.base, &self.new])?;
        let base = sides::read(&[self.base], &self.narrowing)?;
        let new = sides::read(&[self.new], &self.narrowing)?;
        let diff = DiffReport::new(&base, &new);
        self.format.print(&diff, || page(&diff, self.all))?;
        Ok(Status::Fine)
    }
}
