//! Keeping a folder of results up to date with many captures. `docs/reference/batch.md` gives its layout.

mod entry;
mod fingerprint;
mod inputs;
mod shard;
mod store;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use rayon::prelude::*;

pub use self::entry::{Entry, Link, Listed};
pub use self::fingerprint::Fingerprint;
pub use self::inputs::Inputs;
use self::shard::Key;
pub use self::shard::Shard;
pub use self::store::{Draft, Store};

pub struct Batch<'a> {
    pub store: &'a Store,
    pub shard: Shard,
    pub fingerprint: Fingerprint,
    /// Writes the results for some files into a draft. A bad capture is a fault in the entry.
    /// An error, such as a full disk, stops the batch.
    pub analyse: &'a (dyn Fn(&[PathBuf], &Draft) -> Result<Entry> + Sync),
    /// Receives the number of recordings finished since the last call, and the total number.
    pub on_progress: &'a (dyn Fn(usize, usize) + Sync),
}

/// How many recordings met each fate, and what must be said about them.
#[derive(Default)]
pub struct Tally {
    pub analysed: usize,
    pub unchanged: usize,
    pub removed: usize,
    /// Results of captures that are still there, but were not named this time.
    pub kept: usize,
    pub faults: Vec<String>,
    /// How many of the faults are outputs that could not be written.
    pub failed_outputs: usize,
    pub warnings: Vec<String>,
}

impl Batch<'_> {
    pub fn run(&self, inputs: &Inputs) -> Result<Tally> {
        let mut work = inputs.group();
        work.retain(|&key, _| self.shard.owns(key));
        let mut tally = Tally::default();
        // Removing comes first, so that a recording never has two rows, even if this is killed.
        self.remove_stale(inputs, &work, &mut tally)?;

        // A long capture that started last would keep one core busy while the others stand idle.
        let mut work = Vec::from_iter(work);
        let bytes = |file| fs::metadata(file).map_or(0, |file| file.len());
        work.sort_by_cached_key(|(_, files)| {
            Reverse(files.iter().cloned().map(bytes).sum::<u64>())
        });
        (self.on_progress)(0, work.len());
        // A bridge gives a thread one item at a time, even while it waits inside one for others'
        // help. That bounds how many recordings are in memory.
        let results = work.iter().par_bridge().map(|(key, files)| {
            let result = self.update(*key, files, inputs);
            (self.on_progress)(1, work.len());
            result
        });
        let results: Result<Vec<Tally>> = results.collect();

        for result in results? {
            tally.analysed += result.analysed;
            tally.unchanged += result.unchanged;
            tally.failed_outputs += result.failed_outputs;
            tally.faults.extend(result.faults);
            tally.warnings.extend(result.warnings);
        }
        tally.faults.sort();
        tally.warnings.sort();
        Ok(tally)
    }

    fn update(&self, key: Key, files: &[PathBuf], inputs: &Inputs) -> Result<Tally> {
        // It is taken first: a capture that grows meanwhile is then done again next time.
        let fingerprint = self.fingerprint.with_files(files).ok();
        let were_named: Vec<bool> = files.iter().map(|file| inputs.named.contains(file)).collect();
        let is_current = |entry: &Entry| {
            fingerprint.is_some()
                && entry.fingerprint == fingerprint
                && (!entry.is_unfinished || entry.were_named == were_named)
                && self.store.is_whole(entry)
        };
        if let Some(Entry { runs, faults, warnings, .. }) = self.store.entry(key).filter(is_current)
        {
            return Ok(Tally { unchanged: runs.len(), faults, warnings, ..Tally::default() });
        }
        let draft = self.store.draft(key)?;
        let mut entry = (self.analyse)(files, &draft)?;
        entry.fingerprint = fingerprint.filter(|_| !entry.is_partial);
        entry.files = files.iter().map(OsString::from).collect();
        entry.named_from = env::current_dir().unwrap_or_default().into();
        entry.were_named = were_named;
        self.store.commit(draft, &mut entry)?;
        let Entry { runs, faults, failed_outputs, warnings, .. } = entry;
        Ok(Tally { analysed: runs.len(), faults, failed_outputs, warnings, ..Tally::default() })
    }

    /// Removes results whose files are all gone, or are now part of other work.
    fn remove_stale(
        &self,
        inputs: &Inputs,
        work: &BTreeMap<Key, Vec<PathBuf>>,
        tally: &mut Tally,
    ) -> Result<()> {
        let mut others = self.store.keys()?;
        others.retain(|key| self.shard.owns(*key) && !work.contains_key(key));
        if others.is_empty() {
            return Ok(());
        }
        let named: HashSet<PathBuf> = inputs.files.iter().flat_map(fs::canonicalize).collect();
        for key in others {
            let entry = self.store.entry(key).unwrap_or_default();
            let stays = match entry.remaining_files().as_slice() {
                // A folder that cannot be read, such as a lost mount, is not one that is empty.
                [] => !inputs.errors.is_empty(),
                files => !files.iter().any(|file| named.contains(file)),
            };
            if stays {
                tally.kept += entry.runs.len();
            } else {
                self.store.remove(key)?;
                tally.removed += entry.runs.len();
            }
        }
        Ok(())
    }
}
