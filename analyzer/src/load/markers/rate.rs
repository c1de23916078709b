//! Counts as rates over time, for charts.
//!
//! A count reports finished work, so it is spread over the time since the one before. The first
//! is spread from the last start of a phase, or else from the start of the capture. Work goes on
//! across the times given to `--from` and `--to`, so rates are worked out with the counts on both
//! sides of those, and then cut to the window.

use tachograph_schema::SeriesKind;

use super::Markers;
use super::count::{Step, is_in_window};
use crate::load::{Interval, Micros, Span, Track, TrackStats, Unit, Window, seconds};

/// Counts that come faster than this are taken together: one by one, their rate is only jitter.
const LEAST: Micros = 250_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    span: Span,
    per_s: f64,
}

impl Markers {
    /// A counter for each count that rose, named after it.
    pub fn rates(&self, window: &Window) -> impl Iterator<Item = Track> {
        self.counts.iter().filter_map(|(name, count)| {
            let mut track = Track::new(name, Unit::Count, SeriesKind::Counter);
            for rate in &count.rates {
                let covered = window.overlap(rate.span);
                if let Some(span) = rate.span.intersect(window.bounds()).filter(|_| covered > 0) {
                    track.push(
                        Interval { span, stats: TrackStats::constant(rate.per_s, covered) },
                        0,
                    );
                }
            }
            (count.span().is_some() || track.total() > Some(0.0)).then_some(track)
        })
    }
}

/// What the rates of all counts in a capture depend on.
pub(super) struct RateContext<'a> {
    /// The window, continued past the times at which it was cut.
    pub time: Window,
    /// The end of the run.
    pub end: Micros,
    /// When each run of each phase began, in order.
    pub phase_starts: Vec<Micros>,
    /// Each time after which markers were lost, in order.
    pub breaks: &'a [Micros],
    /// Whether the program started with the recording.
    pub is_launched: bool,
}

impl RateContext<'_> {
    /// `steps` are all of the capture's, in order, and `restated` were counted before those.
    pub fn rates(&self, steps: &[Step], restated: u64) -> Vec<Rate> {
        let bounds = self.time.bounds();
        let inside = steps.iter().filter(|&&(time, _)| is_in_window(time, &self.time, self.end));
        let mut inside = inside.map(|&(time, amount)| (time.min(self.end), amount)).peekable();
        let Some(&(first, _)) = inside.peek() else { return Vec::new() };
        let last = inside.clone().next_back().map_or(first, |(time, _)| time);
        let started = &self.phase_starts[..self.phase_starts.partition_point(|&it| it < first)];
        let start = started.last().map_or(bounds.from, |&start| start.max(bounds.from));

        let mut rates = Vec::new();
        let (mut since, mut amount) = (start, 0_u64);
        for (time, more) in inside {
            amount = amount.saturating_add(more);
            if time - since >= LEAST && last - time >= LEAST {
                rates.push(self.rate(Span::new(since, time), std::mem::take(&mut amount)));
                since = time;
            }
        }
        let finish = last.max(since + LEAST).min(bounds.to);
        rates.push(self.rate(Span::new(since, finish), amount));

        if start == bounds.from {
            let previous = steps[..steps.partition_point(|&(time, _)| time <= start)].last();
            let was_running = restated > 0 || (!self.is_launched && started.is_empty());
            if previous.is_some() || was_running {
                self.limit_first(&mut rates, previous.map(|&(time, _)| start - time));
            }
        }
        rates.insert(0, self.rate(Span::new(bounds.from, start), 0));
        rates.extend(
            (bounds.to - last >= LEAST).then(|| self.rate(Span::new(finish, bounds.to), 0)),
        );
        rates.retain(|rate| !self.has_break(rate.span));
        rates
    }

    fn rate(&self, span: Span, amount: u64) -> Rate {
        let length = self.time.overlap(span);
        Rate { span, per_s: if length > 0 { amount as f64 / seconds(length) } else { 0.0 } }
    }

    /// Where a capture or a phase starts in the middle of the work, part of what is counted first
    /// was done before it. The first rate is then lowered to the second, though no further than
    /// the time since the previous count allows. `lead` is that time at the start, if it is known.
    fn limit_first(&self, rates: &mut [Rate], lead: Option<Micros>) {
        let [first, second, ..] = rates else { return };
        let length = self.time.overlap(first.span).max(1) as f64;
        let lowest = match lead {
            // After a pause, the work did begin at the start.
            Some(lead) if lead > first.span.length() => return,
            Some(lead) => first.per_s * length / (length + lead as f64),
            None => 0.0,
        };
        first.per_s = first.per_s.min(second.per_s).max(lowest);
    }

    /// Where markers were lost the rate is not low, but unknown.
    fn has_break(&self, span: Span) -> bool {
        let next = self.breaks.partition_point(|&time| time < span.from);
        self.breaks.get(next).is_some_and(|&time| time < span.to)
    }
}
