//! Gathers the runs for `tacho stats`, from captures and from the results of batches.
//!
//! Captures are found and grouped as a batch does it, so both sources give the same runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::inputs::BatchInputs;
use super::saved_results::SavedResults;
use super::shard::WorkUnitKey;
use crate::analysis::across_runs::grouping::PhaseLengths;
use crate::analysis::across_runs::stats::{
    RunData, StatsReport, StatsRequest, StatsRun, ensure_tag_exists,
};
use crate::analysis::across_runs::summary_json::SummaryJson;
use crate::analysis::compare::key::MetricKey;
use crate::analysis::summary::Summary;
use crate::load::{self, CaptureReader};
use crate::progress::{Progress, Total};
use crate::selection::{RunCondition, RunFilter, RunKey};

pub struct StatsQuery<'a> {
    /// Captures, folders of captures, and output folders of batches.
    pub paths: &'a [PathBuf],
    pub by: &'a [RunKey],
    pub conditions: &'a [RunCondition],
    pub values: &'a [MetricKey],
    pub phases: &'a [String],
    pub excludes_failed: bool,
}

/// Where the recordings of one work unit come from.
enum Source<'a> {
    Captures(Vec<PathBuf>),
    Saved(&'a SavedResults, WorkUnitKey),
}

/// The part of a work unit's state that says what is stored.
#[derive(Deserialize)]
struct StateOutline {
    outputs: BTreeMap<String, u64>,
    runs: Vec<IgnoredAny>,
    faults: Vec<String>,
}

/// Reads the lengths of a phase of one recording.
type ReadLengths<'a> = &'a mut dyn FnMut(&str) -> Result<Option<PhaseLengths>>;

impl StatsQuery<'_> {
    /// Adds a message to `faults` for each capture or result that cannot be read, and goes on
    /// without it.
    pub fn run(&self, faults: &mut Vec<String>) -> Result<StatsReport> {
        let (batches, captures) = self.split_paths()?;
        let _locks = Vec::from_iter(batches.iter().map(SavedResults::lock_shared));
        let sources = self.sources(&batches, &captures, faults)?;

        let mut keys: IndexSet<&RunKey> = self.by.iter().collect();
        let request = StatsRequest {
            by: keys.iter().map(ToString::to_string).collect(),
            values: IndexSet::<_>::from_iter(self.values).into_iter().cloned().collect(),
            phases: IndexSet::<_>::from_iter(self.phases).into_iter().cloned().collect(),
        };
        keys.extend(self.conditions.iter().map(|condition| &condition.key));
        let mut runs = self.read(&sources, &request, &keys, faults);
        ensure!(!runs.is_empty(), "no run in {} could be read", self.path_names());
        for key in &keys {
            if let RunKey::Tag(name) = key {
                ensure_tag_exists(name, runs.iter().map(|(_, run)| run))?;
            }
        }

        runs.sort_by(|(_, a), (_, b)| (&a.started_at, &a.name).cmp(&(&b.started_at, &b.name)));
        let mut runs = RunFilter::new(self.conditions).select(runs, |(_, run), key| {
            Ok(keys.get_index_of(&key).and_then(|key| run.labels[key].clone()))
        })?;
        let selected_count = runs.len();
        runs.retain(|(_, run)| run.is_sound() || !self.excludes_failed);
        // A run that ended early may lack most keys, so it makes a poor example.
        let newest = runs.iter().max_by_key(|(_, run)| run.is_sound());
        let &(newest, _) = newest.context("every run failed or is incomplete")?;
        let example = || {
            let whole = |run: RunData, _: ReadLengths| Ok(run.summary.to_value(|_| true));
            newest.for_each_run(self.paths, |_| true, whole).ok()?.pop()
        };
        let runs = Vec::from_iter(runs.into_iter().map(|(_, run)| run));
        let mut report = StatsReport::new(&request, &runs, selected_count - runs.len(), example)?;
        for SavedResults { root } in &batches {
            if load::capture_files(root).is_ok_and(|captures| !captures.is_empty()) {
                report.warnings.push(format!(
                    "{} holds a batch's results, so its captures are not read. Run tacho batch again to \
                     add new ones.",
                    root.display()
                ));
            }
        }
        Ok(report)
    }

    /// Separates the output folders of batches from the other paths.
    fn split_paths(&self) -> Result<(Vec<SavedResults>, Vec<PathBuf>)> {
        let (mut batches, mut captures) = (Vec::new(), Vec::new());
        for path in self.paths {
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            let saved = SavedResults { root: path.clone() };
            if saved.is_batch() { batches.push(saved) } else { captures.push(path.clone()) }
        }
        Ok((batches, captures))
    }

    /// A recording that is named both as a capture and through a batch's results counts once.
    fn sources<'a>(
        &self,
        batches: &'a [SavedResults],
        captures: &[PathBuf],
        faults: &mut Vec<String>,
    ) -> Result<Vec<Source<'a>>> {
        let inputs = BatchInputs::find(captures);
        faults.extend(inputs.errors.iter().map(|error| format!("{error:#}")));
        let mut sources = BTreeMap::from_iter(
            inputs.group().into_iter().map(|(key, files)| (key, Source::Captures(files))),
        );
        for saved in batches {
            for key in saved.keys()? {
                sources.entry(key).or_insert(Source::Saved(saved, key));
            }
        }
        if sources.is_empty() {
            bail!("found no .tacho files and no results of tacho batch in {}", self.path_names());
        }
        Ok(sources.into_values().collect())
    }

    /// Returns each run with its source. The run's labels are its values of `keys`.
    fn read<'a>(
        &self,
        sources: &'a [Source<'a>],
        request: &StatsRequest,
        keys: &IndexSet<&RunKey>,
        faults: &mut Vec<String>,
    ) -> Vec<(&'a Source<'a>, StatsRun)> {
        let progress = Progress::start("Reading recordings", Total::Items(sources.len() as u64));
        let labels =
            |summary: &Value| keys.iter().map(|key| key.value_in_summary(summary)).collect();
        let read_source = |(index, source): (usize, &'a Source)| {
            let is_wanted = |section: &str| request.needs_section(section);
            let runs = source.for_each_run(self.paths, is_wanted, |run, lengths| {
                StatsRun::new(request, run, labels, lengths)
            });
            progress.advance(1);
            (index, runs)
        };
        // `par_bridge` gives a thread one item at a time, even while the thread waits for nested
        // parallel work. That bounds the number of recordings in memory.
        let mut results: Vec<_> =
            sources.iter().enumerate().par_bridge().map(read_source).collect();
        results.sort_unstable_by_key(|&(index, _)| index);
        let mut all = Vec::new();
        for (index, result) in results {
            match result {
                Ok(runs) => all.extend(runs.into_iter().map(|run| (&sources[index], run))),
                Err(error) => faults.push(format!("{error:#}")),
            }
        }
        all
    }

    fn path_names(&self) -> String {
        Vec::from_iter(self.paths.iter().map(|path| path.display().to_string())).join(", ")
    }
}

impl Source<'_> {
    /// Calls `visit` with each recording, whose summary has at least the sections that `is_wanted`
    /// accepts. `named` has the user's paths.
    fn for_each_run<T>(
        &self,
        named: &[PathBuf],
        is_wanted: impl Fn(&str) -> bool,
        visit: impl Fn(RunData, ReadLengths) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self {
            Source::Captures(files) => {
                let analyse = |capture: CaptureReader| {
                    let recording = capture.load(&capture.full_window())?;
                    let run = RunData {
                        summary: SummaryJson::new(&Summary::new(&capture, &recording))?,
                        phase_names: recording.markers.phases.keys().cloned().collect(),
                        is_from_earlier_release: false,
                    };
                    visit(run, &mut |phase| Ok(PhaseLengths::of(&recording, phase)))
                };
                let captures = load::open_files(files, named)?;
                captures.into_iter().map(CaptureReader::new).map(analyse).collect()
            }
            &Source::Saved(saved, key) => {
                let StateOutline { outputs, runs, faults } = saved.state(key)?;
                if runs.is_empty() {
                    // Without a fault, the batch's time filter matched none of the recording.
                    ensure!(faults.is_empty(), "{}: {}", saved.root.display(), faults.join("; "));
                    return Ok(Vec::new());
                }
                let mut stored = saved.runs(key, &outputs)?;
                let read = |nth| {
                    visit(stored.run(nth, &is_wanted)?, &mut |phase| stored.lengths(nth, phase))
                };
                (0..runs.len()).map(read).collect()
            }
        }
    }
}
