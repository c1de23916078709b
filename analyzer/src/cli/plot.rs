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

    /// Include threads in the CPU log and in cpu.png
    #[arg(long)]
    threads: bool,

    /// Name of the CPU log in the output folder. A named log is written whatever its size [default:
    /// cpu-usage.log, skipped above 256 MB]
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
