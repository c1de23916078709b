//! The `samples` table: a row for each stretch of time in which a series has one value.

use anyhow::Result;
use polars::prelude::DataFrame;

use super::frame::Frame;
use crate::analysis::readings::{Reading, Series, Subject};
use crate::load::{Unit, seconds};

/// Each has a column of its own, so that no sum can mix two of them.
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

struct Row<'a> {
    subject: &'a Subject,
    reading: &'a Reading,
    /// A place in `UNITS`.
    column: Option<usize>,
}

impl Row<'_> {
    fn value_in(&self, column: Option<usize>) -> Option<f64> {
        self.reading.value.as_ref().ok().copied().filter(|_| self.column == column)
    }
}

pub fn table(series: &[Series], simulated: bool) -> Result<DataFrame> {
    let mut rows = Vec::new();
    for (subject, readings) in series {
        let column = UNITS.iter().position(|unit| subject.unit.as_ref() == Some(unit));
        rows.extend(readings.iter().map(|reading| Row { subject, reading, column }));
    }
    let mut frame = Frame::of(&rows)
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
