//! Captures keep the kernel's units. Everything after loading sees one unit for each quantity.

use super::Unit;

/// Turns stored values into values of a [`Unit`].
#[derive(Clone, Copy)]
pub struct Scale {
    times: f64,
    // Dividing gives 44.384 °C where multiplying by 0.001 would give 44.384000000000004.
    over: f64,
}

impl Scale {
    pub const ONE: Scale = Scale { times: 1.0, over: 1.0 };

    #[inline]
    pub fn apply(self, stored: i64) -> f64 {
        stored as f64 * self.times / self.over
    }
}

impl Unit {
    /// `ticks_hz` is the capture's `clock_ticks_hz`.
    pub fn of(stored: &str, ticks_hz: Option<i64>) -> (Unit, Scale) {
        let (unit, times, over) = match stored {
            "us" => (Unit::Seconds, 1.0, 1e6),
            "ms" => (Unit::Seconds, 1.0, 1e3),
            // Linux has given programs 100 ticks a second on every current architecture.
            "ticks" => (Unit::Seconds, 1.0, ticks_hz.filter(|&hz| hz > 0).unwrap_or(100) as f64),
            "bytes" => (Unit::Bytes, 1.0, 1.0),
            "kib" => (Unit::Bytes, 1024.0, 1.0),
            "hz" => (Unit::Hertz, 1.0, 1.0),
            "khz" => (Unit::Hertz, 1e3, 1.0),
            "millicelsius" => (Unit::Celsius, 1.0, 1e3),
            "percent" => (Unit::Percent, 1.0, 1.0),
            "centipercent" => (Unit::Percent, 1.0, 100.0),
            "microwatts" => (Unit::Watts, 1.0, 1e6),
            "millivolts" => (Unit::Volts, 1.0, 1e3),
            "microvolts" => (Unit::Volts, 1.0, 1e6),
            "milliamps" => (Unit::Amperes, 1.0, 1e3),
            "count" | "" => (Unit::Count, 1.0, 1.0),
            "hundredths" => (Unit::Count, 1.0, 100.0),
            other => (Unit::Other(other.into()), 1.0, 1.0),
        };
        (unit, Scale { times, over })
    }
}
