//! Writes the files that cover all of a batch's results: the index page, and the views of the data
//! set.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::layout::{INDEX, RunId, VIEWS, partition_path, run_data_path};
use super::results_folder::ResultsFolder;
use super::saved_results::SavedResults;
use super::shard::WorkUnitKey;
use super::state::WorkUnitState;
use crate::analysis::across_runs::performance::RunPerformance;
use crate::analysis::across_runs::trends::{TrendRun, Trends};
use crate::pipeline::export;
use crate::render::index::{self, IndexedRun};
use crate::render::views;

/// Rewrites the index page and the views from all results, and returns the page's path. Each value
/// of the tag `group_by` gets its own line in the charts. The last process to finish sees the work
/// of all.
///
/// No work unit may be under way in the thread pool. A thread that waits here would take up that
/// work, and then wait for its own lock.
pub fn write_index(results: &ResultsFolder, group_by: Option<&str>) -> Result<PathBuf> {
    let _lock = results.lock()?;
    let saved = &results.saved;
    let states: Vec<_> = saved.keys()?.into_par_iter().filter_map(|key| read(saved, key)).collect();
    let mut runs = Vec::from_iter(states.iter().flat_map(|&(key, ref state)| {
        state.runs.iter().enumerate().map(move |(nth, run)| (RunId { key, nth }, state, run))
    }));
    runs.sort_by_cached_key(|(.., run)| {
        (run.overview.text("started_at"), run.overview.text("capture"))
    });

    let indexed = Vec::from_iter(runs.iter().map(|(id, _, run)| IndexedRun {
        id: id.to_string(),
        values: TrendRun { overview: &run.overview, performance: &run.performance },
        links: &run.links,
    }));
    let lengths = |run: usize, phase: &str| {
        let (RunId { key, nth }, state, _) = runs[run];
        let outputs = Some(&state.outputs).filter(|it| it.contains_key(&run_data_path(key)))?;
        saved.runs(key, outputs).ok()?.lengths(nth, phase).ok()?
    };
    let trend_runs = Vec::from_iter(indexed.iter().map(|run| run.values));
    let trends = Trends::new(&trend_runs, group_by, lengths)?;
    let mut faults = Vec::from_iter(states.iter().flat_map(|(_, state)| &state.faults));
    faults.sort();
    results.replace(INDEX, &index::page(&indexed, &trends, &faults)?)?;

    let is_exported = |id: RunId, state: &WorkUnitState| {
        let partition = partition_path(export::RUN, id) + "/";
        state.outputs.keys().any(|path| path.starts_with(&partition))
    };
    match runs.iter().filter(|&&(id, state, _)| is_exported(id, state)).count() {
        0 => results.remove_views()?,
        exported => {
            let folder = fs::canonicalize(&saved.root)?;
            results.ensure_views_are_ours()?;
            let sql = views::sql(&folder, export::table_names(), exported, runs.len())?;
            results.replace(VIEWS, &sql)?;
        }
    }
    Ok(saved.root.join(INDEX))
}

/// The states of the first release have no throughput or latency, which are then read from its
/// rows.
fn read(saved: &SavedResults, key: WorkUnitKey) -> Option<(WorkUnitKey, WorkUnitState)> {
    let mut state: WorkUnitState = saved.state(key).ok()?;
    if !state.runs.is_empty() && !state.outputs.contains_key(&run_data_path(key)) {
        let mut complete = || {
            let mut stored = saved.runs(key, &state.outputs)?;
            for (nth, run) in state.runs.iter_mut().enumerate() {
                run.performance = RunPerformance::new(&stored.run(nth, |_| true)?.summary);
            }
            anyhow::Ok(())
        };
        if let Err(error) = complete() {
            state.faults.push(format!("{error:#}"));
        }
    }
    Some((key, state))
}
