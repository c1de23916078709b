//! Which recording, and which part of it, a command is about.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::moment::{self, Moment};
use crate::cli::messages;
use crate::load::{self, Capture, CaptureReader, Markers, Window, seconds};

/// The options that narrow any command to a part of a recording.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Narrowing")]
pub struct Narrowing {
    /// Leave out what is earlier: seconds from the start, a time of day, or a date and time
    #[arg(long, value_name = "T", value_parser = Moment::parse)]
    from: Option<Moment>,

    /// Leave out what is later
    #[arg(long, value_name = "T", value_parser = Moment::parse)]
    to: Option<Moment>,

    /// Leave out all but the time in which this phase was running
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
}

impl Narrowing {
    /// Catches a mistake that no capture is needed to see.
    pub fn validate(&self) -> Result<()> {
        moment::ensure_in_order(self.from, self.to)
    }

    /// The part of a recording that was asked for. `None` if it has no such part.
    pub fn window(&self, capture: &CaptureReader) -> Result<Option<Window>> {
        match (self.times(capture)?, &self.phase) {
            (Some(times), Some(name)) => capture.phase_window(name, &times),
            (times, _) => Ok(times),
        }
    }

    /// Why a recording has no [`window`](Self::window), as words to follow its name.
    pub fn explain_absence(&self, capture: &CaptureReader) -> Result<String> {
        if let (Some(times), Some(name)) = (self.times(capture)?, &self.phase) {
            return Ok(no_such_phase(name, &capture.markers(&times)?));
        }
        let (from, to) = (seconds(capture.span.from), seconds(capture.span.to));
        let mut covered = format!("from {from:.2} s to {to:.2} s");
        if [self.from, self.to].iter().any(|it| matches!(it, Some(Moment::Clock(_)))) {
            covered.extend(moment::local_times(capture)?.map(|times| format!(" ({times})")));
        }
        Ok(format!("has nothing in the time asked for: it runs {covered}"))
    }

    fn times(&self, capture: &Capture) -> Result<Option<Window>> {
        self.validate()?;
        let asked = moment::resolve_range(self.from, self.to, capture)?;
        Ok(Window::clipped(capture.span, asked))
    }

    /// The recordings at a path that have a part that was asked for, each with that part.
    /// Never none.
    pub fn open_all(&self, path: &Path) -> Result<Vec<Selected>> {
        self.select(load::open(&[path])?.into_iter().map(CaptureReader::new).collect())
    }

    /// The same, among recordings that are already open.
    pub fn select(&self, captures: Vec<CaptureReader>) -> Result<Vec<Selected>> {
        let mut selected = Vec::new();
        let mut passed_over = None;
        let has_several = captures.len() > 1;
        for mut capture in captures {
            let window = self.window(&capture)?;
            if has_several {
                capture.clear_cache();
            }
            match window {
                Some(window) => selected.push(Selected { capture, window }),
                None => passed_over = Some(capture),
            }
        }
        if let Some(capture) = passed_over.filter(|_| selected.is_empty()) {
            bail!("{} {}", capture.name, self.explain_absence(&capture)?);
        }
        Ok(selected)
    }
}

fn no_such_phase(asked: &str, markers: &Markers) -> String {
    const LISTED: usize = 10;
    let names: Vec<&str> =
        markers.phases.keys().chain(&markers.phases_outside_window).map(String::as_str).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &asked.to_lowercase());
    let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest {
        _ if names.contains(&asked) => " in the time asked for".to_owned(),
        None => ": it has none. A program marks its phases by writing to $TACHO_MARKS".to_owned(),
        Some(name) if likeness(name) > 0.8 => format!(": did you mean {name}?"),
        _ if names.len() > LISTED => format!(": it has {} and more", names[..LISTED].join(", ")),
        _ => format!(": it has {}", names.join(", ")),
    };
    format!("has no phase {asked}{hint}")
}

/// A recording, and the part of it that was asked for.
pub struct Selected {
    pub capture: CaptureReader,
    pub window: Window,
}

impl Selected {
    pub fn load(&self) -> Result<load::Recording> {
        self.capture.load(&self.window)
    }

    pub fn warn_of_losses(&self) {
        const SHOWN: usize = 5;
        let Capture { name, losses, .. } = &*self.capture;
        losses.iter().take(SHOWN).for_each(|loss| messages::warn(format_args!("{name}: {loss}")));
        if losses.len() > SHOWN {
            messages::warn(format_args!(
                "{name}: `tacho verify` lists {} more",
                losses.len() - SHOWN
            ));
        }
    }

    /// Refuses to write over one of the recording's own files.
    pub fn protect_from(&self, output: &Path) -> Result<()> {
        let mut files = self.capture.files().into_iter();
        files.try_for_each(|file| crate::output::ensure_distinct(output, file))
    }
}

/// The arguments of a command that reads one recording.
#[derive(Debug, clap::Args)]
pub struct Selection {
    /// A capture, a folder of rotated captures, or - for stdin
    pub capture: PathBuf,

    #[command(flatten)]
    pub narrowing: Narrowing,
}

impl Selection {
    /// Of several recordings this takes the newest, and says so. It warns of any damage.
    pub fn open(&self) -> Result<Selected> {
        let mut all = self.narrowing.open_all(&self.capture)?;
        let count = all.len();
        let newest = load::newest(all.iter().map(|selected| &*selected.capture));
        let selected = all.swap_remove(newest.unwrap_or_default());
        if count > 1 {
            messages::warn(format_args!(
                "{} holds {count} recordings, and this is the newest. To pick another, name its \
                 file or give dates with --from and --to; `tacho verify` lists them",
                self.capture.display()
            ));
        }
        selected.warn_of_losses();
        Ok(selected)
    }
}
