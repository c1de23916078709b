//! Things done, such as tokens or frames.

use crate::load::{Micros, Span, Window};

/// A count reports work that is finished, so one on the edge between two spans is the earlier's.
#[derive(Clone, Debug, Default)]
pub struct Count {
    /// How many were counted before the window, even in files that are gone.
    pub earlier: u64,
    /// Each time that it rose, and its total in the window by then.
    totals: Vec<(Micros, u64)>,
}

impl Count {
    pub fn total(&self) -> u64 {
        self.totals.last().map_or(0, |&(_, total)| total)
    }

    /// Each time that it rose, and by how much.
    pub fn steps(&self) -> impl Iterator<Item = (Micros, u64)> {
        let step = |before: &mut u64, &(time, total): &(Micros, u64)| {
            Some((time, total - std::mem::replace(before, total)))
        };
        self.totals.iter().scan(0, step)
    }

    /// From its first step to its last.
    pub fn span(&self) -> Option<Span> {
        Some(Span::new(self.totals.first()?.0, self.totals.last()?.0))
    }

    pub fn during(&self, span: Span) -> u64 {
        self.until(span.to) - self.until(span.from)
    }

    pub fn within(&self, window: &Window) -> u64 {
        if window.spans().len() <= self.totals.len() {
            window.spans().iter().map(|&span| self.during(span)).sum()
        } else {
            self.steps().filter(|&(time, _)| counts_in(window, time)).map(|(_, by)| by).sum()
        }
    }

    /// Until [`settle`](Self::settle), `totals` holds the steps as they came.
    pub(super) fn add(&mut self, time: Micros, amount: u64, window: &Window) {
        if counts_in(window, time) {
            self.totals.push((time, amount));
        } else if time <= window.hull().from {
            self.earlier = self.earlier.saturating_add(amount);
        }
    }

    pub(super) fn settle(&mut self) {
        self.totals.sort_unstable();
        let mut sum = 0_u64;
        for (_, amount) in &mut self.totals {
            sum = sum.saturating_add(*amount);
            *amount = sum;
        }
    }

    fn until(&self, time: Micros) -> u64 {
        let steps = self.totals.partition_point(|&(at, _)| at <= time);
        steps.checked_sub(1).map_or(0, |last| self.totals[last].1)
    }
}

fn counts_in(window: &Window, time: Micros) -> bool {
    window.overlap(Span::new(time - 1, time)) > 0
}
