//! Times on the command line.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::load::{Anchor, Capture, Micros, micros};

/// A time as the user gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    SinceStart(Micros),
    Date(Timestamp),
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
        match bare.or_else(with_unit) {
            Some(seconds) if seconds < 0.0 => Err("times count up from the start".to_owned()),
            Some(seconds) => Ok(Moment::SinceStart(micros(seconds))),
            None => (text.parse().ok().or_else(|| local().map(|date| date.timestamp())))
                .map(Moment::Date)
                .ok_or_else(|| "give seconds (90, 1.5m) or a date (2026-03-01T14:30)".to_owned()),
        }
    }

    /// As time since the start of this recording.
    pub fn resolve(self, capture: &Capture) -> Result<Micros> {
        match self {
            Moment::SinceStart(time) => Ok(time),
            Moment::Date(date) => Anchor::time_of(&capture.anchors()?, date.as_microsecond())
                .with_context(|| format!("{} has no dates: give seconds instead", capture.name)),
        }
    }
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
