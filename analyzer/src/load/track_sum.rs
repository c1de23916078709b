//! Adds up the intervals of many full-resolution tracks, in one sweep over their edges.

use tachograph_schema::SeriesKind;

use super::measurements::Entity;
use super::stats::{Interval, TrackStats};
use super::track::Track;
use super::window::{Micros, Span, Window, seconds};

/// Adds up intervals of counters, which may overlap. Where none has a value, the sum is zero.
pub fn sum_counters(intervals: Vec<Interval>) -> Vec<Interval> {
    // Each change has a time, a change in the rate, and an amount that was counted at that instant.
    let mut changes = Vec::with_capacity(2 * intervals.len());
    for Interval { span, stats } in intervals {
        if span.length() == 0 {
            changes.push((span.from, 0.0, stats.integral));
        } else {
            changes.extend([(span.from, stats.mean(), 0.0), (span.to, -stats.mean(), 0.0)]);
        }
    }
    changes.sort_by_key(|&(time, ..)| time);
    let mut sum = Vec::with_capacity(changes.len() / 2);
    let (mut since, mut rate) = (changes.first().map_or(0, |&(time, ..)| time), 0.0_f64);
    for (time, rate_change, instant_amount) in changes {
        if time > since {
            sum.push(increase(since, time, rate.max(0.0) * seconds(time - since)));
        }
        if instant_amount > 0.0 {
            sum.push(increase(time, time, instant_amount));
        }
        (since, rate) = (time, rate + rate_change);
    }
    sum
}

#[inline]
pub fn increase(from: Micros, to: Micros, amount: f64) -> Interval {
    Interval { span: Span::new(from, to), stats: TrackStats::increase(amount, to - from) }
}

/// Replaces the values of `total` with the sum of the same metric of `parts`, for the time in which
/// `total` has values. A part counts as zero where it has none. Everything is clipped to `window`.
pub fn replace_with_sum(total: &mut Track, parts: &[&Entity], window: &Window) {
    let same_metric = |track: &&Track| track.metric == total.metric;
    let parts =
        parts.iter().filter_map(|&part| Some((part, part.tracks.iter().find(same_metric)?)));
    let mut intervals = Vec::from_iter(parts.clone().flat_map(|it| it.1.intervals()).copied());
    let zero = |&Interval { span, .. }: &Interval| increase(span.from, span.to, 0.0);
    intervals.extend(total.intervals().iter().map(zero));
    let mut sum = sum_counters(intervals);
    if total.kind == SeriesKind::Gauge {
        // A gauge's value adds up as a counter's rate does, but it has no value across a stall.
        let read = Window::new(total.intervals().iter().map(|interval| interval.span));
        sum.retain(|interval| read.overlap(interval.span) > 0);
        sum.iter_mut().for_each(|it| *it = level(it.span, it.stats.mean()));
        // The last readings cover no time, so the sweep leaves them out.
        if let Some(Span { to: end, .. }) = total.span() {
            let alive = parts.filter(|(part, _)| !part.ended || part.lifetime.to > end);
            sum.push(level(Span::new(end, end), alive.filter_map(|it| it.1.at(end)).sum()));
        }
    }
    let mut replaced = Track::new(&total.metric, total.unit.clone(), total.kind);
    sum.into_iter().filter_map(|it| it.within(window)).for_each(|it| replaced.push(it));
    replaced.gaps = std::mem::take(&mut total.gaps);
    *total = replaced;
}

/// The gauges that are summed count bytes, so rounding removes only floating-point error.
fn level(span: Span, bytes: f64) -> Interval {
    Interval { span, stats: TrackStats::constant(bytes.round() + 0.0, span.length()) }
}
