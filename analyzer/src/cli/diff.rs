//! `tacho diff`

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::selection::Narrowing;
use super::sides::{self, Format};
use crate::analysis::compare::diff::Diff;
use crate::render::compare::diff::page;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier build: a capture, or a folder of repeated runs
    base: PathBuf,

    /// The later build
    new: PathBuf,

    /// Show every figure, changed or not
    #[arg(long)]
    all: bool,

    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        sides::ensure_stdin_once([&self.base, &self.new])?;
        let base = sides::read(&[self.base], &self.narrowing)?;
        let new = sides::read(&[self.new], &self.narrowing)?;
        let diff = Diff::new(&base, &new);
        self.format.print(&diff, || page(&diff, self.all))?;
        Ok(Status::Fine)
    }
}
