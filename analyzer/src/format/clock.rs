//! Formats moments: as a time of day in this machine's time zone, or as the time since the start.
//! `--from`, `--to` and `--at` accept both forms.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Formats Unix microseconds as in `14:30:05`.
pub fn time_of_day(unix_us: i64) -> Option<String> {
    local(unix_us, "%T")
}

/// Formats Unix microseconds as in `2026-03-01`.
pub fn date(unix_us: i64) -> Option<String> {
    local(unix_us, "%F")
}

/// Formats Unix microseconds as in `Mar 1 14:30`.
pub fn day_and_time(unix_us: i64) -> Option<String> {
    local(unix_us, "%b %-d %R")
}

/// The abbreviation of the time zone that [`time_of_day`] uses at that time, such as `CET`.
pub fn time_zone(unix_us: i64) -> Option<String> {
    local(unix_us, "%Z")
}

/// Formats Unix microseconds as a date and time in UTC, to the second.
pub fn utc_date(unix_us: i64) -> Option<String> {
    Some(Timestamp::from_second(unix_us.div_euclid(1_000_000)).ok()?.to_string())
}

fn local(unix_us: i64, format: &str) -> Option<String> {
    let time = Timestamp::from_microsecond(unix_us).ok()?.to_zoned(TimeZone::system());
    Some(time.strftime(format).to_string())
}

/// Formats the time since the start to the second, as in `45s`, `2m05s` or `13h02m05s`.
pub fn elapsed(seconds: f64) -> String {
    let whole = seconds as u64;
    match (whole / 3600, whole / 60 % 60, whole % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes:02}m{seconds:02}s"),
    }
}

/// Like [`elapsed`], but rounded to this many decimals, as in `2m05.25s`.
pub fn elapsed_to(seconds: f64, decimals: usize) -> String {
    let rounded = format!("{seconds:.decimals$}");
    let (whole, fraction) = rounded.split_at(rounded.find('.').unwrap_or(rounded.len()));
    elapsed(whole.parse().unwrap_or(0.0)).replace('s', &format!("{fraction}s"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elapsed_time_keeps_its_seconds_however_long_it_is() {
        assert_eq!([0.0, 59.9, 125.0, 90_061.0].map(elapsed), ["0s", "59s", "2m05s", "25h01m01s"]);
        assert_eq!([elapsed_to(125.25, 2), elapsed_to(59.96, 1)], ["2m05.25s", "1m00.0s"]);
    }
}
