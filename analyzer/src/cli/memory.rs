//! `tacho memory`

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use super::selection::RecordingArgs;
use super::{ExitStatus, messages, stdout};
use crate::analysis::timeline::Timeline;
use crate::pipeline::memory::{MapsSnapshotChoice, MemoryQuery};
use crate::render;
use crate::selection::TimeSpec;

const EXAMPLES: &str = "\
Examples:
  tacho memory run.tacho --at peak            what the memory was at its peak
  tacho memory run.tacho --model model.gguf   how much of a model was resident";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show the memory maps as they were at this time, or nearest the peak of memory use
    /// [default: the last reading]
    #[arg(long, value_name = "T|peak", value_parser = parse_reading_time, allow_hyphen_values = true)]
    at: Option<MapsSnapshotChoice>,

    /// Also show this model file's contents, and how much of it was resident in memory
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = MemoryOutputFormat::Text)]
    format: MemoryOutputFormat,

    #[command(flatten)]
    recording: RecordingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum MemoryOutputFormat {
    /// Tables by class (heap, model, libraries and so on), by process and by mapping
    Text,
    /// All values, with the unit in each key
    Json,
    /// The root process's smaps totals in MiB, in a legacy JSON format
    AuditJson,
}

fn parse_reading_time(text: &str) -> Result<MapsSnapshotChoice, String> {
    if text.trim().eq_ignore_ascii_case("peak") {
        return Ok(MapsSnapshotChoice::NearestPeak);
    }
    TimeSpec::parse(text)
        .map(MapsSnapshotChoice::At)
        .map_err(|advice| format!("{advice}; or say `peak`"))
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let model = self.model.as_deref().map(super::model::read).transpose()?;
        let selected = self.recording.open()?;
        let mut query = MemoryQuery::new(&selected, self.at.unwrap_or(MapsSnapshotChoice::Last))?;
        if query.is_before_first_reading() {
            messages::note("no maps had been read by then, so this is the first reading");
        }
        match self.format {
            MemoryOutputFormat::AuditJson => stdout::print_json(&query.audit(model)?)?,
            MemoryOutputFormat::Json => stdout::print_json(&query.analyse(self.model.zip(model))?)?,
            MemoryOutputFormat::Text => {
                let memory = query.analyse(self.model.zip(model))?;
                let steps = query.recording.window.bounds().split(render::memory::SPARKLINE_STEPS);
                let timeline = Timeline::with_steps(&query.recording, steps);
                stdout::print(&render::memory::text(&selected.capture.name, &memory, &timeline))?;
            }
        }
        Ok(ExitStatus::Success)
    }
}
