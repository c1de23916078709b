//! Analyses the recordings of one work unit, and writes their extra outputs.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::layout::{PARTITION_FILE, index_link_from};
use super::results_folder::StagedResults;
use super::run_data::RunDataWriter;
use super::state::{RunState, WorkUnitState};
use crate::analysis::across_runs::performance::RunPerformance;
use crate::analysis::across_runs::summary_json::SummaryJson;
use crate::analysis::summary::Summary;
use crate::load::{self, CaptureReader};
use crate::output;
use crate::pipeline::plot::{self, PlotOptions};
use crate::pipeline::{export, report, trace};
use crate::render::index::OutputLink;
use crate::selection::{SelectedRecording, TimeFilter};
use crate::tables::runs::{self, RunRow};
use crate::tables::{self, TableFormat};

/// What a batch does with each recording.
pub struct BatchJob<'a> {
    /// This is a set so that repeating or reordering the values does not invalidate results.
    pub extras: BTreeSet<ExtraOutput>,
    pub filter: &'a TimeFilter,
    /// The paths as the user gave them.
    pub named_paths: &'a [PathBuf],
}

/// An optional output that a batch writes for each recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExtraOutput {
    Trace,
    Plot,
    Report,
    /// A partition of each table of the data set.
    Export,
}

impl BatchJob<'_> {
    /// Describes the options that every result depends on, for the fingerprint.
    pub(super) fn options(&self) -> String {
        format!("{:?} {:?}", self.extras, self.filter)
    }

    /// A bad capture is recorded as a fault in the state. An error, such as a full disk, stops the
    /// batch.
    pub(super) fn analyse(
        &self,
        files: &[PathBuf],
        staged: &StagedResults,
    ) -> Result<WorkUnitState> {
        let mut state = WorkUnitState::default();
        let captures =
            load::open_files(files, self.named_paths).inspect_err(|error| state.fail(error));
        let (mut runs, mut data) = (Vec::new(), RunDataWriter::default());
        for capture in captures.unwrap_or_default() {
            match self.analyse_one(CaptureReader::new(capture), staged, &mut state, &mut data) {
                Ok(run) => runs.extend(run),
                Err(error) => state.fail(&error),
            }
        }
        if !runs.is_empty() {
            let mut rows = Vec::new();
            tables::write(runs::table(&runs)?, TableFormat::Parquet, &mut rows)?;
            staged.write_runs(&rows, &data.finish()?)?;
        }
        Ok(state)
    }

    /// Returns `None` if the time filter matches none of the recording.
    fn analyse_one(
        &self,
        capture: CaptureReader,
        staged: &StagedResults,
        state: &mut WorkUnitState,
        data: &mut RunDataWriter,
    ) -> Result<Option<RunRow>> {
        let name = capture.name.clone();
        state.is_unfinished |= !capture.has_end();
        if let [loss, others @ ..] = capture.losses.as_slice() {
            let more = if others.is_empty() { "" } else { " (`tacho verify` lists more)" };
            state.faults.push(format!("{name}: {loss}{more}"));
        }
        let Some(window) = self.filter.window(&capture)? else {
            state.warnings.push(format!("{name} {}", self.filter.explain_absence(&capture)?));
            return Ok(None);
        };
        let selected = SelectedRecording { capture, window };
        // The recording is freed before the extra outputs load it again.
        let (mut run, performance) = {
            let recording = selected.load()?;
            let summary = Summary::new(&selected.capture, &recording);
            let (json, row) = (SummaryJson::new(&summary)?, RunRow::new(&summary)?);
            data.push(&json, &recording)?;
            (row, RunPerformance::new(&json))
        };

        let nth = state.runs.len();
        let (_, published_folder) = staged.extras(nth);
        let mut links = Vec::new();
        for extra in &self.extras {
            match extra.write(&selected, self.filter, staged, nth) {
                Ok(warnings) => {
                    state.output_warnings.extend(warnings);
                    links.extend(extra.link(&published_folder));
                }
                Err(error) => {
                    state.fail(&error.context(name.clone()));
                    state.failed_outputs += 1;
                }
            }
        }
        run.outputs = (!links.is_empty()).then_some(published_folder);
        state.runs.push(RunState { overview: run.overview.clone(), performance, links });
        Ok(Some(run))
    }
}

const TRACE_FILE: &str = "trace.json.gz";
const REPORT_FILE: &str = "report.html";

impl ExtraOutput {
    /// The index's link to this output of one recording. The data set belongs to all of them.
    fn link(self, published_folder: &str) -> Option<OutputLink> {
        let (name, file) = match self {
            ExtraOutput::Trace => ("trace", TRACE_FILE),
            ExtraOutput::Plot => ("plot", "plot/overview.png"),
            ExtraOutput::Report => ("report", REPORT_FILE),
            ExtraOutput::Export => return None,
        };
        Some(OutputLink { name: name.to_owned(), path: format!("{published_folder}/{file}") })
    }

    /// Writes the output for the `nth` recording of a work unit, and returns any warnings.
    fn write(
        self,
        selected: &SelectedRecording,
        filter: &TimeFilter,
        staged: &StagedResults,
        nth: usize,
    ) -> Result<Vec<String>> {
        let (folder, published_folder) = staged.extras(nth);
        match self {
            ExtraOutput::Trace => {
                let path = folder.join(TRACE_FILE);
                output::to_file_or_gzip(&path, |out| trace::write(selected, None, out))
                    .map(Vec::from_iter)
            }
            ExtraOutput::Plot => {
                plot::write(selected, &folder.join("plot"), PlotOptions::default())
            }
            ExtraOutput::Report => {
                let index_link = Some(index_link_from(&published_folder));
                let page = report::html(std::slice::from_ref(selected), filter, index_link)?;
                output::write_text(&folder.join(REPORT_FILE), &page)?;
                Ok(Vec::new())
            }
            ExtraOutput::Export => {
                let partitions = staged.partitions(nth);
                let path = |table: &str| partitions.join(table).join(PARTITION_FILE);
                // A run must be in every table or in none.
                export::write_files(selected, TableFormat::Parquet, path)
                    .inspect_err(|_| _ = fs::remove_dir_all(&partitions))?;
                Ok(Vec::new())
            }
        }
    }
}
