//! Reads a batch's output folder without changing it, whichever release wrote it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::layout::{COMMIT_LOCK, STATE, WORK, rows_path, run_data_path, state_path};
use super::run_data::RunDataReader;
use super::shard::WorkUnitKey;
use crate::analysis::across_runs::grouping::PhaseLengths;
use crate::analysis::across_runs::stats::RunData;
use crate::analysis::across_runs::summary_json::{SummaryJson, key_of};
use crate::tables::runs;

pub struct SavedResults {
    pub root: PathBuf,
}

impl SavedResults {
    /// Whether a batch wrote the folder. A folder of captures may well have a `state` of its own.
    pub fn is_batch(&self) -> bool {
        let has_locks = || self.root.join(WORK).join(COMMIT_LOCK).is_file();
        let is_state =
            |file: io::Result<fs::DirEntry>| file.is_ok_and(|it| key_of_state(&it).is_some());
        fs::read_dir(self.root.join(STATE))
            .is_ok_and(|mut files| files.any(is_state) || has_locks())
    }

    /// Returns the sorted keys of all work units that have a saved state.
    pub fn keys(&self) -> Result<Vec<WorkUnitKey>> {
        let folder = self.root.join(STATE);
        let files = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let files = files.with_context(|| format!("cannot read {}", folder.display()))?;
        let mut keys: Vec<WorkUnitKey> = files.iter().filter_map(key_of_state).collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// Reads a work unit's state, or the part of it that `State` has fields for.
    pub fn state<State: DeserializeOwned>(&self, key: WorkUnitKey) -> Result<State> {
        let path = self.root.join(state_path(key));
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| cannot_read(&path))
    }

    /// Keeps a running batch from changing the results for as long as the file is open. A folder
    /// that was copied without its locks, or to a file system that has none, is read without one.
    pub fn lock_shared(&self) -> Option<File> {
        let file = File::open(self.root.join(WORK).join(COMMIT_LOCK)).ok()?;
        file.lock_shared().ok().map(|()| file)
    }

    /// Opens the recordings of a work unit that has some. `outputs` comes from its state.
    pub fn runs(&self, key: WorkUnitKey, outputs: &BTreeMap<String, u64>) -> Result<SavedRuns> {
        let has_data = outputs.contains_key(&run_data_path(key));
        let name = if has_data { run_data_path(key) } else { rows_path(key) };
        let path = self.root.join(&name);
        let open = || {
            if has_data {
                return Ok(Storage::RunData(RunDataReader::open(&path)?));
            }
            let file = File::open(&path)?;
            ensure!(outputs.get(&name) == Some(&file.metadata()?.len()), "it is damaged");
            Ok(Storage::Rows(runs::read_summaries(file)?))
        };
        Ok(SavedRuns { storage: open().with_context(|| cannot_read(&path))?, path })
    }
}

/// The recordings of one work unit, each addressed by its position in the unit's state.
pub struct SavedRuns {
    path: PathBuf,
    storage: Storage,
}

enum Storage {
    RunData(RunDataReader),
    /// The first release kept only the summary, in the recording's table row.
    Rows(Vec<String>),
}

impl SavedRuns {
    /// Reads at least the sections of the summary that `is_wanted` accepts.
    pub fn run(&mut self, nth: usize, is_wanted: impl Fn(&str) -> bool) -> Result<RunData> {
        let from_row = |summaries: &[String]| {
            let summary = SummaryJson::parse(summaries.get(nth).context("a row is missing")?)?;
            let phase_names = summary.names(&key_of(["phases"]));
            Ok(RunData { summary, phase_names, is_from_earlier_release: true })
        };
        let run = match &mut self.storage {
            Storage::RunData(data) => data.run(nth, is_wanted),
            Storage::Rows(summaries) => from_row(summaries),
        };
        run.with_context(|| cannot_read(&self.path))
    }

    /// Reads a phase that the recording has. Returns `None` if its release stored no lengths.
    pub fn lengths(&mut self, nth: usize, phase: &str) -> Result<Option<PhaseLengths>> {
        let Storage::RunData(data) = &mut self.storage else { return Ok(None) };
        data.lengths(nth, phase).map(Some).with_context(|| cannot_read(&self.path))
    }
}

fn key_of_state(state_file: &fs::DirEntry) -> Option<WorkUnitKey> {
    WorkUnitKey::parse(state_file.file_name().to_str()?.strip_suffix(".json")?)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {} (delete it, and run `tacho batch` again)", path.display())
}
