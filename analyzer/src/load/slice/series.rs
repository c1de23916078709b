//! Converts a stored series, which lists only changes, to intervals and gaps in a common unit.

use std::sync::Arc;

use tachograph_schema::catalogue::{StoredUnitName, unit};
use tachograph_schema::{Change, Group, Point, Series, SeriesKind};

use crate::format::units::Unit;
use crate::load::stats::{Interval, TrackStats};
use crate::load::track::Gap;
use crate::load::window::{Micros, Span};

/// When the series of one group were sampled in one segment.
pub struct SampleTimes {
    pub times: Vec<Micros>,
    /// The time that these samples cover: from the sample before the segment to its last sample.
    pub span: Span,
    /// The spans in which sampling stalled for so long that a gauge cannot be assumed to have kept
    /// its value.
    stalls: Vec<Span>,
    /// Whether each of the `times` is later than the one before.
    are_distinct: bool,
    start_us: i64,
}

impl SampleTimes {
    /// `start_us` is when the recording started, and `segment` is the time that the segment covers.
    pub fn new(group: &Group, start_us: i64, segment: Span) -> Self {
        let since_start = |time_us: i64| (time_us - start_us).max(0);
        let times: Vec<Micros> = group.times_us.iter().copied().map(since_start).collect();
        let are_distinct = times.is_sorted_by(|a, b| a < b);
        let from =
            group.previous_us.map(since_start).or(times.first().copied()).unwrap_or(segment.to);
        let Some(interval) = group.interval_us.filter(|&interval| interval > 0) else {
            // A group without an interval is sampled when something changes, so its values hold
            // until its next sample.
            let first = times.first().map_or(segment.from, |&first| first.min(segment.from));
            let span = Span::new(from.max(first), segment.to);
            return SampleTimes { times, span, stalls: Vec::new(), are_distinct, start_us };
        };
        let max_delay = (3 * interval).max(interval + 1_000_000);
        let stalls = (std::iter::once(&from).chain(&times).zip(&times))
            .filter(|&(before, after)| after - before > max_delay)
            .map(|(&before, &after)| Span::new(before + interval, after))
            .collect();
        let span = Span::new(from, times.last().copied().unwrap_or(from));
        SampleTimes { times, span, stalls, are_distinct, start_us }
    }

    /// The time of the sample before a row.
    #[inline]
    pub fn before(&self, row: usize) -> Micros {
        row.checked_sub(1).map_or(self.span.from, |before| self.times[before])
    }

    pub fn since_start(&self, time_us: i64) -> Micros {
        (time_us - self.start_us).max(0)
    }

    /// The time of the last sample of an entity that may have `ended`.
    fn last_until(&self, ended: Option<Micros>) -> Micros {
        ended.map_or(self.span.to, |ended| ended.min(self.span.to))
    }
}

/// Emits the intervals of a gauge. Each value holds from its sample until the next change.
pub fn gauge_intervals(
    series: &Series,
    samples: &SampleTimes,
    scale: UnitScale,
    ended: Option<Micros>,
    mut emit: impl FnMut(Interval),
) {
    let mut hold = |value: i64, mut from: Micros, to: Micros| {
        let mut emit_span = |from, to| {
            let span = Span::new(from, to);
            emit(Interval { span, stats: TrackStats::constant(scale.apply(value), span.length()) });
        };
        let later = samples.stalls.partition_point(|stall| stall.to <= from);
        for stall in samples.stalls[later..].iter().take_while(|stall| stall.from < to) {
            emit_span(from, stall.from);
            from = stall.to;
        }
        emit_span(from, to);
    };
    let carried = series.latest.filter(|_| series.gap.is_none());
    let mut held = carried.map(|latest| (latest.value, samples.span.from));
    for point in &series.points {
        let now = samples.times[point.row];
        if let Some((value, since)) = held {
            hold(value, since, now);
        }
        held = match point.change {
            Change::Value(value) | Change::Reset(value) => Some((value, now)),
            Change::Gap(_) => None,
        };
    }
    if let Some((value, since)) = held {
        hold(value, since, samples.last_until(ended));
    }
}

/// How much a counter had counted, in its stored unit, when it was last read.
#[derive(Clone, Copy)]
pub struct CounterState {
    pub time: Micros,
    pub counted: i64,
}

impl CounterState {
    /// The state that a segment restates, if the counter has ever been read.
    pub fn at_segment_start(series: &Series, samples: &SampleTimes) -> Option<CounterState> {
        let (baseline, latest) = (series.baseline?, series.latest?);
        let counted = latest.value.saturating_sub(baseline.value);
        Some(CounterState { time: samples.since_start(latest.time_us), counted })
    }

    /// The interval from this state to a later one.
    #[inline]
    pub fn increase_to(self, later: CounterState, scale: UnitScale) -> Interval {
        let span = Span::new(self.time, later.time);
        // Some of the kernel's counters, such as iowait, can step back. That is not a negative
        // rate.
        let increase = later.counted.saturating_sub(self.counted).max(0);
        Interval { span, stats: TrackStats::increase(scale.apply(increase), span.length()) }
    }
}

/// Emits the intervals of a counter, and returns its final state. Each increase lies between its
/// sample and the previous reading.
pub fn counter_intervals(
    series: &Series,
    samples: &SampleTimes,
    scale: UnitScale,
    ended: Option<Micros>,
    mut emit: impl FnMut(Interval),
) -> Option<CounterState> {
    let mut state = CounterState::at_segment_start(series, samples);
    let mut value = series.latest.map_or(0, |latest| latest.value);
    let mut is_being_read = series.gap.is_none();
    for point in &series.points {
        let (before, now) = (samples.before(point.row), samples.times[point.row]);
        if is_being_read && let Some(state) = state.as_mut().filter(|state| state.time < before) {
            emit(state.increase_to(CounterState { time: before, ..*state }, scale));
            state.time = before;
        }
        // The increase across a gap is known but its time is not, so it is spread over the gap.
        let next = match (&point.change, state) {
            (&Change::Value(new), Some(state)) => {
                let counted = state.counted.saturating_add(new.saturating_sub(value));
                let next = CounterState { time: now, counted };
                emit(state.increase_to(next, scale));
                value = new;
                Some(next)
            }
            (&Change::Value(new) | &Change::Reset(new), _) => {
                let next =
                    CounterState { time: now, counted: state.map_or(0, |state| state.counted) };
                emit(next.increase_to(next, scale));
                value = new;
                Some(next)
            }
            (Change::Gap(_), _) => None,
        };
        is_being_read = next.is_some();
        state = next.or(state);
    }
    if is_being_read && let Some(state) = &mut state {
        let last = CounterState { time: samples.last_until(ended).max(state.time), ..*state };
        emit(state.increase_to(last, scale));
        *state = last;
    }
    state
}

/// A counter that changes, and that has no gap, no reset and no two readings at one time. Most
/// samples belong to such counters, so they have a simpler loop than [`counter_intervals`].
pub struct SteadyCounter<'a> {
    /// The first reading, and the stored value at that reading.
    start: (CounterState, i64),
    /// The later changes, each of which is a [`Change::Value`].
    points: &'a [Point],
    samples: &'a SampleTimes,
}

impl<'a> SteadyCounter<'a> {
    /// Returns `None` if the counter is not steady.
    pub fn new(series: &'a Series, samples: &'a SampleTimes) -> Option<Self> {
        let (start, points) =
            match (CounterState::at_segment_start(series, samples), &*series.points) {
                (Some(state), points) if series.gap.is_none() => {
                    ((state, series.latest?.value), points)
                }
                (None, &[Point { row, change: Change::Value(value) }, ref later @ ..]) => {
                    ((CounterState { time: samples.times[row], counted: 0 }, value), later)
                }
                _ => return None,
            };
        let first_row = points.first()?.row;
        let is_steady = samples.are_distinct
            && start.0.time.max(samples.before(first_row)) < samples.times[first_row]
            && points.iter().all(|point| matches!(point.change, Change::Value(_)));
        is_steady.then_some(SteadyCounter { start, points, samples })
    }

    /// A span that contains all the intervals.
    pub fn bounds(&self) -> Span {
        let last_sample = self.samples.before(self.samples.times.len());
        Span::new(self.start.0.time, last_sample.max(self.samples.span.to))
    }

    /// Emits the intervals that [`counter_intervals`] would, except for those of zero length, which
    /// count nothing.
    #[inline(always)]
    pub fn intervals(
        self,
        scale: UnitScale,
        ended: Option<Micros>,
        mut emit: impl FnMut(Interval),
    ) {
        let SteadyCounter { start: (mut state, mut value), points, samples } = self;
        for point in points {
            let Change::Value(new) = point.change else { continue };
            let before = samples.before(point.row);
            if state.time < before {
                emit(state.increase_to(CounterState { time: before, ..state }, scale));
                state.time = before;
            }
            let counted = state.counted.saturating_add(new.saturating_sub(value));
            let next = CounterState { time: samples.times[point.row], counted };
            emit(state.increase_to(next, scale));
            (state, value) = (next, new);
        }
        let last = samples.last_until(ended);
        if state.time < last {
            emit(state.increase_to(CounterState { time: last, ..state }, scale));
        }
    }
}

/// The gaps of a series. The time before its first reading is not a gap.
pub fn gaps(series: &Series, samples: &SampleTimes) -> Vec<Gap> {
    let mut gaps = Vec::new();
    if series.gap.is_none() && !series.points.iter().any(|it| matches!(it.change, Change::Gap(_))) {
        return gaps;
    }
    let carried = series.gap.as_ref().filter(|reason| !reason.is_empty());
    let mut open = carried.map(|reason| (samples.span.from, reason));
    for point in &series.points {
        let now = samples.times[point.row];
        let closed = open.take();
        gaps.extend(
            closed.map(|(from, reason)| Gap { span: Span::new(from, now), reason: reason.clone() }),
        );
        if let Change::Gap(reason) = &point.change {
            // A gauge kept its value until this row, but a counter is unknown since the previous
            // row.
            let from_before = series.kind == SeriesKind::Counter && closed.is_none();
            open = Some((if from_before { samples.before(point.row) } else { now }, reason));
        }
    }
    let until_end = |(from, reason): (Micros, &Arc<str>)| Gap {
        span: Span::new(from, samples.span.to),
        reason: reason.clone(),
    };
    gaps.extend(open.map(until_end));
    gaps
}

/// The factor that converts stored values to a [`Unit`].
#[derive(Clone, Copy)]
pub struct UnitScale {
    multiplier: f64,
    // Dividing gives 44.384 °C where multiplying by 0.001 would give 44.384000000000004.
    divisor: f64,
}

impl UnitScale {
    pub const ONE: UnitScale = UnitScale { multiplier: 1.0, divisor: 1.0 };

    /// The unit that a stored unit is converted to, and the factor. A unit that is not listed here
    /// stays as it is. `ticks_hz` is the capture's `clock_ticks_hz`.
    pub fn for_stored(stored: &str, ticks_hz: Option<i64>) -> (Unit, UnitScale) {
        // Linux reports 100 ticks a second to programs on every current architecture.
        let ticks_hz = ticks_hz.filter(|&hz| hz > 0).unwrap_or(100) as f64;
        let (unit, multiplier, divisor) = match StoredUnitName::from_name(stored) {
            Some(unit::US) => (Unit::Seconds, 1.0, 1e6),
            Some(unit::MS) => (Unit::Seconds, 1.0, 1e3),
            Some(unit::TICKS) => (Unit::Seconds, 1.0, ticks_hz),
            Some(unit::BYTES) => (Unit::Bytes, 1.0, 1.0),
            Some(unit::KIB) => (Unit::Bytes, 1024.0, 1.0),
            Some(unit::HZ) => (Unit::Hertz, 1.0, 1.0),
            Some(unit::KHZ) => (Unit::Hertz, 1e3, 1.0),
            Some(unit::MILLICELSIUS) => (Unit::Celsius, 1.0, 1e3),
            Some(unit::PERCENT) => (Unit::Percent, 1.0, 1.0),
            Some(unit::CENTIPERCENT) => (Unit::Percent, 1.0, 100.0),
            Some(unit::MICROWATTS) => (Unit::Watts, 1.0, 1e6),
            Some(unit::MILLIVOLTS) => (Unit::Volts, 1.0, 1e3),
            Some(unit::MICROVOLTS) => (Unit::Volts, 1.0, 1e6),
            Some(unit::MILLIAMPS) => (Unit::Amperes, 1.0, 1e3),
            Some(unit::COUNT) => (Unit::Count, 1.0, 1.0),
            Some(unit::HUNDREDTHS) => (Unit::Count, 1.0, 100.0),
            _ if stored.is_empty() => (Unit::Count, 1.0, 1.0),
            _ => (Unit::Other(stored.into()), 1.0, 1.0),
        };
        (unit, UnitScale { multiplier, divisor })
    }

    #[inline]
    pub fn apply(self, stored: i64) -> f64 {
        stored as f64 * self.multiplier / self.divisor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_in_the_catalogue_but_rpm_is_converted() {
        for &(stored, _) in unit::ALL {
            let is_converted =
                !matches!(UnitScale::for_stored(stored.name(), None).0, Unit::Other(_));
            assert_eq!(is_converted, stored != unit::RPM, "{stored}");
        }
    }
}
