//! Derives how long each thread was blocked, and on what.
//!
//! `steps` measures the time, and `samples` estimates its reasons. Both work on a whole segment,
//! whose result is then clipped to the window, so that adjacent windows add up.

mod reason;
mod samples;
mod steps;

use std::collections::BTreeMap;

use tachograph_schema::catalogue::metric;
use tachograph_schema::{Change, EntityId, Segment, Series, SeriesKind};

pub use self::reason::WaitReason;
pub(super) use self::samples::WaitsByThread;
use self::samples::{WaitChannel, WaitSamples};
use self::steps::{BlockedStep, blocked_steps};
pub(super) use self::steps::{CounterSteps, ThreadExit};
use super::stats::{Interval, TrackStats};
use super::track::Track;
use super::window::{Micros, Span, Window, seconds};
use crate::format::units::Unit;

/// The time in which a thread was neither running nor in the run queue. The total is measured, and
/// its division into reasons is an estimate.
#[derive(Clone, Debug, Default)]
pub struct BlockedTime {
    /// A counter of seconds for each reason that occurs. At full resolution, they do not overlap.
    by_reason: Vec<(WaitReason, Track)>,
    /// The part of the time on pipes in which the thread waited to read, and not to write.
    pub pipe_reads: Option<Box<Track>>,
    /// How many samples found the thread blocked. If its waits were not sampled, this is `None` and
    /// every reason is [`WaitReason::Unknown`].
    pub samples: Option<u64>,
}

impl BlockedTime {
    pub fn total_s(&self) -> f64 {
        self.tracks().filter_map(|(_, track)| track.total()).fold(0.0, |sum, part| sum + part)
    }

    /// The counter of blocked seconds for each reason that occurs.
    pub fn tracks(&self) -> impl Iterator<Item = (WaitReason, &Track)> {
        self.by_reason.iter().map(|(reason, track)| (*reason, track))
    }

    pub fn track(&self, reason: WaitReason) -> Option<&Track> {
        self.tracks().find(|&(known, _)| known == reason).map(|(_, track)| track)
    }

    pub(super) fn tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.by_reason.iter_mut().map(|(_, track)| track).chain(self.pipe_reads.as_deref_mut())
    }

    pub(super) fn append(&mut self, later: BlockedTime, resolution: Micros) {
        self.samples = self.samples.into_iter().chain(later.samples).reduce(|a, b| a + b);
        for (reason, track) in later.by_reason {
            self.track_mut(reason, resolution).append(track);
        }
        if let Some(track) = later.pipe_reads {
            self.pipe_reads_mut(resolution).append(*track);
        }
    }

    fn pipe_reads_mut(&mut self, resolution: Micros) -> &mut Track {
        self.pipe_reads.get_or_insert_with(|| Box::new(empty_counter("pipe_reads", resolution)))
    }

    #[inline]
    fn track_mut(&mut self, reason: WaitReason, resolution: Micros) -> &mut Track {
        let index = self.by_reason.iter().take_while(|&&(known, _)| known < reason).count();
        if self.by_reason.get(index).is_none_or(|&(known, _)| known != reason) {
            self.by_reason.reserve_exact(1);
            self.by_reason.insert(index, (reason, empty_counter(reason.name(), resolution)));
        }
        &mut self.by_reason[index].1
    }
}

fn empty_counter(name: &str, resolution: Micros) -> Track {
    let mut track = Track::new(name, Unit::Seconds, SeriesKind::Counter);
    track.downsample(resolution);
    track
}

/// A span in which a thread, whenever it was blocked, was blocked on one thing.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitSpan {
    pub span: Span,
    /// `None` if no sample found the thread blocked.
    pub channel: Option<WaitChannel>,
    /// The part of the span in which the thread was blocked.
    pub blocked_s: f64,
}

impl WaitSpan {
    pub fn reason(&self) -> WaitReason {
        self.channel.as_ref().map_or(WaitReason::Unknown, |channel| channel.reason)
    }

    pub fn blocked_share(&self) -> f64 {
        self.blocked_s / seconds(self.span.length())
    }

    pub fn is_mostly_blocked(&self) -> bool {
        self.blocked_share() >= 0.5
    }
}

/// The series of one thread in one segment from which its blocked time follows, before they are
/// clipped to the window.
#[derive(Default)]
struct ThreadSeries<'a> {
    cpu: CounterSteps,
    run_queue: CounterSteps,
    wchan: Option<&'a Series>,
}

/// Collects the threads' series while a segment is converted to a slice.
pub(super) struct BlockedTimeBuilder<'a> {
    window: &'a Window,
    samples: Option<WaitSamples>,
    threads: BTreeMap<EntityId, ThreadSeries<'a>>,
}

impl<'a> BlockedTimeBuilder<'a> {
    /// `span` is the time that the segment covers.
    pub fn new(segment: &Segment, span: Span, window: &'a Window) -> Self {
        let samples = WaitSamples::new(segment, span, window);
        BlockedTimeBuilder { window, samples, threads: BTreeMap::new() }
    }

    /// Keeps a thread's `wchan` series, whose values mean nothing as a track.
    pub fn add_wchan(&mut self, series: &'a Series) {
        if self.samples.as_ref().is_some_and(|samples| samples.holds(series)) {
            self.threads.entry(series.entity).or_default().wchan = Some(series);
        }
    }

    /// Returns where to put the intervals of a thread's series, if they are needed.
    pub fn steps_of(&mut self, series: &Series) -> Option<&mut CounterSteps> {
        let is_cpu = series.metric == metric::CPU;
        (is_cpu || series.metric == metric::WAIT).then(|| {
            let thread = self.threads.entry(series.entity).or_default();
            let steps = if is_cpu { &mut thread.cpu } else { &mut thread.run_queue };
            steps.reserve(series.points.len() + 1);
            steps
        })
    }

    /// Returns a thread's blocked time in the window, downsampled to `resolution`. If there is a
    /// list of `waits`, the thread's waits are added to it in order.
    pub fn finish_thread(
        &mut self,
        thread: EntityId,
        exit: Option<ThreadExit>,
        resolution: Micros,
        mut waits: Option<&mut Vec<WaitSpan>>,
    ) -> BlockedTime {
        let ThreadSeries { cpu, run_queue, wchan } =
            self.threads.remove(&thread).unwrap_or_default();
        let mut steps = blocked_steps(&cpu, &run_queue);
        if let Some(exit) = exit {
            exit.correct(&mut steps);
        }
        let mut blocked = BlockedTime::default();
        let mut add = |step: &BlockedStep, span: Span, channel: Option<&WaitChannel>| {
            let blocked_s = step.blocked_s * (span.length() as f64 / step.span.length() as f64);
            let stats = TrackStats::increase(blocked_s, span.length());
            let Some(interval) = (Interval { span, stats }).within(self.window) else { return };
            let reason = channel.map_or(WaitReason::Unknown, |channel| channel.reason);
            blocked.track_mut(reason, resolution).push(interval);
            if channel.is_some_and(|channel| channel.symbol.ends_with("pipe_read")) {
                blocked.pipe_reads_mut(resolution).extend(&[interval]);
            }
            if let Some(waits) = &mut waits {
                push_or_extend(waits, interval, channel);
            }
        };
        let ended = exit.map(|exit| exit.unread.to);
        match self.samples.as_ref().zip(wchan) {
            Some((samples, wchan)) => samples.attribute(wchan, ended, &steps, add),
            None => steps.iter().for_each(|step| add(step, step.span, None)),
        }
        blocked.samples = self.samples.as_ref().and_then(|samples| match wchan {
            Some(wchan) => was_read(wchan).then(|| samples.count_blocked(wchan, ended)),
            None => Some(0),
        });
        blocked
    }
}

fn was_read(series: &Series) -> bool {
    series.latest.is_some() || series.points.iter().any(|it| matches!(it.change, Change::Value(_)))
}

fn push_or_extend(waits: &mut Vec<WaitSpan>, blocked: Interval, channel: Option<&WaitChannel>) {
    // Most waits extend the one before, so the channel is cloned only for a new one.
    let wait = WaitSpan { span: blocked.span, channel: None, blocked_s: blocked.stats.integral };
    match waits.last_mut() {
        Some(last)
            if last.span.to == wait.span.from
                && last.channel.as_ref() == channel
                && last.is_mostly_blocked() == wait.is_mostly_blocked() =>
        {
            last.span.to = wait.span.to;
            last.blocked_s += wait.blocked_s;
        }
        _ => waits.push(WaitSpan { channel: channel.cloned(), ..wait }),
    }
}
