//! The ways to read a capture: folded into one recording, or streamed a slice at a time.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tachograph_schema::{EntityId, Segment};

use super::markers::{Pairing, holds_markers};
use super::slice::{self, Before};
use super::{Anchor, Capture, Markers, Recording, Span, Window, by_phase, cpu_time, derive};

/// How many segments are decoded at once. It is fixed so that results are the same on any machine.
const BATCH: usize = 16;
/// A loaded recording with more pieces than this, about 100 MB of them, is thinned.
const MAX_PIECES: usize = 2_000_000;
/// Thinning first leaves this many steps of time, and halves them as needed, down to the fewest.
const FIRST_STEPS: i64 = 32_768;
const FEWEST_STEPS: i64 = 2_048;

impl Capture {
    /// All that was measured in a window. A long one is thinned to fit in bounded memory.
    pub fn load(&self, window: &Window) -> Result<Recording> {
        let markers = self.markers(window)?;
        let mut recording = self.fold(window, |index| self.measure(index, window, &markers))?;
        // A suspend is told by two anchors, and the first may be in the part before the window.
        if let Some(before) = self.first_part_for(window.hull()).checked_sub(1) {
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
        let (segment, whole) = (self.decode(index)?, self.whole());
        let samples = by_phase::sample_times(&segment);
        let earlier_shares = cpu_time::earlier_shares(&segment);
        let cpu_series = (*window != whole).then(|| cpu_time::cpu_series(&segment));
        let uncut = cpu_series.map(|segment| self.slice(index, segment, &whole)).transpose()?;
        let mut slice = self.slice(index, segment, window)?;
        slice.peak_system_swap = derive::peak_swap(&slice, window);
        let tree_cpu;
        (slice.cpu_time, tree_cpu) =
            cpu_time::divide(uncut.as_ref().unwrap_or(&slice), &earlier_shares, window);
        by_phase::measure(&mut slice, markers, tree_cpu.as_ref(), &samples, self.span.to);
        Ok(slice)
    }

    /// One sensor may measure the supply and others its rails, so they cannot be added up. This
    /// is the one that measured most in the whole capture, so that every window uses the same.
    fn power_sensor(&self, recording: &Recording) -> Result<Option<EntityId>> {
        let is_narrowed = recording.window != self.whole();
        let has_choice = recording.power_sensors().count() > 1;
        let whole = (is_narrowed && has_choice).then(|| self.outline(&["value"])).transpose()?;
        let sensors = whole.as_ref().unwrap_or(recording).power_sensors();
        let microjoules = |joules: f64| (joules * 1e6).round() as i64;
        Ok(sensors.max_by_key(|(_, power)| power.total().map(microjoules)).map(|(id, _)| id))
    }

    /// Every entity and event of the whole capture, with no markers and only the tracks of these
    /// metrics. It costs little more than decoding.
    pub fn outline(&self, metrics: &[&str]) -> Result<Recording> {
        let whole = self.whole();
        self.fold(&whole, |index| {
            let mut segment = self.decode(index)?;
            segment.series.retain(|series| metrics.contains(&series.metric.as_str()));
            self.slice(index, segment, &whole)
        })
    }

    /// The phases, instants and counts in a window. This reads the whole capture if it has any,
    /// since a program may write them long after their time.
    pub fn markers(&self, window: &Window) -> Result<Markers> {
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
        map: impl Fn(Recording) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let read = |index: usize| self.slice(index, self.decode(index)?, window).map(&map);
        self.stream(window.hull(), read, fold)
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

    pub fn anchors(&self) -> Result<Vec<Anchor>> {
        let mut anchors = Vec::new();
        let read = |index: usize| self.parts[index].events();
        self.stream(self.span, read, |events| {
            anchors.extend(events.iter().filter_map(|it| Anchor::from_event(it, self.start_us)));
            Ok(())
        })?;
        Ok(anchors)
    }

    /// Joins the slices that `read` makes of the parts, thinning them once there are too many pieces.
    fn fold(
        &self,
        window: &Window,
        read: impl Fn(usize) -> Result<Recording> + Sync,
    ) -> Result<Recording> {
        let length = window.hull().length();
        let mut recording = Recording { window: window.clone(), ..Recording::default() };
        let next = self.next_part_after(window.hull());
        for batch in self.parts_for(window.hull()).chunks(BATCH) {
            let resolution = recording.resolution;
            let thinned = |&index: &usize| {
                let mut slice = read(index)?;
                slice.thin(resolution);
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
                && recording.pieces() > MAX_PIECES
            {
                recording.thin((2 * recording.resolution).max(length / FIRST_STEPS).max(1));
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
    fn slice(&self, index: usize, segment: Segment, window: &Window) -> Result<Recording> {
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
