//! Selects the part of a recording that `--from`, `--to`, `--phase` and `--process` ask for.

mod run_key;
mod time_spec;

use std::path::Path;

use anyhow::{Result, bail};

pub use self::run_key::{RunCondition, RunFilter, RunKey};
pub use self::time_spec::TimeSpec;
use crate::load::{self, Capture, CaptureReader, Markers, Span, Window, seconds};
use crate::output;

/// Restricts an analysis to a time range, a phase, or both. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct TimeFilter {
    pub from: Option<TimeSpec>,
    pub to: Option<TimeSpec>,
    pub phase: Option<String>,
}

impl TimeFilter {
    /// Rejects a filter that is invalid for every capture.
    pub fn validate(&self) -> Result<()> {
        time_spec::ensure_in_order(self.from, self.to)
    }

    /// Returns the selected part of a recording, or `None` if the filter matches none of it.
    pub fn window(&self, capture: &CaptureReader) -> Result<Option<Window>> {
        match (self.time_range(capture)?, &self.phase) {
            (Some(time_range), Some(name)) => capture.phase_window(name, &time_range),
            (time_range, _) => Ok(time_range),
        }
    }

    /// Explains why a recording has no [`window`](Self::window). The text follows the capture's
    /// name.
    pub fn explain_absence(&self, capture: &CaptureReader) -> Result<String> {
        if let (Some(time_range), Some(name)) = (self.time_range(capture)?, &self.phase) {
            return Ok(no_such_phase(name, &capture.markers(&time_range)?));
        }
        let (from, to) = (seconds(capture.span.from), seconds(capture.span.to));
        let mut covered = format!("from {from:.2} s to {to:.2} s");
        if [self.from, self.to].iter().flatten().any(|it| it.clock().is_some()) {
            covered.extend(
                time_spec::local_times(capture)?.map(|time_range| format!(" ({time_range})")),
            );
        }
        Ok(format!("has nothing in the selected time: it runs {covered}"))
    }

    /// Warns if a clock time was read as elapsed time, but is also a time of day in the recording.
    pub fn ambiguity_warning(&self, capture: &Capture) -> Result<Option<String>> {
        if [self.from, self.to].iter().flatten().all(|it| it.clock().is_none()) {
            return Ok(None);
        }
        let [from, to] = [self.from, self.to].map(|it| it.map(TimeSpec::preferring_time_of_day));
        let as_time_of_day = TimeFilter { from, to, phase: None }.time_range(capture)?;
        let is_ambiguous = as_time_of_day != self.time_range(capture)?;
        Ok(is_ambiguous.then(|| {
            format!(
                "the time is read as the time since the start of {}, which also includes that time \
                 of day. For the time of day, add the date, as in 2026-03-01T14:30:05",
                capture.name
            )
        }))
    }

    fn time_range(&self, capture: &Capture) -> Result<Option<Window>> {
        self.validate()?;
        let requested = time_spec::resolve_range(self.from, self.to, capture)?;
        Ok(Window::clipped(capture.span, requested))
    }

    /// Opens the recordings at `path` that the filter matches. Fails if it matches none.
    pub fn open_all(&self, path: &Path) -> Result<Vec<SelectedRecording>> {
        self.select(load::open(&[path])?.into_iter().map(CaptureReader::new).collect())
    }

    /// Like [`open_all`](Self::open_all), for recordings that are already open.
    pub fn select(&self, captures: Vec<CaptureReader>) -> Result<Vec<SelectedRecording>> {
        let mut selected = Vec::new();
        let mut unmatched = None;
        let has_several = captures.len() > 1;
        for mut capture in captures {
            let window = self.window(&capture)?;
            if has_several {
                capture.clear_cache();
            }
            match window {
                Some(window) => selected.push(SelectedRecording { capture, window }),
                None => unmatched = Some(capture),
            }
        }
        if let Some(capture) = unmatched.filter(|_| selected.is_empty()) {
            bail!("{} {}", capture.name, self.explain_absence(&capture)?);
        }
        Ok(selected)
    }
}

fn no_such_phase(requested: &str, markers: &Markers) -> String {
    const MAX_LISTED: usize = 10;
    let names: Vec<&str> =
        markers.phases.keys().chain(&markers.phases_outside_window).map(String::as_str).collect();
    let similarity =
        |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &requested.to_lowercase());
    let nearest = names.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let hint = match nearest {
        _ if names.contains(&requested) => " in the selected time".to_owned(),
        None => ": it has none. A program marks its phases by writing to $TACHO_MARKS".to_owned(),
        Some(name) if similarity(name) > 0.8 => format!(": did you mean {name}?"),
        _ if names.len() > MAX_LISTED => {
            format!(": it has {} and more", names[..MAX_LISTED].join(", "))
        }
        _ => format!(": it has {}", names.join(", ")),
    };
    format!("has no phase {requested}{hint}")
}

/// A recording, and the window of it that a [`TimeFilter`] selected.
pub struct SelectedRecording {
    pub capture: CaptureReader,
    pub window: Window,
}

impl SelectedRecording {
    pub fn load(&self) -> Result<load::Recording> {
        self.capture.load(&self.window)
    }

    /// The part of the window that is in a span, as `--from` and `--to` would select it.
    pub fn window_within(&self, span: Span) -> Option<Window> {
        let window = self.window.within(span).intersect(&Window::clipped(self.capture.span, span)?);
        (!window.spans().is_empty()).then_some(window)
    }

    /// Restricts everything that is loaded from now on to the processes that match a pid or a name
    /// in the window, and their descendants. Fails if none matches.
    pub fn restricted_to(mut self, process: Option<&str>) -> Result<Self> {
        if let Some(wanted) = process {
            self.capture.restrict_to_process(wanted, &self.window)?;
        }
        Ok(self)
    }

    /// Describes the first few places where the capture has lost data.
    pub fn loss_warnings(&self) -> Vec<String> {
        const MAX_LISTED: usize = 5;
        let Capture { name, losses, .. } = &*self.capture;
        let mut warnings: Vec<String> =
            losses.iter().take(MAX_LISTED).map(|loss| format!("{name}: {loss}")).collect();
        if losses.len() > MAX_LISTED {
            warnings
                .push(format!("{name}: `tacho verify` lists {} more", losses.len() - MAX_LISTED));
        }
        warnings
    }

    /// Fails if `output` is one of the recording's own files.
    pub fn ensure_not_overwritten_by(&self, output: &Path) -> Result<()> {
        let mut files = self.capture.files().into_iter();
        files.try_for_each(|file| output::ensure_distinct(output, file))
    }
}
