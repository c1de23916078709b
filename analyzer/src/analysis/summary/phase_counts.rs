//! Attributes each count to the phases in which it was written.
//!
//! A count belongs to every phase that was in progress at its timestamp. If phases follow each
//! other or nest, that gives each phase a true rate. The stages of a pipeline run in parallel
//! instead, so a stage that counts nothing still overlaps some of another stage's counts by
//! chance. Stages are recognized by runs that overlap without nesting. Among them, a count is
//! attributed to the one stage whose runs end just after it, or else to the one stage that
//! contains clearly the largest share of it.

use std::collections::BTreeSet;

use crate::load::{Markers, Micros, Phase, Span, WorkCounter};

/// The maximum number of (phase, count) pairs. Without a limit, a few kilobytes of markers could
/// produce a million pairs.
const MAX_PAIRS: usize = 20_000;
/// To own a count, a stage must contain this share of what was counted while the pipeline ran.
const MIN_OWNER_SHARE: f64 = 0.95;
/// If the ends of runs do not identify the owner, no other stage may contain more than this share.
const MAX_OTHER_STAGE_SHARE: f64 = 0.25;
/// A count is near the end of a run if it is within a quarter of both the run's length and the mean
/// time between counts. At most a quarter of the runs then have a count there by chance.
const NEAR_END_DIVISOR: i64 = 4;
/// Counts near the ends of runs are evidence only if this share of the runs has one, and at least
/// `MIN_MATCHING_RUNS` do.
const MIN_MATCHING_SHARE: f64 = 0.8;
const MIN_MATCHING_RUNS: usize = 3;
/// At most this many of a stage's runs are examined for each count.
const MAX_EXAMINED_RUNS: usize = 64;
/// Two runs that overlap by less than a twentieth of the shorter one count as consecutive.
const HANDOVER_DIVISOR: i64 = 20;
/// A run is compared with at most this many others, which keeps the search linear.
const MAX_COMPARED_RUNS: usize = 16;

/// Which phase did the work that was counted during a phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CountAttribution {
    ThisPhase,
    AnotherStage,
    Unknown,
}

#[derive(Clone)]
pub struct AttributedCount<'a> {
    pub name: &'a str,
    /// The total is never zero.
    pub total: u64,
    pub attribution: CountAttribution,
}

pub struct CountsByPhase<'a> {
    /// The counts of each phase, in the order of the phases.
    pub by_phase: Vec<Vec<AttributedCount<'a>>>,
    /// How many of the last counts were omitted to stay within `MAX_PAIRS`.
    pub omitted_counts: usize,
}

impl<'a> CountsByPhase<'a> {
    pub fn new(markers: &'a Markers) -> Self {
        let mut by_phase = vec![Vec::new(); markers.phases.len()];
        if markers.counts.is_empty() {
            return CountsByPhase { by_phase, omitted_counts: 0 };
        }
        let pipelines = pipelines(markers);
        let mut pairs = 0;
        for (count_index, (name, count)) in markers.counts.iter().enumerate() {
            let totals: Vec<u64> =
                markers.phases.values().map(|phase| count.in_phase(phase)).collect();
            pairs += totals.iter().filter(|&&total| total > 0).count();
            if pairs > MAX_PAIRS {
                return CountsByPhase {
                    by_phase,
                    omitted_counts: markers.counts.len() - count_index,
                };
            }
            let stages = counting_stages(markers, count, &totals, &pipelines);
            for (index, &total) in totals.iter().enumerate().filter(|(_, total)| **total > 0) {
                let attribution = match pipelines[index] {
                    None => CountAttribution::ThisPhase,
                    Some(_) if stages.iter().any(|&(stage, _)| stage == index) => {
                        CountAttribution::ThisPhase
                    }
                    Some(span)
                        if stages.iter().any(|&(_, owned)| span.intersect(owned).is_some()) =>
                    {
                        CountAttribution::AnotherStage
                    }
                    Some(_) => CountAttribution::Unknown,
                };
                by_phase[index].push(AttributedCount { name, total, attribution });
            }
        }
        CountsByPhase { by_phase, omitted_counts: 0 }
    }
}

/// For each phase that overlaps others without nesting, returns the span from the first start
/// among those phases to the last end.
fn pipelines(markers: &Markers) -> Vec<Option<Span>> {
    let mut pipelines = vec![None; markers.phases.len()];
    if markers.phases.len() < 2 {
        return pipelines;
    }
    let bounds: Vec<Span> = markers.phases.values().map(|phase| phase.window.bounds()).collect();
    let phases = markers.phases.values().enumerate();
    let mut runs: Vec<(Span, usize)> = phases
        .flat_map(|(index, phase)| phase.runs.iter().map(move |run| (run.span, index)))
        .collect();
    runs.sort_unstable_by_key(|&(span, index)| (span.from, -span.to, index));

    // This set holds the runs that are in progress, ordered by their ends.
    let mut running = BTreeSet::new();
    for (span, index) in runs {
        while running.first().is_some_and(|&(to, _, _)| to <= span.from) {
            running.pop_first();
        }
        let ending_inside = running.range(..(span.to, i64::MIN, 0)).rev().take(MAX_COMPARED_RUNS);
        for &(to, from, other) in ending_inside {
            let is_handover = to - span.from < span.length().min(to - from) / HANDOVER_DIVISOR;
            if other != index && !is_handover {
                for (phase, neighbor) in [(index, other), (other, index)] {
                    let (own, neighbor) =
                        (pipelines[phase].unwrap_or(bounds[phase]), bounds[neighbor]);
                    pipelines[phase] =
                        Some(Span::new(own.from.min(neighbor.from), own.to.max(neighbor.to)));
                }
            }
        }
        running.insert((span.to, span.from, index));
    }
    pipelines
}

/// Returns the stage of each pipeline that owns a count, if one does. `totals` holds the count's
/// total in each phase.
fn counting_stages(
    markers: &Markers,
    count: &WorkCounter,
    totals: &[u64],
    pipelines: &[Option<Span>],
) -> Vec<(usize, Span)> {
    let stages = || pipelines.iter().enumerate().filter_map(|(index, &span)| Some((index, span?)));
    let share = |index: usize, span| totals[index] as f64 / count.during(span).max(1) as f64;
    let mut candidates: Vec<_> =
        stages().filter(|&(index, span)| share(index, span) >= MIN_OWNER_SHARE).collect();
    if candidates.is_empty() {
        return candidates;
    }
    let spacing = match count.increments().count() as i64 {
        ..2 => Micros::MAX,
        steps => count.span().map_or(0, Span::length) / (steps - 1),
    };
    let near_ends = |side: fn(Micros, Micros) -> Span| -> Vec<bool> {
        let phases = markers.phases.values().zip(pipelines);
        phases
            .map(|(phase, pipeline)| {
                pipeline.is_some() && has_counts_near_run_ends(count, phase, spacing, side)
            })
            .collect()
    };
    let before_end = near_ends(|end, near| Span::new(end - near, end));
    let after_end = near_ends(|end, near| Span::new(end, end + near));
    candidates.retain(|&(index, span)| {
        let mut others = stages()
            .filter(|&(other, other_span)| other != index && span.intersect(other_span).is_some());
        others.all(|(other, _)| {
            let may_have_counted = after_end[other] || share(other, span) > MAX_OTHER_STAGE_SHARE;
            !before_end[other] && (before_end[index] || !may_have_counted)
        })
    });
    candidates
}

/// Whether most runs of a stage have a count on one `side` of their end. `spacing` is the mean
/// time between counts.
fn has_counts_near_run_ends(
    count: &WorkCounter,
    stage: &Phase,
    spacing: Micros,
    side: fn(Micros, Micros) -> Span,
) -> bool {
    let runs = stage.runs.iter().step_by(stage.runs.len().div_ceil(MAX_EXAMINED_RUNS));
    let (mut examined, mut with_count) = (0, 0);
    for run in runs.filter(|run| !run.is_open && !run.is_clipped) {
        let near = run.span.length().min(spacing) / NEAR_END_DIVISOR;
        examined += 1;
        with_count += usize::from(count.during(side(run.span.to, near)) > 0);
    }
    with_count >= MIN_MATCHING_RUNS && with_count as f64 >= MIN_MATCHING_SHARE * f64::from(examined)
}
