//! The `samples` table: one row for each interval in which a series has one value.

use anyhow::Result;

use super::builder::TableBuilder;
use super::table::Table;
use crate::analysis::series_rows::{SeriesLabel, SeriesRow, SeriesRows};
use crate::load::{Micros, Unit, seconds};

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

/// Consecutive rows of one series, which either all have a value or all have the same gap.
struct SampleGroup<'a> {
    subject: &'a SeriesLabel,
    /// There is at least one reading.
    readings: &'a [SeriesRow],
    /// An index into `UNITS`, or `None` for any other unit.
    column: Option<usize>,
}

impl SampleGroup<'_> {
    fn gap(&self) -> Option<&String> {
        self.readings[0].value.as_ref().err()
    }

    fn times(&self, time: impl Fn(&SeriesRow) -> Micros) -> Option<impl Iterator<Item = f64>> {
        Some(self.readings.iter().map(move |reading| seconds(time(reading))))
    }

    fn values_in(&self, column: Option<usize>) -> Option<impl Iterator<Item = f64>> {
        let values = self.readings.iter().flat_map(|reading| &reading.value).copied();
        (self.column == column && self.gap().is_none()).then_some(values)
    }
}

pub fn table(series: &[SeriesRows], simulated: bool) -> Result<Table> {
    let mut groups = Vec::new();
    for (subject, readings) in series {
        let column = UNITS.iter().position(|unit| subject.unit.as_ref() == Some(unit));
        let parts = readings.chunk_by(|a, b| a.value.as_ref().err() == b.value.as_ref().err());
        groups.extend(parts.map(|readings| SampleGroup { subject, readings, column }));
    }
    let mut table = TableBuilder::of_groups(&groups, |group| group.readings.len())
        .floats("from_s", |group| group.times(|reading| reading.span.from))
        .floats("to_s", |group| group.times(|reading| reading.span.to))
        .floats("duration_s", |group| group.times(|reading| reading.covered))
        .int("entity_id", |group| group.subject.entity)
        .text("kind", |group| Some(&group.subject.kind))
        .text("name", |group| group.subject.name.as_ref())
        .text("metric", |group| group.subject.metric.as_ref())
        .flag("counter", |group| group.subject.is_counter)
        .text("unit", |group| group.subject.unit.as_ref().map(Unit::key));
    for (column, unit) in UNITS.iter().enumerate() {
        table = table.floats(&format!("value_{}", unit.key()), |it| it.values_in(Some(column)));
    }
    table
        .floats("value_other", |group| group.values_in(None))
        .text("gap", SampleGroup::gap)
        .finish(|_| simulated)
}
