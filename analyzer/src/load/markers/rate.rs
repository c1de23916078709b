//! Counts as rates over time, for charts.

use tachograph_schema::SeriesKind;

use super::Markers;
use crate::load::{Micros, Piece, Span, Stats, Track, Unit, Window};

/// Counts that come faster than this are taken together: one by one, their rate is only jitter.
const LEAST: Micros = 250_000;

impl Markers {
    /// A counter for each count, named after it.
    ///
    /// A count reports finished work, so it is spread over the time since the one before. The
    /// first is spread from the last start of a phase, or else from the start of the window.
    pub fn rates(&self, window: &Window) -> impl Iterator<Item = Track> {
        let hull = window.hull();
        self.counts.iter().filter_map(move |(name, count)| {
            let counted = count.span()?;
            let starts = self.phases.values().filter_map(|phase| {
                let before = phase.runs.partition_point(|run| run.span.from < counted.from);
                Some(phase.runs[before.checked_sub(1)?].span.from)
            });
            let mut track = Track::new(name, Unit::Count, SeriesKind::Counter);
            let mut from = hull.from;
            let mut rise_until = |to: Micros, amount: u64| {
                let span = Span::new(from, to.min(hull.to));
                track.push(
                    Piece { span, stats: Stats::rise(amount as f64, window.overlap(span)) },
                    0,
                );
                from = span.to;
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
            rise_until(hull.to, 0);
            Some(track)
        })
    }
}
