//! What a figure measures, as its key says, and amounts of that as people type them.

use anyhow::{Context, Result, ensure};

use super::key::Key;
use super::runs::Run;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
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
    Plain,
}

use Measure::*;

const KIB: f64 = 1024.0;

impl Measure {
    /// A sensor's unit is not in its key but beside it, so the runs are asked too.
    pub fn of<'a>(key: &Key, runs: impl IntoIterator<Item = &'a Run>) -> Measure {
        let beside = key.sibling("unit");
        let stated = runs.into_iter().find_map(|run| beside.find(&run.summary)?.as_str());
        let words: Vec<&str> = stated.unwrap_or(key.field()).rsplit('_').collect();
        match words[..] {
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
            _ => Plain,
        }
    }

    /// An amount in the key's own unit, which is also what a bare number is in.
    pub fn parse(self, text: &str) -> Result<f64> {
        let (number, unit) = split_amount(text)?;
        let scale = if unit.is_empty() { Some(1.0) } else { self.scale(&unit) };
        let expected = || format!("{} does not fit this key, which {}", text.trim(), self.hint());
        let amount = number * scale.with_context(expected)?;
        ensure!(amount.is_finite(), "{} is too large", text.trim());
        Ok(amount)
    }

    fn scale(self, unit: &str) -> Option<f64> {
        Some(match (self, unit) {
            (Seconds, "ns") => 1e-9,
            (Seconds, "us" | "µs" | "μs") => 1e-6,
            (Seconds, "ms") | (Joules, "mj") | (Watts, "mw") | (Volts, "mv") | (Amperes, "ma") => {
                1e-3
            }
            (Seconds, "s" | "sec") | (Bytes, "b") | (Hertz, "hz") | (Celsius, "c" | "°c") => 1.0,
            (Percent, "%") | (Joules, "j") | (Watts, "w") | (Volts, "v") | (Amperes, "a") => 1.0,
            (Seconds, "m" | "min") => 60.0,
            (Seconds, "h") => 3600.0,
            (Seconds, "d") => 86_400.0,
            (Bytes, "kb") | (Hertz, "khz") | (Joules, "kj") => 1e3,
            (Bytes, "mb") | (Hertz, "mhz") => 1e6,
            (Bytes, "gb") | (Hertz, "ghz") => 1e9,
            (Bytes, "tb") => 1e12,
            (Bytes, "k" | "ki" | "kib") => KIB,
            (Bytes, "m" | "mi" | "mib") => KIB.powi(2),
            (Bytes, "g" | "gi" | "gib") => KIB.powi(3),
            (Bytes, "t" | "ti" | "tib") => KIB.powi(4),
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
            Plain => "is a number without a unit",
        }
    }
}

/// A finite number, and its unit in lower case and without spaces.
pub fn split_amount(text: &str) -> Result<(f64, String)> {
    let text = text.trim();
    ensure!(
        !text.contains(','),
        "a comma in {text} could mean two things: use a decimal point, and nothing between thousands"
    );
    let is_numeric = |c: char| c.is_ascii_digit() || "+-._eE".contains(c);
    let (number, unit) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
    let number = number.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    let number = number.with_context(|| format!("expected a number, and found \"{text}\""))?;
    Ok((number, unit.split_whitespace().collect::<String>().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(key: &str, text: &str) -> Option<f64> {
        Measure::of(&key.parse().unwrap(), []).parse(text).ok()
    }

    #[test]
    fn amounts_come_out_in_the_keys_unit() {
        for (key, text, amount) in [
            ("peak_rss_bytes", "300MiB", 314_572_800.0),
            ("peak_rss_bytes", " 300 mib ", 314_572_800.0),
            ("peak_rss_bytes", "1.5GB", 1.5e9),
            ("peak_rss_bytes", "1_000", 1000.0),
            ("total_s", "250MS", 0.25),
            ("total_s", "2m", 120.0),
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
    fn a_unit_must_fit_and_a_number_must_be_one() {
        for (key, text) in [("peak_rss_bytes", "2s"), ("total_s", "10%"), ("per_s", "2s")] {
            assert_eq!(parse(key, text), None, "{key}={text}");
        }
        for text in ["", "nan", "inf", "1e999", "1e308h", "1,5s", "1 000", "s", "1.2.3"] {
            assert_eq!(parse("total_s", text), None, "{text}");
        }
    }
}
