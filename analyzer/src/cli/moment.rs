//! Times on the command line.

use std::fmt;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::load::{Capture, ClockAnchor, Micros, Span, micros};

const SECOND: Micros = 1_000_000;
const DAY: Micros = 86_400 * SECOND;

/// A time as the user gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    SinceStart(Micros),
    Date(Timestamp),
    Clock(Clock),
}

/// A time such as `15:19:17`. It counts from the start of a recording where that fits, and is
/// otherwise a time of day. This holds the time since 00:00:00, which is less than a day.
#[derive(Clone, Copy, PartialEq)]
pub struct Clock(Micros);

/// `batch` fingerprints its options in this form, and the meaning depends on the time zone.
impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {:?}", self.0, TimeZone::system())
    }
}

impl Clock {
    /// When the recording's wall clock showed this time on that day.
    fn on(self, day: civil::Date, anchors: &[ClockAnchor]) -> Option<Micros> {
        let time = civil::Time::midnight().wrapping_add(SignedDuration::from_micros(self.0));
        let date = day.to_datetime(time).to_zoned(TimeZone::system()).ok()?;
        ClockAnchor::time_of(anchors, date.timestamp().as_microsecond())
    }
}

impl Moment {
    pub fn parse(text: &str) -> Result<Moment, String> {
        let text = text.trim();
        let bare = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite());
        let with_unit = || {
            let text = text.to_lowercase();
            // jiff refuses days, since those of a calendar differ in length.
            let days = text.strip_suffix('d').and_then(|days| days.trim().parse::<f64>().ok());
            let days = days.filter(|days| days.is_finite()).map(|days| days * 86_400.0);
            days.or_else(|| text.parse::<SignedDuration>().ok().map(|it| it.as_secs_f64()))
        };
        let local = || text.parse::<civil::DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
        let is_clock = text.contains(':') && !text.contains(char::is_alphabetic);
        match bare.or_else(with_unit) {
            Some(seconds) if seconds < 0.0 => Err("times count up from the start".to_owned()),
            Some(seconds) if is_clock && micros(seconds) < DAY => {
                Ok(Moment::Clock(Clock(micros(seconds))))
            }
            Some(seconds) => Ok(Moment::SinceStart(micros(seconds))),
            None => (text.parse().ok().or_else(|| local().map(|date| date.timestamp())))
                .map(Moment::Date)
                .ok_or_else(|| {
                    "give seconds (90, 1.5m), a time of day (14:30:00) or a date (2026-03-01T14:30)"
                        .to_owned()
                }),
        }
    }

    /// As time since the start of this recording.
    pub fn resolve(self, capture: &Capture) -> Result<Micros> {
        Ok(resolve_range(Some(self), None, capture)?.from)
    }

    /// The same, with a `Clock` counted from the start.
    fn as_offset(self, capture: &Capture) -> Result<Micros> {
        match self {
            Moment::SinceStart(time) | Moment::Clock(Clock(time)) => Ok(time),
            Moment::Date(date) => ClockAnchor::time_of(&capture.anchors()?, date.as_microsecond())
                .with_context(|| format!("{} has no dates: give seconds instead", capture.name)),
        }
    }

    fn clock(self) -> Option<Clock> {
        match self {
            Moment::Clock(clock) => Some(clock),
            _ => None,
        }
    }
}

/// Catches a range that is backwards in every recording.
pub fn ensure_in_order(from: Option<Moment>, to: Option<Moment>) -> Result<()> {
    let is_backwards = match (from, to) {
        (Some(Moment::SinceStart(from)), Some(Moment::SinceStart(to))) => from > to,
        (Some(Moment::Date(from)), Some(Moment::Date(to))) => from > to,
        // Times of day may span midnight, but a range of over half a day is taken for a slip.
        (Some(Moment::Clock(Clock(from))), Some(Moment::Clock(Clock(to)))) => {
            from > to && DAY - (from - to) > DAY / 2
        }
        _ => false,
    };
    ensure!(!is_backwards, "--from is later than --to");
    Ok(())
}

/// `--from` and `--to` as times since the start of a recording, which may lie outside it. If both
/// are clock times, both are read in the same way.
pub fn resolve_range(from: Option<Moment>, to: Option<Moment>, capture: &Capture) -> Result<Span> {
    let offset = |moment: Option<Moment>| moment.map(|it| it.as_offset(capture)).transpose();
    let offsets =
        Span { from: offset(from)?.unwrap_or(Micros::MIN), to: offset(to)?.unwrap_or(Micros::MAX) };
    let clocks = [from, to].map(|moment| moment?.clock());
    let any_fits = clocks.iter().flatten().any(|clock| capture.span.contains(clock.0));
    if clocks == [None, None] || (any_fits && offsets.from <= offsets.to) {
        return Ok(offsets);
    }
    Ok(as_times_of_day(clocks, offsets, capture.span, &capture.anchors()?).unwrap_or(offsets))
}

/// The range on the latest day that puts it in the `covered` time. An end that is no clock time
/// stays as in `offsets`.
fn as_times_of_day(
    [from, to]: [Option<Clock>; 2],
    offsets: Span,
    covered: Span,
    anchors: &[ClockAnchor],
) -> Option<Span> {
    let spans_midnight = from.zip(to).is_some_and(|(from, to)| from.0 > to.0);
    // The summary gives the start to the second, so that time must be accepted.
    let is_covered = |time: Micros| covered.from - SECOND < time && time <= covered.to;
    let on_day = |day: civil::Date| {
        let last_day = if spans_midnight { day.tomorrow().ok()? } else { day };
        let range = Span {
            from: from.map_or(Some(offsets.from), |from| from.on(day, anchors))?,
            to: to.map_or(Some(offsets.to), |to| to.on(last_day, anchors))?,
        };
        let fits = match (from, to) {
            (Some(_), Some(_)) => range.intersect(covered).is_some(),
            (Some(_), None) => is_covered(range.from) && range.from <= range.to,
            (None, _) => is_covered(range.to) && range.from <= range.to,
        };
        fits.then_some(Span { from: range.from.max(covered.from), ..range })
    };
    let last_day = local_time(anchors, covered.to)?.date();
    std::iter::successors(Some(last_day), |day| day.yesterday().ok()).take(3).find_map(on_day)
}

/// The times of day that a recording covers, in words.
pub fn local_times(capture: &Capture) -> Result<Option<String>> {
    let anchors = capture.anchors()?;
    // Dates are counted back from the last anchor, as they are when a time is looked up.
    let last = &anchors[anchors.len().saturating_sub(1)..];
    let [from, to] = [capture.span.from, capture.span.to]
        .map(|time| Some(local_time(last, time)?.strftime("%F %T").to_string()));
    Ok(from.zip(to).map(|(from, to)| format!("{from} to {to} in this machine's time zone")))
}

fn local_time(anchors: &[ClockAnchor], time: Micros) -> Option<civil::DateTime> {
    let date = Timestamp::from_microsecond(ClockAnchor::wall_time(anchors, time)?).ok()?;
    Some(TimeZone::system().to_datetime(date))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_or_have_a_unit_or_are_dates() {
        for (text, us) in
            [("1.5", 1_500_000), ("100ms", 100_000), ("1.5M", 90_000_000), ("0.5d", 43_200_000_000)]
        {
            assert_eq!(Moment::parse(text), Ok(Moment::SinceStart(us)), "{text}");
        }
        let date = Timestamp::from_second(86_400 - 3_600).unwrap();
        assert_eq!(Moment::parse("1970-01-02 00:00+01:00"), Ok(Moment::Date(date)));
        for text in ["-1", "nan", "soon", ""] {
            assert!(Moment::parse(text).is_err(), "{text}");
        }
    }
}
