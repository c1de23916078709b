//! Writes a recording as a folder of tables.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::analysis::series_rows;
use crate::analysis::summary::Summary;
use crate::load::{Call, Recording, RecordingSlice};
use crate::output;
use crate::selection::SelectedRecording;
use crate::tables::runs::{self, RunRow};
use crate::tables::{
    self, Table, TableEncoder, TableFormat, markers, npu_calls, samples, totals, waits,
};

/// Writes a table from a recording that is loaded in memory.
type WriteTable = fn(&Recording, &Summary, TableFormat, &mut dyn Write) -> Result<()>;

/// The table with the one row that describes the recording.
pub const RUN: &str = "run";

/// The tables that are not streamed, by the name of its file.
const TABLES: [(&str, WriteTable); 8] = [
    (RUN, |_, summary, format, out| {
        tables::write(runs::table(&[RunRow::new(summary)?])?, format, out)
    }),
    ("tasks", |_, summary, format, out| tables::write(totals::tasks(summary)?, format, out)),
    ("phases", |_, summary, format, out| tables::write(totals::phases(summary)?, format, out)),
    ("functions", |_, summary, format, out| {
        tables::write(totals::functions(summary)?, format, out)
    }),
    ("findings", |_, summary, format, out| tables::write(totals::findings(summary)?, format, out)),
    ("entities", |recording, _, format, out| {
        tables::write(totals::entities(recording)?, format, out)
    }),
    ("marks", |recording, _, format, out| markers::marks(recording, format, out)),
    ("phase_runs", |recording, _, format, out| markers::phase_runs(recording, format, out)),
];

/// These tables are streamed from the capture at full resolution, since they may not fit in memory.
const SAMPLES: &str = "samples";
const WAITS: &str = "waits";
const NPU_TABLES: [(&str, NpuTable); 2] =
    [("npu_jobs", npu_calls::jobs), ("npu_calls", npu_calls::other_calls)];

type NpuTable = fn(&[Call], bool) -> Result<Table>;

/// The name of every table. [`RUN`] is the last.
pub fn table_names() -> impl DoubleEndedIterator<Item = &'static str> {
    let others = TABLES.map(|(name, _)| name).into_iter().rev();
    [SAMPLES, WAITS].into_iter().chain(NPU_TABLES.map(|(name, _)| name)).chain(others)
}

pub fn write(selected: &SelectedRecording, folder: &Path, format: TableFormat) -> Result<()> {
    write_files(selected, format, |table| folder.join(table).with_extension(format.extension()))
}

/// Writes each table to the file that `path` returns for its name.
pub fn write_files(
    selected: &SelectedRecording,
    format: TableFormat,
    path: impl Fn(&str) -> PathBuf,
) -> Result<()> {
    for table in table_names() {
        selected.ensure_not_overwritten_by(&path(table))?;
    }
    // The recording is freed before the samples are streamed.
    let simulated = {
        let recording = selected.load()?;
        let summary = Summary::new(&selected.capture, &recording);
        for (name, write_table) in TABLES {
            output::to_file(&path(name), |out| write_table(&recording, &summary, format, out))?;
        }
        recording.is_simulated()
    };
    for (name, table) in NPU_TABLES {
        output::to_file(&path(name), |out| {
            let mut encoder = TableEncoder::new(&table(&[], simulated)?, format, out)?;
            let rows = |calls: Vec<Call>| table(&calls, simulated);
            selected.capture.npu_calls(&selected.window, rows, |rows| encoder.push(rows?))?;
            encoder.finish()
        })?;
    }
    output::to_file(&path(SAMPLES), |samples_out| {
        output::to_file(&path(WAITS), |waits_out| {
            stream_tables(selected, simulated, format, samples_out, waits_out)
        })
    })
}

fn stream_tables(
    selected: &SelectedRecording,
    simulated: bool,
    format: TableFormat,
    samples_out: &mut dyn Write,
    waits_out: &mut dyn Write,
) -> Result<()> {
    let SelectedRecording { capture, window } = selected;
    let losses = samples::table(&[series_rows::from_losses(&capture.losses, window)], simulated)?;
    let mut samples = TableEncoder::new(&losses, format, samples_out)?;
    let mut waits = TableEncoder::new(&waits::table(&[], simulated)?, format, waits_out)?;
    let rows = |slice: RecordingSlice| {
        let sample_rows = samples::table(&series_rows::from_slice(&slice), simulated);
        (sample_rows, waits::table(&slice.waits, simulated))
    };
    capture.slices(window, rows, |(sample_rows, wait_rows)| {
        samples.push(sample_rows?)?;
        waits.push(wait_rows?)
    })?;
    samples.push(losses)?;
    samples.finish()?;
    waits.finish()
}
