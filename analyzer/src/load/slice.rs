//! From one decoded segment to a slice of the recording, at full resolution.

use std::collections::{BTreeMap, HashMap};

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Change, EntityId, Segment, Series, SeriesKind};

use super::markers::holds_markers;
use super::pieces::{self, Count, Rows};
use super::unit::Scale;
use super::validate::{self, InvalidSteps, Step};
use super::{
    DerivedMetric, Entity, Gap, Interval, Measurements, Micros, RecordingSlice, Span, Track,
    TrackStats, Unit, Window, derive,
};

const LOST: &str = "samples were lost";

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
pub fn slice(mut segment: Segment, span: Span, before: Before, window: &Window) -> RecordingSlice {
    let start_us = segment.start_us;
    let rows = all_rows(&segment, span);
    let mut entities = entities(&segment, span, window);
    let counts_before = match &before {
        Before::Nothing => None,
        Before::Loss(last_read) => Some(last_read.as_deref().map(final_counts).unwrap_or_default()),
    };
    let ticks_hz = segment.metadata.int("clock_ticks_hz");
    let invalid_loads = validate::gauges(&mut segment, &rows);
    let during_loss =
        |series: &Series| step_during_loss(series, &rows[series.group], counts_before.as_ref()?);
    let invalid_steps = InvalidSteps::find(&segment, &rows, during_loss);

    for series in &segment.series {
        let Some(entity) = entities.get_mut(&series.entity) else { continue };
        let rows = &rows[series.group];
        let ended = entity.ended.then_some(entity.lifetime.to);
        let (unit, scale) = Unit::of(&series.unit, ticks_hz);
        let mut track = Track::new(&series.metric, unit, series.kind);
        let mut push = |piece: Interval| {
            if let Some(piece) = piece.within(window) {
                track.push(piece, 0);
            }
        };
        match series.kind {
            SeriesKind::Gauge => pieces::of_gauge(series, rows, scale, ended, push),
            SeriesKind::Counter => {
                let invalid = invalid_steps.of(series);
                let mut emit = |piece| match invalid {
                    Some(invalid) => validate::emit_valid_parts(piece, invalid, &mut push),
                    None => push(piece),
                };
                let lost = during_loss(series);
                if let Some(Step { span, increase }) = lost {
                    let stats = TrackStats::increase(scale.apply(increase.max(0)), span.length());
                    emit(Interval { span, stats });
                }
                pieces::of_counter(series, rows, scale, ended, emit);
                track.gaps.extend(lost.map(|lost| Gap { span: lost.span, reason: LOST.into() }));
                track.gaps.extend(invalid.into_iter().flat_map(validate::step_gaps));
            }
        }
        track.gaps.extend(pieces::gaps(series, rows));
        track.gaps.retain(|gap| window.touches(gap.span));
        track.gaps.sort_by_key(|gap| gap.span.from);
        if series.metric == metric::PEAK_RSS || series.metric == metric::REAPED_PEAK_RSS {
            add_rss_peaks(entity, series, rows, scale, window);
        }
        if entity.tracks.iter().all(|known| known.metric != track.metric) {
            entity.tracks.push(track);
        }
    }

    let main = main_group(&segment);
    let times = main.map_or(&[][..], |main| &rows[main].times);
    // A sample at the window's end closes its last interval, though it counts in the next window.
    let mut sample_times: Vec<_> =
        times.iter().copied().filter(|&time| window.touches(Span::new(time, time))).collect();
    sample_times.dedup();
    let mut slice = Measurements {
        sample_count: sample_times.iter().filter(|&&time| window.contains(time)).count() as u64,
        sample_interval: main.and_then(|main| segment.groups[main].interval_us).unwrap_or(0).max(0),
        metadata: segment.metadata,
        window: window.within(span),
        entities,
        events: segment.events,
        ..Measurements::default()
    };
    slice.events.retain(|event| !holds_markers(event));
    slice.events.iter_mut().for_each(|event| event.time_us -= start_us);
    let mut invalid =
        Track::new(&DerivedMetric::NpuInvalid.name(), Unit::Count, SeriesKind::Counter);
    for together in invalid_loads.chunk_by(|a, b| a == b).filter(|it| window.contains(it[0])) {
        let span = Span::new(together[0], together[0]);
        invalid.push(Interval { span, stats: TrackStats::increase(together.len() as f64, 0) }, 0);
    }
    super::cgroup_cpu::apply(&mut slice, window);
    slice.derived = derive::tracks(&slice);
    slice.derived.push(invalid);
    RecordingSlice { measurements: slice, sample_times, skipped_records: segment.skipped_records }
}

fn all_rows(segment: &Segment, span: Span) -> Vec<Rows> {
    segment.groups.iter().map(|group| Rows::new(group, segment.start_us, span)).collect()
}

/// Those that were alive in the window, without their tracks.
fn entities(segment: &Segment, span: Span, window: &Window) -> BTreeMap<EntityId, Entity> {
    let since_start = |time_us: i64| (time_us - segment.start_us).max(0);
    let bounds = window.bounds();
    let ends_us = ends_us(segment);
    let entities = segment.entities.iter().filter_map(|stored| {
        let ended = ends_us.get(&stored.id).copied().map(since_start);
        let born = stored.born_us.map(since_start);
        let life = Span::new(born.unwrap_or(0), ended.unwrap_or(span.to));
        let entity = Entity {
            id: stored.id,
            kind: stored.kind.clone(),
            parent: stored.parent,
            attributes: stored.attributes.clone(),
            lifetime: life.intersect(bounds).filter(|&life| window.touches(life))?,
            born,
            ended: ended.is_some_and(|ended| ended <= bounds.to),
            tracks: Vec::new(),
            rss_peaks: Vec::new(),
        };
        Some((stored.id, entity))
    });
    entities.collect()
}

/// When entities ended. A counter's last reading may come after that, and then the life includes
/// it: otherwise a window that starts between the two would lose its share of the rise.
fn ends_us(segment: &Segment) -> HashMap<EntityId, i64> {
    let ended = segment.entities.iter().filter_map(|entity| Some((entity.id, entity.ended_us?)));
    let mut ends_us: HashMap<_, _> = ended.collect();
    for series in segment.series.iter().filter(|series| series.kind == SeriesKind::Counter) {
        if let Some((end_us, point)) = ends_us.get_mut(&series.entity).zip(series.points.last()) {
            *end_us = segment.groups[series.group].times_us[point.row].max(*end_us);
        }
    }
    ends_us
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
fn step_during_loss(series: &Series, rows: &Rows, before: &Counts) -> Option<Step> {
    let start = Count { time: rows.since_start(series.baseline?.time_us), counted: 0 };
    let before = before.get(&(series.entity, series.metric.as_str())).unwrap_or(&start);
    let after = Count::carried(series, rows)?;
    let increase = after.counted.saturating_sub(before.counted);
    Some(Step { span: Span::new(before.time, after.time), increase })
}

fn add_rss_peaks(entity: &mut Entity, series: &Series, rows: &Rows, scale: Scale, window: &Window) {
    // The tree learns of a peak only when a process is reaped, however long ago it was.
    let is_undated = entity.kind == entity::TREE;
    let rose_inside = |&(time, _): &(Micros, f64)| {
        window.contains(time) && (!is_undated || window.overlap(Span::new(0, time)) == time)
    };
    let born = if is_undated { Some(0) } else { entity.born };
    entity.rss_peaks.extend(rises(series, rows, scale, born).filter(rose_inside));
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
