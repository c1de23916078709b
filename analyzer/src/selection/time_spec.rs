//! The times that `--from`, `--to` and `--at` accept, and their positions in a recording.

use std::fmt;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};
use tachograph_schema::quantity;

use crate::load::{Capture, ClockAnchor, Micros, Span, micros};

const SECOND: Micros = 1_000_000;
const DAY: Micros = 86_400 * SECOND;

/// A point in time as the user specified it, before it is resolved against a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeSpec {
    SinceStart(Micros),
    /// This long before the end of the recording, which is written with a minus sign.
    BeforeEnd(Micros),
    Date(Timestamp),
    ClockTime(ClockTime),
    /// A clock time that is an offset from the start only if it cannot be a time of day.
    TimeOfDay(ClockTime),
}

/// A time such as `15:19:17`. It is an offset from the start if the recording covers that offset,
/// and otherwise a time of day. The value is the time since 00:00:00, which is less than a day.
#[derive(Clone, Copy, PartialEq)]
pub struct ClockTime(Micros);

/// `batch` fingerprints its options in this form, and the meaning depends on the time zone.
impl fmt::Debug for ClockTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {:?}", self.0, TimeZone::system())
    }
}

impl ClockTime {
    /// Returns the recording time at which the wall clock showed this time on `day`.
    fn on(self, day: civil::Date, anchors: &[ClockAnchor]) -> Option<Micros> {
        let time = civil::Time::midnight().wrapping_add(SignedDuration::from_micros(self.0));
        let date = day.to_datetime(time).to_zoned(TimeZone::system()).ok()?;
        ClockAnchor::time_of(anchors, date.timestamp().as_microsecond())
    }
}

impl TimeSpec {
    pub fn parse(text: &str) -> Result<TimeSpec, String> {
        let text = text.trim();
        if let Some(rest) = text.strip_prefix('-') {
            return (parse_duration(rest).filter(|seconds| seconds.is_sign_positive()))
                .map(|seconds| TimeSpec::BeforeEnd(micros(seconds)))
                .ok_or_else(|| "give a duration before the end, such as -30s or -5m".to_owned());
        }
        let local = || text.parse::<civil::DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
        let is_clock = text.contains(':') && !text.contains(char::is_alphabetic);
        match parse_duration(text) {
            Some(seconds) if seconds < 0.0 => {
                Err("write a time before the end with a minus sign, as in -30s".to_owned())
            }
            Some(seconds) if is_clock && micros(seconds) < DAY => {
                Ok(TimeSpec::ClockTime(ClockTime(micros(seconds))))
            }
            Some(seconds) => Ok(TimeSpec::SinceStart(micros(seconds))),
            None => (text.parse().ok().or_else(|| local().map(|date| date.timestamp())))
                .map(TimeSpec::Date)
                .ok_or_else(|| {
                    "give seconds (90, 1.5m), a time before the end (-30s), a time of day (14:30:00) \
                     or a date (2026-03-01T14:30)"
                        .to_owned()
                }),
        }
    }

    /// Converts this to the time since the start of the recording.
    pub fn resolve(self, capture: &Capture) -> Result<Micros> {
        Ok(resolve_range(Some(self), None, capture)?.from)
    }

    /// Makes a clock time mean a time of day wherever the recording includes that time. `top` and
    /// `view` use this, because they show times of day.
    pub fn preferring_time_of_day(self) -> Self {
        self.clock().map_or(self, TimeSpec::TimeOfDay)
    }

    /// Like [`resolve`](Self::resolve), but always treats a clock time as an offset.
    fn as_offset(self, capture: &Capture) -> Result<Micros> {
        match self {
            TimeSpec::SinceStart(time) => Ok(time),
            TimeSpec::ClockTime(clock) | TimeSpec::TimeOfDay(clock) => Ok(clock.0),
            TimeSpec::BeforeEnd(time) => Ok(capture.span.to.saturating_sub(time)),
            TimeSpec::Date(date) => {
                ClockAnchor::time_of(&capture.anchors()?, date.as_microsecond())
                    .with_context(|| format!("{} has no dates: give seconds instead", capture.name))
            }
        }
    }

    pub(super) fn clock(self) -> Option<ClockTime> {
        match self {
            TimeSpec::ClockTime(clock) | TimeSpec::TimeOfDay(clock) => Some(clock),
            _ => None,
        }
    }
}

fn parse_duration(text: &str) -> Option<f64> {
    // jiff adds clock times, ISO 8601 durations and units that are spelled out.
    let by_jiff = || Some(text.to_lowercase().parse::<SignedDuration>().ok()?.as_secs_f64());
    quantity::parse_seconds(text).or_else(by_jiff)
}

/// Rejects a range that would be backwards in any recording.
pub fn ensure_in_order(from: Option<TimeSpec>, to: Option<TimeSpec>) -> Result<()> {
    let is_backwards = match (from, to) {
        (Some(TimeSpec::SinceStart(from)), Some(TimeSpec::SinceStart(to))) => from > to,
        (Some(TimeSpec::BeforeEnd(from)), Some(TimeSpec::BeforeEnd(to))) => from < to,
        (Some(TimeSpec::Date(from)), Some(TimeSpec::Date(to))) => from > to,
        // Times of day may span midnight, but a range of over 12 hours is probably a mistake.
        (Some(TimeSpec::ClockTime(ClockTime(from))), Some(TimeSpec::ClockTime(ClockTime(to)))) => {
            from > to && DAY - (from - to) > DAY / 2
        }
        _ => false,
    };
    ensure!(!is_backwards, "--from is later than --to");
    Ok(())
}

/// Converts `--from` and `--to` to times since the start. The result may lie outside the recording.
/// Two clock times are interpreted alike: both as offsets, or both as times of day.
pub fn resolve_range(
    from: Option<TimeSpec>,
    to: Option<TimeSpec>,
    capture: &Capture,
) -> Result<Span> {
    let offset = |spec: Option<TimeSpec>| spec.map(|it| it.as_offset(capture)).transpose();
    let offsets =
        Span { from: offset(from)?.unwrap_or(Micros::MIN), to: offset(to)?.unwrap_or(Micros::MAX) };
    let clocks = [from, to].map(|spec| spec?.clock());
    let fits_as_offset =
        |spec: &TimeSpec| matches!(spec, TimeSpec::ClockTime(it) if capture.span.contains(it.0));
    let any_fits = [from, to].iter().flatten().any(fits_as_offset);
    if clocks == [None, None] || (any_fits && offsets.from <= offsets.to) {
        return Ok(offsets);
    }
    Ok(as_times_of_day(clocks, offsets, capture.span, &capture.anchors()?).unwrap_or(offsets))
}

/// Places the range on the latest day on which it falls within `covered`. An end that is not a clock
/// time keeps its value from `offsets`.
fn as_times_of_day(
    [from, to]: [Option<ClockTime>; 2],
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

/// Describes the local dates and times that a recording covers.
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
        for (text, us) in [
            ("1.5", 1_500_000),
            ("100ms", 100_000),
            ("1.5M", 90_000_000),
            ("0.5d", 43_200_000_000),
            ("1e-1 d", 8_640_000_000),
            ("1h30m", 5_400_000_000),
            ("2 Hours", 7_200_000_000),
            ("1h, 30m", 5_400_000_000),
            ("PT1M", 60_000_000),
            ("25:00:00", 90_000_000_000),
        ] {
            assert_eq!(TimeSpec::parse(text), Ok(TimeSpec::SinceStart(us)), "{text}");
        }
        let date = Timestamp::from_second(86_400 - 3_600).unwrap();
        assert_eq!(TimeSpec::parse("1970-01-02 00:00+01:00"), Ok(TimeSpec::Date(date)));
        for text in ["-", "--1", "-1m ago", "-2026-03-01", "1m ago", "nan", "-nan", "soon", ""] {
            assert!(TimeSpec::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_minus_sign_counts_back_from_the_end() {
        for (text, seconds) in [("-30", 30), ("-0", 0), ("-1h30m", 5400), ("-00:02:05", 125)] {
            assert_eq!(TimeSpec::parse(text), Ok(TimeSpec::BeforeEnd(seconds * SECOND)), "{text}");
        }
    }
}
