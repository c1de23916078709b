//! Finds the reading of the memory maps for a requested time or for the peak, and analyses it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tachograph_schema::catalogue::entity;

use crate::analysis::memory::audit::LegacyAudit;
use crate::analysis::memory::breakdown::{MapsSnapshot, MemoryBreakdown};
use crate::analysis::memory::peak::PeakTimes;
use crate::analysis::memory::residency::ModelResidency;
use crate::analysis::memory::{self, MemoryOverTime, MemoryReport};
use crate::import::model::ModelSizeSummary;
use crate::load::{CaptureReader, Entity, Micros, Recording, Span, Track, seconds};
use crate::selection::{SelectedRecording, TimeSpec};

/// Which reading of the memory maps to show.
#[derive(Clone, Copy)]
pub enum MapsSnapshotChoice {
    Last,
    NearestPeak,
    At(TimeSpec),
}

/// A recording that has memory maps, and the time of the reading that was requested from it.
pub struct MemoryQuery<'a> {
    selected: &'a SelectedRecording,
    pub recording: Recording,
    peak: PeakTimes,
    first_reading: Micros,
    /// `None` requests the last reading.
    requested: Option<Micros>,
}

impl<'a> MemoryQuery<'a> {
    pub fn new(selected: &'a SelectedRecording, time: MapsSnapshotChoice) -> Result<Self> {
        let (capture, recording) = (&selected.capture, selected.load()?);
        let Some(Span { from: first, .. }) = recording.tree_pss().and_then(Track::span) else {
            let why = memory::why_no_readings(capture, &recording);
            bail!("{} has no memory maps: {why}", capture.name);
        };
        let peak = PeakTimes::find(capture, &selected.window, &recording)?
            .unwrap_or(PeakTimes { highest_pss: first, nearest_reading: first });

        let requested = match time {
            MapsSnapshotChoice::Last => None,
            MapsSnapshotChoice::NearestPeak => Some(peak.nearest_reading),
            MapsSnapshotChoice::At(time) => Some(resolve_in_window(selected, time)?),
        };
        Ok(MemoryQuery { selected, recording, peak, first_reading: first, requested })
    }

    /// Whether the requested time precedes every reading, so that the first one is used instead.
    pub fn is_before_first_reading(&self) -> bool {
        self.requested.is_some_and(|time| time < self.first_reading)
    }

    /// Describes the root process in the legacy memory audit format.
    pub fn audit(&self, model: Option<ModelSizeSummary>) -> Result<LegacyAudit> {
        let name = &self.selected.capture.name;
        let root = self.recording.root().with_context(|| format!("{name} has no root process"))?;
        LegacyAudit::new(&self.snapshot(Some(root))?, root.id, model.map(|model| model.audit()))
            .with_context(|| format!("{name} has no reading of its root process at that time"))
    }

    /// Analyses all processes. The mappings of `model` are moved to the model class, in
    /// `self.recording` too.
    pub fn analyse(&mut self, model: Option<(PathBuf, ModelSizeSummary)>) -> Result<MemoryReport> {
        let snapshot = self.snapshot(None)?;
        let source = if self.requested.is_some() { &snapshot.recording } else { &self.recording };
        let mut reading = MemoryBreakdown::new(&snapshot, source);
        let model = model.map(|(path, model)| ModelResidency::new(&path, model, &reading));
        if let Some(model) = &model {
            reading.count_as_model(&model.mapped_as);
            self.recording.count_as_model(&model.mapped_as);
        }
        Ok(MemoryReport::new(
            &self.recording,
            reading,
            MemoryOverTime::new(&self.recording, &self.peak),
            model,
        ))
    }

    /// Loads the state at the requested time, if a reading was current then. Otherwise loads the
    /// last earlier reading, even if its process has exited, or else the first reading.
    fn snapshot(&self, only: Option<&Entity>) -> Result<MapsSnapshot> {
        let (capture, first) = (&self.selected.capture, self.first_reading);
        let until = self.requested.unwrap_or(self.selected.window.bounds().to).max(first);
        let read_at = capture.last_map_reading_times(until)?;
        let is_wanted = |process| only.is_none_or(|only| only.id == process);
        let last =
            read_at.iter().filter(|(process, _)| is_wanted(**process)).map(|(_, &time)| time).max();
        let load = |time: Micros| {
            // The window reaches back far enough to include a sample of the tasks.
            let before = 2 * self.recording.sample_interval + 5_000_000;
            let window = Span::new((time - before).max(0), time + 1).into();
            let recording = capture.range(&window, CaptureReader::FULL_RESOLUTION)?;
            anyhow::Ok(MapsSnapshot { time, recording, read_at: read_at.clone() })
        };
        if self.requested.is_some() {
            let snapshot = load(until)?;
            if snapshot.live(entity::MAP_CLASS).filter_map(|class| class.parent).any(is_wanted) {
                return Ok(snapshot);
            }
        }
        load(last.unwrap_or(first).max(first))
    }
}

fn resolve_in_window(selected: &SelectedRecording, time: TimeSpec) -> Result<Micros> {
    let (time, bounds) = (time.resolve(&selected.capture)?, selected.window.bounds());
    ensure!(
        bounds.contains(time),
        "--at is outside {}: give a time from {:.3} s to {:.3} s",
        selected.capture.name,
        seconds(bounds.from),
        seconds(bounds.to)
    );
    Ok(time)
}
