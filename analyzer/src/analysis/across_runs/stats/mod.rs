//! The result of `tacho stats`: runs in groups, with the spread of metrics and the latency of
//! phases.

mod columns;
mod run;

use std::collections::HashSet;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;

pub use self::columns::{ValueColumn, ensure_tag_exists};
pub use self::run::{RunData, StatsRequest, StatsRun};
use super::grouping::{MetricTable, PooledLengths, RunGroup, Spread};
use super::order::sort_labels;
use crate::format::units::{counted, seconds};

#[derive(Serialize)]
pub struct StatsReport {
    #[serde(flatten)]
    pub totals: RunCounts,
    pub excluded_runs: usize,
    pub simulated: bool,
    pub warnings: Vec<String>,
    /// There is at least one group.
    pub groups: Vec<GroupStats>,
    #[serde(skip)]
    pub columns: Vec<ValueColumn>,
    /// The phases of the runs, if the request named nothing to show.
    #[serde(skip)]
    pub available_phases: Vec<String>,
}

#[derive(Serialize)]
pub struct RunCounts {
    pub runs: usize,
    pub failed_runs: usize,
    pub incomplete_runs: usize,
    pub simulated_runs: usize,
}

#[derive(Serialize)]
pub struct GroupStats {
    /// The label is `None` for the runs that lack the key.
    pub by: IndexMap<String, Option<String>>,
    #[serde(flatten)]
    pub counts: RunCounts,
    pub values: IndexMap<String, ValueStats>,
    pub latency: IndexMap<String, LatencyStats>,
}

#[derive(Serialize)]
pub struct ValueStats {
    /// The number of runs that have the value, and of those that do not.
    pub count: usize,
    pub missing: usize,
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub p50: Option<f64>,
    pub p95: Option<f64>,
    pub stddev: Option<f64>,
}

#[derive(Serialize)]
pub struct LatencyStats {
    /// The number of complete runs of the phase, and of the other runs of it.
    pub count: usize,
    pub unfinished: usize,
    /// The number of the group's recordings that do not have the phase.
    pub missing: usize,
    pub p50_s: Option<f64>,
    pub p95_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub max_s: Option<f64>,
}

impl StatsReport {
    /// `runs` are in order of time, and there is at least one. `excluded_runs` more were left out
    /// for having failed. `example` reads the whole summary of a run, which is needed only to
    /// suggest a key. Fails if the request has a mistake in it.
    pub fn new(
        request: &StatsRequest,
        runs: &[StatsRun],
        excluded_runs: usize,
        example: impl Fn() -> Option<Value>,
    ) -> Result<Self> {
        let mut warnings = warnings(runs, excluded_runs);
        let columns = columns::choose(request, runs, example, &mut warnings)?;
        columns::ensure_phases_have_lengths(request, runs)?;

        let value = |run: usize, column: usize| runs[run].value(&columns[column].key);
        let label = |run: usize, key: usize| runs[run].labels[key].as_deref();
        let all = Vec::from_iter(0..runs.len());
        let table = MetricTable::new(runs.len(), columns.len(), value)?;
        let mut groups = table.group_by(&all, request.by.len(), label)?;
        // The sort is stable, so sorting by each key from the last orders the groups by all of
        // them.
        for key in (0..request.by.len()).rev() {
            let mut labels = all.iter().filter_map(|&run| label(run, key)).collect();
            sort_labels(&mut labels);
            let rank = |run| label(run, key).and_then(|label| labels.get_index_of(label));
            groups.sort_by_cached_key(|group| rank(group.runs[0]).unwrap_or(usize::MAX));
        }
        warnings.extend(groups.iter().find_map(|group| mixed_commands(runs, group)));
        let groups = groups.par_iter().map(|group| GroupStats::new(request, &columns, runs, group));
        let groups = groups.collect::<Result<Vec<_>>>()?;

        if groups.iter().any(|it| (1..it.counts.runs).contains(&it.counts.simulated_runs)) {
            warnings.push("A group mixes simulated runs with real ones.".to_owned());
        }
        let phases = runs.iter().filter(|_| request.is_default()).flat_map(|run| &run.phase_names);
        let totals = RunCounts::new(runs.iter());
        Ok(StatsReport {
            simulated: totals.simulated_runs > 0,
            totals,
            excluded_runs,
            warnings,
            groups,
            columns,
            available_phases: IndexSet::<_>::from_iter(phases).into_iter().cloned().collect(),
        })
    }
}

fn warnings(runs: &[StatsRun], excluded_runs: usize) -> Vec<String> {
    let unsound_runs =
        |count| counted(count, "failed or incomplete run", "failed or incomplete runs");
    let mut warnings = Vec::new();
    if excluded_runs > 0 {
        warnings.push(format!("The statistics leave out {}.", unsound_runs(excluded_runs)));
    }
    let unsound = Vec::from_iter(runs.iter().filter(|run| !run.is_sound()));
    if let Some(first) = unsound.first() {
        warnings.push(format!(
            "The statistics include {}, such as {}. --exclude-failed leaves such runs out.",
            unsound_runs(unsound.len()),
            first.name,
        ));
    }
    let mut seen = HashSet::new();
    let copies = Vec::from_iter(runs.iter().filter(|run| !seen.insert(&run.recording_id)));
    if let Some(first) = copies.first() {
        warnings.push(format!(
            "The statistics include {} of recordings in other folders, such as {}.",
            counted(copies.len(), "copy", "copies"),
            first.name,
        ));
    }
    let partial = Vec::from_iter(runs.iter().filter(|run| run.from_s > 0.0));
    if let Some(first) = partial.first() {
        warnings.push(format!(
            "The statistics leave out the start of {}, such as the first {} of {}.",
            counted(partial.len(), "recording", "recordings"),
            seconds(first.from_s),
            first.name,
        ));
    }
    warnings
}

fn mixed_commands(runs: &[StatsRun], group: &RunGroup) -> Option<String> {
    let mut known = group.runs.iter().map(|&run| &runs[run]).filter(|run| run.command.is_some());
    let first = known.next()?;
    let other = known.find(|run| run.command != first.command)?;
    Some(format!(
        "A group mixes runs of different commands, such as {} and {}.",
        first.name, other.name
    ))
}

impl RunCounts {
    fn new<'a>(runs: impl Iterator<Item = &'a StatsRun> + Clone) -> Self {
        let count = |is: fn(&&StatsRun) -> bool| runs.clone().filter(is).count();
        RunCounts {
            runs: count(|_| true),
            failed_runs: count(|run| run.has_failed),
            incomplete_runs: count(|run| !run.is_complete),
            simulated_runs: count(|run| run.is_simulated),
        }
    }
}

impl GroupStats {
    fn new(
        request: &StatsRequest,
        columns: &[ValueColumn],
        runs: &[StatsRun],
        group: &RunGroup,
    ) -> Result<Self> {
        let runs = Vec::from_iter(group.runs.iter().map(|&run| &runs[run]));
        let values = (columns.iter().zip(&group.spreads))
            .map(|(column, &spread)| (column.key.to_string(), ValueStats::new(spread, runs.len())));
        let latency = (request.phases.iter().enumerate())
            .map(|(phase, name)| Ok((name.clone(), LatencyStats::new(&runs, phase)?)));
        Ok(GroupStats {
            by: request.by.iter().cloned().zip(runs[0].labels.iter().cloned()).collect(),
            counts: RunCounts::new(runs.iter().copied()),
            values: values.collect(),
            latency: latency.collect::<Result<_>>()?,
        })
    }
}

impl ValueStats {
    fn new(spread: Option<Spread>, run_count: usize) -> Self {
        let count = spread.map_or(0, |spread| spread.count);
        ValueStats {
            count,
            missing: run_count - count,
            mean: spread.map(|spread| spread.mean),
            min: spread.map(|spread| spread.min),
            max: spread.map(|spread| spread.max),
            p50: spread.map(|spread| spread.p50),
            p95: spread.map(|spread| spread.p95),
            stddev: spread.and_then(|spread| spread.stddev),
        }
    }
}

impl LatencyStats {
    fn new(runs: &[&StatsRun], phase: usize) -> Result<Self> {
        let lengths = || runs.iter().filter_map(|run| run.phases[phase].lengths());
        let pooled = PooledLengths::new(lengths());
        let [p50_s, p95_s, p99_s, max_s] = pooled.quantiles_s([0.5, 0.95, 0.99, 1.0])?;
        Ok(LatencyStats {
            count: pooled.count(),
            unfinished: lengths().map(|lengths| lengths.unfinished).fold(0, usize::saturating_add),
            missing: runs.len() - lengths().count(),
            p50_s,
            p95_s,
            p99_s,
            max_s,
        })
    }
}
