//! Times, sizes and tags, as people type them.

/// Far beyond any real time in microseconds or size in bytes, and safe to add up.
const LARGEST: f64 = 1e17;

/// When to start the next file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Every {
    Bytes(u64),
    Micros(i64),
}

/// A time of at least a millisecond, in microseconds.
pub fn time_us(text: &str) -> Result<i64, String> {
    let scale = |unit: &str| match unit {
        "us" => Some(1.0),
        "ms" => Some(1e3),
        "" | "s" => Some(1e6),
        "m" | "min" => Some(60e6),
        "h" => Some(3600e6),
        "d" => Some(86400e6),
        _ => None,
    };
    match scaled(text, scale) {
        None => Err("expected seconds, or a time such as 100ms, 2m or 1h".into()),
        Some(..1000.0) => Err("the shortest time is 1ms".into()),
        Some(LARGEST..) => Err("that is too long".into()),
        Some(us) => Ok(us as i64),
    }
}

pub fn size_bytes(text: &str) -> Result<u64, String> {
    let scale = |unit: &str| match unit {
        "" | "b" => Some(1.0),
        "k" | "kib" => Some(1024.0),
        "m" | "mib" => Some(1024.0 * 1024.0),
        "g" | "gib" => Some(1024.0 * 1024.0 * 1024.0),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        _ => None,
    };
    match scaled(text, scale) {
        None => Err("expected a size such as 500kB, 16MiB or 1GiB".into()),
        Some(..1000.0) => Err("the smallest size is 1kB".into()),
        Some(LARGEST..) => Err("that is too large".into()),
        Some(bytes) => Ok(bytes as u64),
    }
}

/// Where both would fit, `10` is seconds, `10m` is minutes and `10M` is mebibytes.
pub fn every(text: &str) -> Result<Every, String> {
    let text = text.trim();
    if text.ends_with(['b', 'B', 'k', 'K', 'M', 'g', 'G']) {
        return size_bytes(text).map(Every::Bytes);
    }
    time_us(text).map(Every::Micros).map_err(|why| format!("{why}; a size needs a unit, as 16MiB"))
}

pub fn millicelsius(text: &str) -> Result<i64, String> {
    match scaled(text, |unit| matches!(unit, "" | "c" | "°c").then_some(1e3)) {
        Some(millicelsius @ -100e3..=200e3) => Ok(millicelsius as i64),
        _ => Err("expected degrees Celsius, such as 45".into()),
    }
}

pub fn tag(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE".into()),
    }
}

/// A decimal number times the scale of the unit after it, to the nearest whole.
fn scaled(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit() && c != '.');
    Some((number.parse::<f64>().ok()? * scale(text[number.len()..].trim())?).round())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_unless_they_have_a_unit() {
        let times = ["0.1", "1ms", " 2 M ", "1.5h", "7d"].map(|text| time_us(text).unwrap());
        assert_eq!(times, [100_000, 1000, 120_000_000, 5_400_000_000, 604_800_000_000]);
        for bad in ["", "0", "-1", "0.5ms", "nan", "inf", "1e999", "1,5", "2 weeks", "1m30s"] {
            assert!(time_us(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn rotation_tells_minutes_from_mebibytes() {
        assert_eq!(every("10m"), Ok(Every::Micros(600_000_000)));
        assert_eq!(every("10"), Ok(Every::Micros(10_000_000)));
        assert_eq!(every("10M"), Ok(Every::Bytes(10_485_760)));
        assert_eq!(every("10mb"), Ok(Every::Bytes(10_000_000)));
        assert_eq!(every("1.5KiB"), Ok(Every::Bytes(1536)));
    }

    #[test]
    fn temperatures_may_name_their_unit() {
        assert_eq!(["45", "45.5C", "45 °C"].map(millicelsius), [45_000, 45_500, 45_000].map(Ok));
        assert!(millicelsius("45000").is_err());
    }
}
