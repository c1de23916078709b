//! Quantities as people read them: three figures or so, and a unit.

/// What stands in for a value that is not known.
pub const UNKNOWN: &str = "-";

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

pub fn hertz(hertz: f64) -> String {
    if hertz >= 1e6 { format!("{:.0} MHz", hertz / 1e6) } else { format!("{hertz:.0} Hz") }
}

pub fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as i64;
    match seconds.abs() {
        0.0 => "0 s".to_owned(),
        size if size < 0.0009995 => format!("{:.0} µs", seconds * 1e6),
        size if size < 0.9995 => format!("{} ms", figures(seconds * 1e3)),
        size if size < 600.0 => format!("{} s", figures(seconds)),
        size if size < 3599.5 => format!("{} min {} s", whole / 60, whole.abs() % 60),
        _ => format!("{} h {} min", whole / 3600, whole.abs() % 3600 / 60),
    }
}

pub fn percent(percent: f64) -> String {
    if percent != 0.0 && percent.abs() < 9.95 {
        format!("{percent:.1}%")
    } else {
        format!("{percent:.0}%")
    }
}

/// A whole number with its thousands apart.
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

/// A number to three figures, or to the unit if it has more.
pub fn figures(value: f64) -> String {
    match value.abs() {
        size if size < 9.995 => format!("{value:.2}"),
        size if size < 99.95 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// Shows a value that may be missing.
pub fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let number = if unit == 0 { format!("{value:.0}") } else { figures(value) };
    format!("{number} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_the_unit_that_suits_them() {
        assert_eq!([0.0, 1536.0, -3145728.0].map(bytes), ["0 B", "1.50 KiB", "-3.00 MiB"]);
        assert_eq!(
            [0.00002, 0.05, 0.9999, 14.51, 754.0, 86400.0].map(seconds),
            ["20 µs", "50.0 ms", "1.00 s", "14.5 s", "12 min 34 s", "24 h 0 min"]
        );
        assert_eq!([0.0, 0.26, 199.6].map(percent), ["0%", "0.3%", "200%"]);
        assert_eq!([999, 1000, 1234567].map(count), ["999", "1,000", "1,234,567"]);
    }
}
