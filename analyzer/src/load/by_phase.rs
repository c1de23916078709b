//! What tracks did during each phase. It is worked out slice by slice, since a phase may be far
//! briefer than the steps of a thinned track.

use tachograph_schema::Segment;
use tachograph_schema::catalogue::{EntityKind, entity, metric};

use super::{
    Interval, Markers, Measurements, Micros, Phase, Span, Track, TrackStats, Window, slice,
};

/// The kinds of entity whose tracks are measured, besides the derived ones.
const KINDS: [EntityKind; 5] =
    [entity::TREE, entity::NPU_CORE, entity::THERMAL, entity::CLOCK, entity::SENSOR];

/// The times of a segment's samples and of the one before them, whatever the window.
pub fn sample_times(segment: &Segment) -> Vec<Micros> {
    let main = slice::main_group(segment).map(|main| &segment.groups[main]);
    let times_us = main.into_iter().flat_map(|main| main.previous_us.iter().chain(&main.times_us));
    times_us.map(|time_us| time_us - segment.start_us).collect()
}

/// `slice` is at full resolution. `tree_cpu` is its track from `cpu_time`, `samples` are its
/// [`sample_times`], and the run stops at `end`.
pub fn measure(
    slice: &mut Measurements,
    markers: &Markers,
    tree_cpu: Option<&Track>,
    samples: &[Micros],
    end: Micros,
) {
    let Measurements { entities, derived, .. } = slice;
    let measure_track =
        |track: &mut Track, stats: &dyn Fn(&Track, &Phase) -> Option<TrackStats>| {
            let phases = markers.phases.values().enumerate();
            track.by_phase = phases.filter_map(|(at, it)| Some((at, stats(track, it)?))).collect();
        };
    let plain = |track: &Track, phase: &Phase| in_window(track, &phase.window, end);
    let sampled = |track: &Track, phase: &Phase| as_sampled(track, phase, samples, end);
    for entity in entities.values_mut().filter(|it| KINDS.iter().any(|kind| it.kind == *kind)) {
        for track in &mut entity.tracks {
            if entity.kind != entity::TREE {
                measure_track(track, &plain);
            } else if *track.metric == metric::RSS {
                measure_track(track, &sampled);
            } else if *track.metric == metric::CPU {
                measure_track(track, &|_, phase| plain(tree_cpu?, phase));
            }
        }
    }
    derived.iter_mut().for_each(|track| measure_track(track, &plain));
}

fn in_window(track: &Track, window: &Window, end: Micros) -> Option<TrackStats> {
    let spans = window.touching(track.span()?);
    if spans.len() > track.intervals().len() {
        let part = |piece: &Interval| {
            let holds = || window.touching(piece.span).iter().any(|&it| holds(it, piece, end));
            share(piece, window.overlap(piece.span), holds)
        };
        return track.intervals().iter().filter_map(part).sum();
    }
    let parts = spans.iter().flat_map(|&span| {
        track.touching(span).iter().filter_map(move |piece| {
            share(piece, piece.span.intersect(span)?.length(), || holds(span, piece, end))
        })
    });
    parts.sum()
}

/// A stretch of a phase that holds any of `samples` goes by those alone. Otherwise it would be
/// charged with memory that was freed just before it began. The stretch is judged uncut, so that
/// a window cannot bring such a reading back.
fn as_sampled(track: &Track, phase: &Phase, samples: &[Micros], end: Micros) -> Option<TrackStats> {
    let parts = phase.uncut().touching(track.span()?).iter().flat_map(|&span| {
        let sampled = samples.get(samples.partition_point(|&time| time < span.from));
        let from = sampled.copied().filter(|&time| time < span.to).unwrap_or(span.from);
        let span = Span::new(from, span.to);
        track.touching(span).iter().filter_map(move |piece| {
            let overlap = phase.window.overlap(piece.span.intersect(span)?);
            share(piece, overlap, || holds(span, piece, end))
        })
    });
    parts.sum()
}

/// Whether a piece that lasts no time, and touches a span, is part of it. As with windows, the
/// instant at which a span ends is left out, unless the run ends then too.
fn holds(span: Span, instant: &Interval, end: Micros) -> bool {
    instant.span.from < span.to || instant.span.from == end
}

/// This goes by the piece's level or rate: its area may be that of a narrower window already.
fn share(
    piece: &Interval,
    overlap: Micros,
    holds_instant: impl FnOnce() -> bool,
) -> Option<TrackStats> {
    match piece.span.length() {
        0 => holds_instant().then_some(piece.stats),
        _ => (overlap > 0).then(|| TrackStats::constant(piece.stats.mean(), overlap)),
    }
}
