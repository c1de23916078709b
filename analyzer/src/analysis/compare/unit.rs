//! The unit of a metric, which its key's suffix gives, and the parsing of values with units.

use anyhow::{Context, Result, ensure};
use tachograph_schema::quantity;

use super::key::MetricKey;
use super::runs::ComparedRun;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricUnit {
    Seconds,
    Bytes,
    BytesPerSecond,
    PerSecond,
    Hertz,
    Celsius,
    Percent,
    Fraction,
    Joules,
    Watts,
    Volts,
    Amperes,
    Unitless,
}

use MetricUnit::*;

impl MetricUnit {
    /// Finds the unit of a key. A sensor's key has no suffix, so its unit comes from the runs.
    pub fn of<'a>(key: &MetricKey, runs: impl IntoIterator<Item = &'a ComparedRun>) -> MetricUnit {
        let stated = runs.into_iter().find_map(|run| run.sensor_unit(key));
        let words: Vec<&str> = stated.unwrap_or(key.field()).rsplit('_').collect();
        match words[..] {
            _ if key.is_wait_reason() => Seconds,
            ["s", "per", "bytes", ..] => BytesPerSecond,
            ["s", "per", ..] => PerSecond,
            ["s", ..] => Seconds,
            ["bytes", ..] => Bytes,
            ["hz", ..] => Hertz,
            ["c", ..] => Celsius,
            ["pct", ..] => Percent,
            ["fraction", ..] => Fraction,
            ["j", ..] => Joules,
            ["w", ..] => Watts,
            ["v", ..] => Volts,
            ["a", ..] => Amperes,
            _ => Unitless,
        }
    }

    /// Parses a value and converts it to this unit. A bare number is already in this unit.
    pub fn parse(self, text: &str) -> Result<f64> {
        let (number, unit) = split_number_and_unit(text)?;
        let scale = if unit.is_empty() { Some(1.0) } else { self.scale(&unit) };
        let expected = || format!("{} does not fit this key, which {}", text.trim(), self.hint());
        // A duration can also have several parts, as in `1h30m`.
        let duration = || quantity::parse_seconds(text).filter(|_| self == Seconds);
        let amount = scale.map(|scale| number * scale).or_else(duration).with_context(expected)?;
        ensure!(amount.is_finite(), "{} is too large", text.trim());
        Ok(amount)
    }

    fn scale(self, unit: &str) -> Option<f64> {
        Some(match (self, unit) {
            (Seconds, _) => quantity::seconds_per_unit(unit)?,
            (Bytes, _) => quantity::bytes_per_unit(unit)?,
            (Joules, "mj") | (Watts, "mw") | (Volts, "mv") | (Amperes, "ma") => 1e-3,
            (Joules, "j") | (Watts, "w") | (Volts, "v") | (Amperes, "a") => 1.0,
            (Hertz, "hz") | (Celsius, "c" | "°c") | (Percent, "%") => 1.0,
            (Hertz, "khz") | (Joules, "kj") => 1e3,
            (Hertz, "mhz") => 1e6,
            (Hertz, "ghz") => 1e9,
            (Fraction, "%") => 0.01,
            (PerSecond, _) => 1.0 / Seconds.scale(unit.strip_prefix('/')?)?,
            (BytesPerSecond, _) => {
                let (size, time) = unit.split_once('/').unwrap_or((unit, "s"));
                Bytes.scale(size)? / Seconds.scale(time)?
            }
            _ => return None,
        })
    }

    fn hint(self) -> &'static str {
        match self {
            Seconds => "is a time, such as 2s or 150ms",
            Bytes => "is a size, such as 300MiB or 2GB",
            BytesPerSecond => "is a rate, such as 10KiB/s or 5MiB/h",
            PerSecond => "is a rate, such as 20/s",
            Hertz => "is a frequency, such as 800MHz",
            Celsius => "is a temperature, such as 75C",
            Percent => "is a percentage, such as 80%",
            Fraction => "is a fraction, such as 0.25 or 25%",
            Joules => "is an energy, such as 5J or 20mJ",
            Watts => "is a power, such as 5W or 800mW",
            Volts => "is a voltage, such as 5V or 850mV",
            Amperes => "is a current, such as 2A or 500mA",
            Unitless => "is a number without a unit",
        }
    }
}

/// Splits text into a finite number and its unit, which is made lower case and has no spaces.
pub fn split_number_and_unit(text: &str) -> Result<(f64, String)> {
    let text = text.trim();
    ensure!(
        !text.contains(','),
        "a comma in {text} is ambiguous: use a decimal point and no thousands separator"
    );
    let (number, unit) = quantity::split_number(text)
        .with_context(|| format!("expected a number, and found \"{text}\""))?;
    Ok((number, unit.split_whitespace().collect::<String>().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(key: &str, text: &str) -> Option<f64> {
        MetricUnit::of(&key.parse().unwrap(), []).parse(text).ok()
    }

    #[test]
    fn values_are_converted_to_the_unit_of_the_key() {
        for (key, text, amount) in [
            ("peak_rss_bytes", "300MiB", 314_572_800.0),
            ("peak_rss_bytes", " 300 mib ", 314_572_800.0),
            ("peak_rss_bytes", "1.5GB", 1.5e9),
            ("peak_rss_bytes", "1_000", 1000.0),
            ("total_s", "250MS", 0.25),
            ("total_s", "2m", 120.0),
            ("total_s", "1m30s", 90.0),
            ("total_s", "1e-3", 0.001),
            ("growth_bytes_per_s", "-60 KiB/min", -1024.0),
            ("per_s", "20/s", 20.0),
            ("min_hz", "1.5ghz", 1.5e9),
            ("peak_c", "75 °C", 75.0),
            ("mean_pct", "80%", 80.0),
            ("idle_fraction", "25%", 0.25),
        ] {
            assert_eq!(parse(key, text), Some(amount), "{key}={text}");
        }
    }

    #[test]
    fn wrong_units_and_malformed_numbers_are_rejected() {
        for (key, text) in [("peak_rss_bytes", "2s"), ("total_s", "10%"), ("per_s", "2s")] {
            assert_eq!(parse(key, text), None, "{key}={text}");
        }
        for text in ["", "nan", "inf", "1e999", "1e308h", "1,5s", "1 000", "s", "1.2.3"] {
            assert_eq!(parse("total_s", text), None, "{text}");
        }
    }
}
