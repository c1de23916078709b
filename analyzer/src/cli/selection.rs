//! The arguments that choose a recording and a part of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use super::messages;
use crate::load::{self, CaptureReader, Micros, Span, Window};
use crate::selection::{SelectedRecording, TimeFilter, TimeSpec};

/// The options that restrict a command to a part of a recording.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Time range")]
pub struct TimeFilterArgs {
    /// Start each recording at this time: elapsed time (90s, 1h30m), time before the end (-30s) or
    /// a local date and time (2026-03-01T14:30). 02:00:00 means two hours in, or 2 a.m. if the
    /// recording is shorter
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    from: Option<TimeSpec>,

    /// End at this time, in any form that --from accepts
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    to: Option<TimeSpec>,

    /// Include only the time during which this phase was running
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
}

impl TimeFilterArgs {
    pub fn to_filter(&self) -> TimeFilter {
        TimeFilter { from: self.from, to: self.to, phase: self.phase.clone() }
    }

    pub fn open(&self, path: &Path) -> Result<SelectedRecording> {
        open_newest(&self.to_filter(), path)
    }
}

/// Opens the newest matching recording. Warns if there are several, or if data is lost.
fn open_newest(filter: &TimeFilter, path: &Path) -> Result<SelectedRecording> {
    let mut all = filter.open_all(path)?;
    let count = all.len();
    let newest = load::newest(all.iter().map(|selected| &*selected.capture));
    let selected = all.swap_remove(newest.unwrap_or_default());
    if count > 1 {
        messages::warn(format_args!(
            "{} holds {count} recordings, and this is the newest. To pick another, name its \
             file or give dates with --from and --to; `tacho verify` lists them",
            path.display()
        ));
    }
    filter.ambiguity_warning(&selected.capture)?.iter().for_each(messages::warn);
    selected.loss_warnings().iter().for_each(messages::warn);
    Ok(selected)
}

/// The option that restricts a command to some of the recorded processes.
#[derive(clap::Args)]
pub struct ProcessArgs {
    /// Include only this process and its descendants: a pid, a name, or a part of a name
    #[arg(long, value_name = "PID|NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = None)]
    pub process: Option<String>,
}

impl ProcessArgs {
    pub fn apply(&self, selected: SelectedRecording) -> Result<SelectedRecording> {
        selected.restricted_to(self.process.as_deref())
    }
}

/// The arguments of a command that reads one recording.
#[derive(clap::Args)]
pub struct RecordingArgs {
    /// Capture file, folder of rotated captures, or `-` for stdin
    pub capture: PathBuf,

    #[command(flatten)]
    pub tasks: ProcessArgs,

    #[command(flatten)]
    pub time: TimeFilterArgs,
}

impl RecordingArgs {
    pub fn open(&self) -> Result<SelectedRecording> {
        self.tasks.apply(self.time.open(&self.capture)?)
    }

    /// Opens the recording that contains a moment, and returns the moment too. `span_around` is
    /// given the moment and the recorded time, and chooses the window.
    pub fn open_at(
        &self,
        time: TimeSpec,
        span_around: fn(Micros, Span) -> Span,
    ) -> Result<(SelectedRecording, Micros)> {
        let time = Some(time.preferring_time_of_day());
        let moment = TimeFilter { from: time, to: time, phase: None };
        let SelectedRecording { capture, window } = open_newest(&moment, &self.capture)?;
        let time = window.bounds().from;
        let window =
            Window::clipped(capture.span, span_around(time, capture.span)).unwrap_or(window);
        Ok((self.tasks.apply(SelectedRecording { capture, window })?, time))
    }

    /// Selects from a recording that is already open.
    pub fn select(&self, capture: CaptureReader) -> Result<SelectedRecording> {
        self.tasks.apply(self.time.to_filter().select(vec![capture])?.swap_remove(0))
    }
}
