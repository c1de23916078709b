//! Estimates what a thread was blocked on at each moment, from the samples of its `wchan`.
//!
//! A moment takes the symbol of the nearest sample that found the thread blocked. A long wait is
//! the exception. If the thread did not run for longer than the samples are apart, then one of them
//! saw that wait, and the thread's CPU time shows exactly when it began and ended.
//!
//! Samples of long waits are not used for other moments, which would count long waits twice. Take a
//! thread that repeatedly idles for 2 s and then reads the disk for 0.3 s. Only three reads in ten
//! are sampled, and the nearest sample to each of the other seven is one of the idle time.

use std::collections::HashMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tachograph_schema::catalogue::{WAITS_GROUP, entity, metric};
use tachograph_schema::{Change, Segment, Series};

use super::reason::WaitReason;
use super::steps::BlockedStep;
use crate::format::text::decode;
use crate::load::window::{Micros, Span, Window};

/// A kernel function in which threads block.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitChannel {
    pub symbol: Arc<str>,
    pub reason: WaitReason,
}

/// The wait samples of one segment.
pub struct WaitSamples {
    /// The index of their group in the segment.
    group: usize,
    /// The time of the last sample before the segment, and then the time of each row.
    times: Vec<Micros>,
    /// For each index into `times`, how many of the rows before it are in the window.
    in_window_before: Vec<u64>,
    longest_gap: Micros,
    channels: FxHashMap<i64, WaitChannel>,
}

/// Consecutive samples that found a thread blocked in one function.
#[derive(Clone, Copy)]
struct Sighting<'a> {
    span: Span,
    channel: &'a WaitChannel,
}

impl WaitSamples {
    /// Returns `None` if waits were not sampled. `span` is the time that the segment covers.
    pub fn new(segment: &Segment, span: Span, window: &Window) -> Option<Self> {
        let index = segment.groups.iter().position(|group| group.name == WAITS_GROUP)?;
        let since_start = |time_us: i64| (time_us - segment.start_us).max(0);
        let group = &segment.groups[index];
        let rows = group.times_us.iter().copied().map(since_start);
        let first = rows.clone().next().map_or(span.from, |first| first.min(span.from));
        let previous = group.previous_us.map_or(first, |previous| since_start(previous).min(first));
        let times: Vec<Micros> = std::iter::once(previous).chain(rows).collect();
        let mut in_window_before = vec![0, 0];
        for (index, &time) in times.iter().enumerate().skip(1) {
            in_window_before.push(in_window_before[index] + u64::from(window.contains(time)));
        }
        let channels = segment.entities.iter().filter(|it| it.kind == entity::WAIT_CHANNEL);
        let channels = channels.map(|channel| {
            let symbol: Arc<str> =
                decode(channel.attributes.bytes("name").unwrap_or_default()).into();
            (
                channel.id.0.cast_signed(),
                WaitChannel { reason: WaitReason::of_symbol(&symbol), symbol },
            )
        });
        Some(WaitSamples {
            group: index,
            longest_gap: times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0),
            channels: channels.collect(),
            times,
            in_window_before,
        })
    }

    /// Whether a series is a thread's wait channel, with these samples as its rows.
    pub fn holds(&self, series: &Series) -> bool {
        series.group == self.group && series.metric == metric::WCHAN
    }

    /// How many samples in the window found a thread blocked, up to the time that it `ended`.
    pub fn count_blocked(&self, wchan: &Series, ended: Option<Micros>) -> u64 {
        let in_window = |(first, end, _)| self.in_window_before[end] - self.in_window_before[first];
        self.blocked_ranges(wchan, ended).map(in_window).sum()
    }

    /// Divides a thread's steps by what it was blocked on, and passes each part to `emit` in order.
    pub fn attribute<'a>(
        &'a self,
        wchan: &'a Series,
        ended: Option<Micros>,
        steps: &[BlockedStep],
        mut emit: impl FnMut(&BlockedStep, Span, Option<&'a WaitChannel>),
    ) {
        let is_long = |step: &BlockedStep| !step.has_run && step.span.length() >= self.longest_gap;
        let long_waits: Vec<Span> =
            steps.iter().filter(|it| is_long(it)).map(|it| it.span).collect();
        let sighting = |first: usize, end: usize, channel| Sighting {
            span: Span::new(self.times[first], self.times[end - 1]),
            channel,
        };
        let (mut all, mut of_short_waits) = (Vec::new(), Vec::new());
        let mut long_waits = long_waits.iter().map(|&span| self.indexes_in(span)).peekable();
        for (mut first, end, channel) in self.blocked_ranges(wchan, ended) {
            all.push(sighting(first, end, channel));
            while first < end {
                let (from, to) = long_waits.peek().copied().unwrap_or((end, usize::MAX));
                if first < from {
                    of_short_waits.push(sighting(first, from.min(end), channel));
                }
                first = first.max(to);
                long_waits.next_if(|_| to <= end);
            }
        }

        for (index, step) in steps.iter().enumerate() {
            if is_long(step) {
                let earlier = all.partition_point(|it| it.span.to < step.span.from);
                let until_end = all.partition_point(|it| it.span.from <= step.span.to);
                if earlier < until_end {
                    let seen = &all[earlier..until_end];
                    split_by_nearest(step.span, seen, |part, channel| emit(step, part, channel));
                    continue;
                }
            }
            // A single step between two long waits consists mostly of their ends.
            let neighbours = [index.wrapping_sub(1), index + 1].map(|index| steps.get(index));
            let is_wake_up = neighbours.into_iter().flatten().all(is_long);
            let sightings =
                if is_wake_up || of_short_waits.is_empty() { &all } else { &of_short_waits };
            split_by_nearest(step.span, sightings, |part, channel| emit(step, part, channel));
        }
    }

    /// Each range of indexes into `times` in which a thread was blocked in one function.
    fn blocked_ranges<'a>(
        &'a self,
        wchan: &'a Series,
        ended: Option<Micros>,
    ) -> impl Iterator<Item = (usize, usize, &'a WaitChannel)> {
        let life_end = self.times.partition_point(|&time| ended.is_none_or(|ended| time <= ended));
        let carried = wchan.latest.filter(|_| wchan.gap.is_none()).map(|latest| latest.value);
        let changes = wchan.points.iter().map(|point| match point.change {
            Change::Value(value) | Change::Reset(value) => (point.row + 1, Some(value)),
            Change::Gap(_) => (point.row + 1, None),
        });
        let ends = changes.clone().map(|(index, _)| index).chain([life_end]);
        let states = std::iter::once((0, carried)).chain(changes).zip(ends);
        states.filter_map(move |((first, value), end)| {
            let end = end.min(life_end);
            Some((first, end, self.channels.get(&value?)?)).filter(|_| first < end)
        })
    }

    /// The range of indexes into `times` that are in a span.
    fn indexes_in(&self, span: Span) -> (usize, usize) {
        let first = self.times.partition_point(|&time| time < span.from);
        (first, self.times.partition_point(|&time| time <= span.to))
    }
}

/// Splits a span wherever another sighting becomes the nearest one.
fn split_by_nearest<'a>(
    span: Span,
    sightings: &[Sighting<'a>],
    mut emit: impl FnMut(Span, Option<&'a WaitChannel>),
) {
    if sightings.is_empty() {
        return emit(span, None);
    }
    let first = sightings.partition_point(|it| it.span.from <= span.from).saturating_sub(1);
    let mut from = span.from;
    for (index, sighting) in sightings.iter().enumerate().skip(first) {
        let next = sightings.get(index + 1);
        let to =
            next.map_or(span.to, |next| sighting.span.to.midpoint(next.span.from).min(span.to));
        if to > from {
            emit(Span::new(from, to), Some(sighting.channel));
            from = to;
        }
        if from == span.to {
            break;
        }
    }
}

/// The wait samples of one segment, by thread id.
pub struct WaitsByThread {
    times: Vec<Micros>,
    /// The ranges of indexes into `times` in which each thread was blocked, in order.
    ranges: HashMap<i64, Vec<(usize, usize, WaitReason)>>,
}

impl WaitsByThread {
    /// Returns `None` if waits were not sampled. `span` is the time that the segment covers.
    pub fn new(segment: &Segment, span: Span) -> Option<Self> {
        let samples = WaitSamples::new(segment, span, &span.into())?;
        let threads = segment.entities.iter().filter(|it| it.kind == entity::THREAD);
        let threads: HashMap<_, _> = threads.map(|thread| (thread.id, thread)).collect();
        let ranges_of = |wchan: &Series| {
            let thread = threads.get(&wchan.entity)?;
            let ended = thread.ended_us.map(|ended_us| ended_us - segment.start_us);
            let ranges = samples.blocked_ranges(wchan, ended);
            let ranges = ranges.map(|(first, end, channel)| (first, end, channel.reason));
            Some((thread.attributes.int("tid")?, ranges.collect()))
        };
        let ranges = segment.series.iter().filter(|it| samples.holds(it)).filter_map(ranges_of);
        Some(WaitsByThread { ranges: ranges.collect(), times: samples.times })
    }

    /// Samples that each found thread 1 blocked.
    #[cfg(test)]
    pub fn of_one_thread(samples: &[(Micros, WaitReason)]) -> Self {
        let ranges = (0..).zip(samples).map(|(index, sample)| (index, index + 1, sample.1));
        let ranges = HashMap::from([(1, ranges.collect())]);
        WaitsByThread { times: samples.iter().map(|sample| sample.0).collect(), ranges }
    }

    /// Of the samples just before and after a time, those that found a thread blocked. Each is a
    /// reason, and the time of the sample.
    pub fn around(&self, tid: i32, time: Micros) -> impl Iterator<Item = (WaitReason, Micros)> {
        let ranges = self.ranges.get(&tid.into()).map_or(&[][..], Vec::as_slice);
        let next = self.times.partition_point(|&sampled| sampled <= time);
        (next.saturating_sub(1)..=next).filter_map(move |index| {
            let &(first, _, reason) = ranges.get(ranges.partition_point(|it| it.1 <= index))?;
            (first <= index).then(|| (reason, self.times[index]))
        })
    }
}
