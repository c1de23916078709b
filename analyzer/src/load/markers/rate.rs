//! Converts counts to rates over time, for charts.
//!
//! A count reports finished work, so each increment is spread over the time since the previous one.
//! The first is spread from the latest start of a phase, or else from the start of the capture.
//! Work continues across the times given to `--from` and `--to`, so rates are computed from the
//! increments on both sides of those times, and then clipped to the window.

use tachograph_schema::SeriesKind;

use super::Markers;
use super::count::{CountRate, Increment, is_in_window};
use crate::format::units::Unit;
use crate::load::stats::{Interval, TrackStats};
use crate::load::track::Track;
use crate::load::window::{Micros, Span, Window, seconds};

/// Increments that are closer together than this are merged. Their separate rates would be only
/// jitter.
const MIN_RATE_SPAN: Micros = 250_000;

impl Markers {
    /// A counter track for each count that rose, with the count's name.
    pub fn rates(&self, window: &Window) -> impl Iterator<Item = Track> {
        self.counts.iter().filter_map(|(name, count)| {
            let mut track = Track::new(name, Unit::Count, SeriesKind::Counter);
            for rate in &count.rates {
                let covered = window.overlap(rate.span);
                if let Some(span) = rate.span.intersect(window.bounds()).filter(|_| covered > 0) {
                    track.push(Interval { span, stats: TrackStats::constant(rate.per_s, covered) });
                }
            }
            (count.span().is_some() || track.total() > Some(0.0)).then_some(track)
        })
    }
}

/// What the rates of all counts in a capture depend on.
pub(super) struct RateContext<'a> {
    /// The window, extended past the times at which it was clipped.
    pub window: Window,
    /// The end of the run.
    pub end: Micros,
    /// When each run of each phase began, in order.
    pub phase_starts: Vec<Micros>,
    /// Each time after which markers were lost, in order.
    pub loss_times: &'a [Micros],
    /// Whether the program started with the recording.
    pub is_launched: bool,
}

impl RateContext<'_> {
    /// `increments` are all those in the capture, in order, and `restated` is the total before
    /// them.
    pub fn rates(&self, increments: &[Increment], restated: u64) -> Vec<CountRate> {
        let bounds = self.window.bounds();
        let inside =
            increments.iter().filter(|&&(time, _)| is_in_window(time, &self.window, self.end));
        let mut inside = inside.map(|&(time, amount)| (time.min(self.end), amount)).peekable();
        let Some(&(first, _)) = inside.peek() else { return Vec::new() };
        let last = inside.clone().next_back().map_or(first, |(time, _)| time);
        let started = &self.phase_starts[..self.phase_starts.partition_point(|&it| it < first)];
        let start = started.last().map_or(bounds.from, |&start| start.max(bounds.from));

        let mut rates = Vec::new();
        let (mut since, mut amount) = (start, 0_u64);
        for (time, increment) in inside {
            amount = amount.saturating_add(increment);
            if time - since >= MIN_RATE_SPAN && last - time >= MIN_RATE_SPAN {
                rates.push(self.rate(Span::new(since, time), std::mem::take(&mut amount)));
                since = time;
            }
        }
        let finish = last.max(since + MIN_RATE_SPAN).min(bounds.to);
        rates.push(self.rate(Span::new(since, finish), amount));

        if start == bounds.from {
            let previous =
                increments[..increments.partition_point(|&(time, _)| time <= start)].last();
            let was_running = restated > 0 || (!self.is_launched && started.is_empty());
            if previous.is_some() || was_running {
                self.limit_first_rate(&mut rates, previous.map(|&(time, _)| start - time));
            }
        }
        rates.insert(0, self.rate(Span::new(bounds.from, start), 0));
        rates.extend(
            (bounds.to - last >= MIN_RATE_SPAN).then(|| self.rate(Span::new(finish, bounds.to), 0)),
        );
        rates.retain(|rate| !self.has_loss(rate.span));
        rates
    }

    fn rate(&self, span: Span, amount: u64) -> CountRate {
        let length = self.window.overlap(span);
        CountRate { span, per_s: if length > 0 { amount as f64 / seconds(length) } else { 0.0 } }
    }

    /// If a capture or a phase starts in the middle of the work, part of the first increment was
    /// done earlier. The first rate is then lowered to the second, but no further than the time
    /// since the previous increment allows. `lead` is how long before the start that increment
    /// came, if that is known.
    fn limit_first_rate(&self, rates: &mut [CountRate], lead: Option<Micros>) {
        let [first, second, ..] = rates else { return };
        let length = self.window.overlap(first.span).max(1) as f64;
        let lowest = match lead {
            // After a pause, the work did begin at the start.
            Some(lead) if lead > first.span.length() => return,
            Some(lead) => first.per_s * length / (length + lead as f64),
            None => 0.0,
        };
        first.per_s = first.per_s.min(second.per_s).max(lowest);
    }

    /// Where markers were lost, the rate is unknown rather than low.
    fn has_loss(&self, span: Span) -> bool {
        let next = self.loss_times.partition_point(|&time| time < span.from);
        self.loss_times.get(next).is_some_and(|&time| time < span.to)
    }
}
