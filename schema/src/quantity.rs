//! Durations and sizes as people type them: `90`, `250ms`, `1h30m`, `16MiB`.
//!
//! Units ignore case, so `m` is minutes in a duration and mebibytes in a size. Each caller checks
//! the range that it allows and words its own error.

/// Parses a duration into seconds. A number without a unit is in seconds already, and several
/// numbers with units add up, as in `1h30m`.
pub fn parse_seconds(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let (first, mut rest) = split_number(&text)?;
    if rest.is_empty() {
        return Some(first);
    }
    let starts_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut number, mut seconds) = (first.abs(), 0.0);
    loop {
        let (unit, next_term) = rest.split_at(rest.find(starts_number).unwrap_or(rest.len()));
        seconds += number * seconds_per_unit(unit.trim_end())?;
        if next_term.is_empty() {
            return Some(seconds.copysign(first)).filter(|seconds| seconds.is_finite());
        }
        (number, rest) = split_number(next_term)?;
    }
}

/// Parses a size into bytes. A number without a unit is in bytes already.
pub fn parse_bytes(text: &str) -> Option<f64> {
    let (number, unit) = split_number(text)?;
    let scale = if unit.is_empty() { 1.0 } else { bytes_per_unit(&unit.to_ascii_lowercase())? };
    Some(number * scale).filter(|bytes| bytes.is_finite())
}

/// Splits text into the finite number at its start and the trimmed rest. The number may have a
/// sign, an exponent, and underscores between its digits.
pub fn split_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let is_numeric =
        |byte: &u8| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'_' | b'e' | b'E');
    let (number, rest) = text.split_at(text.bytes().take_while(is_numeric).count());
    let number: f64 = number.replace('_', "").parse().ok()?;
    number.is_finite().then_some((number, rest.trim_start()))
}

/// The length in seconds of a unit of time, which must be in lower case.
pub fn seconds_per_unit(unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" => 1e-9,
        // The micro sign and the Greek letter look the same.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
        "ms" => 1e-3,
        "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    })
}

/// The size in bytes of a unit, which must be in lower case. `kb` is 1000 bytes, while `k`, `ki`
/// and `kib` are 1024.
pub fn bytes_per_unit(unit: &str) -> Option<f64> {
    let (prefix, suffix) = unit.split_at_checked(1)?;
    let power = match prefix {
        "b" if suffix.is_empty() => 0,
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    let base: u64 = match suffix {
        "b" => 1000,
        "" | "i" | "ib" => 1024,
        _ => return None,
    };
    Some(base.pow(power) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_seconds_unless_they_have_units() {
        for (text, seconds) in [
            ("90", 90.0),
            ("1e-3", 0.001),
            ("1_000", 1000.0),
            ("250MS", 0.25),
            (" 2 M ", 120.0),
            ("0.5d", 43_200.0),
            ("1h30m", 5400.0),
            ("1h 30 min 1.5s", 5401.5),
            ("-1m30s", -90.0),
        ] {
            assert_eq!(parse_seconds(text), Some(seconds), "{text}");
        }
    }

    #[test]
    fn malformed_and_ambiguous_durations_are_rejected() {
        for text in [
            "",
            "s",
            "nan",
            "inf",
            "1e999",
            "1e308h",
            "1,5s",
            "1 000",
            "1.2.3",
            "1h30",
            "1h-30m",
            "2 weeks",
            "14:30:00",
            "2026-03-01",
        ] {
            assert_eq!(parse_seconds(text), None, "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_only_with_a_plain_b() {
        for (text, bytes) in [
            ("512", 512.0),
            ("7B", 7.0),
            ("1.5KiB", 1536.0),
            ("10M", 10_485_760.0),
            (" 10 mb ", 1e7),
            ("1Gi", 1_073_741_824.0),
            ("2TB", 2e12),
        ] {
            assert_eq!(parse_bytes(text), Some(bytes), "{text}");
        }
        for text in ["", "MiB", "1bb", "1kbit", "2s", "1µ", "1M1k", "1e308T"] {
            assert_eq!(parse_bytes(text), None, "{text}");
        }
    }
}
