//! From a stored series, which lists only changes, to the pieces of time that it says something about.

use std::sync::Arc;

use tachograph_schema::{Change, Group, Series, SeriesKind};

use super::unit::Scale;
use super::{Gap, Interval, Micros, Span, TrackStats};

/// When a group was sampled in one segment.
pub struct Rows {
    pub times: Vec<Micros>,
    /// The time that the segment speaks for: from the sample before it to its own last.
    pub span: Span,
    /// Where samples stopped for so long that a gauge cannot be taken to have held.
    stalls: Vec<Span>,
    start_us: i64,
}

impl Rows {
    /// `start_us` is when the recording started, and `segment` the time that this part covers.
    pub fn new(group: &Group, start_us: i64, segment: Span) -> Self {
        let since_start = |time_us: i64| (time_us - start_us).max(0);
        let times: Vec<Micros> = group.times_us.iter().copied().map(since_start).collect();
        let from =
            group.previous_us.map(since_start).or(times.first().copied()).unwrap_or(segment.to);
        let Some(interval) = group.interval_us.filter(|&interval| interval > 0) else {
            // Such a group is sampled when something changed, so its values hold until then.
            let first = times.first().map_or(segment.from, |&first| first.min(segment.from));
            let span = Span::new(from.max(first), segment.to);
            return Rows { times, span, stalls: Vec::new(), start_us };
        };
        let patience = (3 * interval).max(interval + 1_000_000);
        let stalls = (std::iter::once(&from).chain(&times).zip(&times))
            .filter(|&(before, after)| after - before > patience)
            .map(|(&before, &after)| Span::new(before + interval, after))
            .collect();
        let span = Span::new(from, times.last().copied().unwrap_or(from));
        Rows { times, span, stalls, start_us }
    }

    /// The time of the sample before a row.
    pub fn before(&self, row: usize) -> Micros {
        row.checked_sub(1).map_or(self.span.from, |before| self.times[before])
    }

    pub fn since_start(&self, time_us: i64) -> Micros {
        (time_us - self.start_us).max(0)
    }

    /// The last sample of something that may have ended.
    fn last_until(&self, ended: Option<Micros>) -> Micros {
        ended.map_or(self.span.to, |ended| ended.min(self.span.to))
    }
}

/// Each value holds from its sample until the next change.
pub fn of_gauge(
    series: &Series,
    rows: &Rows,
    scale: Scale,
    ended: Option<Micros>,
    mut emit: impl FnMut(Interval),
) {
    let mut hold = |value: i64, mut from: Micros, to: Micros| {
        let mut part = |from, to| {
            let span = Span::new(from, to);
            emit(Interval { span, stats: TrackStats::constant(scale.apply(value), span.length()) });
        };
        let later = rows.stalls.partition_point(|stall| stall.to <= from);
        for stall in rows.stalls[later..].iter().take_while(|stall| stall.from < to) {
            part(from, stall.from);
            from = stall.to;
        }
        part(from, to);
    };
    let carried = series.latest.filter(|_| series.gap.is_none());
    let mut held = carried.map(|latest| (latest.value, rows.span.from));
    for point in &series.points {
        let now = rows.times[point.row];
        if let Some((value, since)) = held {
            hold(value, since, now);
        }
        held = match point.change {
            Change::Value(value) | Change::Reset(value) => Some((value, now)),
            Change::Gap(_) => None,
        };
    }
    if let Some((value, since)) = held {
        hold(value, since, rows.last_until(ended));
    }
}

/// How much a counter had counted, in its stored unit, when it was last read.
#[derive(Clone, Copy)]
pub struct Count {
    pub time: Micros,
    pub counted: i64,
}

impl Count {
    /// As a segment starts.
    pub fn carried(series: &Series, rows: &Rows) -> Option<Count> {
        let (baseline, latest) = (series.baseline?, series.latest?);
        let counted = latest.value.saturating_sub(baseline.value);
        Some(Count { time: rows.since_start(latest.time_us), counted })
    }

    /// The rise from here to a later count.
    pub fn rise_to(self, later: Count, scale: Scale) -> Interval {
        let span = Span::new(self.time, later.time);
        // Some of the kernel's counters, such as iowait, can step back. That is no negative rate.
        let increase = later.counted.saturating_sub(self.counted).max(0);
        Interval { span, stats: TrackStats::increase(scale.apply(increase), span.length()) }
    }
}

/// Each rise lies between its sample and the reading before. Returns the count at the end.
pub fn of_counter(
    series: &Series,
    rows: &Rows,
    scale: Scale,
    ended: Option<Micros>,
    mut emit: impl FnMut(Interval),
) -> Option<Count> {
    let mut count = Count::carried(series, rows);
    let mut value = series.latest.map_or(0, |latest| latest.value);
    let mut being_read = series.gap.is_none();
    for point in &series.points {
        let (before, now) = (rows.before(point.row), rows.times[point.row]);
        if being_read && let Some(count) = count.as_mut().filter(|count| count.time < before) {
            emit(count.rise_to(Count { time: before, ..*count }, scale));
            count.time = before;
        }
        // Across a gap the rise is known, though not when it came: it is spread over the gap.
        let next = match (&point.change, count) {
            (&Change::Value(new), Some(count)) => {
                let counted = count.counted.saturating_add(new.saturating_sub(value));
                let next = Count { time: now, counted };
                emit(count.rise_to(next, scale));
                value = new;
                Some(next)
            }
            (&Change::Value(new) | &Change::Reset(new), _) => {
                let next = Count { time: now, counted: count.map_or(0, |count| count.counted) };
                emit(next.rise_to(next, scale));
                value = new;
                Some(next)
            }
            (Change::Gap(_), _) => None,
        };
        being_read = next.is_some();
        count = next.or(count);
    }
    if being_read && let Some(count) = &mut count {
        let last = Count { time: rows.last_until(ended).max(count.time), ..*count };
        emit(count.rise_to(last, scale));
        *count = last;
    }
    count
}

/// Where a series was not read, and why. The time before its first reading is no gap.
pub fn gaps(series: &Series, rows: &Rows) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let carried = series.gap.as_ref().filter(|reason| !reason.is_empty());
    let mut open = carried.map(|reason| (rows.span.from, reason));
    for point in &series.points {
        let now = rows.times[point.row];
        let closed = open.take();
        gaps.extend(
            closed.map(|(from, why)| Gap { span: Span::new(from, now), reason: why.clone() }),
        );
        if let Change::Gap(reason) = &point.change {
            // A gauge held until this row. What a counter did is unknown since the row before.
            let from_before = series.kind == SeriesKind::Counter && closed.is_none();
            open = Some((if from_before { rows.before(point.row) } else { now }, reason));
        }
    }
    let until_end = |(from, reason): (Micros, &Arc<str>)| Gap {
        span: Span::new(from, rows.span.to),
        reason: reason.clone(),
    };
    gaps.extend(open.map(until_end));
    gaps
}
