//! What is remembered of a piece of work: enough to report on it again without redoing it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use anyhow::Error;
use serde::{Deserialize, Serialize};

use crate::analysis::overview::Overview;

#[derive(Default, Deserialize, Serialize)]
pub struct Entry {
    /// None if the work failed, so that it is tried again.
    pub fingerprint: Option<String>,
    /// Its captures as the user named them, and the working folder at the time. They are kept as
    /// bytes, since a path that is not UTF-8 would not be found again from its text.
    pub files: Vec<OsString>,
    pub named_from: OsString,
    /// For each of `files`, whether it was named itself.
    pub were_named: Vec<bool>,
    /// A recording has no end in these files. Whether that is a loss depends on `were_named`.
    pub is_unfinished: bool,
    /// The size of each file that was written, by its path in the output folder.
    pub outputs: BTreeMap<String, u64>,
    pub runs: Vec<Listed>,
    /// What is damaged or unreadable.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether something failed that may not fail next time, as a read of the capture may.
    #[serde(skip)]
    pub is_partial: bool,
    /// How many of the faults are outputs that could not be written. Such work is always redone.
    #[serde(skip)]
    pub failed_outputs: usize,
}

/// A recording, as the index lists it.
#[derive(Deserialize, Serialize)]
pub struct Listed {
    pub overview: Overview,
    pub links: Vec<Link>,
}

/// A trace, a plot or a report.
#[derive(Deserialize, Serialize)]
pub struct Link {
    pub name: String,
    /// From the top of the output folder.
    pub path: String,
}

impl Entry {
    /// The real paths of those of its captures that are not known to be gone. They may have moved
    /// along with the results, as a checkout does from one CI runner to the next.
    pub fn remaining_files(&self) -> Vec<PathBuf> {
        let find = |file: &OsString| {
            unless_gone(Path::new(&self.named_from).join(file)).or_else(|| unless_gone(file.into()))
        };
        self.files.iter().filter_map(find).collect()
    }

    pub fn fail(&mut self, error: &Error) {
        self.faults.push(format!("{error:#}"));
        self.is_partial = true;
    }
}

/// A file that cannot be reached, as in a folder that is closed to us, may well be there.
fn unless_gone(file: PathBuf) -> Option<PathBuf> {
    match fs::canonicalize(&file) {
        Ok(real) => Some(real),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => None,
        Err(_) => Some(file),
    }
}
