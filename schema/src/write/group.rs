//! What the writer remembers of a group, and which of its rows a change goes in.

use super::columns::Rows;
use super::series::LiveSeries;
use crate::wire::{op, record};

pub struct LiveGroup {
    /// Its `previous_us` follows the latest row.
    pub record: record::Group,
    pub rows: Rows,
    row_before_us: Option<i64>,
}

impl LiveGroup {
    pub fn new(record: record::Group) -> Self {
        LiveGroup { record, rows: Rows::default(), row_before_us: None }
    }

    pub fn open_row(&mut self, time_us: i64) {
        let time_us = time_us.max(self.record.previous_us.unwrap_or(i64::MIN));
        self.row_before_us = self.record.previous_us.replace(time_us);
        self.rows.open_row(time_us);
    }

    pub fn set(&mut self, series: &mut LiveSeries, time_us: i64, value: i64) {
        if !series.holds(value) {
            let replaces = self.make_room(series, op::VALUE, time_us) == Some(op::VALUE);
            series.read(time_us, value, replaces);
            self.rows.put(series.column, op::VALUE, value, &mut series.last_cell);
        }
    }

    pub fn reset(&mut self, series: &mut LiveSeries, time_us: i64, value: i64) {
        self.make_room(series, op::RESET, time_us);
        series.restart(time_us, value);
        self.rows.put(series.column, op::RESET, value, &mut series.last_cell);
    }

    pub fn gap(&mut self, series: &mut LiveSeries, time_us: i64, reason: &str) {
        if series.gap.as_deref() != Some(reason) {
            self.make_room(series, op::GAP, time_us);
            series.held_at(self.row_before_us);
            series.gap = Some(reason.into());
            let reason = self.rows.reason_index(reason);
            self.rows.put(series.column, op::GAP, reason, &mut series.last_cell);
        }
    }

    /// A row holds one change of a series. Where replacing it would lose a reading or a reset,
    /// this opens another row at the same time. Returns the operation to be replaced, if any.
    fn make_room(&mut self, series: &LiveSeries, next: u64, time_us: i64) -> Option<u64> {
        let earlier = self.rows.op_in_open_row(series.column, series.last_cell)?;
        if earlier == op::GAP || (earlier, next) == (op::VALUE, op::VALUE) {
            return Some(earlier);
        }
        self.open_row(time_us);
        None
    }
}
