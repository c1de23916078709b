//! A reference model of what a recording should read back as. The model keeps the whole history,
//! with no deltas, slots or running state, and computes each segment's opening state by replaying
//! it.

use serde_json::{Value as Json, json};
use tachograph_schema::{Change, Point};

use crate::dump;

/// Entities are numbered from 1, and everything else from 0.
#[derive(Clone, Default)]
pub struct RecordingModel {
    pub groups: Vec<Group>,
    pub entities: Vec<Json>,
    pub series: Vec<Series>,
    pub events: Vec<Json>,
}

#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub interval_us: Option<i64>,
    pub times_us: Vec<i64>,
    pub has_open_row: bool,
}

#[derive(Clone)]
pub struct Series {
    pub group: usize,
    pub entity: usize,
    pub metric: String,
    pub unit: String,
    pub counter: bool,
    /// Rows count from the start of the recording.
    pub points: Vec<Point>,
}

impl RecordingModel {
    pub fn is_alive(&self, entity: usize) -> bool {
        self.entities[entity - 1]["ended_us"].is_null()
    }

    pub fn sample(&mut self, group: usize, time_us: i64) {
        let group = &mut self.groups[group];
        group.times_us.push(group.times_us.iter().copied().fold(time_us, i64::max));
        group.has_open_row = true;
    }

    pub fn change(&mut self, series: usize, change: Change, start_us: i64) {
        let Series { group, entity, .. } = self.series[series];
        if !self.is_alive(entity) {
            return;
        }
        let time_us = self.groups[group].times_us.last().copied().unwrap_or(start_us);
        if !self.groups[group].has_open_row {
            self.sample(group, time_us);
        }
        let last = self.series[series].points.last().cloned();
        let is_change = match (last.as_ref().map(|last| &last.change), &change) {
            (Some(Change::Value(old) | Change::Reset(old)), Change::Value(new)) => old != new,
            (Some(Change::Gap(old)), Change::Gap(new)) => old != new,
            _ => true,
        };
        if !is_change {
            return;
        }
        if let Some(last) = last.filter(|last| last.row + 1 == self.groups[group].times_us.len()) {
            match (last.change, &change) {
                (Change::Gap(_), _) | (Change::Value(_), Change::Value(_)) => {
                    self.series[series].points.pop();
                }
                _ => self.sample(group, time_us),
            }
        }
        let row = self.groups[group].times_us.len() - 1;
        self.series[series].points.push(Point { row, change });
    }

    /// The segment that leads from `before` to this state, with its series sorted by entity and
    /// metric.
    pub fn since(&self, before: &RecordingModel) -> Json {
        let is_in_segment =
            |entity: usize| entity > before.entities.len() || before.is_alive(entity);
        let rows_before =
            |group: usize| before.groups.get(group).map_or(0, |old| old.times_us.len());
        let groups = self.groups.iter().enumerate().map(|(index, group)| {
            let (old, new) = group.times_us.split_at(rows_before(index));
            json!({
                "name": group.name, "interval_us": group.interval_us,
                "previous_us": old.last(), "times_us": new,
            })
        });
        let entities = (1..).zip(&self.entities).filter(|(id, _)| is_in_segment(*id));
        let mut series: Vec<_> =
            self.series.iter().filter(|series| is_in_segment(series.entity)).collect();
        series.sort_by_key(|series| (series.entity, &series.metric));
        let series =
            series.iter().map(|series| self.series_from(series, rows_before(series.group)));
        json!({
            "groups": Json::from_iter(groups),
            "entities": Json::from_iter(entities.map(|(_, entity)| entity.clone())),
            "series": Json::from_iter(series),
            "events": self.events[before.events.len()..],
        })
    }

    fn series_from(&self, series: &Series, first_row: usize) -> Json {
        let born_us = self.entities[series.entity - 1]["born_us"].as_i64();
        let mut counting_since = born_us.filter(|_| series.counter);
        let mut latest = counting_since.map(|born_us| (born_us, 0_i64));
        let (mut counted, mut gap) = (0_i64, Some(""));
        for (row, &time_us) in self.groups[series.group].times_us[..first_row].iter().enumerate() {
            match series.points.iter().find(|point| point.row == row).map(|point| &point.change) {
                Some(Change::Gap(reason)) => gap = Some(reason),
                Some(change @ &(Change::Value(value) | Change::Reset(value))) => {
                    if let (Change::Value(_), Some((_, old))) = (change, latest) {
                        counted = counted.wrapping_add(value.wrapping_sub(old));
                    }
                    (latest, gap) = (Some((time_us, value)), None);
                    counting_since = counting_since.or(series.counter.then_some(time_us));
                }
                None if gap.is_none() => latest = latest.map(|(_, value)| (time_us, value)),
                None => {}
            }
        }
        let baseline = counting_since.zip(latest.map(|(_, value)| value.wrapping_sub(counted)));
        let points = series.points.iter().filter_map(|Point { row, change }| {
            Some(dump::point(&Point { row: row.checked_sub(first_row)?, change: change.clone() }))
        });
        json!({
            "group": series.group, "entity": series.entity, "metric": series.metric,
            "unit": series.unit, "counter": series.counter, "baseline": baseline,
            "latest": latest, "gap": gap, "points": Json::from_iter(points),
        })
    }
}
