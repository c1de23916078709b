//! `tacho plot`

use std::path::PathBuf;

use anyhow::Result;

use super::selection::RecordingArgs;
use super::{ExitStatus, messages, stdout};
use crate::pipeline::plot::{self, PlotOptions};

#[derive(clap::Args)]
pub struct Args {
    /// Output folder for the data files, gnuplot scripts and images
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,

    /// Include threads in cpu-usage.log and cpu.png
    #[arg(long)]
    threads: bool,

    /// File name for the table of each task's CPU use at every sample, in the output folder
    /// [default: cpu-usage.log, which is skipped above 256 MB unless this option is given]
    #[arg(long, value_name = "NAME")]
    log: Option<PathBuf>,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        stdout::ensure_folder(&self.output, "-o")?;
        let options = PlotOptions { threads: self.threads, log_name: self.log.as_deref() };
        plot::write(&self.recording.open()?, &self.output, options)?
            .iter()
            .for_each(messages::warn);
        Ok(ExitStatus::Success)
    }
}
