//! `tacho trace`

use std::path::PathBuf;

use anyhow::Result;
use tachograph_schema::quantity;

use super::selection::RecordingArgs;
use super::{ExitStatus, default_output, messages, stdout};
use crate::load::{Micros, micros};
use crate::pipeline::trace;
use crate::render::trace::SIGNATURE;

const EXAMPLES: &str = "\
Examples:
  tacho trace run.tacho                             write run.trace.json.gz, for ui.perfetto.dev
  tacho trace run.tacho --step 10s -o day.json.gz   a smaller trace of a long recording";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Output file, compressed with gzip if its name ends in .gz (`-` for stdout) [default:
    /// NAME.trace.json.gz for NAME.tacho]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Downsample each counter to its mean in time steps of this length (10s, 1m), which makes the
    /// trace of a long recording small enough for a viewer
    #[arg(long, value_name = "DURATION", value_parser = parse_step)]
    step: Option<Micros>,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let output = self.output.clone().map(Ok).unwrap_or_else(|| {
            let path = default_output::named_after(&self.recording.capture, ".trace.json.gz");
            default_output::file(path, SIGNATURE)
        })?;
        let selected = self.recording.open()?;
        selected.ensure_not_overwritten_by(&output)?;
        let warning =
            stdout::stream_or_save(&output, |out| trace::write(&selected, self.step, out))?;
        warning.iter().for_each(messages::warn);
        if self.output.is_none() {
            default_output::announce(&output)?;
        }
        Ok(ExitStatus::Success)
    }
}

fn parse_step(text: &str) -> Result<Micros, &'static str> {
    let step_s = quantity::parse_seconds(text).filter(|step_s| (0.001..=86_400.0).contains(step_s));
    step_s.map(micros).ok_or("give a duration from 1ms to 24h, such as 10s")
}
