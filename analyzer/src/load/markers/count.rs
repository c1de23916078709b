//! Counts of work done, such as tokens or frames.

use super::phase::Phase;
use crate::load::window::{Micros, Span, Window};

/// A time at which a count rose, and by how much.
pub(super) type Increment = (Micros, u64);

/// The `count` markers of one name in a window. A count reports finished work, so an increment on
/// the edge between two spans belongs to the earlier span.
#[derive(Clone, Debug, Default)]
pub struct WorkCounter {
    /// How many were counted before the window, including in files that have been deleted.
    pub total_before_window: u64,
    /// The time of each increment, and the total in the window by then. A marker that was read
    /// after the end of the run keeps its later time here, which ties it to its phase.
    totals: Vec<(Micros, u64)>,
    /// The end of the run.
    end: Micros,
    pub(super) rates: Vec<CountRate>,
}

impl WorkCounter {
    /// `increments` are all those in the capture, in order, and `restated` is the total before
    /// them.
    pub(in crate::load) fn new(
        mut increments: Vec<Increment>,
        restated: u64,
        window: &Window,
        end: Micros,
    ) -> Self {
        let (mut earlier, mut total) = (restated, 0_u64);
        increments.retain_mut(|(time, amount)| {
            let is_inside = is_in_window(*time, window, end);
            if is_inside {
                total = total.saturating_add(*amount);
                *amount = total;
            } else if *time <= window.bounds().from {
                earlier = earlier.saturating_add(*amount);
            }
            is_inside
        });
        increments.shrink_to_fit();
        WorkCounter { total_before_window: earlier, totals: increments, end, rates: Vec::new() }
    }

    pub fn total(&self) -> u64 {
        self.totals.last().map_or(0, |&(_, total)| total)
    }

    /// Each time that the count rose, and by how much.
    pub fn increments(&self) -> impl Iterator<Item = Increment> {
        self.unclamped_increments().map(|(time, amount)| (time.min(self.end), amount))
    }

    /// The span from the first increment to the last.
    pub fn span(&self) -> Option<Span> {
        let (first, last) = (self.totals.first()?.0, self.totals.last()?.0);
        Some(Span::new(first.min(self.end), last.min(self.end)))
    }

    pub fn during(&self, span: Span) -> u64 {
        self.until(span.to) - self.until(span.from)
    }

    pub fn within(&self, window: &Window) -> u64 {
        let Some((&(first, _), &(last, _))) = self.totals.first().zip(self.totals.last()) else {
            return 0;
        };
        let spans = window.touching(Span::new(first, last));
        if spans.len() <= self.totals.len() {
            spans.iter().map(|&span| self.during(span)).sum()
        } else {
            let inside = self.unclamped_increments().filter(|&(time, _)| counts_in(window, time));
            inside.map(|(_, amount)| amount).sum()
        }
    }

    /// How many were counted in the window while a phase was running.
    pub fn in_phase(&self, phase: &Phase) -> u64 {
        self.within(phase.unclipped())
    }

    fn unclamped_increments(&self) -> impl Iterator<Item = Increment> {
        let increment = |before: &mut u64, &(time, total): &(Micros, u64)| {
            Some((time, total - std::mem::replace(before, total)))
        };
        self.totals.iter().scan(0, increment)
    }

    fn until(&self, time: Micros) -> u64 {
        let increments = self.totals.partition_point(|&(at, _)| at <= time);
        increments.checked_sub(1).map_or(0, |last| self.totals[last].1)
    }
}

/// An increment that was read after the `end` of the run belongs to the window that contains that
/// end.
pub(super) fn is_in_window(time: Micros, window: &Window, end: Micros) -> bool {
    if time > end { window.contains(end) } else { counts_in(window, time) }
}

fn counts_in(window: &Window, time: Micros) -> bool {
    window.overlap(Span::new(time - 1, time)) > 0
}

/// The rate at which a count rose during a span.
#[derive(Clone, Copy, Debug)]
pub(super) struct CountRate {
    pub span: Span,
    pub per_s: f64,
}
