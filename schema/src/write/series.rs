//! What the writer remembers of a live series, so that it can restate it in each segment.

use crate::wire::record::{self, Reading};

pub struct LiveSeries {
    /// Tells this series from others that have had its slot.
    pub serial: u64,
    pub group: u32,
    pub entity: u64,
    pub metric: Box<str>,
    pub unit: Box<str>,
    pub counter: bool,
    pub baseline: Option<Reading>,
    /// Whether its last reading gave it its baseline.
    pub fresh_baseline: bool,
    pub latest: Option<Reading>,
    pub gap: Option<Box<str>>,
    /// Its number in the current segment.
    pub column: u32,
    /// Where its last change went among its group's rows.
    pub last_cell: usize,
}

impl LiveSeries {
    pub fn holds(&self, value: i64) -> bool {
        self.gap.is_none() && self.latest.is_some_and(|(_, latest)| latest == value)
    }

    /// Takes a reading. If it `replaces` the last one, no reader will see that one.
    pub fn read(&mut self, time_us: i64, value: i64, replaces: bool) {
        self.gap = None;
        self.latest = Some((time_us, value));
        self.fresh_baseline =
            self.counter && (self.baseline.is_none() || (replaces && self.fresh_baseline));
        if self.fresh_baseline {
            self.baseline = self.latest;
        }
    }

    /// Moves the baseline along with the value, which keeps what was counted so far.
    pub fn restart(&mut self, time_us: i64, value: i64) {
        if let (Some((_, baseline)), Some((_, latest))) = (&mut self.baseline, self.latest) {
            *baseline = baseline.wrapping_add(value.wrapping_sub(latest));
        }
        self.read(time_us, value, false);
    }

    /// Notes that the value still held at a sample. Only changes are written, so this is
    /// left until somebody needs the time.
    pub fn held_at(&mut self, sample_us: Option<i64>) {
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
