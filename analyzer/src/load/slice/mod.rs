//! Converts one decoded segment to a slice of the recording, at full resolution.
//!
//! Tracks that combine several series are computed here too, because downsampling loses which peaks
//! were simultaneous.

mod cgroup_cpu;
mod classes;
mod series;
mod validate;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Change, EntityId, Segment, Series, SeriesKind};

pub use self::classes::MAPPING_CLASSES;
use self::series::{
    CounterState, SampleTimes, SteadyCounter, UnitScale, counter_intervals, gauge_intervals,
};
use self::validate::{CounterStep, InvalidCounterSteps};
use super::blocked::{BlockedTimeBuilder, CounterSteps, ThreadExit};
use super::markers::holds_markers;
use super::measurements::{DerivedMetric, Entity, Measurements, RecordingSlice};
use super::process_filter::ProcessFilter;
use super::stats::{Interval, TrackStats};
use super::track::{Gap, Track};
use super::window::{Micros, Span, Window};
use crate::format::units::Unit;

const SAMPLES_LOST: &str = "samples were lost";

/// What comes before a segment.
pub enum PrecedingLoss {
    /// The previous segment, or else the start of the capture.
    NoLoss,
    /// Segments were lost. This holds the last readable segment before them, if there is one, from
    /// which each counter's increase during the loss is computed.
    Loss(Option<Box<Segment>>),
}

/// How much a slice keeps about its threads, which have most of a capture's samples.
#[derive(Clone, Copy)]
pub enum ThreadDetail {
    /// Their tracks are at full resolution, and their waits are listed.
    Full,
    /// Their tracks are downsampled to this resolution as they are built, which is cheaper than
    /// doing so afterwards. Their waits are not listed.
    Downsampled(Micros),
}

/// The index of the group whose rows count as the recording's samples: the tasks, or else the
/// system.
pub fn main_group(segment: &Segment) -> Option<usize> {
    let named = |name| segment.groups.iter().position(|group| group.name == name);
    named("tasks").or_else(|| named("system"))
}

/// Converts a segment that covers `span`, keeping only what is in the window and passes the filter.
pub fn from_segment(
    mut segment: Segment,
    span: Span,
    preceding: PrecedingLoss,
    window: &Window,
    filter: Option<&ProcessFilter>,
    detail: ThreadDetail,
) -> RecordingSlice {
    let thread_resolution = match detail {
        // A filter adds up the threads' tracks, for which it needs all their intervals.
        ThreadDetail::Downsampled(resolution) if filter.is_none() => resolution,
        _ => 0,
    };
    let start_us = segment.start_us;
    let samples = sample_times_by_group(&segment, span);
    let (main, ends) = (main_group(&segment), ends(&segment));
    let states_before_loss = match &preceding {
        PrecedingLoss::NoLoss => None,
        PrecedingLoss::Loss(last_readable) => {
            Some(last_readable.as_deref().map(final_counter_states).unwrap_or_default())
        }
    };
    let ticks_hz = segment.metadata.int("clock_ticks_hz");
    let invalid_loads = validate::discard_invalid_gauges(&mut segment, &samples);
    let during_loss = |series: &Series| {
        step_during_loss(series, &samples[series.group], states_before_loss.as_ref()?)
    };
    let invalid_steps = InvalidCounterSteps::find(&segment, &samples, during_loss);
    let mut blocked = BlockedTimeBuilder::new(&segment, span, window);
    let mut entities = take_entities(&mut segment, &ends, span, window);

    for series in &mut segment.series {
        let Some(entity) = entities.get_mut(&series.entity) else { continue };
        if series.metric == metric::WCHAN {
            blocked.add_wchan(series);
            continue;
        }
        let samples = &samples[series.group];
        let ended = ends.get(&series.entity).copied();
        let (unit, scale) = UnitScale::for_stored(&series.unit, ticks_hz);
        let mut track = Track::new(&series.metric, unit, series.kind);
        let is_thread = entity.kind == entity::THREAD;
        track.downsample(if is_thread { thread_resolution } else { 0 });
        track.reserve(series.points.len() + 1, span.length());
        let steps = is_thread.then(|| blocked.steps_of(series)).flatten();
        let mut sink = IntervalSink { track: &mut track, window, steps };
        match series.kind {
            SeriesKind::Gauge => gauge_intervals(series, samples, scale, ended, |it| sink.push(it)),
            SeriesKind::Counter => {
                let (invalid, lost) = (invalid_steps.of(series), during_loss(series));
                if let Some(CounterStep { span, increase }) = lost {
                    let stats = TrackStats::increase(scale.apply(increase.max(0)), span.length());
                    sink.push_valid(Interval { span, stats }, invalid);
                }
                let steady = SteadyCounter::new(series, samples).filter(|counter| {
                    let is_clipped = window.overlap(counter.bounds()) < counter.bounds().length();
                    invalid.is_none() && lost.is_none() && !is_clipped
                });
                if let Some(counter) = steady {
                    sink.fill(counter, scale, ended);
                } else {
                    counter_intervals(series, samples, scale, ended, |it| {
                        sink.push_valid(it, invalid)
                    });
                }
                track
                    .gaps
                    .extend(lost.map(|lost| Gap { span: lost.span, reason: SAMPLES_LOST.into() }));
                track.gaps.extend(invalid.into_iter().flat_map(validate::step_gaps));
            }
        }
        track.gaps.extend(series::gaps(series, samples));
        track.gaps.retain(|gap| window.touches(gap.span));
        track.gaps.sort_by_key(|gap| gap.span.from);
        if series.metric == metric::PEAK_RSS || series.metric == metric::REAPED_PEAK_RSS {
            add_rss_peaks(entity, series, samples, scale, window);
        }
        entity.tracks.push(track);
        // The next track can reuse this memory while it is still in the CPU's cache.
        series.points = Vec::new();
    }

    let times = main.map_or(&[][..], |main| &samples[main].times);
    let sample_interval =
        main.and_then(|main| segment.groups[main].interval_us).unwrap_or(0).max(0);
    let mut waits = Vec::new();
    for thread in entities.values_mut().filter(|entity| entity.kind == entity::THREAD) {
        let exit =
            ends.get(&thread.id).map(|&ended| ThreadExit::new(ended, times, sample_interval));
        let mut spans = matches!(detail, ThreadDetail::Full).then(Vec::new);
        thread.blocked = blocked.finish_thread(thread.id, exit, thread_resolution, spans.as_mut());
        waits.extend(spans.map(|spans| (thread.id, spans)));
    }
    // A sample at the window's end closes its last interval, though it counts in the next window.
    let mut sample_times: Vec<_> =
        times.iter().copied().filter(|&time| window.touches(Span::new(time, time))).collect();
    sample_times.dedup();
    let mut slice = Measurements {
        sample_count: sample_times.iter().filter(|&&time| window.contains(time)).count() as u64,
        sample_interval,
        metadata: segment.metadata,
        window: window.within(span),
        entities,
        events: segment.events,
        ..Measurements::default()
    };
    slice.events.retain(|event| !holds_markers(event));
    slice.events.iter_mut().for_each(|event| event.time_us -= start_us);
    if let Some(filter) = filter {
        filter.apply(&mut slice, window);
        waits.retain(|(thread, _)| slice.entities.contains_key(thread));
    }
    cgroup_cpu::replace_tree_cpu(&mut slice, window);
    let mut derived = vec![npu_idle(&slice)];
    derived.extend(classes::class_tracks(&slice));
    derived.push(npu_invalid(&invalid_loads, window));
    slice.derived = derived;
    let skipped_records = segment.skipped_records;
    RecordingSlice { measurements: slice, sample_times, waits, skipped_records }
}

/// Where the intervals of one series go.
struct IntervalSink<'a> {
    /// The track gets the part of each interval that is in `window`.
    track: &'a mut Track,
    window: &'a Window,
    /// These get the whole intervals, if a thread's blocked time follows from the series.
    steps: Option<&'a mut CounterSteps>,
}

impl IntervalSink<'_> {
    /// Adds a whole counter that is inside the window. Its loop is quickest in a function of its
    /// own.
    #[inline(never)]
    fn fill(&mut self, counter: SteadyCounter, scale: UnitScale, ended: Option<Micros>) {
        let (mut merger, mut steps) = (self.track.steady_counter_merger(), self.steps.take());
        counter.intervals(
            scale,
            ended,
            #[inline(always)]
            |interval| {
                if let Some(steps) = &mut steps {
                    steps.push(interval);
                }
                merger.push(interval);
            },
        );
        merger.finish();
    }

    #[inline]
    fn push(&mut self, interval: Interval) {
        if let Some(steps) = &mut self.steps {
            steps.push(interval);
        }
        if let Some(interval) = interval.within(self.window) {
            self.track.push(interval);
        }
    }

    /// Adds the parts of a counter's interval that lie outside its `invalid` steps.
    fn push_valid(&mut self, interval: Interval, invalid: Option<&Window>) {
        match invalid {
            Some(invalid) => validate::emit_valid_parts(interval, invalid, |it| self.push(it)),
            None => self.push(interval),
        }
    }
}

fn sample_times_by_group(segment: &Segment, span: Span) -> Vec<SampleTimes> {
    segment.groups.iter().map(|group| SampleTimes::new(group, segment.start_us, span)).collect()
}

/// Takes the entities that were alive in the window, without their tracks.
fn take_entities(
    segment: &mut Segment,
    ends: &FxHashMap<EntityId, Micros>,
    span: Span,
    window: &Window,
) -> BTreeMap<EntityId, Entity> {
    let (stored, start_us) = (std::mem::take(&mut segment.entities), segment.start_us);
    let since_start = |time_us: i64| (time_us - start_us).max(0);
    let bounds = window.bounds();
    let mut series_counts = FxHashMap::<EntityId, usize>::default();
    segment.series.iter().for_each(|series| *series_counts.entry(series.entity).or_default() += 1);
    // A wait channel is only a name, which the threads' blocked time refers to.
    let measured = stored.into_iter().filter(|stored| stored.kind != entity::WAIT_CHANNEL);
    let entities = measured.filter_map(|stored| {
        let ended = ends.get(&stored.id).copied();
        let born = stored.born_us.map(since_start);
        let lifetime = Span::new(born.unwrap_or(0), ended.unwrap_or(span.to));
        let entity = Entity {
            id: stored.id,
            kind: stored.kind,
            parent: stored.parent,
            attributes: stored.attributes,
            lifetime: lifetime.intersect(bounds).filter(|&lifetime| window.touches(lifetime))?,
            born,
            ended: ended.is_some_and(|ended| ended <= bounds.to),
            tracks: Vec::with_capacity(series_counts.get(&stored.id).copied().unwrap_or(0)),
            rss_peaks: Vec::new(),
            blocked: Default::default(),
            assigned_label: None,
        };
        Some((stored.id, entity))
    });
    entities.collect()
}

/// When each entity ended. If a counter's last reading comes after that, the lifetime is extended
/// to include it. Otherwise a window that starts between the two would lose its share of the
/// increase.
fn ends(segment: &Segment) -> FxHashMap<EntityId, Micros> {
    let ended = segment.entities.iter().filter_map(|entity| Some((entity.id, entity.ended_us?)));
    let mut ends_us: FxHashMap<_, _> = ended.collect();
    for series in segment.series.iter().filter(|series| series.kind == SeriesKind::Counter) {
        if let Some((end_us, point)) = ends_us.get_mut(&series.entity).zip(series.points.last()) {
            *end_us = segment.groups[series.group].times_us[point.row].max(*end_us);
        }
    }
    ends_us.into_iter().map(|(id, end_us)| (id, (end_us - segment.start_us).max(0))).collect()
}

type CounterStates<'a> = FxHashMap<(EntityId, &'a str), CounterState>;

/// The state of each counter at the end of a segment.
fn final_counter_states(segment: &Segment) -> CounterStates<'_> {
    let samples = sample_times_by_group(segment, Span::default());
    let counters = segment.series.iter().filter(|series| series.kind == SeriesKind::Counter);
    let final_state = |series: &Series| {
        counter_intervals(series, &samples[series.group], UnitScale::ONE, None, |_| ())
    };
    counters.filter_map(|it| Some(((it.entity, it.metric.as_str()), final_state(it)?))).collect()
}

/// The step of a counter from its state `before` a loss to the state that this segment restates.
fn step_during_loss(
    series: &Series,
    samples: &SampleTimes,
    before: &CounterStates,
) -> Option<CounterStep> {
    let start = CounterState { time: samples.since_start(series.baseline?.time_us), counted: 0 };
    let before = before.get(&(series.entity, series.metric.as_str())).unwrap_or(&start);
    let after = CounterState::at_segment_start(series, samples)?;
    let increase = after.counted.saturating_sub(before.counted);
    Some(CounterStep { span: Span::new(before.time, after.time), increase })
}

fn add_rss_peaks(
    entity: &mut Entity,
    series: &Series,
    samples: &SampleTimes,
    scale: UnitScale,
    window: &Window,
) {
    // The tree learns of a peak only when a process is reaped, however long ago the peak was.
    let is_undated = entity.kind == entity::TREE;
    let rose_inside = |&(time, _): &(Micros, f64)| {
        window.contains(time) && (!is_undated || window.overlap(Span::new(0, time)) == time)
    };
    let born = if is_undated { Some(0) } else { entity.born };
    entity
        .rss_peaks
        .extend(high_water_mark_rises(series, samples, scale, born).filter(rose_inside));
}

/// When a high-water mark changed, and its new value. The first reading of an entity that is older
/// than the recording is not a rise, because that mark may have been set long ago.
fn high_water_mark_rises(
    series: &Series,
    samples: &SampleTimes,
    scale: UnitScale,
    born: Option<Micros>,
) -> impl Iterator<Item = (Micros, f64)> {
    let mut mark = series.latest.map(|latest| latest.value);
    series.points.iter().filter_map(move |point| {
        let Change::Value(value) = point.change else { return None };
        let since = match mark.replace(value) {
            Some(before) => (before != value).then_some(samples.before(point.row))?,
            None => born?.max(samples.before(point.row)),
        };
        Some((since.midpoint(samples.times[point.row]), scale.apply(value)))
    })
}

/// The largest amount of swap that the system had in use. Free swap is subtracted from the total at
/// the same time, since swap can be added and removed.
pub fn peak_swap(slice: &Measurements, window: &Window) -> Option<f64> {
    let system = slice.entity(entity::SYSTEM)?;
    let tracks = [system.track(metric::TOTAL_SWAP)?, system.track(metric::FREE_SWAP)?];
    let used = |bytes: &[Option<f64>]| Some((bytes[0]? - bytes[1]?).max(0.0));
    Some(Track::combine("used_swap", Unit::Bytes, &tracks, used).within(window)?.max)
}

/// Computes [`DerivedMetric::NpuIdle`].
fn npu_idle(slice: &Measurements) -> Track {
    let loads: Vec<&Track> =
        slice.entities_of(entity::NPU_CORE).filter_map(|core| core.track(metric::LOAD)).collect();
    Track::combine(&DerivedMetric::NpuIdle.name(), Unit::Count, &loads, |loads| {
        if loads.iter().flatten().any(|&load| load > 0.0) {
            Some(0.0)
        } else {
            loads.iter().all(Option::is_some).then_some(1.0)
        }
    })
}

/// Counts the NPU load readings that were discarded at these `times`, which are in order.
fn npu_invalid(times: &[Micros], window: &Window) -> Track {
    let mut track = Track::new(&DerivedMetric::NpuInvalid.name(), Unit::Count, SeriesKind::Counter);
    for simultaneous in times.chunk_by(|a, b| a == b).filter(|it| window.contains(it[0])) {
        let span = Span::new(simultaneous[0], simultaneous[0]);
        track.push(Interval { span, stats: TrackStats::increase(simultaneous.len() as f64, 0) });
    }
    track
}
