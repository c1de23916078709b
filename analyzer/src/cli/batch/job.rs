//! What `tacho batch` does with each recording: the work of the other commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::analysis::summary::Summary;
use crate::batch::{Draft, Entry, Link, Listed};
use crate::cli::selection::{Narrowing, Selected};
use crate::cli::{plot, report, trace};
use crate::load::{self, CaptureReader};
use crate::tables::runs::{self, Run};
use crate::tables::{self, Format};

pub struct Job<'a> {
    /// Each once and in one order, so that another spelling of the option redoes nothing.
    pub extras: BTreeSet<Extra>,
    pub narrowing: &'a Narrowing,
    /// The paths as the user gave them.
    pub named: &'a [PathBuf],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Extra {
    Trace,
    Plot,
    Report,
}

impl Job<'_> {
    /// The options that every result depends on, for its fingerprint.
    pub fn options(&self) -> String {
        format!("{:?} {:?}", self.extras, self.narrowing)
    }

    pub fn analyse(&self, files: &[PathBuf], draft: &Draft) -> Result<Entry> {
        let mut entry = Entry::default();
        let captures = load::open_files(files, self.named).inspect_err(|error| entry.fail(error));
        let mut runs = Vec::new();
        for capture in captures.unwrap_or_default() {
            match self.analyse_one(CaptureReader::new(capture), draft, &mut entry) {
                Ok(run) => runs.extend(run),
                Err(error) => entry.fail(&error),
            }
        }
        if !runs.is_empty() {
            let mut rows = Vec::new();
            tables::write(runs::table(&runs)?, Format::Parquet, &mut rows)?;
            draft.write_rows(&rows)?;
        }
        Ok(entry)
    }

    /// None if the recording has no part that was asked for.
    fn analyse_one(
        &self,
        capture: CaptureReader,
        draft: &Draft,
        entry: &mut Entry,
    ) -> Result<Option<Run>> {
        let name = capture.name.clone();
        entry.is_unfinished |= !capture.has_end();
        if let [loss, others @ ..] = capture.losses.as_slice() {
            let more = if others.is_empty() { "" } else { " (`tacho verify` lists more)" };
            entry.faults.push(format!("{name}: {loss}{more}"));
        }
        let Some(window) = self.narrowing.window(&capture)? else {
            entry.warnings.push(format!("{name} {}", self.narrowing.explain_absence(&capture)?));
            return Ok(None);
        };
        let selected = Selected { capture, window };
        let mut run = Run::new(&Summary::new(&selected.capture, &selected.load()?))?;

        let (folder, place) = draft.extras(entry.runs.len());
        let mut links = Vec::new();
        for extra in &self.extras {
            match extra.write(&selected, &folder) {
                Ok(()) => links.push(Link {
                    name: extra.name().to_owned(),
                    path: format!("{place}/{}", extra.first_file()),
                }),
                Err(error) => {
                    entry.fail(&error.context(name.clone()));
                    entry.failed_outputs += 1;
                }
            }
        }
        run.outputs = (!links.is_empty()).then_some(place);
        entry.runs.push(Listed { overview: run.overview.clone(), links });
        Ok(Some(run))
    }
}

impl Extra {
    fn name(self) -> &'static str {
        match self {
            Extra::Trace => "trace",
            Extra::Plot => "plot",
            Extra::Report => "report",
        }
    }

    /// The one to open first, in the recording's folder.
    fn first_file(self) -> &'static str {
        match self {
            Extra::Trace => "trace.json.gz",
            Extra::Plot => "plot/overview.png",
            Extra::Report => "report.html",
        }
    }

    fn write(self, selected: &Selected, folder: &Path) -> Result<()> {
        match self {
            Extra::Trace => trace::write(selected, &folder.join(self.first_file())),
            Extra::Plot => plot::write(selected, &folder.join(self.name())),
            Extra::Report => report::write(selected, &folder.join(self.first_file())),
        }
    }
}
