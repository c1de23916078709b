//! Computes the statistics of tracks during each phase. This is done for each slice, because a
//! phase may be far shorter than the steps of a downsampled track.

use std::collections::BTreeMap;

use tachograph_schema::catalogue::{EntityKind, entity, metric};
use tachograph_schema::{EntityId, Segment};

use super::markers::{Markers, Phase};
use super::measurements::Measurements;
use super::slice;
use super::stats::{Interval, TrackStats};
use super::track::Track;
use super::window::{Micros, Span, Window};

/// The kinds of entity whose tracks get statistics by phase. Derived tracks get them too.
const MEASURED_KINDS: [EntityKind; 6] = [
    entity::TREE,
    entity::NPU_CORE,
    entity::NPU_INTERRUPT,
    entity::THERMAL,
    entity::CLOCK,
    entity::SENSOR,
];

/// The times of a segment's samples and of the sample before them, regardless of the window.
pub fn sample_times(segment: &Segment) -> Vec<Micros> {
    let main = slice::main_group(segment).map(|main| &segment.groups[main]);
    let times_us = main.into_iter().flat_map(|main| main.previous_us.iter().chain(&main.times_us));
    times_us.map(|time_us| time_us - segment.start_us).collect()
}

/// `slice` must be at full resolution. `tree_cpu` is its track from `cpu_time`, `samples` are its
/// [`sample_times`], and `end` is the end of the run.
pub fn add_to_tracks(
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
            track.by_phase =
                phases.filter_map(|(index, it)| Some((index, stats(track, it)?))).collect();
        };
    let by_time = |track: &Track, phase: &Phase| in_window(track, &phase.window, end);
    let sampled = |track: &Track, phase: &Phase| from_samples_inside(track, phase, samples, end);
    for entity in
        entities.values_mut().filter(|it| MEASURED_KINDS.iter().any(|kind| it.kind == *kind))
    {
        for track in &mut entity.tracks {
            if entity.kind != entity::TREE {
                measure_track(track, &by_time);
            } else if *track.metric == metric::RSS {
                measure_track(track, &sampled);
            } else if *track.metric == metric::CPU {
                measure_track(track, &|_, phase| by_time(tree_cpu?, phase));
            }
        }
    }
    derived.iter_mut().for_each(|track| measure_track(track, &by_time));
}

/// The temperature of each zone at the start of each phase that first begins in this slice.
pub fn start_temperatures(
    slice: &Measurements,
    markers: &Markers,
) -> BTreeMap<(usize, EntityId), f64> {
    let mut temperatures = BTreeMap::new();
    for zone in slice.entities_of(entity::THERMAL) {
        let Some(track) = zone.track(metric::TEMPERATURE) else { continue };
        let at_start = |(index, phase): (usize, &Phase)| {
            Some(((index, zone.id), track.at(phase.window.bounds().from)?))
        };
        temperatures.extend(markers.phases.values().enumerate().filter_map(at_start));
    }
    temperatures
}

fn in_window(track: &Track, window: &Window, end: Micros) -> Option<TrackStats> {
    let spans = window.touching(track.span()?);
    if spans.len() > track.intervals().len() {
        let part = |interval: &Interval| {
            let is_included = || {
                window.touching(interval.span).iter().any(|&it| includes_instant(it, interval, end))
            };
            share(interval, window.overlap(interval.span), is_included)
        };
        return track.intervals().iter().filter_map(part).sum();
    }
    let parts = spans.iter().flat_map(|&span| {
        track.touching(span).iter().filter_map(move |interval| {
            share(interval, interval.span.intersect(span)?.length(), || {
                includes_instant(span, interval, end)
            })
        })
    });
    parts.sum()
}

/// If a span of the phase contains any of `samples`, only those samples count. Otherwise the phase
/// would be charged with memory that was freed just before it began. The span is examined before
/// clipping, so that a window cannot bring such a reading back.
fn from_samples_inside(
    track: &Track,
    phase: &Phase,
    samples: &[Micros],
    end: Micros,
) -> Option<TrackStats> {
    let parts = phase.unclipped().touching(track.span()?).iter().flat_map(|&span| {
        let sampled = samples.get(samples.partition_point(|&time| time < span.from));
        let from = sampled.copied().filter(|&time| time < span.to).unwrap_or(span.from);
        let span = Span::new(from, span.to);
        track.touching(span).iter().filter_map(move |interval| {
            let overlap = phase.window.overlap(interval.span.intersect(span)?);
            share(interval, overlap, || includes_instant(span, interval, end))
        })
    });
    parts.sum()
}

/// Whether an interval of zero length that touches a span is part of it. As with windows, the
/// instant at which a span ends is excluded, unless the run ends then too.
fn includes_instant(span: Span, instant: &Interval, end: Micros) -> bool {
    instant.span.from < span.to || instant.span.from == end
}

/// The statistics of `overlap` microseconds of an interval. They are computed from its value or
/// rate, because its integral may already have been clipped to a window.
fn share(
    interval: &Interval,
    overlap: Micros,
    is_included: impl FnOnce() -> bool,
) -> Option<TrackStats> {
    match interval.span.length() {
        0 => is_included().then_some(interval.stats),
        _ => (overlap > 0).then(|| TrackStats::constant(interval.stats.mean(), overlap)),
    }
}
