//! When memory maps were read. Tracks cannot tell: a reading may change no value.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Change, EntityId, Segment};

use super::{Capture, Micros, Span};

impl Capture {
    /// When each process's maps were last read, up to a time.
    pub fn last_map_reading_times(&self, until: Micros) -> Result<BTreeMap<EntityId, Micros>> {
        let mut last = BTreeMap::new();
        self.segments(Span::new(self.span.from, until), readings, |readings| {
            last.extend(readings.into_iter().filter(|&(_, time)| time <= until));
            Ok(())
        })?;
        Ok(last)
    }

    /// When the maps of any process were read, within a span.
    pub fn map_reading_times(&self, span: Span) -> Result<BTreeSet<Micros>> {
        let mut times = BTreeSet::new();
        self.segments(span, readings, |readings| {
            let all = readings.into_iter().map(|(_, time)| time);
            times.extend(all.filter(|&time| span.contains(time)));
            Ok(())
        })?;
        Ok(times)
    }
}

/// Each process's readings are in order.
fn readings(segment: Segment) -> Vec<(EntityId, Micros)> {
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
