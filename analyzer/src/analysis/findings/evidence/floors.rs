//! Tells steady growth from a level that rises and falls, by the minimum, or floor, of each part of
//! the time.

use crate::analysis::growth;
use crate::load::{Micros, Span, Track};

/// Growth is steady if each floor exceeds the previous one by this share of the mean rise.
const MIN_RISE_SHARE: f64 = 0.5;
const MIN_GROWTH_SHARE: f64 = 0.05;
/// These shares of the time, at the start and at the end, are ignored.
const WARM_UP_SHARE: f64 = 0.25;
const CLEANUP_SHARE: f64 = 0.05;
/// With a lifetime this long, the time after `LATE_START_SHARE` is also evaluated on its own.
const LONG_LIFETIME: Micros = 10_000_000;
const LATE_START_SHARE: f64 = 0.65;
const MAX_PARTS: Micros = 5;

/// Returns the mean rise from one floor to the next, if the floors rise steadily.
pub fn steady_rise(floors: &[f64]) -> Option<f64> {
    let [first, .., last] = floors else { return None };
    let rise = (last - first) / (floors.len() - 1) as f64;
    let is_steady = floors.array_windows().all(|[a, b]| b - a >= MIN_RISE_SHARE * rise);
    (is_steady && rise > 0.0).then_some(rise)
}

/// The growth of a gauge that is read about once a second.
pub struct SteadyGrowth {
    /// The times of the first and the last reading.
    pub span: Span,
    pub first: f64,
    pub last: f64,
    pub per_s: f64,
}

impl SteadyGrowth {
    pub const READING_INTERVAL: Micros = 1_000_000;
    /// This leaves two intervals between warm-up and cleanup.
    pub const MIN_DURATION: Micros = 3_200_000;

    /// Returns `None` unless the gauge rose steadily after warm-up, by at least `min_growth`.
    pub fn find(gauge: &Track, min_growth: f64) -> Option<Self> {
        let life = gauge.span()?;
        let part = |share: f64| (share * life.length() as f64) as Micros;
        let after = |share| {
            let from = life.from + part(share).max(Self::READING_INTERVAL);
            let span = Span::new(from, life.to - part(CLEANUP_SHARE));
            (total_rise(gauge, span)? >= min_growth).then_some(span)
        };
        // Late growth must exceed every earlier peak, or it may be one period of a slow sawtooth.
        let is_new = |late: &Span| {
            let levels = gauge.during(Span::new(life.from, late.from)).zip(gauge.at(late.to));
            levels.is_some_and(|(earlier, last)| last > earlier.max + min_growth)
        };
        let late =
            || after(LATE_START_SHARE).filter(|it| life.length() >= LONG_LIFETIME && is_new(it));
        Self::during(gauge, after(WARM_UP_SHARE).or_else(late)?)
    }

    /// A gauge is stale between readings, so the rate comes from the times at which it changed.
    pub fn during(gauge: &Track, span: Span) -> Option<Self> {
        let starts = gauge.intervals().iter().map(|interval| interval.span.from);
        let changes = Vec::from_iter(starts.filter(|&time| span.contains(time)));
        let (from, to) = (*changes.first()?, *changes.last()?);
        let per_s = growth::per_s_at(gauge, &changes).filter(|&per_s| per_s > 0.0)?;
        Some(SteadyGrowth {
            span: Span::new(from, to),
            first: gauge.at(from)?,
            last: gauge.at(to)?,
            per_s,
        })
    }
}

/// How far the floor of a gauge rose in a span, if it did so steadily and noticeably.
fn total_rise(gauge: &Track, span: Span) -> Option<f64> {
    let parts = Some((span.length() / SteadyGrowth::READING_INTERVAL).min(MAX_PARTS))
        .filter(|&it| it >= 2)?;
    let floors = span.split(parts as usize).into_iter().map(|it| Some(gauge.during(it)?.min));
    let floors: Vec<f64> = floors.chain([gauge.at(span.to)]).collect::<Option<_>>()?;
    Some(steady_rise(&floors)? * parts as f64).filter(|&rise| rise >= MIN_GROWTH_SHARE * floors[0])
}
