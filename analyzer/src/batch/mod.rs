//! Keeps a folder of results up to date with many captures, and gathers runs for statistics.
//!
//! The captures are grouped into work units, each holding the files of one recording. A work unit
//! is redone only if its fingerprint has changed. `docs/reference/batch.md` describes the folder.

mod fingerprint;
mod index;
mod inputs;
mod job;
mod layout;
mod results_folder;
mod run_data;
mod saved_results;
mod shard;
mod state;
mod stats;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use rayon::prelude::*;

use self::fingerprint::InputFingerprint;
pub use self::index::write_index;
pub use self::inputs::BatchInputs;
pub use self::job::{BatchJob, ExtraOutput};
pub use self::results_folder::ResultsFolder;
pub use self::shard::Shard;
use self::shard::WorkUnitKey;
use self::state::WorkUnitState;
pub use self::stats::StatsQuery;
use crate::progress::{Progress, Total};

pub struct BatchRunner<'a> {
    pub results: &'a ResultsFolder,
    pub shard: Shard,
    pub job: BatchJob<'a>,
}

/// Counts of what a batch did with the recordings, and its errors and warnings.
#[derive(Default)]
pub struct BatchTotals {
    pub analysed: usize,
    pub unchanged: usize,
    pub removed: usize,
    /// The number of results whose captures still exist, but were not named this time.
    pub kept: usize,
    pub faults: Vec<String>,
    /// How many of the faults are outputs that could not be written.
    pub failed_outputs: usize,
    pub warnings: Vec<String>,
}

impl BatchRunner<'_> {
    pub fn run(&self, inputs: &BatchInputs) -> Result<BatchTotals> {
        if self.job.extras.contains(&ExtraOutput::Export) {
            self.results.ensure_views_are_ours()?;
        }
        let base = InputFingerprint::of_analyzer(&self.job.options())?;
        let mut work = inputs.group();
        work.retain(|&key, _| self.shard.owns(key));
        let mut totals = BatchTotals::default();
        // Stale results go first, so that a recording never has two rows, even after a kill.
        self.remove_stale(inputs, &work, &mut totals)?;

        // The largest go first: one that started last would keep one core busy and the rest idle.
        let mut work = Vec::from_iter(work);
        let bytes = |file| fs::metadata(file).map_or(0, |file| file.len());
        work.sort_by_cached_key(|(_, files)| {
            Reverse(files.iter().cloned().map(bytes).sum::<u64>())
        });
        let progress = Progress::start("Analysing recordings", Total::Items(work.len() as u64));
        // `par_bridge` gives a thread one item at a time, even while the thread waits for nested
        // parallel work. That bounds the number of recordings in memory.
        let results = work.iter().par_bridge().map(|(key, files)| {
            let result = self.update(*key, files, inputs, &base);
            progress.advance(1);
            result
        });
        let results: Result<Vec<BatchTotals>> = results.collect();

        for result in results? {
            totals.analysed += result.analysed;
            totals.unchanged += result.unchanged;
            totals.failed_outputs += result.failed_outputs;
            totals.faults.extend(result.faults);
            totals.warnings.extend(result.warnings);
        }
        totals.faults.sort();
        totals.warnings.sort();
        Ok(totals)
    }

    fn update(
        &self,
        key: WorkUnitKey,
        files: &[PathBuf],
        inputs: &BatchInputs,
        base: &InputFingerprint,
    ) -> Result<BatchTotals> {
        // Hashing comes first, so that a capture that grows during analysis is redone next time.
        let fingerprint = base.with_files(files).ok();
        let were_named: Vec<bool> = files.iter().map(|file| inputs.named.contains(file)).collect();
        let is_current = |state: &WorkUnitState| {
            fingerprint.is_some()
                && state.fingerprint == fingerprint
                && (!state.is_unfinished || state.were_named == were_named)
                && self.results.has_all_outputs(state)
        };
        if let Some(WorkUnitState { runs, faults, warnings, .. }) =
            self.results.state(key).filter(is_current)
        {
            return Ok(BatchTotals {
                unchanged: runs.len(),
                faults,
                warnings,
                ..BatchTotals::default()
            });
        }
        let staged = self.results.stage(key)?;
        let mut state = self.job.analyse(files, &staged)?;
        state.fingerprint = fingerprint.filter(|_| !state.needs_retry);
        state.files = files.iter().map(OsString::from).collect();
        state.named_from = env::current_dir().unwrap_or_default().into();
        state.were_named = were_named;
        self.results.commit(staged, &mut state)?;
        let WorkUnitState { runs, faults, failed_outputs, mut warnings, output_warnings, .. } =
            state;
        warnings.extend(output_warnings);
        Ok(BatchTotals {
            analysed: runs.len(),
            faults,
            failed_outputs,
            warnings,
            ..BatchTotals::default()
        })
    }

    /// Removes results whose files are all deleted, or belong to another work unit.
    fn remove_stale(
        &self,
        inputs: &BatchInputs,
        work: &BTreeMap<WorkUnitKey, Vec<PathBuf>>,
        totals: &mut BatchTotals,
    ) -> Result<()> {
        let mut others = self.results.saved.keys()?;
        others.retain(|key| self.shard.owns(*key) && !work.contains_key(key));
        if others.is_empty() {
            return Ok(());
        }
        let named: HashSet<PathBuf> = inputs.files.iter().flat_map(fs::canonicalize).collect();
        for key in others {
            let state = self.results.state(key).unwrap_or_default();
            let is_kept = match state.remaining_files().as_slice() {
                // An unreadable folder, such as a lost mount, must not be treated as empty.
                [] => !inputs.errors.is_empty(),
                files => !files.iter().any(|file| named.contains(file)),
            };
            if is_kept {
                totals.kept += state.runs.len();
            } else {
                self.results.remove(key)?;
                totals.removed += state.runs.len();
            }
        }
        Ok(())
    }
}
