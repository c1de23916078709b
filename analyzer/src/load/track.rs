//! One series over time, stored sparsely as intervals, and the statistics of any part of it.
//!
//! # Downsampling
//!
//! A day at ten samples a second has 864,000 intervals in each busy series, which is too many to
//! keep. Downsampling divides time into steps of equal length, and merges neighbouring intervals
//! that lie in the same step. A merged interval keeps the sum of their integrals, their minimum and
//! their maximum. For example, with steps of 20 s, a gauge that read 2 from 1 s to 5 s, 50 from 5 s
//! to 6 s and 2 from 6 s to 10 s becomes one interval from 1 s to 10 s with an integral of
//! 8 + 50 + 8 = 66, a minimum of 2 and a maximum of 50. The mean is still 66 / 9 and the spike
//! survives, but its time is known only to within the step. An interval that crosses from one step
//! into the next is not merged. Neither are a track's first and last intervals, so its first and
//! last readings stay exact. So does a gauge's reading before a final zero, such as the RSS of a
//! process that then exited.

use std::sync::Arc;

use compact_str::CompactString;
use tachograph_schema::SeriesKind;

use super::merge::{IntervalMerger, SteadyCounterMerger};
use super::stats::{Interval, TrackStats};
use super::window::{Micros, Span, Window};
use crate::format::units::Unit;

/// A span of time in which a series was not read, and the reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub span: Span,
    pub reason: Arc<str>,
}

/// One series over time, converted to a [`Unit`]. Time that no interval covers is missing, not
/// zero.
#[derive(Clone, Debug)]
pub struct Track {
    pub metric: CompactString,
    pub unit: Unit,
    pub kind: SeriesKind,
    /// The gaps, in order. A counter still has an interval across a gap that ended.
    pub gaps: Vec<Gap>,
    intervals: Vec<Interval>,
    /// The statistics during each phase, sorted by the phase's index in the recording's markers.
    pub(super) by_phase: Vec<(usize, TrackStats)>,
    merger: IntervalMerger,
}

impl Track {
    pub fn new(metric: &str, unit: Unit, kind: SeriesKind) -> Self {
        let (gaps, intervals, by_phase) = Default::default();
        let merger = IntervalMerger::new(kind, 0);
        Track { metric: metric.into(), unit, kind, gaps, intervals, by_phase, merger }
    }

    /// The intervals, which are in order and never overlap.
    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    /// The span from the start of the first interval to the end of the last.
    pub fn span(&self) -> Option<Span> {
        Some(Span::new(self.intervals.first()?.span.from, self.intervals.last()?.span.to))
    }

    /// The statistics of the whole track, or `None` if the series was never read.
    pub fn stats(&self) -> Option<TrackStats> {
        self.intervals.iter().map(|interval| interval.stats).sum()
    }

    pub fn during(&self, span: Span) -> Option<TrackStats> {
        let overlapping = |interval: &Interval| {
            interval.share_of(interval.span.intersect(span).map_or(0, Span::length), || true)
        };
        self.touching(span).iter().filter_map(overlapping).sum()
    }

    /// Like [`during`](Self::during), but returns `None` where a counter only bridges a gap.
    pub fn measured_during(&self, span: Span) -> Option<TrackStats> {
        self.during(span).filter(|_| !self.is_in_gap(span))
    }

    pub fn within(&self, window: &Window) -> Option<TrackStats> {
        let intervals = self.touching(window.bounds()).iter();
        intervals.filter_map(|interval| Some(interval.within(window)?.stats)).sum()
    }

    /// The statistics during the phase with this index in the recording's markers. They stay exact
    /// in a downsampled track, but only the tracks that `phase_stats` selects have them.
    pub fn in_phase(&self, phase: usize) -> Option<TrackStats> {
        let found = self.by_phase.binary_search_by_key(&phase, |&(known, _)| known);
        found.ok().map(|at| self.by_phase[at].1)
    }

    /// How much a counter counted.
    pub fn total(&self) -> Option<f64> {
        self.intervals.iter().map(|interval| interval.stats.integral).reduce(|a, b| a + b)
    }

    /// A gauge's first reading, which stays exact in a downsampled track.
    pub fn first(&self) -> Option<f64> {
        self.intervals.first().map(|interval| interval.stats.mean())
    }

    /// A gauge's last reading, which stays exact in a downsampled track.
    pub fn last(&self) -> Option<f64> {
        self.intervals.last().map(|interval| interval.stats.mean())
    }

    /// A gauge's last reading above zero. An exiting process is sampled once more, with no RSS
    /// left.
    pub fn last_above_zero(&self) -> Option<f64> {
        self.intervals.iter().map(|interval| interval.stats.mean()).rfind(|&value| value > 0.0)
    }

    /// A gauge's value or a counter's rate at a time.
    pub fn at(&self, time: Micros) -> Option<f64> {
        self.touching(Span::new(time, time)).last().map(|interval| interval.stats.mean())
    }

    /// Whether the middle of a span is in a gap, so that a chart should show nothing there.
    pub fn is_in_gap(&self, span: Span) -> bool {
        let middle = span.from.midpoint(span.to);
        let next = self.gaps.partition_point(|gap| gap.span.to <= middle);
        self.gaps.get(next).is_some_and(|gap| gap.span.from < middle)
    }

    /// Computes a gauge from full-resolution tracks, wherever `formula` returns a value for their
    /// values.
    pub fn combine(
        metric: &str,
        unit: Unit,
        tracks: &[&Track],
        formula: impl Fn(&[Option<f64>]) -> Option<f64>,
    ) -> Track {
        let intervals = tracks.iter().flat_map(|track| &track.intervals);
        let mut edges: Vec<Micros> = intervals.flat_map(|it| [it.span.from, it.span.to]).collect();
        // The stable sort merges the runs that are already in order.
        edges.sort();
        edges.dedup();
        let mut combined = Track::new(metric, unit, SeriesKind::Gauge);
        let mut values = Vec::new();
        for (index, &from) in edges.iter().enumerate() {
            // The last edge stands for the final readings, which have zero length.
            let span = Span::new(from, *edges.get(index + 1).unwrap_or(&from));
            let covers =
                |interval: &&Interval| interval.span.from <= from && interval.span.to >= span.to;
            values.clear();
            values.extend(tracks.iter().map(|track| {
                track.touching(span).iter().rfind(covers).map(|interval| interval.stats.mean())
            }));
            if let Some(value) = formula(&values) {
                combined.push(Interval { span, stats: TrackStats::constant(value, span.length()) });
            }
        }
        combined
    }

    /// Adds a later interval, and merges it with the earlier ones as [`IntervalMerger`] describes.
    #[inline(always)]
    pub(super) fn push(&mut self, interval: Interval) {
        let (kept, added) = self.merger.merge(&mut self.intervals, interval);
        self.intervals.truncate(kept);
        if let Some(added) = added {
            self.intervals.push(added);
        }
    }

    /// A quicker way than [`push`](Self::push) to fill a new counter.
    #[inline]
    pub(super) fn steady_counter_merger(&mut self) -> SteadyCounterMerger<'_> {
        SteadyCounterMerger::new(&mut self.intervals, self.merger.clone())
    }

    /// Adds later intervals, as [`push`](Self::push) does.
    pub(super) fn extend(&mut self, later: &[Interval]) {
        let first = self.intervals.len();
        self.intervals.extend_from_slice(later);
        self.merge_from(first);
    }

    /// Merges the intervals from index `first` on in place, as if each had just been pushed.
    fn merge_from(&mut self, first: usize) {
        let (intervals, mut length) = (self.intervals.as_mut_slice(), first);
        for index in first..intervals.len() {
            let interval = intervals[index];
            let (kept, added) = self.merger.merge(&mut intervals[..length], interval);
            length = kept;
            if let Some(added) = added {
                intervals[length] = added;
                length += 1;
            }
        }
        self.intervals.truncate(length);
    }

    /// Makes room for what will remain of about `count` intervals that cover `length` together.
    pub(super) fn reserve(&mut self, count: usize, length: Micros) {
        self.intervals.reserve_exact(count.min(self.merger.max_intervals_in(length)));
    }

    /// Sets the capacity for growing by this factor. Growing bit by bit would copy the intervals
    /// many times, and leave as much memory unused as used.
    pub(super) fn expect_growth(&mut self, factor: f64) {
        let capacity = (self.intervals.len() as f64 * factor) as usize;
        self.intervals.shrink_to(capacity);
        self.intervals.reserve_exact(capacity.saturating_sub(self.intervals.len()));
    }

    /// Appends a later part of the same series, which has the same resolution.
    pub(super) fn append(&mut self, later: Track) {
        self.extend(&later.intervals);
        for (phase, stats) in later.by_phase {
            match self.by_phase.binary_search_by_key(&phase, |&(known, _)| known) {
                Ok(at) => self.by_phase[at].1 = self.by_phase[at].1.merge(stats),
                Err(at) => self.by_phase.insert(at, (phase, stats)),
            }
        }
        for gap in later.gaps {
            match self.gaps.last_mut() {
                Some(last) if last.span.to >= gap.span.from && last.reason == gap.reason => {
                    last.span.to = gap.span.to;
                }
                _ => self.gaps.push(gap),
            }
        }
    }

    /// Downsamples to steps of `resolution`, as the top of this file describes. This also applies
    /// to the intervals that are added later.
    pub(super) fn downsample(&mut self, resolution: Micros) {
        if resolution > self.merger.resolution() {
            self.merger = IntervalMerger::new(self.kind, resolution);
            self.merge_from(0);
        }
    }

    /// Frees unused capacity. Most tasks of a build live for a sample or two, and there may be
    /// millions of them.
    pub(super) fn shrink_to_fit(&mut self) {
        self.intervals.shrink_to_fit();
    }

    pub(super) fn touching(&self, span: Span) -> &[Interval] {
        let first = self.intervals.partition_point(|interval| interval.span.to < span.from);
        let end = self.intervals.partition_point(|interval| interval.span.from <= span.to);
        &self.intervals[first..end.max(first)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: Micros = 1_000_000;

    /// A gauge with one value for each second, from 0.
    fn gauge(values: &[Option<f64>]) -> Track {
        let mut track = Track::new("level", Unit::Count, SeriesKind::Gauge);
        for (second, value) in (0..).zip(values) {
            if let Some(value) = *value {
                let span = Span::new(second * S, (second + 1) * S);
                track.push(Interval { span, stats: TrackStats::constant(value, S) });
            }
        }
        track
    }

    #[test]
    fn means_are_weighted_by_time_and_leave_gaps_out() {
        let track = gauge(&[Some(10.0), Some(10.0), None, Some(40.0)]);
        assert_eq!(track.stats().unwrap().mean(), 20.0);
        assert_eq!(track.during(Span::new(3 * S / 2, 4 * S)).unwrap().mean(), 30.0);
        assert_eq!(track.during(Span::new(2 * S, 3 * S)), None);
    }

    #[test]
    fn downsampling_keeps_the_spike_the_mean_and_the_last_value() {
        let value = |n: i32| Some(if n == 500 { 1000.0 } else { f64::from(n % 2) });
        let mut track = gauge(&(0..1000).map(value).collect::<Vec<_>>());
        track.downsample(100 * S);
        assert!(track.intervals().len() <= 21);
        let stats = track.stats().unwrap();
        assert_eq!((stats.max, stats.mean(), track.last()), (1000.0, 1.5, Some(1.0)));
    }

    #[test]
    fn downsampling_follows_the_documented_example() {
        let example = [2.0, 2.0, 2.0, 2.0, 50.0, 2.0, 2.0, 2.0, 2.0];
        let values = [5.0].into_iter().chain(example).chain([7.0]);
        let mut track = gauge(&Vec::from_iter(values.map(Some)));
        track.downsample(20 * S);
        let stats = TrackStats { covered: 9 * S, integral: 66.0, min: 2.0, max: 50.0 };
        assert_eq!(track.intervals()[1], Interval { span: Span::new(S, 10 * S), stats });
        assert_eq!((track.first(), track.last()), (Some(5.0), Some(7.0)));
    }

    #[test]
    fn downsampling_keeps_the_reading_before_a_final_zero() {
        let mut track = gauge(&[1.0, 2.0, 3.0, 4.0, 5.0, 0.0].map(Some));
        track.downsample(100 * S);
        let means = track.intervals().iter().map(|interval| interval.stats.mean());
        assert_eq!(Vec::from_iter(means), [1.0, 3.0, 5.0, 0.0]);
    }

    #[test]
    fn a_sum_is_missing_where_a_part_is() {
        let (a, b) =
            (gauge(&[Some(1.0), Some(2.0), Some(3.0)]), gauge(&[Some(5.0), None, Some(5.0)]));
        let sum = Track::combine("sum", Unit::Count, &[&a, &b], |v| v.iter().copied().sum());
        assert_eq!([S / 2, 3 * S / 2, 5 * S / 2].map(|t| sum.at(t)), [Some(6.0), None, Some(8.0)]);
    }
}
