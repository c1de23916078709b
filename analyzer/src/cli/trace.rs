//! `tacho trace`

use std::path::PathBuf;

use anyhow::Result;

use super::selection::RecordingArgs;
use super::{ExitStatus, messages, stdout};
use crate::pipeline::trace;

#[derive(clap::Args)]
pub struct Args {
    /// Output file, compressed with gzip if its name ends in .gz (`-` for stdout)
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let selected = self.recording.open()?;
        selected.ensure_not_overwritten_by(&self.output)?;
        let warning = stdout::stream_or_save(&self.output, |out| trace::write(&selected, out))?;
        warning.iter().for_each(messages::warn);
        Ok(ExitStatus::Success)
    }
}
