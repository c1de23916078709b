//! The names of the files in a batch's output folder. Paths are relative to that folder.

use std::fmt;

use super::shard::WorkUnitKey;

pub const RUNS: &str = "runs";
pub const CAPTURES: &str = "captures";
pub const TABLES: &str = "tables";
pub const STATE: &str = "state";
pub const INDEX: &str = "index.html";
pub const VIEWS: &str = "views.sql";
/// This folder is hidden, so that table readers and CI uploads ignore it.
pub const WORK: &str = ".work";
/// This file in [`WORK`] is locked exclusively while results change, and shared while they are
/// read.
pub const COMMIT_LOCK: &str = "commit.lock";
/// The one file in each partition of the data set.
pub const PARTITION_FILE: &str = "data.parquet";

/// Identifies one recording of a batch, in the data set and on the index page.
#[derive(Clone, Copy)]
pub struct RunId {
    pub key: WorkUnitKey,
    /// The position of the recording in its work unit, counted from 0.
    pub nth: usize,
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.nth {
            0 => write!(f, "{}", self.key),
            nth => write!(f, "{}-{}", self.key, nth + 1),
        }
    }
}

pub fn rows_path(key: WorkUnitKey) -> String {
    format!("{RUNS}/{key}.parquet")
}

pub fn extras_path(key: WorkUnitKey) -> String {
    format!("{CAPTURES}/{key}")
}

pub fn state_path(key: WorkUnitKey) -> String {
    format!("{STATE}/{key}.json")
}

pub fn run_data_path(key: WorkUnitKey) -> String {
    format!("{STATE}/{key}.data")
}

/// The folder of one run's rows in one table. Readers of Hive partitions make a column of its name.
pub fn partition_path(table: &str, run: RunId) -> String {
    format!("{TABLES}/{table}/run_id={run}")
}

/// Returns the relative URL of the index from a folder of extra outputs.
pub fn index_link_from(published_folder: &str) -> String {
    "../".repeat(published_folder.split('/').count()) + INDEX
}
