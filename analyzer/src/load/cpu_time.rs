//! The tree's CPU time in a window, divided so that windows add up.
//!
//! A window's edge falls between samples, where each counter is shared out by time. Two figures
//! cannot be worked out from such shares:
//!
//! - A process that was born halfway between two samples used all its time in the second half,
//!   but the tree's counter spreads that over both. So the total is rebuilt from the processes,
//!   plus what they leave unexplained from each sample to the next.
//! - User and system time come in ticks, and give only a ratio, which differs in every window.
//!   So the system time is settled for each step between samples first.
//!
//! Both are done for a whole segment and then narrowed, so neither depends on the window.

use std::collections::{BTreeMap, HashMap};

use tachograph_schema::catalogue::{Metric, entity, metric};
use tachograph_schema::{EntityId, Segment, SeriesKind};

use super::{
    Entity, Interval, Micros, RecordingSlice, Span, Track, TrackStats, Unit, Window, seconds,
};

/// In seconds.
#[derive(Clone, Debug, Default)]
pub struct CpuTime {
    /// What the tree used.
    pub total: f64,
    /// The part of that which is in no process.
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

/// A copy of a segment with only what [`divide`] needs of it.
pub fn cpu_series(segment: &Segment) -> Segment {
    let mut copy = Segment::default();
    (copy.start_us, copy.metadata) = (segment.start_us, segment.metadata.clone());
    copy.groups = segment.groups.clone();
    let is_wanted =
        |kind: &str| [entity::TREE, entity::PROCESS, entity::CGROUP].iter().any(|it| kind == it);
    copy.entities = segment.entities.iter().filter(|it| is_wanted(&it.kind)).cloned().collect();
    let series = segment.series.iter();
    let series = series.filter(|it| {
        [metric::CPU, metric::USER, metric::SYSTEM].iter().any(|metric| it.metric == *metric)
    });
    copy.series = series.cloned().collect();
    copy
}

/// Each task's share of system time before a segment, for those whose ticks stand still in it.
pub fn earlier_shares(segment: &Segment) -> HashMap<EntityId, f64> {
    let latest = |metric: Metric| {
        let series = segment.series.iter().filter(move |series| series.metric == metric);
        series.filter_map(|series| Some((series.entity, series.latest?.value as f64)))
    };
    let user: HashMap<_, _> = latest(metric::USER).collect();
    let share = |(task, system)| Some((task, system_share(*user.get(&task)?, system)?));
    latest(metric::SYSTEM).filter_map(share).collect()
}

/// What a window holds of a slice that has not been narrowed, with the tree's rebuilt track.
pub fn divide(
    slice: &RecordingSlice,
    earlier_shares: &HashMap<EntityId, f64>,
    window: &Window,
) -> (CpuTime, Option<Track>) {
    let mut time = CpuTime::default();
    let mut add_system = |task: &Entity, cpu: &Track| {
        let earlier = earlier_shares.get(&task.id).copied();
        let system = total_in(system_time(task, cpu, earlier), window);
        time.system.extend((system > 0.0).then_some((task.id, system)));
    };
    let mut of_processes = Vec::new();
    for (process, cpu) in
        slice.entities_of(entity::PROCESS).filter_map(|it| Some((it, it.track(metric::CPU)?)))
    {
        add_system(process, cpu);
        of_processes.extend(cpu.intervals());
    }
    let Some((tree, counted)) =
        slice.entity(entity::TREE).and_then(|it| Some((it, it.track(metric::CPU)?)))
    else {
        return (time, None);
    };
    let seen = sum(of_processes);
    let unseen = unseen_time(counted, &seen, &slice.sample_times);
    let rebuilt = sum([seen.intervals(), &unseen].concat());
    add_system(tree, &rebuilt);
    time.total = total_in(rebuilt.intervals().iter().copied(), window);
    time.unseen = total_in(unseen, window);
    (time, Some(rebuilt))
}

fn total_in(pieces: impl IntoIterator<Item = Interval>, window: &Window) -> f64 {
    pieces.into_iter().filter_map(|piece| Some(piece.within(window)?.stats.integral)).sum()
}

/// Adds up the pieces of counters, which may overlap.
fn sum(pieces: Vec<Interval>) -> Track {
    // Each has a time, a change in the rate, and an amount that was counted in no time.
    let mut changes = Vec::with_capacity(2 * pieces.len());
    for Interval { span, stats } in pieces {
        if span.length() == 0 {
            changes.push((span.from, 0.0, stats.integral));
        } else {
            changes.extend([(span.from, stats.mean(), 0.0), (span.to, -stats.mean(), 0.0)]);
        }
    }
    changes.sort_by_key(|&(time, ..)| time);
    let mut sum = Track::new(metric::CPU.name(), Unit::Seconds, SeriesKind::Counter);
    let (mut since, mut rate) = (changes.first().map_or(0, |&(time, ..)| time), 0.0_f64);
    for (time, faster, at_once) in changes {
        if time > since {
            sum.push(rise(since, time, rate.max(0.0) * seconds(time - since)), 0);
        }
        if at_once > 0.0 {
            sum.push(rise(time, time, at_once), 0);
        }
        (since, rate) = (time, rate + faster);
    }
    sum
}

/// What the tree `counted` beyond the time `seen` in its processes, from sample to sample. Where
/// the processes are ahead, as when one is found late, the tree must catch up first.
fn unseen_time(counted: &Track, seen: &Track, samples: &[Micros]) -> Vec<Interval> {
    let whole = (counted.total().unwrap_or(0.0) - seen.total().unwrap_or(0.0)).max(0.0);
    let times = edges([counted], samples);
    let (mut counted, mut seen) = (Running::new(Some(counted)), Running::new(Some(seen)));
    let (mut since, mut so_far) = (times.first().copied().unwrap_or(0), 0.0);
    let step = |&time: &Micros| {
        let unseen = (counted.through(time) - seen.through(time)).min(whole).max(so_far);
        let piece = rise(since, time, unseen - so_far);
        (since, so_far) = (time, unseen);
        piece
    };
    times.iter().map(step).collect()
}

/// The part of `cpu` that a task spent in the kernel. As in the kernel, its running total follows
/// the ratio of the ticks so far, and neither it nor the user time ever falls. It ends at the
/// ratio of all the ticks. Time that no tick has told apart is the user's.
fn system_time(task: &Entity, cpu: &Track, earlier_share: Option<f64>) -> Vec<Interval> {
    let total = |metric| task.total(metric).unwrap_or(0.0);
    let share =
        system_share(total(metric::USER), total(metric::SYSTEM)).or(earlier_share).unwrap_or(0.0);
    let all_cpu = cpu.total().unwrap_or(0.0);
    let all_system = share * all_cpu;
    if all_system == 0.0 {
        return Vec::new();
    }
    let [mut user, mut system] =
        [metric::USER, metric::SYSTEM].map(|it| Running::new(task.track(it)));
    let ticks =
        edges([metric::USER, metric::SYSTEM].into_iter().filter_map(|it| task.track(it)), &[]);
    let (mut pieces, mut used, mut so_far) = (Vec::new(), 0.0, 0.0_f64);
    for piece in cpu.intervals() {
        let later = &ticks[ticks.partition_point(|&time| time <= piece.span.from)..];
        let inside = later.iter().copied().take_while(|&time| time < piece.span.to);
        let mut since = piece.span.from;
        for time in inside.chain([piece.span.to]) {
            let step = match piece.span.length() {
                0 => piece.stats.integral,
                length => piece.stats.integral * (time - since) as f64 / length as f64,
            };
            used += step;
            let ticked = system_share(user.through(time), system.through(time)).unwrap_or(share);
            let wanted = (ticked * used).max(all_system - (all_cpu - used)).min(all_system);
            let amount = (wanted - so_far).min(step).max(0.0);
            pieces.push(rise(since, time, amount));
            (since, so_far) = (time, so_far + amount);
        }
    }
    pieces
}

fn system_share(user: f64, system: f64) -> Option<f64> {
    (user + system > 0.0).then(|| (system / (user + system)).clamp(0.0, 1.0))
}

fn rise(from: Micros, to: Micros, amount: f64) -> Interval {
    Interval { span: Span::new(from, to), stats: TrackStats::increase(amount, to - from) }
}

/// The times at which the pieces of some tracks start or end, with some more, in order.
fn edges<'a>(tracks: impl IntoIterator<Item = &'a Track>, more: &[Micros]) -> Vec<Micros> {
    let pieces = tracks.into_iter().flat_map(Track::intervals);
    let mut edges: Vec<_> = pieces.flat_map(|piece| [piece.span.from, piece.span.to]).collect();
    edges.extend(more);
    edges.sort();
    edges.dedup();
    edges
}

/// A counter's running total, for times that are asked in order.
struct Running<'a> {
    later: &'a [Interval],
    total: f64,
}

impl<'a> Running<'a> {
    fn new(counter: Option<&'a Track>) -> Self {
        Running { later: counter.map_or(&[], Track::intervals), total: 0.0 }
    }

    fn through(&mut self, time: Micros) -> f64 {
        while let Some((piece, later)) = self.later.split_first() {
            if piece.span.to > time {
                return self.total + piece.stats.mean() * seconds((time - piece.span.from).max(0));
            }
            (self.total, self.later) = (self.total + piece.stats.integral, later);
        }
        self.total
    }
}
