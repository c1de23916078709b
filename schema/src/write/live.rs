//! The state that the writer keeps for each group and each live series. It decides which row a
//! change goes in, and is restated at the start of each segment.

use super::columns::PendingRows;
use crate::wire::op;
use crate::wire::record::{self, TimedValue};

pub struct LiveSeries {
    /// Distinguishes this series from others that have used its slot.
    pub serial: u64,
    pub group: u32,
    pub entity: u64,
    pub metric: Box<str>,
    pub unit: Box<str>,
    pub counter: bool,
    pub baseline: Option<TimedValue>,
    /// Whether the baseline came from the latest reading.
    pub is_baseline_latest: bool,
    pub latest: Option<TimedValue>,
    pub gap: Option<Box<str>>,
    /// The series' index in the current segment.
    pub column: u32,
    /// The index of the series' latest change among its group's pending rows.
    pub last_cell: usize,
}

impl LiveSeries {
    fn has_value(&self, value: i64) -> bool {
        self.gap.is_none() && self.latest.is_some_and(|(_, latest)| latest == value)
    }

    /// Records a reading. If it `replaces` the previous reading, no reader will see that one.
    fn record_value(&mut self, time_us: i64, value: i64, replaces: bool) {
        self.gap = None;
        self.latest = Some((time_us, value));
        self.is_baseline_latest =
            self.counter && (self.baseline.is_none() || (replaces && self.is_baseline_latest));
        if self.is_baseline_latest {
            self.baseline = self.latest;
        }
    }

    /// Moves the baseline along with the value, which preserves the total counted so far.
    fn restart(&mut self, time_us: i64, value: i64) {
        if let (Some((_, baseline)), Some((_, latest))) = (&mut self.baseline, self.latest) {
            *baseline = baseline.wrapping_add(value.wrapping_sub(latest));
        }
        self.record_value(time_us, value, false);
    }

    /// Notes that the latest value still held at a sample. Only changes are written, so this is
    /// deferred until the time is needed.
    pub fn extend_latest_to(&mut self, sample_us: Option<i64>) {
        if let (None, Some((time_us, _)), Some(sample_us)) =
            (&self.gap, &mut self.latest, sample_us)
        {
            *time_us = sample_us.max(*time_us);
        }
    }

    /// Gives the series the next column of the segment, and writes its record.
    pub fn declare(&mut self, written: &mut Vec<i64>, out: &mut Vec<u8>) {
        self.column = written.len() as u32;
        written.push(self.latest.map_or(0, |(_, value)| value));
        let series = record::Series {
            group: self.group,
            entity: self.entity,
            metric: &self.metric,
            unit: &self.unit,
            counter: self.counter,
            baseline: self.baseline,
            latest: self.latest,
            gap: self.gap.as_deref(),
        };
        record::put(out, &series);
    }
}

pub struct LiveGroup {
    /// The record's `previous_us` is kept at the time of the latest row.
    pub record: record::Group,
    pub rows: PendingRows,
    previous_row_us: Option<i64>,
}

impl LiveGroup {
    pub fn new(record: record::Group) -> Self {
        LiveGroup { record, rows: PendingRows::default(), previous_row_us: None }
    }

    pub fn open_row(&mut self, time_us: i64) {
        let time_us = time_us.max(self.record.previous_us.unwrap_or(i64::MIN));
        self.previous_row_us = self.record.previous_us.replace(time_us);
        self.rows.open_row(time_us);
    }

    pub fn set(&mut self, series: &mut LiveSeries, time_us: i64, value: i64) {
        if !series.has_value(value) {
            let replaces = self.prepare_row(series, op::VALUE, time_us) == Some(op::VALUE);
            series.record_value(time_us, value, replaces);
            self.rows.put(series.column, op::VALUE, value, &mut series.last_cell);
        }
    }

    pub fn reset(&mut self, series: &mut LiveSeries, time_us: i64, value: i64) {
        self.prepare_row(series, op::RESET, time_us);
        series.restart(time_us, value);
        self.rows.put(series.column, op::RESET, value, &mut series.last_cell);
    }

    pub fn gap(&mut self, series: &mut LiveSeries, time_us: i64, reason: &str) {
        if series.gap.as_deref() != Some(reason) {
            self.prepare_row(series, op::GAP, time_us);
            series.extend_latest_to(self.previous_row_us);
            series.gap = Some(reason.into());
            let reason = self.rows.reason_index(reason);
            self.rows.put(series.column, op::GAP, reason, &mut series.last_cell);
        }
    }

    /// A row holds one change of a series. If replacing that change would lose a reading or a
    /// reset, this opens another row at the same time. Returns the operation that will be replaced,
    /// if any.
    fn prepare_row(&mut self, series: &LiveSeries, next: u64, time_us: i64) -> Option<u64> {
        let earlier = self.rows.op_in_open_row(series.column, series.last_cell)?;
        if earlier == op::GAP || (earlier, next) == (op::VALUE, op::VALUE) {
            return Some(earlier);
        }
        self.open_row(time_us);
        None
    }
}
