//! One series over time, as a sparse run of pieces, and the statistics of any part of it.

use std::sync::Arc;

use tachograph_schema::SeriesKind;

use super::{Interval, Micros, Span, TrackStats, Unit, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub span: Span,
    pub reason: Arc<str>,
}

/// A series, in the units of [`Unit`]. Time that no piece covers is missing, not zero.
#[derive(Clone, Debug)]
pub struct Track {
    pub metric: Box<str>,
    pub unit: Unit,
    pub kind: SeriesKind,
    /// When it was not read, in order. A counter still has a piece across a gap that ended.
    pub gaps: Vec<Gap>,
    pieces: Vec<Interval>,
    /// By the place of a phase in the recording's markers, in order.
    pub(super) by_phase: Vec<(usize, TrackStats)>,
}

impl Track {
    pub fn new(metric: &str, unit: Unit, kind: SeriesKind) -> Self {
        let (gaps, pieces, by_phase) = Default::default();
        Track { metric: metric.into(), unit, kind, gaps, pieces, by_phase }
    }

    /// In order of time, and never overlapping.
    pub fn intervals(&self) -> &[Interval] {
        &self.pieces
    }

    /// From the start of its first piece to the end of its last.
    pub fn span(&self) -> Option<Span> {
        Some(Span::new(self.pieces.first()?.span.from, self.pieces.last()?.span.to))
    }

    /// Over all of it. `None` if it was never read.
    pub fn stats(&self) -> Option<TrackStats> {
        self.pieces.iter().map(|piece| piece.stats).sum()
    }

    pub fn during(&self, span: Span) -> Option<TrackStats> {
        let part = |piece: &Interval| {
            piece.part(piece.span.intersect(span).map_or(0, Span::length), || true)
        };
        self.touching(span).iter().filter_map(part).sum()
    }

    /// Like [`during`](Self::during), but nothing where a counter only bridges a gap.
    pub fn measured_during(&self, span: Span) -> Option<TrackStats> {
        self.during(span).filter(|_| !self.is_in_gap(span))
    }

    pub fn within(&self, window: &Window) -> Option<TrackStats> {
        let pieces = self.touching(window.bounds()).iter();
        pieces.filter_map(|piece| Some(piece.within(window)?.stats)).sum()
    }

    /// During the phase at this place in the recording's markers. Thinning leaves it exact, but
    /// only some tracks have it: see `by_phase`.
    pub fn in_phase(&self, phase: usize) -> Option<TrackStats> {
        let found = self.by_phase.binary_search_by_key(&phase, |&(known, _)| known);
        found.ok().map(|at| self.by_phase[at].1)
    }

    /// What a counter counted.
    pub fn total(&self) -> Option<f64> {
        self.stats().map(|stats| stats.integral)
    }

    /// A gauge's last reading, which thinning leaves exact.
    pub fn last(&self) -> Option<f64> {
        self.pieces.last().map(|piece| piece.stats.mean())
    }

    /// The value, or the rate, at a time.
    pub fn at(&self, time: Micros) -> Option<f64> {
        self.touching(Span::new(time, time)).last().map(|piece| piece.stats.mean())
    }

    /// Whether the middle of a span is in a gap, so that a chart should show nothing there.
    pub fn is_in_gap(&self, span: Span) -> bool {
        let middle = span.from.midpoint(span.to);
        let next = self.gaps.partition_point(|gap| gap.span.to <= middle);
        self.gaps.get(next).is_some_and(|gap| gap.span.from < middle)
    }

    /// A gauge worked out from others at full resolution, wherever `of` gives a value for theirs.
    pub fn combine(
        metric: &str,
        unit: Unit,
        tracks: &[&Track],
        of: impl Fn(&[Option<f64>]) -> Option<f64>,
    ) -> Track {
        let pieces = tracks.iter().flat_map(|track| &track.pieces);
        let mut edges: Vec<Micros> = pieces.flat_map(|p| [p.span.from, p.span.to]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut combined = Track::new(metric, unit, SeriesKind::Gauge);
        let mut values = Vec::new();
        for (index, &from) in edges.iter().enumerate() {
            // The last edge stands for the final readings, which last no time.
            let span = Span::new(from, *edges.get(index + 1).unwrap_or(&from));
            let covers = |piece: &&Interval| piece.span.from <= from && piece.span.to >= span.to;
            values.clear();
            values.extend(tracks.iter().map(|track| {
                track.touching(span).iter().rfind(covers).map(|piece| piece.stats.mean())
            }));
            if let Some(value) = of(&values) {
                combined
                    .push(Interval { span, stats: TrackStats::constant(value, span.length()) }, 0);
            }
        }
        combined
    }

    /// Adds a later piece. It joins the one before if nothing is lost by that. Pieces that lie
    /// in one step of `resolution` are joined too, except for the very last.
    #[inline]
    pub(super) fn push(&mut self, mut piece: Interval, resolution: Micros) {
        // A counter's lone reading says that it counted nothing, but not that its rate fell to zero.
        let is_lone_reading =
            |piece: &Interval| piece.span.length() == 0 && piece.stats.integral == 0.0;
        if self.kind == SeriesKind::Counter {
            if is_lone_reading(&piece) && !self.pieces.is_empty() {
                return;
            }
            self.pieces.pop_if(|last| is_lone_reading(last));
        }
        if let Some(last) = self.pieces.last_mut() {
            piece.span = Span::new(piece.span.from.max(last.span.to), piece.span.to);
            let (a, b) = (last.stats, piece.stats);
            let steady = a.min == a.max && (b.min, b.max) == (a.min, a.max);
            let is_instant_rise = |p: &Interval| p.span.length() == 0 && p.stats.integral != 0.0;
            if steady
                && last.span.to == piece.span.from
                && !is_instant_rise(last)
                && !is_instant_rise(&piece)
            {
                *last =
                    Interval { span: Span::new(last.span.from, piece.span.to), stats: a.merge(b) };
                return;
            }
        }
        if resolution > 0
            && let [.., earlier, last] = self.pieces.as_mut_slice()
            && earlier.span.from / resolution == last.span.to / resolution
        {
            earlier.span.to = last.span.to;
            earlier.stats = earlier.stats.merge(last.stats);
            *last = piece;
        } else {
            self.pieces.push(piece);
        }
    }

    /// Adds the next stretch of the same series.
    pub(super) fn append(&mut self, later: Track, resolution: Micros) {
        later.pieces.into_iter().for_each(|piece| self.push(piece, resolution));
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

    /// Totals, means, extremes and the last value stay exact. Only their times get coarser.
    pub(super) fn downsample(&mut self, resolution: Micros) {
        std::mem::take(&mut self.pieces).into_iter().for_each(|piece| self.push(piece, resolution));
    }

    /// Most tasks of a build live for a sample or two, and there may be millions of them.
    pub(super) fn release_spare_room(&mut self) {
        self.pieces.shrink_to_fit();
    }

    pub(super) fn touching(&self, span: Span) -> &[Interval] {
        let first = self.pieces.partition_point(|piece| piece.span.to < span.from);
        let end = self.pieces.partition_point(|piece| piece.span.from <= span.to);
        &self.pieces[first..end.max(first)]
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
                track.push(Interval { span, stats: TrackStats::constant(value, S) }, 0);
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
    fn thinning_keeps_the_spike_the_mean_and_the_last_value() {
        let value = |n: i32| Some(if n == 500 { 1000.0 } else { f64::from(n % 2) });
        let mut track = gauge(&(0..1000).map(value).collect::<Vec<_>>());
        track.downsample(100 * S);
        assert!(track.intervals().len() <= 21);
        let stats = track.stats().unwrap();
        assert_eq!((stats.max, stats.mean(), track.last()), (1000.0, 1.5, Some(1.0)));
    }

    #[test]
    fn a_sum_is_missing_where_a_part_is() {
        let (a, b) =
            (gauge(&[Some(1.0), Some(2.0), Some(3.0)]), gauge(&[Some(5.0), None, Some(5.0)]));
        let sum = Track::combine("sum", Unit::Count, &[&a, &b], |v| v.iter().copied().sum());
        assert_eq!([S / 2, 3 * S / 2, 5 * S / 2].map(|t| sum.at(t)), [Some(6.0), None, Some(8.0)]);
    }
}
