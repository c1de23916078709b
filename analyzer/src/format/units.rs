//! Formats quantities with about three significant digits and a suitable unit.

use std::sync::Arc;

use serde::{Serialize, Serializer};

/// The unit of a loaded value. A quantity always has the same unit, however a capture stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Seconds,
    Bytes,
    Hertz,
    Celsius,
    Percent,
    Watts,
    Volts,
    Amperes,
    Count,
    /// A unit that this release does not know. Its values are not converted.
    Other(Arc<str>),
}

impl Serialize for Unit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl Unit {
    /// Returns the unit's name in JSON values and in column names.
    pub fn key(&self) -> &str {
        match self {
            Unit::Seconds => "s",
            Unit::Bytes => "bytes",
            Unit::Hertz => "hz",
            Unit::Celsius => "c",
            Unit::Percent => "pct",
            Unit::Watts => "w",
            Unit::Volts => "v",
            Unit::Amperes => "a",
            Unit::Count => "count",
            Unit::Other(name) => name,
        }
    }
}

/// The placeholder for an unknown value.
pub const UNKNOWN: &str = "-";

pub fn quantity(value: f64, unit: &Unit) -> String {
    match unit {
        Unit::Seconds => seconds(value),
        Unit::Bytes => bytes(value),
        Unit::Hertz => hertz(value),
        Unit::Celsius => celsius(value),
        Unit::Percent => percent(value),
        _ if value.fract() == 0.0 => format!("{value} {}", symbol(unit)).trim_end().to_owned(),
        _ => format!("{} {}", three_digits(value), symbol(unit)).trim_end().to_owned(),
    }
}

pub fn symbol(unit: &Unit) -> &str {
    match unit {
        Unit::Seconds => "s",
        Unit::Bytes => "B",
        Unit::Hertz => "Hz",
        Unit::Celsius => "°C",
        Unit::Percent => "%",
        Unit::Watts => "W",
        Unit::Volts => "V",
        Unit::Amperes => "A",
        Unit::Count => "",
        Unit::Other(name) => name,
    }
}

pub fn celsius(degrees: f64) -> String {
    format!("{degrees:.1} °C")
}

pub fn bytes(mut value: f64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let mut unit = 0;
    while value.abs() >= 1024.0 && unit + 1 < UNITS.len() {
        value /= 1024.0;
        unit += 1;
    }
    let number = if unit == 0 { format!("{value:.0}") } else { three_digits(value) };
    format!("{number} {}", UNITS[unit])
}

/// Formats an integer like [`bytes`].
pub fn size(size: u64) -> String {
    bytes(size as f64)
}

/// Converts bytes to MiB, for the legacy formats.
pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn hertz(hertz: f64) -> String {
    if hertz >= 1e6 { format!("{:.0} MHz", hertz / 1e6) } else { format!("{hertz:.0} Hz") }
}

pub fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as i64;
    match seconds.abs() {
        0.0 => "0 s".to_owned(),
        size if size < 0.0009995 => format!("{:.0} µs", seconds * 1e6),
        size if size < 0.9995 => format!("{} ms", three_digits(seconds * 1e3)),
        size if size < 600.0 => format!("{} s", three_digits(seconds)),
        size if size < 3599.5 => format!("{} min {} s", whole / 60, whole.unsigned_abs() % 60),
        _ => format!("{} h {} min", whole / 3600, whole.unsigned_abs() % 3600 / 60),
    }
}

pub fn percent(percent: f64) -> String {
    if percent != 0.0 && percent.abs() < 9.95 {
        format!("{percent:.1}%")
    } else {
        format!("{percent:.0}%")
    }
}

/// Formats an integer with thousands separators.
pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// Formats a number with up to two decimals, so that it has three digits where possible.
pub fn three_digits(value: f64) -> String {
    match value.abs() {
        size if size < 9.995 => format!("{value:.2}"),
        size if size < 99.95 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// Returns a signal's name on Linux, where captures are recorded.
pub fn signal(number: i64) -> String {
    const NAMES: [&str; 15] = [
        "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
        "PIPE", "ALRM", "TERM",
    ];
    let name = usize::try_from(number).ok().and_then(|number| NAMES.get(number.checked_sub(1)?));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

/// Formats a count with its singular or plural noun, as in "1 sample" and "2 samples".
pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", count(number as u64), if number == 1 { one } else { many })
}

/// Formats a value with `show`, or returns the placeholder if the value is unknown.
pub fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_get_a_suitable_unit() {
        assert_eq!([0.0, 1536.0, -3145728.0].map(bytes), ["0 B", "1.50 KiB", "-3.00 MiB"]);
        assert_eq!(
            [0.00002, 0.05, 0.9999, 14.51, 754.0, 86400.0].map(seconds),
            ["20 µs", "50.0 ms", "1.00 s", "14.5 s", "12 min 34 s", "24 h 0 min"]
        );
        assert_eq!(seconds(-1e30), "-2562047788015215 h 30 min", "it stops at -2^63 s");
        assert_eq!([0.0, 0.26, 199.6].map(percent), ["0%", "0.3%", "200%"]);
        assert_eq!([999, 1000, 1234567].map(count), ["999", "1,000", "1,234,567"]);
    }
}
