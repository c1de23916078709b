//! What a series did over a stretch of time, in a form that can be shared out and added up.

use std::iter::Sum;

use super::{Micros, Span, Window, seconds};

/// What a series did over some time. A counter is seen as its rate, so that the `integral` is what
/// it counted and the mean is that much a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrackStats {
    /// For how long the value was known.
    pub covered: Micros,
    /// The value's integral over seconds.
    pub integral: f64,
    pub min: f64,
    pub max: f64,
}

impl TrackStats {
    /// A gauge that stood at `value`.
    pub fn constant(value: f64, covered: Micros) -> Self {
        TrackStats { covered, integral: value * seconds(covered), min: value, max: value }
    }

    /// A counter that rose by `increase`.
    pub fn increase(increase: f64, covered: Micros) -> Self {
        let rate = if covered > 0 { increase / seconds(covered) } else { 0.0 };
        TrackStats { covered, integral: increase, min: rate, max: rate }
    }

    /// Weighted by time. A lone reading is its own mean.
    pub fn mean(self) -> f64 {
        if self.covered > 0 && self.min != self.max {
            self.integral / seconds(self.covered)
        } else {
            self.min.midpoint(self.max)
        }
    }

    /// In a unit that is smaller by a positive factor.
    pub fn scaled(self, by: f64) -> TrackStats {
        TrackStats { integral: self.integral * by, min: self.min * by, max: self.max * by, ..self }
    }

    pub fn merge(self, other: TrackStats) -> TrackStats {
        TrackStats {
            covered: self.covered + other.covered,
            integral: self.integral + other.integral,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }
}

impl Sum<TrackStats> for Option<TrackStats> {
    fn sum<I: Iterator<Item = TrackStats>>(stats: I) -> Self {
        stats.reduce(TrackStats::merge)
    }
}

/// At full resolution: a gauge's value from one change to the next, or a counter's rise from one
/// sample to the next. In a thinned track, several of those together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub span: Span,
    pub stats: TrackStats,
}

impl Interval {
    /// Its share of a window, taking it to be even throughout.
    #[inline]
    pub fn within(self, window: &Window) -> Option<Interval> {
        let part = self.part(window.overlap(self.span), || window.contains(self.span.from))?;
        Some(Interval { span: self.span.intersect(window.bounds())?, stats: part })
    }

    #[inline]
    pub(super) fn part(
        self,
        overlap: Micros,
        holds_instant: impl FnOnce() -> bool,
    ) -> Option<TrackStats> {
        match self.span.length() {
            0 => holds_instant().then_some(self.stats),
            length if overlap == length => Some(self.stats),
            _ if overlap == 0 => None,
            length => {
                let share = overlap as f64 / length as f64;
                let covered = (self.stats.covered as f64 * share).round() as Micros;
                Some(TrackStats { covered, integral: self.stats.integral * share, ..self.stats })
            }
        }
    }
}
