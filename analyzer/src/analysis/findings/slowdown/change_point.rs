//! Finds the time at which work became lastingly slower.
//!
//! The time is divided into bins, and each gets its mean time per item of work. The change is at
//! the edge that best divides the logarithms of those into a low group and a high group. It counts
//! only if nearly every bin is on its own side of the level halfway between the groups. A pause, a
//! spike or a slow spell that ends therefore does not count.

use crate::load::{Micros, Span, seconds};

const MAX_BINS: usize = 60;
const MIN_BIN: Micros = 200_000;
/// Each side of the change needs this many bins, and this share of all of them.
const MIN_SIDE_BINS: usize = 4;
const MIN_SIDE_SHARE: f64 = 0.1;
pub const MIN_BEFORE: Micros = 1_000_000;
pub const MIN_AFTER: Micros = 1_500_000;
/// The time per item must grow by this factor, so throughput must fall by a fifth.
const MIN_FACTOR: f64 = 1.25;
/// These shares of the bins must be on their own side. The first bins may be slow from warming up.
const MIN_FAST_SHARE: f64 = 0.75;
const MIN_SLOW_SHARE: f64 = 0.9;

/// Some work, and when it was done: a run of a phase, or the time between two counts.
#[derive(Clone, Copy)]
pub struct Work {
    pub span: Span,
    /// The time that it took, which is less than the span if part of that is not selected.
    pub time: Micros,
    pub items: f64,
}

/// The work in some time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub span: Span,
    time_s: f64,
    pub items: f64,
}

impl Pace {
    pub fn seconds_per_item(&self) -> f64 {
        self.time_s / self.items
    }

    fn of(bins: &[Pace]) -> Pace {
        Pace {
            span: Span::new(bins[0].span.from, bins[bins.len() - 1].span.to),
            time_s: bins.iter().map(|bin| bin.time_s).sum(),
            items: bins.iter().map(|bin| bin.items).sum(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ChangePoint {
    pub before: Pace,
    pub after: Pace,
}

impl ChangePoint {
    /// `work` is in order of its starts.
    pub fn find(work: &[Work]) -> Option<Self> {
        let bins = bins(work)?;
        let levels = Vec::from_iter(bins.iter().map(|bin| bin.seconds_per_item().ln()));
        let mean = |levels: &[f64]| levels.iter().sum::<f64>() / levels.len() as f64;
        let separation = |&edge: &usize| {
            let (before, after) = levels.split_at(edge);
            (mean(after) - mean(before)) * ((before.len() * after.len()) as f64).sqrt()
        };
        let edge = (1..bins.len()).max_by(|a, b| separation(a).total_cmp(&separation(b)))?;
        let (fast, slow) = levels.split_at(edge);
        let min_bins = MIN_SIDE_BINS.max((MIN_SIDE_SHARE * bins.len() as f64) as usize);
        let (low, high) = (median(fast), median(slow));
        let slow_share = |levels: &[f64]| {
            let is_slow = |level: &&f64| **level > low.midpoint(high);
            levels.iter().filter(is_slow).count() as f64 / levels.len() as f64
        };
        let change =
            ChangePoint { before: Pace::of(&bins[..edge]), after: Pace::of(&bins[edge..]) };
        let is_lasting = fast.len().min(slow.len()) >= min_bins
            && change.before.span.length() >= MIN_BEFORE
            && change.after.span.length() >= MIN_AFTER
            && 1.0 - slow_share(fast) >= MIN_FAST_SHARE
            && slow_share(slow) >= MIN_SLOW_SHARE
            && slow_share(&slow[slow.len() - min_bins..]) > 0.5;
        (is_lasting && (high - low).exp().min(change.factor()) >= MIN_FACTOR).then_some(change)
    }

    /// How many times as long an item takes after the change.
    pub fn factor(&self) -> f64 {
        self.after.seconds_per_item() / self.before.seconds_per_item()
    }
}

/// Spreads the work over equal bins, and returns those that got any.
fn bins(work: &[Work]) -> Option<Vec<Pace>> {
    let whole = Span::new(work.first()?.span.from, work.iter().map(|it| it.span.to).max()?);
    let count = MAX_BINS.min(work.len() / 2).min((whole.length() / MIN_BIN) as usize);
    let spans = whole.split(Some(count).filter(|&count| count >= 2 * MIN_SIDE_BINS)?);
    let mut bins = Vec::from_iter(spans.into_iter().map(|span| Pace { span, ..Pace::default() }));
    for work in work.iter().filter(|work| work.span.length() > 0) {
        let first = bins.partition_point(|bin| bin.span.to <= work.span.from);
        for bin in bins[first..].iter_mut().take_while(|bin| bin.span.from < work.span.to) {
            let overlap = bin.span.intersect(work.span).map_or(0, Span::length);
            let share = overlap as f64 / work.span.length() as f64;
            bin.time_s += share * seconds(work.time);
            bin.items += share * work.items;
        }
    }
    bins.retain(|bin| bin.time_s > 0.0 && bin.items > 0.0);
    Some(bins)
}

fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}
