//! Selects and loads sets of runs and prints results, for both `diff` and `check`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::compare::runs::TargetOutcome;
use crate::analysis::compare::runs::{ComparedRun, RunSet};
use crate::analysis::summary::Summary;
use crate::batch::BatchInputs;
use crate::cli::{messages, stdout};
use crate::input;
use crate::load::{self, CaptureReader, DataLoss};
use crate::progress::{Progress, Total};
use crate::render::page::Page;
use crate::render::style::Style;
use crate::selection::{RunCondition, RunFilter, TimeFilter};

/// The page width when the output is not a terminal.
const DEFAULT_COLUMNS: usize = 120;
/// Loading a large capture already uses every core and the whole memory budget, so only captures
/// that are smaller than this are loaded in parallel.
const MAX_PARALLEL_LOAD_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum ComparisonFormat {
    /// Text for a terminal or a log
    Text,
    /// JSON with every metric, in the unit of its key
    Json,
    /// Markdown for a pull request or a CI job summary
    Markdown,
}

impl ComparisonFormat {
    pub fn print(
        self,
        result: &impl Serialize,
        title_style: Style,
        page: impl FnOnce() -> Page,
    ) -> Result<()> {
        match self {
            ComparisonFormat::Text => {
                let columns =
                    stdout::terminal().map_or(DEFAULT_COLUMNS, |terminal| terminal.columns);
                stdout::print(&page().to_text_with_title(columns, stdout::styling(), title_style))
            }
            ComparisonFormat::Json => stdout::print_json(result),
            ComparisonFormat::Markdown => stdout::print(&page().to_markdown()),
        }
    }
}

/// The options that choose the runs of each side.
#[derive(clap::Args)]
#[command(next_help_heading = "Choosing runs")]
pub struct WhereArgs {
    /// Use only the new runs with this value, such as build=v2. KEY is a tag, host.NAME or day
    /// (repeatable)
    #[arg(long = "where", value_name = "KEY=VALUE")]
    new_where: Vec<RunCondition>,

    /// Use only the baseline runs with this value. Without a path of its own, the baseline is taken
    /// from the same captures as the new runs (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    base_where: Vec<RunCondition>,
}

impl WhereArgs {
    pub fn new_runs(&self) -> RunFilter {
        RunFilter::new(&self.new_where)
    }

    pub fn base_runs(&self) -> RunFilter {
        RunFilter::new(&self.base_where)
    }

    /// Otherwise the new side would include the baseline's runs, and so understate every change.
    pub fn ensure_both_sides_chosen(&self) -> Result<()> {
        ensure!(
            self.base_where.is_empty() || !self.new_where.is_empty(),
            "both sides come from the same captures, so --base-where needs --where to choose the new runs"
        );
        Ok(())
    }

    /// Warns about each key that is fixed on one side and varies on the other.
    pub fn warnings(&self, base: &RunSet, new: &RunSet) -> Vec<String> {
        let (base_runs, new_runs) = (self.base_runs(), self.new_runs());
        let sides = [
            ("baseline", base, &base_runs, &new_runs, "--base-where"),
            ("new side", new, &new_runs, &base_runs, "--where"),
        ];
        let mut warnings = Vec::new();
        for (side, set, own, other, option) in sides {
            for key in other.keys().filter(|&key| own.keys().all(|own| own != key)) {
                let runs = set.runs.iter().filter(|run| !run.json.is_null());
                let count =
                    BTreeSet::from_iter(runs.map(|run| key.value_in_summary(&run.json))).len();
                warnings.extend((count > 1).then(|| {
                    format!("The {side} mixes {count} values of {key}: choose one with {option}.")
                }));
            }
        }
        warnings
    }
}

/// The runs, and the part of each, that make up one side of a comparison.
#[derive(Default)]
pub struct SideSelection {
    pub runs: RunFilter,
    pub time: TimeFilter,
}

pub fn ensure_stdin_once<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let uses = paths.into_iter().filter(|path| input::is_stdin(path)).count();
    ensure!(uses <= 1, "standard input can be read only once: give - for one input at most");
    Ok(())
}

/// Loads a set of runs for each side from the same paths, which are opened only once. Each
/// recording is one run, even if several paths name it.
pub fn read<const N: usize>(paths: &[PathBuf], sides: [&SideSelection; N]) -> Result<[RunSet; N]> {
    let name = match paths {
        [first, _, _, _, ..] => format!("{} and {} more", first.display(), paths.len() - 1),
        _ => paths.iter().map(|path| input::name(path)).collect::<Vec<_>>().join(", "),
    };
    let is_chosen_by_key = sides.iter().any(|side| !side.runs.is_empty());
    let paths = if is_chosen_by_key { &with_subfolders(paths) } else { paths };
    let mut captures = Vec::from_iter(load::open(paths)?.into_iter().map(CaptureReader::new));
    let mut sets = Vec::new();
    for side in sides {
        let chosen = choose(&mut captures, &side.runs).with_context(|| name.clone())?;
        let name = match side.runs.is_empty() {
            true => name.clone(),
            false => format!("{name} where {}", side.runs),
        };
        sets.push(RunSet { name, runs: load_runs(&mut captures, &chosen, &side.time)? });
    }
    Ok(sets.try_into().ok().expect("each side has one set"))
}

/// Like [`read`], for one side.
pub fn read_side(paths: &[PathBuf], side: &SideSelection) -> Result<RunSet> {
    read(paths, [side]).map(|[set]| set)
}

/// Replaces each folder with the folders at or below it that hold captures, such as those of
/// repeated runs. A folder without any stays, so that opening it gives the error.
fn with_subfolders(paths: &[PathBuf]) -> Vec<PathBuf> {
    let expand = |path: &PathBuf| {
        let mut folders = BTreeSet::new();
        if path.is_dir() && !input::is_stdin(path) {
            let found = BatchInputs::find(slice::from_ref(path));
            found.errors.iter().for_each(messages::warn);
            folders.extend(found.files.iter().filter_map(|file| file.parent()).map(Path::to_owned));
        }
        // The files of the current folder have an empty parent.
        if folders.remove(Path::new("")) || folders.is_empty() {
            folders.insert(path.clone());
        }
        folders
    };
    paths.iter().flat_map(expand).collect()
}

/// Returns the indexes of the captures that the filter selects.
fn choose(captures: &mut [CaptureReader], filter: &RunFilter) -> Result<BTreeSet<usize>> {
    let read_keys = |(index, capture): (usize, &mut CaptureReader)| {
        let values = filter.keys().map(|key| Ok((key, key.value_in_capture(capture)?)));
        let values = values.collect::<Result<HashMap<_, _>>>()?;
        capture.clear_cache();
        Ok((index, values))
    };
    let runs = captures.par_iter_mut().enumerate().map(read_keys).collect::<Result<Vec<_>>>()?;
    let chosen = filter.select(runs, |(_, values), key| Ok(values[key].clone()))?;
    Ok(chosen.into_iter().map(|(index, _)| index).collect())
}

fn load_runs(
    captures: &mut [CaptureReader],
    chosen: &BTreeSet<usize>,
    time: &TimeFilter,
) -> Result<Vec<ComparedRun>> {
    let (captures, others): (Vec<_>, Vec<_>) =
        captures.iter_mut().enumerate().partition(|(index, _)| chosen.contains(index));
    let total = Total::Items(captures.len() as u64);
    let progress = (captures.len() > 1).then(|| Progress::start("Analysing runs", total));
    let load = |(_, capture): (usize, &mut CaptureReader)| {
        let run = load_run(capture, time);
        capture.clear_cache();
        progress.iter().for_each(|progress| progress.advance(1));
        run
    };
    let mut runs: Vec<ComparedRun> =
        if captures.iter().all(|(_, capture)| capture.bytes() < MAX_PARALLEL_LOAD_BYTES) {
            captures.into_par_iter().map(load).collect::<Result<_>>()?
        } else {
            captures.into_iter().map(load).collect::<Result<_>>()?
        };
    // An unreadable file has no tags, so it may be a run of this side that went wrong.
    let mut losses = others.iter().flat_map(|(_, capture)| &capture.losses);
    if let Some(loss) = losses.find(|loss| matches!(loss, DataLoss::UnreadableFile { .. }))
        && let Some(run) = runs.last_mut()
    {
        run.incomplete_reason.get_or_insert(format!("a run beside it may be lost ({loss})"));
    }
    Ok(runs)
}

fn load_run(capture: &CaptureReader, filter: &TimeFilter) -> Result<ComparedRun> {
    let (window, whole) = (filter.window(capture)?, capture.full_window());
    let recording = capture.load(window.as_ref().unwrap_or(&whole))?;
    let summary = Summary::new(capture, &recording);
    let outcome = match &summary.exit {
        Some(exit) => TargetOutcome::from_launched(exit),
        None if recording.window.spans() == whole.spans() => {
            TargetOutcome::from_observed(&recording)
        }
        None => TargetOutcome::from_observed(&capture.outline(&TargetOutcome::METRICS)?),
    };
    let run = ComparedRun::new(&summary, &recording, outcome)?;
    match window {
        Some(_) => Ok(run),
        // Skipping this run would hide a crash that happened before the selected time.
        None => Ok(run.without_metrics(&filter.explain_absence(capture)?)),
    }
}
