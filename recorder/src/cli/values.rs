//! Parsers for the values of options, with the range that the recorder accepts for each.

use tachograph_schema::quantity;

use crate::sink::RotationLimit;

/// This is far beyond any real time in microseconds or size in bytes, and sums of it cannot
/// overflow.
const MAX_VALUE: f64 = 1e17;

/// Parses a time of at least a millisecond into microseconds.
pub fn time_us(text: &str) -> Result<i64, String> {
    match quantity::parse_seconds(text).map(|seconds| (seconds * 1e6).round()) {
        None => Err("expected seconds, or a time such as 100ms, 2m or 1h".into()),
        Some(..1000.0) => Err("the shortest time is 1ms".into()),
        Some(MAX_VALUE..) => Err("the time is too long".into()),
        Some(us) => Ok(us as i64),
    }
}

pub fn size_bytes(text: &str) -> Result<u64, String> {
    match quantity::parse_bytes(text).map(f64::round) {
        None => Err("expected a size such as 500kB, 16MiB or 1GiB".into()),
        Some(..1000.0) => Err("the smallest size is 1kB".into()),
        Some(MAX_VALUE..) => Err("the size is too large".into()),
        Some(bytes) => Ok(bytes as u64),
    }
}

/// Parses a size or a time. `10` is seconds, `10m` is minutes and `10M` is mebibytes.
pub fn rotation_limit(text: &str) -> Result<RotationLimit, String> {
    let text = text.trim();
    if text.ends_with(['b', 'B', 'k', 'K', 'M', 'g', 'G', 't', 'T', 'i', 'I']) {
        return size_bytes(text).map(RotationLimit::Bytes);
    }
    time_us(text)
        .map(RotationLimit::Micros)
        .map_err(|why| format!("{why}; a size needs a unit, as in 16MiB"))
}

pub fn millicelsius(text: &str) -> Result<i64, String> {
    let celsius = quantity::split_number(text)
        .filter(|(_, unit)| matches!(*unit, "" | "c" | "C" | "°c" | "°C"));
    match celsius.map(|(degrees, _)| (degrees * 1e3).round()) {
        Some(millicelsius @ -100e3..=200e3) => Ok(millicelsius as i64),
        _ => Err("expected degrees Celsius, such as 45".into()),
    }
}

pub fn rate_hz(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(hz @ 1..=10_000) => Ok(hz),
        _ => Err("expected a whole number of samples per second, from 1 to 10000".into()),
    }
}

pub fn tag(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_unless_they_have_a_unit() {
        let times = ["0.1", "1ms", " 2 M ", "1.5h", "7d"].map(|text| time_us(text).unwrap());
        assert_eq!(times, [100_000, 1000, 120_000_000, 5_400_000_000, 604_800_000_000]);
        assert_eq!(time_us("1m30s"), Ok(90_000_000));
        for bad in ["", "0", "-1", "0.5ms", "nan", "inf", "1e999", "1,5", "2 weeks", "1m30"] {
            assert!(time_us(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn rotation_tells_minutes_from_mebibytes() {
        assert_eq!(rotation_limit("10m"), Ok(RotationLimit::Micros(600_000_000)));
        assert_eq!(rotation_limit("10"), Ok(RotationLimit::Micros(10_000_000)));
        assert_eq!(rotation_limit("10M"), Ok(RotationLimit::Bytes(10_485_760)));
        assert_eq!(rotation_limit("10mb"), Ok(RotationLimit::Bytes(10_000_000)));
        assert_eq!(rotation_limit("1.5KiB"), Ok(RotationLimit::Bytes(1536)));
    }

    #[test]
    fn temperatures_may_name_their_unit() {
        assert_eq!(["45", "45.5C", "45 °C"].map(millicelsius), [45_000, 45_500, 45_000].map(Ok));
        assert!(millicelsius("45000").is_err());
    }
}
