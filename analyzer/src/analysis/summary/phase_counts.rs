//! What was counted during each phase, and whether that was the phase's own work.
//!
//! A count belongs to every phase that was under way at its time. Where phases follow each other
//! or nest, that gives each a true rate. The stages of a pipeline run side by side instead, and a
//! stage that counts nothing still catches some of another's counts by chance. Such stages are
//! told by runs that overlap without nesting. Among them, a count is the work of the one stage
//! whose runs end just after it, or else of the one that holds clearly the most of it.

use std::collections::BTreeSet;

use crate::load::{MarkerCount, Markers, Micros, Phase, Span};

/// The most pairs of a phase and a count. Without a limit, a few kilobytes of markers could ask
/// for a million.
const MAX_PAIRS: usize = 20_000;
/// A stage must hold this share of what was counted while the pipeline ran.
const NEARLY_ALL: f64 = 0.95;
/// Where the ends of runs tell nothing, no other stage may hold more than this share.
const MINOR_SHARE: f64 = 0.25;
/// A count is near a run's end within one part in this many of the run, and of the usual time
/// between counts. So at most one run in this many has one there by chance.
const NEAR_PARTS: i64 = 4;
/// A pattern must hold for this share of a stage's runs, and for `MIN_RUNS` of them.
const MOST_RUNS: f64 = 0.8;
const MIN_RUNS: usize = 3;
/// At most this many of a stage's runs are examined for each count.
const MAX_EXAMINED: usize = 64;
/// Runs that share less than one part in this many of the shorter are a handover, not an overlap.
const HANDOVER_PARTS: i64 = 20;
/// A run is compared with at most this many others, which keeps the search linear.
const MAX_COMPARED: usize = 16;

/// Which phase did the work that was counted during a phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ThisPhase,
    AnotherStage,
    Unknown,
}

#[derive(Clone)]
pub struct PhaseCount<'a> {
    pub name: &'a str,
    /// Never zero.
    pub total: u64,
    pub owner: Owner,
}

pub struct PhaseCounts<'a> {
    /// In the order of the phases.
    pub by_phase: Vec<Vec<PhaseCount<'a>>>,
    /// How many counts, from the last, would have passed `MAX_PAIRS`.
    pub left_out: usize,
}

impl<'a> PhaseCounts<'a> {
    pub fn new(markers: &'a Markers) -> Self {
        let mut by_phase = vec![Vec::new(); markers.phases.len()];
        if markers.counts.is_empty() {
            return PhaseCounts { by_phase, left_out: 0 };
        }
        let pipelines = pipelines(markers);
        let mut pairs = 0;
        for (index, (name, count)) in markers.counts.iter().enumerate() {
            let totals: Vec<u64> = markers.phases.values().map(|it| count.in_phase(it)).collect();
            pairs += totals.iter().filter(|&&total| total > 0).count();
            if pairs > MAX_PAIRS {
                return PhaseCounts { by_phase, left_out: markers.counts.len() - index };
            }
            let stages = counting_stages(markers, count, &totals, &pipelines);
            for (at, &total) in totals.iter().enumerate().filter(|(_, total)| **total > 0) {
                let owner = match pipelines[at] {
                    None => Owner::ThisPhase,
                    Some(_) if stages.iter().any(|&(stage, _)| stage == at) => Owner::ThisPhase,
                    Some(span) if stages.iter().any(|&(_, it)| span.intersect(it).is_some()) => {
                        Owner::AnotherStage
                    }
                    Some(_) => Owner::Unknown,
                };
                by_phase[at].push(PhaseCount { name, total, owner });
            }
        }
        PhaseCounts { by_phase, left_out: 0 }
    }
}

/// For each phase that overlaps others without nesting, the time from the first start among them
/// to the last end.
fn pipelines(markers: &Markers) -> Vec<Option<Span>> {
    let mut pipelines = vec![None; markers.phases.len()];
    if markers.phases.len() < 2 {
        return pipelines;
    }
    let hulls: Vec<Span> = markers.phases.values().map(|phase| phase.window.bounds()).collect();
    let phases = markers.phases.values().enumerate();
    let mut runs: Vec<(Span, usize)> =
        phases.flat_map(|(at, phase)| phase.runs.iter().map(move |run| (run.span, at))).collect();
    runs.sort_unstable_by_key(|&(span, at)| (span.from, -span.to, at));

    // The runs that are under way, by their ends.
    let mut running = BTreeSet::new();
    for (span, at) in runs {
        while running.first().is_some_and(|&(to, _, _)| to <= span.from) {
            running.pop_first();
        }
        let ending_inside = running.range(..(span.to, i64::MIN, 0)).rev().take(MAX_COMPARED);
        for &(to, from, other) in ending_inside {
            let is_handover = to - span.from < span.length().min(to - from) / HANDOVER_PARTS;
            if other != at && !is_handover {
                for (phase, beside) in [(at, other), (other, at)] {
                    let (own, beside) = (pipelines[phase].unwrap_or(hulls[phase]), hulls[beside]);
                    pipelines[phase] =
                        Some(Span::new(own.from.min(beside.from), own.to.max(beside.to)));
                }
            }
        }
        running.insert((span.to, span.from, at));
    }
    pipelines
}

/// The stage of each pipeline whose work a count is, if any. `totals` are the count's by phase.
fn counting_stages(
    markers: &Markers,
    count: &MarkerCount,
    totals: &[u64],
    pipelines: &[Option<Span>],
) -> Vec<(usize, Span)> {
    let stages = || pipelines.iter().enumerate().filter_map(|(at, &span)| Some((at, span?)));
    let share = |at: usize, span| totals[at] as f64 / count.during(span).max(1) as f64;
    let mut chosen: Vec<_> = stages().filter(|&(at, span)| share(at, span) >= NEARLY_ALL).collect();
    if chosen.is_empty() {
        return chosen;
    }
    let spacing = match count.increments().count() as i64 {
        ..2 => Micros::MAX,
        steps => count.span().map_or(0, Span::length) / (steps - 1),
    };
    let near_ends = |side: fn(Micros, Micros) -> Span| -> Vec<bool> {
        let phases = markers.phases.values().zip(pipelines);
        phases
            .map(|(it, pipeline)| pipeline.is_some() && is_near_ends(count, it, spacing, side))
            .collect()
    };
    let before_end = near_ends(|end, near| Span::new(end - near, end));
    let after_end = near_ends(|end, near| Span::new(end, end + near));
    chosen.retain(|&(at, span)| {
        let mut others =
            stages().filter(|&(other, it)| other != at && span.intersect(it).is_some());
        others.all(|(other, _)| {
            let may_have_counted = after_end[other] || share(other, span) > MINOR_SHARE;
            !before_end[other] && (before_end[at] || !may_have_counted)
        })
    });
    chosen
}

/// Whether most runs of a stage have a count on one `side` of their end. `spacing` is the usual
/// time between counts.
fn is_near_ends(
    count: &MarkerCount,
    stage: &Phase,
    spacing: Micros,
    side: fn(Micros, Micros) -> Span,
) -> bool {
    let runs = stage.runs.iter().step_by(stage.runs.len().div_ceil(MAX_EXAMINED));
    let (mut examined, mut with_count) = (0, 0);
    for run in runs.filter(|run| !run.is_open && !run.is_clipped) {
        let near = run.span.length().min(spacing) / NEAR_PARTS;
        examined += 1;
        with_count += usize::from(count.during(side(run.span.to, near)) > 0);
    }
    with_count >= MIN_RUNS && with_count as f64 >= MOST_RUNS * f64::from(examined)
}
