//! Computes the tree's CPU time in a window, so that adjacent windows add up.
//!
//! A window's edge falls between samples, where each counter is split in proportion to time. Two
//! figures cannot be computed from such shares:
//!
//! - A process that started halfway between two samples used all its CPU time in the second half,
//!   but the tree's counter spreads that time over both halves. So the total is rebuilt from the
//!   processes, plus the time that they leave unexplained from each sample to the next.
//! - User and system time are measured in ticks and give only a ratio, which differs in every
//!   window. So the system time is first fixed for each step between samples.
//!
//! Both are computed for a whole segment and then clipped, so neither depends on the window.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tachograph_schema::catalogue::{Metric, entity, metric};
use tachograph_schema::{EntityId, Segment, SeriesKind};

use super::measurements::{Entity, RecordingSlice};
use super::stats::Interval;
use super::track::Track;
use super::track_sum::{increase, sum_counters};
use super::window::{Micros, Span, Window, seconds};
use crate::format::units::Unit;

/// The CPU time in a window, in seconds.
#[derive(Clone, Debug, Default)]
pub struct CpuTime {
    /// The CPU time of the whole tree.
    pub total: f64,
    /// The part of `total` that no sampled process accounts for.
    pub unseen: f64,
    system: BTreeMap<EntityId, f64>,
}

impl CpuTime {
    /// The part of a process's or the tree's CPU time that was spent in the kernel.
    pub fn system(&self, task: &Entity) -> f64 {
        self.system.get(&task.id).copied().unwrap_or(0.0)
    }

    pub(super) fn add(&mut self, later: CpuTime) {
        self.total += later.total;
        self.unseen += later.unseen;
        for (task, system) in later.system {
            *self.system.entry(task).or_default() += system;
        }
    }
}

/// A copy of a segment with only what [`in_window`] needs.
pub fn cpu_series(segment: &Segment) -> Segment {
    let mut copy = Segment::default();
    (copy.start_us, copy.metadata) = (segment.start_us, segment.metadata.clone());
    copy.groups = segment.groups.clone();
    let kinds = [entity::TREE, entity::PROCESS, entity::REAPED_CHILDREN, entity::CGROUP];
    let is_wanted = |kind: &str| kinds.iter().any(|it| kind == it);
    copy.entities = segment.entities.iter().filter(|it| is_wanted(&it.kind)).cloned().collect();
    let series = segment.series.iter();
    let series = series.filter(|it| {
        [metric::CPU, metric::USER, metric::SYSTEM].iter().any(|metric| it.metric == *metric)
    });
    copy.series = series.cloned().collect();
    copy
}

/// Each task's share of system time before a segment. It is used for tasks whose ticks do not
/// advance in the segment.
pub fn earlier_system_shares(segment: &Segment) -> FxHashMap<EntityId, f64> {
    let latest = |metric: Metric| {
        let series = segment.series.iter().filter(move |series| series.metric == metric);
        series.filter_map(|series| Some((series.entity, series.latest?.value as f64)))
    };
    let user: FxHashMap<_, _> = latest(metric::USER).collect();
    let share = |(task, system)| Some((task, system_share(*user.get(&task)?, system)?));
    latest(metric::SYSTEM).filter_map(share).collect()
}

/// The CPU time of an unclipped slice within a window, and the tree's rebuilt CPU track.
pub fn in_window(
    slice: &RecordingSlice,
    earlier_shares: &FxHashMap<EntityId, f64>,
    window: &Window,
) -> (CpuTime, Option<Track>) {
    let mut time = CpuTime::default();
    let mut add_system = |task: &Entity, cpu: &Track| {
        let earlier = earlier_shares.get(&task.id).copied();
        let system = system_time(task, cpu, earlier, window);
        time.system.extend((system > 0.0).then_some((task.id, system)));
    };
    let mut of_processes = Vec::new();
    for (process, cpu) in
        slice.entities_of(entity::PROCESS).filter_map(|it| Some((it, it.track(metric::CPU)?)))
    {
        add_system(process, cpu);
        of_processes.push(cpu);
    }
    let Some((tree, counted)) =
        slice.entity(entity::TREE).and_then(|it| Some((it, it.track(metric::CPU)?)))
    else {
        return (time, None);
    };
    let seen = match of_processes[..] {
        [only] => Cow::Borrowed(only),
        _ => {
            Cow::Owned(sum(of_processes.into_iter().flat_map(Track::intervals).copied().collect()))
        }
    };
    let unseen = unseen_time(counted, &seen, &slice.sample_times);
    let rebuilt = sum([seen.intervals(), &unseen].concat());
    add_system(tree, &rebuilt);
    time.total = total_in(rebuilt.intervals().iter().copied(), window);
    time.unseen = total_in(unseen, window);
    (time, Some(rebuilt))
}

fn total_in(intervals: impl IntoIterator<Item = Interval>, window: &Window) -> f64 {
    intervals.into_iter().filter_map(|interval| Some(interval.within(window)?.stats.integral)).sum()
}

fn sum(intervals: Vec<Interval>) -> Track {
    let mut sum = Track::new(metric::CPU.name(), Unit::Seconds, SeriesKind::Counter);
    let intervals = sum_counters(intervals);
    sum.extend(&intervals);
    sum
}

/// The time that the tree `counted` beyond the time `seen` in its processes, from each sample to
/// the next. If the processes are ahead, as when one is found late, the tree must catch up first.
fn unseen_time(counted: &Track, seen: &Track, samples: &[Micros]) -> Vec<Interval> {
    let total_unseen = (counted.total().unwrap_or(0.0) - seen.total().unwrap_or(0.0)).max(0.0);
    let times = edges([counted], samples);
    let (mut counted, mut seen) = (RunningTotal::new(Some(counted)), RunningTotal::new(Some(seen)));
    let (mut since, mut so_far) = (times.first().copied().unwrap_or(0), 0.0);
    let step = |&time: &Micros| {
        let unseen = (counted.through(time) - seen.through(time)).min(total_unseen).max(so_far);
        let interval = increase(since, time, unseen - so_far);
        (since, so_far) = (time, unseen);
        interval
    };
    times.iter().map(step).collect()
}

/// The part of `cpu` in a window that a task spent in the kernel. Over the whole track that follows
/// the ratio of all the ticks. Without any ticks, all time is user time.
fn system_time(task: &Entity, cpu: &Track, earlier_share: Option<f64>, window: &Window) -> f64 {
    let total = |metric| task.total(metric).unwrap_or(0.0);
    let share =
        system_share(total(metric::USER), total(metric::SYSTEM)).or(earlier_share).unwrap_or(0.0);
    let is_whole = |span: Span| window.overlap(span) == span.length() && window.contains(span.to);
    if share == 0.0 || cpu.span().is_none_or(is_whole) {
        share * cpu.total().unwrap_or(0.0)
    } else {
        total_in(system_time_by_step(task, cpu, share), window)
    }
}

/// Spreads a `share` of `cpu` over time. As in the kernel's own accounting, the running total
/// follows the ratio of the ticks so far, and neither system time nor user time ever falls.
fn system_time_by_step(task: &Entity, cpu: &Track, share: f64) -> Vec<Interval> {
    let all_cpu = cpu.total().unwrap_or(0.0);
    let all_system = share * all_cpu;
    let [mut user, mut system] =
        [metric::USER, metric::SYSTEM].map(|it| RunningTotal::new(task.track(it)));
    let ticks =
        edges([metric::USER, metric::SYSTEM].into_iter().filter_map(|it| task.track(it)), &[]);
    let (mut intervals, mut used, mut so_far) = (Vec::with_capacity(ticks.len()), 0.0, 0.0_f64);
    let mut remaining = ticks.as_slice();
    for interval in cpu.intervals() {
        while let [time, later @ ..] = remaining
            && *time <= interval.span.from
        {
            remaining = later;
        }
        let inside = remaining.iter().copied().take_while(|&time| time < interval.span.to);
        let mut since = interval.span.from;
        for time in inside.chain([interval.span.to]) {
            let step = match interval.span.length() {
                0 => interval.stats.integral,
                length => interval.stats.integral * (time - since) as f64 / length as f64,
            };
            used += step;
            let tick_share =
                system_share(user.through(time), system.through(time)).unwrap_or(share);
            let wanted = (tick_share * used).max(all_system - (all_cpu - used)).min(all_system);
            let amount = (wanted - so_far).min(step).max(0.0);
            intervals.push(increase(since, time, amount));
            (since, so_far) = (time, so_far + amount);
        }
    }
    intervals
}

fn system_share(user: f64, system: f64) -> Option<f64> {
    (user + system > 0.0).then(|| (system / (user + system)).clamp(0.0, 1.0))
}

/// The times at which the tracks' intervals start or end, together with `more`, in order.
fn edges<'a>(tracks: impl IntoIterator<Item = &'a Track>, more: &[Micros]) -> Vec<Micros> {
    let mut edges = Vec::new();
    for track in tracks {
        edges.reserve(track.intervals().len() + 1);
        for &Interval { span, .. } in track.intervals() {
            if edges.last() != Some(&span.from) {
                edges.push(span.from);
            }
            edges.push(span.to);
        }
    }
    edges.extend(more);
    edges.sort();
    edges.dedup();
    edges
}

/// A counter's running total, which must be queried in order of time.
struct RunningTotal<'a> {
    remaining: &'a [Interval],
    total: f64,
}

impl<'a> RunningTotal<'a> {
    fn new(counter: Option<&'a Track>) -> Self {
        RunningTotal { remaining: counter.map_or(&[], Track::intervals), total: 0.0 }
    }

    #[inline]
    fn through(&mut self, time: Micros) -> f64 {
        while let Some((interval, remaining)) = self.remaining.split_first() {
            if interval.span.to > time {
                return self.total
                    + interval.stats.mean() * seconds((time - interval.span.from).max(0));
            }
            (self.total, self.remaining) = (self.total + interval.stats.integral, remaining);
        }
        self.total
    }
}
