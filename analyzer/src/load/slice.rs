//! From one decoded segment to a slice of the recording, at full resolution.

use std::collections::{BTreeMap, HashMap};

use tachograph_schema::{Change, EntityId, Segment, Series, SeriesKind};

use super::markers::holds_markers;
use super::pieces::{self, Count, Rows};
use super::unit::Scale;
use super::{Entity, Gap, Micros, Piece, Recording, Span, Stats, Track, Unit, Window, derive};

const LOST: &str = "samples were lost";
const INVALID_LOAD: &str = "the driver gave an impossible load";

/// What comes before a segment.
pub enum Before {
    /// The segment before it, or nothing that was meant to be there.
    Nothing,
    /// Segments were lost, since this one if any was readable. Counters know what they missed.
    Loss(Option<Box<Segment>>),
}

/// The group whose rows are "the samples".
pub fn main_group(segment: &Segment) -> Option<usize> {
    let named = |name| segment.groups.iter().position(|group| group.name == name);
    named("tasks").or_else(|| named("system"))
}

/// `span` is the time that the segment covers.
pub fn slice(segment: Segment, span: Span, before: Before, window: &Window) -> Recording {
    let start_us = segment.start_us;
    let rows = all_rows(&segment, span);
    let mut entities = entities(&segment, span, window);
    let counts_before = match &before {
        Before::Nothing => None,
        Before::Loss(last_read) => Some(last_read.as_deref().map(final_counts).unwrap_or_default()),
    };
    let ticks_hz = segment.metadata.int("clock_ticks_hz");
    let mut invalid_loads = 0;

    for series in &segment.series {
        let Some(entity) = entities.get_mut(&series.entity) else { continue };
        let rows = &rows[series.group];
        let ended = entity.ended.then_some(entity.life.to);
        let (unit, scale) = Unit::of(&series.unit, ticks_hz);
        let mut track = Track::new(&series.metric, unit, series.kind);
        let is_npu_load = entity.kind == "npu_core" && series.metric == "load";
        let mut emit = |piece: Piece| {
            if is_npu_load && !is_valid_load(piece.stats.max) {
                track.gaps.push(Gap { span: piece.span, reason: INVALID_LOAD.into() });
            } else if let Some(piece) = piece.within(window) {
                track.push(piece, 0);
            }
        };
        match series.kind {
            SeriesKind::Gauge => pieces::of_gauge(series, rows, scale, ended, emit),
            SeriesKind::Counter => {
                let counts = counts_before.as_ref();
                let lost = counts.and_then(|counts| rise_during_loss(series, rows, scale, counts));
                if let Some(lost) = lost {
                    emit(lost);
                }
                pieces::of_counter(series, rows, scale, ended, emit);
                track.gaps.extend(lost.map(|lost| Gap { span: lost.span, reason: LOST.into() }));
            }
        }
        track.gaps.extend(pieces::gaps(series, rows));
        track.gaps.retain(|gap| window.touches(gap.span));
        if is_npu_load {
            track.gaps.sort_by_key(|gap| gap.span.from);
            invalid_loads += count_invalid_loads(series, rows, window);
        }
        if matches!(series.metric.as_str(), "peak_rss" | "reaped_peak_rss") {
            add_rss_marks(entity, series, rows, scale, window);
        }
        if entity.track(&series.metric).is_none() {
            entity.tracks.push(track);
        }
    }

    let main = main_group(&segment);
    let times = main.map_or(&[][..], |main| &rows[main].times);
    let mut sample_times: Vec<_> =
        times.iter().copied().filter(|&time| window.contains(time)).collect();
    sample_times.dedup();
    let mut slice = Recording {
        samples: sample_times.len() as u64,
        interval: main.and_then(|main| segment.groups[main].interval_us).unwrap_or(0).max(0),
        sample_times,
        metadata: segment.metadata,
        window: window.within(span),
        entities,
        events: segment.events,
        skipped_records: segment.skipped_records,
        ..Recording::default()
    };
    slice.events.retain(|event| !holds_markers(event));
    slice.events.iter_mut().for_each(|event| event.time_us -= start_us);
    let mut invalid = Track::new("npu_invalid", Unit::Count, SeriesKind::Counter);
    invalid.push(Piece { span, stats: Stats::rise(invalid_loads as f64, span.length()) }, 0);
    slice.derived = derive::tracks(&slice);
    slice.derived.push(invalid);
    slice
}

fn all_rows(segment: &Segment, span: Span) -> Vec<Rows> {
    segment.groups.iter().map(|group| Rows::new(group, segment.start_us, span)).collect()
}

/// Those that were alive in the window, without their tracks.
fn entities(segment: &Segment, span: Span, window: &Window) -> BTreeMap<EntityId, Entity> {
    let since_start = |time_us: i64| (time_us - segment.start_us).max(0);
    let hull = window.hull();
    let entities = segment.entities.iter().filter_map(|stored| {
        let ended = stored.ended_us.map(since_start);
        let born = stored.born_us.map(since_start);
        let life = Span::new(born.unwrap_or(0), ended.unwrap_or(span.to));
        let entity = Entity {
            id: stored.id,
            kind: stored.kind.clone(),
            parent: stored.parent,
            attributes: stored.attributes.clone(),
            life: life.intersect(hull).filter(|&life| window.touches(life))?,
            born,
            ended: ended.is_some_and(|ended| ended <= hull.to),
            tracks: Vec::new(),
            rss_marks: Vec::new(),
        };
        Some((stored.id, entity))
    });
    entities.collect()
}

type Counts<'a> = HashMap<(EntityId, &'a str), Count>;

/// Where each counter stood as a segment ended.
fn final_counts(segment: &Segment) -> Counts<'_> {
    let rows = all_rows(segment, Span::default());
    let counters = segment.series.iter().filter(|series| series.kind == SeriesKind::Counter);
    let count =
        |series: &Series| pieces::of_counter(series, &rows[series.group], Scale::ONE, None, |_| ());
    counters.filter_map(|s| Some(((s.entity, s.metric.as_str()), count(s)?))).collect()
}

/// From where a counter stood `before` the loss to what this segment restates.
fn rise_during_loss(series: &Series, rows: &Rows, scale: Scale, before: &Counts) -> Option<Piece> {
    let start = Count { time: rows.since_start(series.baseline?.time_us), counted: 0 };
    let before = before.get(&(series.entity, series.metric.as_str())).unwrap_or(&start);
    Some(before.rise_to(Count::carried(series, rows)?, scale))
}

/// Some NPU drivers print loads such as 429496% after a hung job.
fn is_valid_load(percent: f64) -> bool {
    (0.0..=100.0).contains(&percent)
}

fn count_invalid_loads(series: &Series, rows: &Rows, window: &Window) -> usize {
    let mut load = series.latest.filter(|_| series.gap.is_none()).map(|latest| latest.value);
    let mut points = series.points.iter().peekable();
    let is_invalid = |&(row, &time): &(usize, &Micros)| {
        if let Some(point) = points.next_if(|point| point.row == row) {
            load = match point.change {
                Change::Value(load) | Change::Reset(load) => Some(load),
                Change::Gap(_) => None,
            };
        }
        load.is_some_and(|load| !is_valid_load(load as f64)) && window.contains(time)
    };
    rows.times.iter().enumerate().filter(is_invalid).count()
}

fn add_rss_marks(entity: &mut Entity, series: &Series, rows: &Rows, scale: Scale, window: &Window) {
    // The tree learns of a peak only when a process is reaped, however long ago it was.
    let is_undated = entity.kind == "tree";
    let rose_inside = |&(time, _): &(Micros, f64)| {
        window.contains(time) && (!is_undated || window.overlap(Span::new(0, time)) == time)
    };
    let born = if is_undated { Some(0) } else { entity.born };
    entity.rss_marks.extend(rises(series, rows, scale, born).filter(rose_inside));
}

/// When a high-water mark moved, and to what. The first reading of something older than the
/// recording is no rise: that mark may be from long ago.
fn rises(
    series: &Series,
    rows: &Rows,
    scale: Scale,
    born: Option<Micros>,
) -> impl Iterator<Item = (Micros, f64)> {
    let mut mark = series.latest.map(|latest| latest.value);
    series.points.iter().filter_map(move |point| {
        let Change::Value(value) = point.change else { return None };
        let since = match mark.replace(value) {
            Some(before) => (before != value).then_some(rows.before(point.row))?,
            None => born?.max(rows.before(point.row)),
        };
        Some((since.midpoint(rows.times[point.row]), scale.apply(value)))
    })
}
