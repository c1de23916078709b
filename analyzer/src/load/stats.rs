//! Statistics of a series over some time, in a form that can be split and merged.

use std::iter::Sum;

use super::window::{Micros, Span, Window, seconds};

/// The integral, minimum and maximum of a series over some time. A counter is treated as its rate,
/// so `integral` is how much it counted and the mean is its increase per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrackStats {
    /// The length of time for which the value was known.
    pub covered: Micros,
    /// The integral of the value over time in seconds.
    pub integral: f64,
    pub min: f64,
    pub max: f64,
}

impl TrackStats {
    /// The statistics of a gauge that stayed at `value`.
    #[inline]
    pub fn constant(value: f64, covered: Micros) -> Self {
        TrackStats { covered, integral: value * seconds(covered), min: value, max: value }
    }

    /// The statistics of a counter that increased at a constant rate.
    #[inline]
    pub fn increase(increase: f64, covered: Micros) -> Self {
        let rate = if covered > 0 { increase / seconds(covered) } else { 0.0 };
        TrackStats { covered, integral: increase, min: rate, max: rate }
    }

    /// The mean, weighted by time. The mean of a single reading is that reading.
    #[inline]
    pub fn mean(self) -> f64 {
        if self.covered > 0 && self.min != self.max {
            self.integral / seconds(self.covered)
        } else {
            self.min.midpoint(self.max)
        }
    }

    /// Multiplies the values by a positive factor.
    pub fn scaled(self, factor: f64) -> TrackStats {
        TrackStats {
            integral: self.integral * factor,
            min: self.min * factor,
            max: self.max * factor,
            ..self
        }
    }

    #[inline]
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

/// A span of time and the statistics of one series in it. At full resolution, an interval holds a
/// gauge's value from one change to the next, or a counter's increase from one sample to the next.
/// In a downsampled track it holds several of those.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub span: Span,
    pub stats: TrackStats,
}

impl Interval {
    /// The part of the interval that is in a window, assuming that the value is uniform.
    #[inline(always)]
    pub fn within(self, window: &Window) -> Option<Interval> {
        if window.is_one_span_around(self.span) {
            return Some(self);
        }
        let stats = self.share_of(window.overlap(self.span), || window.contains(self.span.from))?;
        Some(Interval { span: self.span.intersect(window.bounds())?, stats })
    }

    /// The statistics of `overlap` microseconds of the interval. An interval of zero length counts
    /// in full or not at all, as `includes_instant` decides.
    #[inline]
    pub(super) fn share_of(
        self,
        overlap: Micros,
        includes_instant: impl FnOnce() -> bool,
    ) -> Option<TrackStats> {
        match self.span.length() {
            0 => includes_instant().then_some(self.stats),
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
