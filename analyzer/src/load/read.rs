//! The ways to read a capture: folded into one recording, or streamed a slice at a time.

use std::ops::Deref;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tachograph_schema::catalogue::{Metric, metric};
use tachograph_schema::{EntityId, Segment};

use super::markers::{Pairing, holds_markers};
use super::slice::{self, Before};
use super::{
    Capture, ClockAnchor, DataLoss, Markers, Measurements, Micros, Recording, RecordingSlice, Span,
    Window, by_phase, cpu_time, derive,
};

/// How many segments are decoded at once. It is fixed so that results are the same on any machine.
const BATCH: usize = 16;
/// A loaded recording with more pieces than this, about 100 MB of them, is thinned.
const MAX_PIECES: usize = 2_000_000;
/// Thinning first leaves this many steps of time, and halves them as needed, down to the fewest.
const FIRST_STEPS: i64 = 32_768;
const FEWEST_STEPS: i64 = 2_048;

/// Answers questions about any time in a capture, in any order.
pub struct CaptureReader {
    capture: Capture,
}

impl Deref for CaptureReader {
    type Target = Capture;

    fn deref(&self) -> &Capture {
        &self.capture
    }
}

impl CaptureReader {
    /// As the `steps` of [`range`](Self::range), this asks for all the detail that fits in memory.
    pub const FULL_RESOLUTION: usize = usize::MAX;

    pub fn new(capture: Capture) -> Self {
        CaptureReader { capture }
    }

    /// Loads a window for a caller that will ask for no other, so nothing is added to the cache.
    pub fn load(&self, window: &Window) -> Result<Recording> {
        self.load_at(window, 0)
    }

    /// Loads a window, downsampled to about `steps` steps, and caches what later calls can reuse.
    pub fn range(&self, window: &Window, steps: usize) -> Result<Recording> {
        self.load_at(
            window,
            window.bounds().length() / Micros::try_from(steps.max(1)).unwrap_or(Micros::MAX),
        )
    }

    /// The entities that were alive at a time, with their values at that time.
    pub fn at(&self, time: Micros) -> Result<Measurements> {
        Ok(self.load(&Span::new(time, time + 1).into())?.measurements)
    }

    /// The phases, instants and counts in a window.
    pub fn markers(&self, window: &Window) -> Result<Markers> {
        self.pair_markers(window)
    }

    /// When a phase was running within a window, or `None` if it never was.
    pub fn phase_window(&self, name: &str, within: &Window) -> Result<Option<Window>> {
        Ok(self.markers(within)?.phases.swap_remove(name).map(|phase| phase.window))
    }

    /// Frees the cached markers and segments, for a caller that keeps many readers.
    pub fn clear_cache(&mut self) {}

    /// Stops treating the lack of a clean end as data loss, since the recorder is still running.
    pub fn assume_still_recording(&mut self) {
        self.capture.losses.retain(|loss| !matches!(loss, DataLoss::MissingEnd { .. }));
    }
}

impl Capture {
    fn load_at(&self, window: &Window, resolution: Micros) -> Result<Recording> {
        let markers = self.pair_markers(window)?;
        let mut recording =
            self.fold(window, resolution, |index| self.measure(index, window, &markers))?;
        // A suspend is told by two anchors, and the first may be in the part before the window.
        if let Some(before) = self.first_part_for(window.bounds()).checked_sub(1) {
            let mut anchors = self.parts[before].events().unwrap_or_default();
            anchors.retain(|event| event.kind == "anchor");
            anchors.iter_mut().for_each(|anchor| anchor.time_us -= self.start_us);
            recording.events.splice(..0, anchors);
        }
        if !markers.phases.is_empty() {
            recording.power_sensor = self.power_sensor(&recording)?;
        }
        Ok(Recording { markers, ..recording })
    }

    /// The slice of the part at `index`, with the figures that need its full resolution.
    fn measure(&self, index: usize, window: &Window, markers: &Markers) -> Result<Recording> {
        let (segment, whole) = (self.decode(index)?, self.full_window());
        let samples = by_phase::sample_times(&segment);
        let earlier_shares = cpu_time::earlier_shares(&segment);
        let cpu_series = (*window != whole).then(|| cpu_time::cpu_series(&segment));
        let uncut = cpu_series.map(|segment| self.slice(index, segment, &whole)).transpose()?;
        let slice = self.slice(index, segment, window)?;
        let peak_system_swap = derive::peak_swap(&slice, window);
        let (cpu_time, tree_cpu) =
            cpu_time::divide(uncut.as_ref().unwrap_or(&slice), &earlier_shares, window);
        let mut measurements = slice.measurements;
        by_phase::measure(&mut measurements, markers, tree_cpu.as_ref(), &samples, self.span.to);
        Ok(Recording { measurements, cpu_time, peak_system_swap, ..Recording::default() })
    }

    /// One sensor may measure the supply and others its rails, so they cannot be added up. This
    /// is the one that measured most in the whole capture, so that every window uses the same.
    fn power_sensor(&self, recording: &Measurements) -> Result<Option<EntityId>> {
        let is_narrowed = recording.window != self.full_window();
        let has_choice = recording.power_sensors().count() > 1;
        let whole =
            (is_narrowed && has_choice).then(|| self.outline(&[metric::VALUE])).transpose()?;
        let sensors = whole.as_ref().unwrap_or(recording).power_sensors();
        let microjoules = |joules: f64| (joules * 1e6).round() as i64;
        Ok(sensors.max_by_key(|(_, power)| power.total().map(microjoules)).map(|(id, _)| id))
    }

    /// Every entity and event of the whole capture, with no markers and only the tracks of these
    /// metrics. It costs little more than decoding.
    pub fn outline(&self, metrics: &[Metric]) -> Result<Measurements> {
        let whole = self.full_window();
        let outline = self.fold(&whole, 0, |index| {
            let mut segment = self.decode(index)?;
            segment.series.retain(|series| metrics.iter().any(|metric| series.metric == *metric));
            let measurements = self.slice(index, segment, &whole)?.measurements;
            Ok(Recording { measurements, ..Recording::default() })
        });
        Ok(outline?.measurements)
    }

    /// The phases, instants and counts in a window. This reads the whole capture if it has any,
    /// since a program may write them long after their time.
    fn pair_markers(&self, window: &Window) -> Result<Markers> {
        if !self.has_markers {
            return Ok(Markers::default());
        }
        let mut pairing = Pairing::new(self, window);
        let read = |index: usize| {
            let events = self.parts[index].events()?;
            Ok((index, events.into_iter().filter(holds_markers).collect::<Vec<_>>()))
        };
        self.stream(self.span, read, |(index, events)| {
            if index > 0 && self.parts[index].follows_loss {
                pairing.break_off(self.parts[index - 1].span.to);
            }
            pairing
                .add(&events)
                .with_context(|| format!("cannot read the markers of {}", self.name))
        })?;
        Ok(pairing.finish())
    }

    /// Streams a window at full resolution: `map` sees slices in parallel, and `fold` its
    /// results in order. A slice is about a minute, and each piece of a track is in just one.
    pub fn slices<T: Send>(
        &self,
        window: &Window,
        map: impl Fn(RecordingSlice) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let read = |index: usize| self.slice(index, self.decode(index)?, window).map(&map);
        self.stream(window.bounds(), read, fold)
    }

    /// Like [`slices`](Self::slices), for segments as they are stored. Their times are the
    /// recorder's own, and some lie outside the span.
    pub fn segments<T: Send>(
        &self,
        span: Span,
        map: impl Fn(Segment) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.stream(span, |index| self.decode(index).map(&map), fold)
    }

    pub fn anchors(&self) -> Result<Vec<ClockAnchor>> {
        let mut anchors = Vec::new();
        let read = |index: usize| self.parts[index].events();
        self.stream(self.span, read, |events| {
            anchors
                .extend(events.iter().filter_map(|it| ClockAnchor::from_event(it, self.start_us)));
            Ok(())
        })?;
        Ok(anchors)
    }

    /// Joins the slices that `read` makes of the parts, thinning them once there are too many pieces.
    fn fold(
        &self,
        window: &Window,
        resolution: Micros,
        read: impl Fn(usize) -> Result<Recording> + Sync,
    ) -> Result<Recording> {
        let length = window.bounds().length();
        let mut recording = Recording::default();
        (recording.measurements.window, recording.measurements.resolution) =
            (window.clone(), resolution);
        let next = self.next_part_after(window.bounds());
        for batch in self.parts_for(window.bounds()).chunks(BATCH) {
            let resolution = recording.resolution;
            let thinned = |&index: &usize| {
                let mut slice = read(index)?;
                slice.downsample(resolution);
                Ok(slice)
            };
            let slices = batch.par_iter().map(thinned).collect::<Result<Vec<_>>>()?;
            for (&index, slice) in batch.iter().zip(slices) {
                if index <= next {
                    recording.append(slice)
                } else {
                    recording.append_counted(slice)
                }
            }
            while 2 * recording.resolution < length / FEWEST_STEPS
                && recording.intervals() > MAX_PIECES
            {
                let resolution = (2 * recording.resolution).max(length / FIRST_STEPS).max(1);
                recording.downsample(resolution);
            }
        }
        Ok(recording)
    }

    fn stream<T: Send>(
        &self,
        span: Span,
        read: impl Fn(usize) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        for batch in self.parts_for(span).chunks(BATCH) {
            let results: Vec<Result<T>> = batch.par_iter().map(|&index| read(index)).collect();
            results.into_iter().try_for_each(|result| fold(result?))?;
        }
        Ok(())
    }

    /// `segment` is that of the part at `index`.
    fn slice(&self, index: usize, segment: Segment, window: &Window) -> Result<RecordingSlice> {
        let part = &self.parts[index];
        let before = if part.follows_loss {
            let last_read = index.checked_sub(1).map(|before| self.decode(before));
            Before::Loss(last_read.transpose()?.map(Box::new))
        } else {
            Before::Nothing
        };
        Ok(slice::slice(segment, part.span, before, window))
    }
}
