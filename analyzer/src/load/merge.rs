//! Decides which intervals of a track are merged as a later one is added.

use tachograph_schema::SeriesKind;

use super::stats::Interval;
use super::window::{Micros, Span};

/// Merges an interval with the previous one if that loses nothing. With a resolution, it also
/// merges the intervals in each step, except for the first and the last, as `track.rs` describes.
#[derive(Clone, Debug)]
pub struct IntervalMerger {
    kind: SeriesKind,
    /// The length of the steps, or 0 at full resolution.
    resolution: Micros,
    /// The start of the step that was last merged in. Remembering it saves a division per interval.
    step_start: Micros,
}

impl IntervalMerger {
    pub fn new(kind: SeriesKind, resolution: Micros) -> Self {
        IntervalMerger { kind, resolution, step_start: 0 }
    }

    pub fn resolution(&self) -> Micros {
        self.resolution
    }

    /// How many intervals usually remain of this much time, at the most. Each step keeps one inside
    /// it and one across its end, and the first and last steps keep some more.
    pub fn max_intervals_in(&self, length: Micros) -> usize {
        let steps = length.checked_div(self.resolution);
        steps.and_then(|steps| usize::try_from(2 * steps + 6).ok()).unwrap_or(usize::MAX)
    }

    /// Updates the `earlier` intervals for the arrival of `interval`. Returns how many of them
    /// remain, and what to add after those. It runs for every sample of every series.
    #[inline(always)]
    pub fn merge(
        &mut self,
        mut earlier: &mut [Interval],
        mut interval: Interval,
    ) -> (usize, Option<Interval>) {
        if self.kind == SeriesKind::Counter {
            if is_lone_reading(&interval) && !earlier.is_empty() {
                return (earlier.len(), None);
            }
            if earlier.last().is_some_and(is_lone_reading) {
                earlier.split_off_last_mut();
            }
        }
        if let Some(last) = earlier.last_mut() {
            interval.span = Span::new(interval.span.from.max(last.span.to), interval.span.to);
            let (a, b) = (last.stats, interval.stats);
            let is_same_constant = a.min == a.max && (b.min, b.max) == (a.min, a.max);
            if is_same_constant
                && last.span.to == interval.span.from
                && !is_instant_increase(last)
                && !is_instant_increase(&interval)
            {
                *last = joined(*last, interval);
                return (earlier.len(), None);
            }
        }
        let is_zero_gauge = self.kind == SeriesKind::Gauge && interval.stats.max == 0.0;
        while self.resolution > 0
            && !is_zero_gauge
            && let [_, .., before, last] = earlier
            && before.span.from >= self.start_of_step_at(last.span.to)
        {
            *before = joined(*before, *last);
            earlier.split_off_last_mut();
        }
        (earlier.len(), Some(interval))
    }

    #[inline(always)]
    fn start_of_step_at(&mut self, time: Micros) -> Micros {
        if !(self.step_start..self.step_start + self.resolution).contains(&time) {
            self.step_start = time - time % self.resolution;
        }
        self.step_start
    }
}

/// Does the work of an [`IntervalMerger`] for a new counter whose intervals are all longer than
/// zero and each start where the one before ends. That describes most samples, and it lets the two
/// intervals that can still change stay in the CPU's registers.
pub struct SteadyCounterMerger<'a> {
    merger: IntervalMerger,
    finished: &'a mut Vec<Interval>,
    before: Option<Interval>,
    last: Option<Interval>,
}

impl<'a> SteadyCounterMerger<'a> {
    /// `intervals` must be empty. It is complete after [`finish`](Self::finish).
    pub fn new(intervals: &'a mut Vec<Interval>, merger: IntervalMerger) -> Self {
        SteadyCounterMerger { merger, finished: intervals, before: None, last: None }
    }

    #[inline(always)]
    pub fn push(&mut self, interval: Interval) {
        let Some(last) = self.last.replace(interval) else { return };
        if last.stats.min == interval.stats.min {
            self.last = Some(joined(last, interval));
        } else if let Some(before) = self.before
            && self.merger.resolution > 0
            && !self.finished.is_empty()
            && before.span.from >= self.merger.start_of_step_at(last.span.to)
        {
            self.before = Some(joined(before, last));
        } else if let Some(before) = self.before.replace(last) {
            self.finished.push(before);
        }
    }

    #[inline(always)]
    pub fn finish(self) {
        self.finished.extend([self.before, self.last].into_iter().flatten());
    }
}

#[inline(always)]
fn joined(earlier: Interval, later: Interval) -> Interval {
    let span = Span { from: earlier.span.from, to: later.span.to };
    Interval { span, stats: earlier.stats.merge(later.stats) }
}

/// A single reading of a counter shows that it counted nothing, but not that its rate fell to zero.
#[inline]
fn is_lone_reading(interval: &Interval) -> bool {
    interval.span.length() == 0 && interval.stats.integral == 0.0
}

#[inline]
fn is_instant_increase(interval: &Interval) -> bool {
    interval.span.length() == 0 && interval.stats.integral != 0.0
}
