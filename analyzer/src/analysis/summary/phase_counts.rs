//! What was counted during each phase, and whether that was the phase's own work.
//!
//! A count belongs to every phase that was under way at its time. Where phases follow each other
//! or nest, that gives each a true rate. The stages of a pipeline run side by side instead, and a
//! stage that counts nothing still catches some of another's counts by chance. Such stages are
//! told by runs that overlap without nesting. Among them, a count is the work of the stage that
//! holds nearly all of it in the least time.

use std::collections::BTreeSet;

use crate::load::{Count, Markers, Span};

/// The most pairs of a phase and a count. Without a limit, a few kilobytes of markers could ask
/// for a million.
const MAX_PAIRS: usize = 20_000;
/// A stage must hold this share of what was counted while the pipeline ran.
const NEARLY_ALL: f64 = 0.95;
/// Runs that share less than one part in this many of the shorter are a handover, not an overlap.
const HANDOVER_PARTS: i64 = 20;
/// A run is compared with at most this many others, which keeps the search linear.
const MAX_COMPARED: usize = 16;

#[derive(Clone)]
pub struct PhaseCount<'a> {
    pub name: &'a str,
    /// Never zero.
    pub total: u64,
    pub is_own: bool,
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
                let is_own = pipelines[at].is_none() || stages.contains(&at);
                by_phase[at].push(PhaseCount { name, total, is_own });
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
    let hulls: Vec<Span> = markers.phases.values().map(|phase| phase.window.hull()).collect();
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
    count: &Count,
    totals: &[u64],
    pipelines: &[Option<Span>],
) -> Vec<usize> {
    let stages = pipelines.iter().enumerate().filter_map(|(at, &span)| Some((at, span?)));
    let holds_nearly_all = |&(at, span): &(usize, Span)| {
        totals[at] > 0 && totals[at] as f64 >= NEARLY_ALL * count.during(span) as f64
    };
    let mut candidates: Vec<_> = stages.filter(holds_nearly_all).collect();
    candidates.sort_by_key(|&(at, _)| markers.phases[at].window.length());
    let mut chosen: Vec<(usize, Span)> = Vec::new();
    for (at, span) in candidates {
        if chosen.iter().all(|&(_, other)| span.intersect(other).is_none()) {
            chosen.push((at, span));
        }
    }
    chosen.into_iter().map(|(at, _)| at).collect()
}
