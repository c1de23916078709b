//! Passes over a capture that hold only a few segments in memory at a time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Change, EntityId, Segment};

use super::anchors::ClockAnchor;
use super::capture::Capture;
use super::decoder::SegmentDecoder;
use super::measurements::RecordingSlice;
use super::parallel::fold_in_order;
use super::slice::ThreadDetail;
use super::window::{Micros, Span, Window};

impl Capture {
    /// Streams a window at full resolution. `map` is called on slices in parallel, and `fold` on
    /// its results in order. Each interval of a track is in exactly one slice.
    pub fn slices<T: Send>(
        &self,
        window: &Window,
        map: impl Fn(RecordingSlice) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let decoder = SegmentDecoder::uncached(self);
        let read = |index| {
            decoder.slice(index, decoder.decode(index)?, window, ThreadDetail::Full).map(&map)
        };
        fold_in_order("Reading samples", &decoder.segments_for(window.bounds()), read, fold)
    }

    /// The clock anchors that it takes to convert between times and dates, in order: those of the
    /// first and last segments, and those around each suspend. Suspends are found by bisection.
    pub fn anchors(&self) -> Result<Vec<ClockAnchor>> {
        let read = |index: usize| {
            let events = self.segments[index].events()?;
            let anchors = events.iter().filter_map(|it| ClockAnchor::from_event(it, self.start_us));
            anyhow::Ok(Vec::from_iter(anchors))
        };
        let last = self.segments.len() - 1;
        let mut anchors = BTreeMap::from([(0, read(0)?), (last, read(last)?)]);
        let mut ranges = vec![(0, last)];
        while let Some((low, high)) = ranges.pop() {
            let ends = anchors[&low].last().zip(anchors[&high].first());
            if high - low > 1 && !ends.is_some_and(|(low, high)| low.stayed_awake_until(high)) {
                let middle = low.midpoint(high);
                anchors.insert(middle, read(middle)?);
                ranges.extend([(low, middle), (middle, high)]);
            }
        }
        Ok(anchors.into_values().flatten().collect())
    }

    /// When each process's memory maps were last read, up to a time.
    pub fn last_map_reading_times(&self, until: Micros) -> Result<BTreeMap<EntityId, Micros>> {
        let mut last = BTreeMap::new();
        self.for_each_map_reading(Span::new(self.span.from, until), |process, time| {
            last.extend((time <= until).then_some((process, time)));
        })?;
        Ok(last)
    }

    /// When the memory maps of any process were read, within a span.
    pub fn map_reading_times(&self, span: Span) -> Result<BTreeSet<Micros>> {
        let mut times = BTreeSet::new();
        self.for_each_map_reading(span, |_, time| {
            times.extend(span.contains(time).then_some(time))
        })?;
        Ok(times)
    }

    /// Visits each process's readings in order, including some outside the span. Tracks cannot give
    /// these times, because a reading may change no value.
    fn for_each_map_reading(
        &self,
        span: Span,
        mut visit: impl FnMut(EntityId, Micros),
    ) -> Result<()> {
        let decoder = SegmentDecoder::uncached(self);
        let read = |index| Ok(map_readings(&decoder.decode(index)?));
        fold_in_order("Reading memory maps", &decoder.segments_for(span), read, |readings| {
            readings.into_iter().for_each(|(process, time)| visit(process, time));
            Ok(())
        })
    }
}

fn map_readings(segment: &Segment) -> Vec<(EntityId, Micros)> {
    let maps = segment.entities.iter().filter(|entity| entity.kind == entity::MAPS);
    let owners: BTreeMap<_, _> = maps.filter_map(|maps| Some((maps.id, maps.parent?))).collect();
    let mut readings = Vec::new();
    for series in segment.series.iter().filter(|series| series.metric == metric::READINGS) {
        let Some(&process) = owners.get(&series.entity) else { continue };
        let times_us = &segment.groups[series.group].times_us;
        let points = series.points.iter().filter(|point| matches!(point.change, Change::Value(_)));
        readings.extend(points.map(|point| (process, times_us[point.row] - segment.start_us)));
    }
    readings
}
