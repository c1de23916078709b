//! The `phase_runs` and `marks` tables, from a program's markers. They can have millions of rows.

use std::io::Write;

use anyhow::Result;

use super::TableFormat;
use super::builder::TableBuilder;
use super::encode::write_in_batches;
use crate::load::{Recording, seconds};

pub fn phase_runs(recording: &Recording, format: TableFormat, out: &mut dyn Write) -> Result<()> {
    let (markers, simulated) = (&recording.markers, recording.is_simulated());
    write_in_batches(markers.runs(), format, out, |runs| {
        TableBuilder::of(runs)
            .text("name", |(name, _)| Some(name))
            .text("id", |(_, run)| markers.id(run))
            .float("from_s", |(_, run)| seconds(run.span.from))
            .float("to_s", |(_, run)| seconds(run.span.to))
            .float("duration_s", |(_, run)| seconds(recording.window.overlap(run.span)))
            .float("writer_cpu_s", |(_, run)| run.cpu().map(seconds))
            .flag("open", |(_, run)| run.is_open)
            .flag("cut", |(_, run)| run.is_clipped)
            .finish(|_| simulated)
    })
}

pub fn marks(recording: &Recording, format: TableFormat, out: &mut dyn Write) -> Result<()> {
    let (markers, simulated) = (&recording.markers, recording.is_simulated());
    let instants = (markers.instants.iter())
        .flat_map(|(name, times)| times.iter().map(move |&time| (name, time, None)));
    let counts = (markers.counts.iter())
        .flat_map(|(name, count)| count.increments().map(move |(time, by)| (name, time, Some(by))));
    write_in_batches(instants.chain(counts), format, out, |marks| {
        TableBuilder::of(marks)
            .text("kind", |(.., by)| Some(by.map_or("mark", |_| "count")))
            .text("name", |(name, ..)| Some(name))
            .float("time_s", |&(_, time, _)| seconds(time))
            .int("count", |&(.., by)| i64::try_from(by?).ok())
            .finish(|_| simulated)
    })
}
