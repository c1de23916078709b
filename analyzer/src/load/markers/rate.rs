//! Counts as rates over time, for charts.

use tachograph_schema::SeriesKind;

use super::{Count, Markers};
use crate::load::{Micros, Piece, Span, Stats, Track, Unit, Window};

/// Counts that come faster than this are taken together: one by one, their rate is only jitter.
const LEAST: Micros = 250_000;

impl Markers {
    /// A counter for each count that rose, named after it.
    ///
    /// A count reports finished work, so it is spread over the time since the one before. The
    /// first is spread from the last start of a phase, or else from the start of the window.
    pub fn rates(&self, window: &Window) -> impl Iterator<Item = Track> {
        self.counts.iter().filter_map(|(name, count)| self.rate(name, count, window))
    }

    fn rate(&self, name: &str, count: &Count, window: &Window) -> Option<Track> {
        let (hull, counted) = (window.hull(), count.span()?);
        let starts = self.phases.values().filter_map(|phase| {
            let before = phase.runs.partition_point(|run| run.span.from < counted.from);
            Some(phase.runs[before.checked_sub(1)?].span.from)
        });
        let mut track = Track::new(name, Unit::Count, SeriesKind::Counter);
        let mut from = hull.from;
        let mut rise_until = |to: Micros, amount: u64| {
            let span = Span::new(from, to.min(hull.to));
            from = span.to;
            // Where markers were lost the rate is not low, but unknown.
            let next_break = self.breaks.partition_point(|&time| time < span.from);
            if self.breaks.get(next_break).is_none_or(|&time| time >= span.to) {
                let stats = Stats::rise(amount as f64, window.overlap(span));
                track.push(Piece { span, stats }, 0);
            }
        };
        let (mut since, mut amount) = (starts.max().unwrap_or(hull.from), 0);
        rise_until(since, 0);
        for (time, more) in count.steps() {
            amount += more;
            if time - since >= LEAST && counted.to - time >= LEAST {
                rise_until(time, std::mem::take(&mut amount));
                since = time;
            }
        }
        rise_until(counted.to.max(since + LEAST), amount);
        if hull.to - counted.to >= LEAST {
            rise_until(hull.to, 0);
        }
        Some(track)
    }
}
