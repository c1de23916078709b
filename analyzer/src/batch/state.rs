//! The saved state of a work unit, which is enough to report on it again without redoing it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use anyhow::Error;
use serde::{Deserialize, Serialize};

use crate::analysis::across_runs::performance::RunPerformance;
use crate::analysis::overview::RunOverview;
use crate::render::index::OutputLink;

#[derive(Default, Deserialize, Serialize)]
pub struct WorkUnitState {
    /// `None` if the work failed, so that the next batch retries it.
    pub fingerprint: Option<String>,
    /// The captures' paths as the user gave them. They are stored as bytes, because a path that is
    /// not UTF-8 could not be found again from its text.
    pub files: Vec<OsString>,
    /// The working directory that `files` are relative to.
    pub named_from: OsString,
    /// For each of `files`, whether the user named it directly rather than through a folder.
    pub were_named: Vec<bool>,
    /// Whether a recording has no end in these files. `were_named` decides if that is data loss.
    pub is_unfinished: bool,
    /// The size of each file that was written, by its path in the output folder.
    pub outputs: BTreeMap<String, u64>,
    pub runs: Vec<RunState>,
    /// Error messages about damaged or unreadable captures, and outputs that were not written.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// Warnings from writing the extra outputs, which are not repeated for unchanged results.
    #[serde(skip)]
    pub output_warnings: Vec<String>,
    /// Whether there was a failure that may be transient, such as a read error.
    #[serde(skip)]
    pub needs_retry: bool,
    /// How many of the faults are outputs that could not be written. Such work is always redone.
    #[serde(skip)]
    pub failed_outputs: usize,
}

/// What the index shows of one recording.
#[derive(Deserialize, Serialize)]
pub struct RunState {
    pub overview: RunOverview,
    /// The states of the first release lack this.
    #[serde(default)]
    pub performance: RunPerformance,
    pub links: Vec<OutputLink>,
}

impl WorkUnitState {
    /// Returns the real paths of the captures that may still exist. They may have moved
    /// along with the results, as a checkout does from one CI runner to the next.
    pub fn remaining_files(&self) -> Vec<PathBuf> {
        let find = |file: &OsString| {
            resolve_unless_deleted(Path::new(&self.named_from).join(file))
                .or_else(|| resolve_unless_deleted(file.into()))
        };
        self.files.iter().filter_map(find).collect()
    }

    pub fn fail(&mut self, error: &Error) {
        self.faults.push(format!("{error:#}"));
        self.needs_retry = true;
    }
}

/// A file that cannot be accessed, for example for lack of permission, may still exist.
fn resolve_unless_deleted(file: PathBuf) -> Option<PathBuf> {
    match fs::canonicalize(&file) {
        Ok(real) => Some(real),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => None,
        Err(_) => Some(file),
    }
}
