//! `tacho summary`

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::follow::{FollowUpdate, follow};
use super::selection::{RecordingArgs, TimeFilterArgs};
use super::{ExitStatus, stdout};
use crate::analysis::legacy_samples;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::load::CaptureReader;
use crate::progress::{Progress, Total};
use crate::render::summary::{SampleJsonWriter, markdown_page, screen_page, sparkline_steps};
use crate::selection::SelectedRecording;

/// The width of a summary that is not going to a terminal.
const DEFAULT_COLUMNS: usize = 96;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

const EXAMPLES: &str = "\
Examples:
  tacho summary run.tacho                  or just: tacho run.tacho
  tacho summary run.tacho --from -30s      only the last 30 seconds
  tacho summary run.tacho --phase decode   only while a phase was running
  tacho summary run.tacho --json           every metric, for a script";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = SummaryOutputFormat::Text)]
    format: SummaryOutputFormat,

    /// Update the summary as the capture grows, until the recording ends
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    recording: RecordingArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SummaryOutputFormat {
    /// One screen of text, with sparklines
    Text,
    /// All metrics, with the unit in each key
    Json,
    /// Markdown, for a pull request or a CI job summary
    Markdown,
    /// The root process's CPU and the NPU load at each sample, in a legacy JSON format
    SampleJson,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        if self.follow {
            follow(&self.recording, |selected, update| show(&selected, self.format, Some(update)))?;
        } else {
            show(&self.recording.open()?, self.format, None)?;
        }
        Ok(ExitStatus::Success)
    }
}

/// Prints the text summary of the whole recording at a path.
pub(super) fn print_text(capture: &Path) -> Result<()> {
    show(&TimeFilterArgs::default().open(capture)?, SummaryOutputFormat::Text, None)
}

/// `update` is `None` unless the capture is being followed.
fn show(
    selected: &SelectedRecording,
    format: SummaryOutputFormat,
    update: Option<FollowUpdate>,
) -> Result<()> {
    let _progress = Progress::start("Summarising", Total::Unknown);
    let recording = match update {
        Some(_) => selected.capture.range(&selected.window, CaptureReader::FULL_RESOLUTION)?,
        None => selected.load()?,
    };
    let summary = || Summary::new(&selected.capture, &recording);
    let timeline = |columns| {
        Timeline::with_steps(&recording, recording.window.bounds().split(sparkline_steps(columns)))
    };
    match format {
        SummaryOutputFormat::Text => {
            let terminal = stdout::terminal();
            let columns = terminal.map_or(DEFAULT_COLUMNS, |terminal| terminal.columns);
            let page = screen_page(&summary(), &timeline(columns), columns);
            let text = page.to_styled_text(columns, stdout::styling());
            stdout::print(&match (update, terminal) {
                (None, _) => text,
                (Some(_), None) => text + "\n",
                (Some(FollowUpdate::Final), Some(_)) => format!("{CLEAR_SCREEN}{text}"),
                // Text that is taller than the screen would scroll its first lines away.
                (Some(FollowUpdate::Intermediate), Some(terminal)) => {
                    let fitting = text.split_inclusive('\n').take(terminal.rows.saturating_sub(1));
                    CLEAR_SCREEN.to_owned() + &fitting.collect::<String>()
                }
            })
        }
        SummaryOutputFormat::Json if update.is_some() => {
            stdout::print(&(serde_json::to_string(&summary())? + "\n"))
        }
        SummaryOutputFormat::Json => stdout::print_json(&summary()),
        SummaryOutputFormat::Markdown => {
            stdout::print(&markdown_page(&summary(), &timeline(DEFAULT_COLUMNS)).to_markdown())
        }
        SummaryOutputFormat::SampleJson => stdout::stream(|out| {
            let mut json =
                SampleJsonWriter::start(out, &legacy_samples::LegacyTotals::new(&recording))?;
            let samples = |slice| legacy_samples::samples(&slice, &recording);
            selected.capture.slices(&selected.window, samples, |samples| json.add(&samples))?;
            json.finish()
        }),
    }
}
