//! The `samples` table: one row for each interval in which a series has one value.

use anyhow::Result;
use polars::prelude::DataFrame;

use super::frame::FrameBuilder;
use crate::analysis::series_rows::{SeriesLabel, SeriesRow, SeriesRows};
use crate::load::{Unit, seconds};

/// Each unit has its own value column, so that a sum cannot mix units.
const UNITS: [Unit; 9] = [
    Unit::Seconds,
    Unit::Bytes,
    Unit::Percent,
    Unit::Count,
    Unit::Hertz,
    Unit::Celsius,
    Unit::Watts,
    Unit::Volts,
    Unit::Amperes,
];

struct SampleRow<'a> {
    subject: &'a SeriesLabel,
    reading: &'a SeriesRow,
    /// An index into `UNITS`, or `None` for any other unit.
    column: Option<usize>,
}

impl SampleRow<'_> {
    fn value_in(&self, column: Option<usize>) -> Option<f64> {
        self.reading.value.as_ref().ok().copied().filter(|_| self.column == column)
    }
}

pub fn table(series: &[SeriesRows], simulated: bool) -> Result<DataFrame> {
    let mut rows = Vec::new();
    for (subject, readings) in series {
        let column = UNITS.iter().position(|unit| subject.unit.as_ref() == Some(unit));
        rows.extend(readings.iter().map(|reading| SampleRow { subject, reading, column }));
    }
    let mut frame = FrameBuilder::of(&rows)
        .float("from_s", |row| seconds(row.reading.span.from))
        .float("to_s", |row| seconds(row.reading.span.to))
        .float("duration_s", |row| seconds(row.reading.covered))
        .int("entity_id", |row| row.subject.entity)
        .text("kind", |row| Some(&row.subject.kind))
        .text("name", |row| row.subject.name.as_ref())
        .text("metric", |row| row.subject.metric.as_ref())
        .flag("counter", |row| row.subject.is_counter)
        .text("unit", |row| row.subject.unit.as_ref().map(Unit::key));
    for (column, unit) in UNITS.iter().enumerate() {
        frame = frame.float(&format!("value_{}", unit.key()), |row| row.value_in(Some(column)));
    }
    frame
        .float("value_other", |row| row.value_in(None))
        .text("gap", |row| row.reading.value.as_ref().err())
        .finish(|_| simulated)
}
