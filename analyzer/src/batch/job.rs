//! Analyses the recordings of one work unit, and writes their extra outputs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::results_folder::{StagedResults, index_link_from};
use super::state::WorkUnitState;
use crate::analysis::summary::Summary;
use crate::load::{self, CaptureReader};
use crate::output;
use crate::pipeline::plot::{self, PlotOptions};
use crate::pipeline::{report, trace};
use crate::render::index::{IndexedRun, OutputLink};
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
        let mut runs = Vec::new();
        for capture in captures.unwrap_or_default() {
            match self.analyse_one(CaptureReader::new(capture), staged, &mut state) {
                Ok(run) => runs.extend(run),
                Err(error) => state.fail(&error),
            }
        }
        if !runs.is_empty() {
            let mut rows = Vec::new();
            tables::write(runs::table(&runs)?, TableFormat::Parquet, &mut rows)?;
            staged.write_rows(&rows)?;
        }
        Ok(state)
    }

    /// Returns `None` if the time filter matches none of the recording.
    fn analyse_one(
        &self,
        capture: CaptureReader,
        staged: &StagedResults,
        state: &mut WorkUnitState,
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
        let mut run = RunRow::new(&Summary::new(&selected.capture, &selected.load()?))?;

        let (folder, published_folder) = staged.extras(state.runs.len());
        let mut links = Vec::new();
        for extra in &self.extras {
            match extra.write(&selected, self.filter, &folder, &published_folder) {
                Ok(warnings) => {
                    state.output_warnings.extend(warnings);
                    links.push(OutputLink {
                        name: extra.name().to_owned(),
                        path: format!("{published_folder}/{}", extra.main_file()),
                    });
                }
                Err(error) => {
                    state.fail(&error.context(name.clone()));
                    state.failed_outputs += 1;
                }
            }
        }
        run.outputs = (!links.is_empty()).then_some(published_folder);
        state.runs.push(IndexedRun { overview: run.overview.clone(), links });
        Ok(Some(run))
    }
}

impl ExtraOutput {
    fn name(self) -> &'static str {
        match self {
            ExtraOutput::Trace => "trace",
            ExtraOutput::Plot => "plot",
            ExtraOutput::Report => "report",
        }
    }

    /// The file that the index links to, relative to the recording's folder.
    fn main_file(self) -> &'static str {
        match self {
            ExtraOutput::Trace => "trace.json.gz",
            ExtraOutput::Plot => "plot/overview.png",
            ExtraOutput::Report => "report.html",
        }
    }

    /// Returns any warnings. `folder` will become `published_folder` in the results.
    fn write(
        self,
        selected: &SelectedRecording,
        filter: &TimeFilter,
        folder: &Path,
        published_folder: &str,
    ) -> Result<Vec<String>> {
        let path = folder.join(self.main_file());
        match self {
            ExtraOutput::Trace => {
                output::to_file_or_gzip(&path, |out| trace::write(selected, None, out))
                    .map(Vec::from_iter)
            }
            ExtraOutput::Plot => {
                plot::write(selected, &folder.join(self.name()), PlotOptions::default())
            }
            ExtraOutput::Report => {
                let index_link = Some(index_link_from(published_folder));
                let page = report::html(std::slice::from_ref(selected), filter, index_link)?;
                output::write_text(&path, &page)?;
                Ok(Vec::new())
            }
        }
    }
}
