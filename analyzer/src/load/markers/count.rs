//! Things done, such as tokens or frames.

use super::Phase;
use super::rate::Rate;
use crate::load::{Micros, Span, Window};

/// A time at which a count rose, and by how much.
pub(super) type Step = (Micros, u64);

/// A count reports work that is finished, so one on the edge between two spans is the earlier's.
#[derive(Clone, Debug, Default)]
pub struct MarkerCount {
    /// How many were counted before the window, even in files that are gone.
    pub total_before_window: u64,
    /// Each time that it rose, and its total in the window by then. A marker that was read after
    /// the end of the run keeps its later time here, which ties it to its phase.
    totals: Vec<(Micros, u64)>,
    /// The end of the run.
    end: Micros,
    pub(super) rates: Vec<Rate>,
}

impl MarkerCount {
    /// `steps` are all of the capture's, in order, and `restated` were counted before those.
    pub(super) fn new(mut steps: Vec<Step>, restated: u64, window: &Window, end: Micros) -> Self {
        let (mut earlier, mut total) = (restated, 0_u64);
        steps.retain_mut(|(time, amount)| {
            let is_inside = is_in_window(*time, window, end);
            if is_inside {
                total = total.saturating_add(*amount);
                *amount = total;
            } else if *time <= window.bounds().from {
                earlier = earlier.saturating_add(*amount);
            }
            is_inside
        });
        steps.shrink_to_fit();
        MarkerCount { total_before_window: earlier, totals: steps, end, rates: Vec::new() }
    }

    pub fn total(&self) -> u64 {
        self.totals.last().map_or(0, |&(_, total)| total)
    }

    /// Each time that it rose, and by how much.
    pub fn increments(&self) -> impl Iterator<Item = Step> {
        self.stamped_steps().map(|(time, amount)| (time.min(self.end), amount))
    }

    /// From its first step to its last.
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
            let inside = self.stamped_steps().filter(|&(time, _)| counts_in(window, time));
            inside.map(|(_, amount)| amount).sum()
        }
    }

    /// How many were counted in the window while a phase was under way.
    pub fn in_phase(&self, phase: &Phase) -> u64 {
        self.within(phase.uncut())
    }

    fn stamped_steps(&self) -> impl Iterator<Item = Step> {
        let step = |before: &mut u64, &(time, total): &(Micros, u64)| {
            Some((time, total - std::mem::replace(before, total)))
        };
        self.totals.iter().scan(0, step)
    }

    fn until(&self, time: Micros) -> u64 {
        let steps = self.totals.partition_point(|&(at, _)| at <= time);
        steps.checked_sub(1).map_or(0, |last| self.totals[last].1)
    }
}

/// A step that was read after the `end` of the run belongs to the window that holds that end.
pub(super) fn is_in_window(time: Micros, window: &Window, end: Micros) -> bool {
    if time > end { window.contains(end) } else { counts_in(window, time) }
}

fn counts_in(window: &Window, time: Micros) -> bool {
    window.overlap(Span::new(time - 1, time)) > 0
}
