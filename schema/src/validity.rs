//! Which readings are physically possible. A capture stores whatever the kernel said, so both
//! programs apply these rules when they use a reading: `tacho` as it loads a capture, and
//! `tacho-record` in `probe` and `--cool-to`. `docs/reference/metrics.md` lists them for users.

use std::ops::RangeInclusive;

/// The possible values of a gauge, or the possible rate of a counter, in its stored unit.
enum Limit {
    Range(i64, i64),
    Rate(MaxRate),
}
use Limit::{Range, Rate};

/// Stands for every metric of a kind that has the row's unit.
const ANY: &str = "*";
const JETSON_PMIC: &[u8] = b"PMIC-Die";
const GHZ: i64 = 1_000_000_000;
const PIB: i64 = 1 << 50;
/// This is twice the speed of the fastest network cards.
const DEVICE_BYTES_PER_S: i64 = 200_000_000_000;

/// The entity kind, metric and unit of each series that has a limit. A `sensor` may be the user's
/// own, so its ranges are wide enough for things other than a chip.
const LIMITS: &[(&str, &str, &str, Limit)] = &[
    ("npu_core", "load", "percent", Range(0, 100)),
    ("engine", "load", "percent", Range(0, 100)),
    ("engine", "load", "centipercent", Range(0, 10_000)),
    ("thermal", "temperature", "millicelsius", Range(-100_000, 200_000)),
    // A device's clock can be gated, but a CPU that reports its clock is running.
    ("clock", "frequency", "hz", Range(0, 20 * GHZ)),
    ("clock", ANY, "hz", Range(1, 20 * GHZ)),
    ("clock", ANY, "khz", Range(1, 20 * GHZ / 1000)),
    ("cooling", "state", "count", Range(0, 1_000_000)),
    ("sensor", "value", "millicelsius", Range(-200_000, 2_000_000)),
    ("sensor", "value", "microwatts", Range(-100_000_000_000, 100_000_000_000)),
    ("sensor", "value", "millivolts", Range(-2_000_000, 2_000_000)),
    ("sensor", "value", "microvolts", Range(-2_000_000_000, 2_000_000_000)),
    ("sensor", "value", "milliamps", Range(-2_000_000, 2_000_000)),
    ("sensor", "value", "rpm", Range(0, 60_000)),
    ("sensor", "value", "percent", Range(-100_000, 100_000)),
    ("sensor", "value", "centipercent", Range(-10_000_000, 10_000_000)),
    ("sensor", "value", "hz", Range(0, 1000 * GHZ)),
    ("sensor", "value", "khz", Range(0, GHZ)),
    ("sensor", "value", "bytes", Range(0, 1024 * PIB)),
    ("sensor", "value", "kib", Range(0, PIB)),
    ("system", "load_average", "hundredths", Range(0, 500_000_000)),
    ("system", "swap_in", "kib", rate(DEVICE_BYTES_PER_S / 1024, 2)),
    ("system", "swap_out", "kib", rate(DEVICE_BYTES_PER_S / 1024, 2)),
    ("system", ANY, "kib", Range(0, PIB)),
    ("system", "cpu_pressure", "us", rate(1_000_000, 2)),
    ("system", "memory_pressure", "us", rate(1_000_000, 2)),
    ("system", "io_pressure", "us", rate(1_000_000, 2)),
    // The kernel can move a whole idle period from `iowait` to `idle` after the fact.
    ("cpu", ANY, "us", rate(1_000_000, 10)),
    ("engine", "active", "ms", rate(1000, 2)),
    ("disk", ANY, "bytes", rate(DEVICE_BYTES_PER_S, 2)),
    ("network", ANY, "bytes", rate(DEVICE_BYTES_PER_S, 2)),
];

const fn rate(per_s: i64, slack_s: i64) -> Limit {
    Rate(MaxRate { per_s, slack_s })
}

fn limit(kind: &str, metric: &str, unit: &str) -> Option<&'static Limit> {
    let row =
        LIMITS.iter().find(|row| row.0 == kind && row.2 == unit && [metric, ANY].contains(&row.1));
    row.map(|row| &row.3)
}

/// Why a reading is not a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// It is outside the range of its metric.
    OutOfRange,
    /// It is a constant that a driver returns when it has no measurement.
    Placeholder,
}

/// The values of one gauge that are measurements.
pub struct ValidValues {
    range: RangeInclusive<i64>,
    placeholders: &'static [i64],
}

impl ValidValues {
    /// Returns `None` for a series that can have any value. `name` is the entity's.
    pub fn of(kind: &str, name: &[u8], metric: &str, unit: &str) -> Option<Self> {
        let &Range(min, max) = limit(kind, metric, unit)? else { return None };
        let placeholders: &[i64] = match (kind, name, unit) {
            // Jetson's PMIC has only overheating alarms. Its driver gives one of these until one fires.
            ("thermal", JETSON_PMIC, _) => &[50_000, 100_000],
            // The ends of a 32-bit integer lie inside these ranges.
            (_, _, "microwatts" | "hz") => &[i32::MIN as i64, i32::MAX as i64, u32::MAX as i64],
            _ => &[],
        };
        Some(ValidValues { range: min..=max, placeholders })
    }

    /// Checks a value in the stored unit.
    pub fn check(&self, value: i64) -> Result<(), Invalid> {
        if !self.range.contains(&value) {
            Err(Invalid::OutOfRange)
        } else if self.placeholders.contains(&value) {
            Err(Invalid::Placeholder)
        } else {
            Ok(())
        }
    }
}

/// The fastest that one counter can rise.
#[derive(Clone, Copy)]
pub struct MaxRate {
    per_s: i64,
    /// A read can come later than its timestamp, and the kernel accounts for some things late.
    slack_s: i64,
}

impl MaxRate {
    /// Returns `None` for a counter that can rise by any amount. Those of tasks have no limit,
    /// since they must add up to the tree's, which gains a child's time all at once.
    pub fn of(kind: &str, metric: &str, unit: &str) -> Option<Self> {
        let &Rate(rate) = limit(kind, metric, unit)? else { return None };
        Some(rate)
    }

    /// Whether the counter can rise by this much, in the stored unit, between two readings.
    pub fn allows(self, increase: i64, elapsed_us: i64) -> bool {
        // The counter's clock need not run at quite the same speed as the recorder's.
        let allowed_s = 1.1 * elapsed_us as f64 / 1e6 + self.slack_s as f64;
        increase as f64 <= self.per_s as f64 * allowed_s
    }
}

/// Whether a thermal zone whose reading does not change should be taken to be stuck. It is if it
/// is far hotter than the hottest other zone, unless it is a processor's, which can truly be.
pub fn is_stuck_zone(name: &[u8], millicelsius: i64, hottest_other_millicelsius: i64) -> bool {
    const MARGIN_MILLICELSIUS: i64 = 30_000;
    const PROCESSORS: [&str; 8] =
        ["cpu", "gpu", "npu", "soc", "core", "pkg", "k10temp", "zenpower"];
    // Any value of Jetson's PMIC that is not a placeholder is an alarm, and is constant too.
    if name == JETSON_PMIC {
        return false;
    }
    let name = name.to_ascii_lowercase();
    millicelsius.saturating_sub(hottest_other_millicelsius) >= MARGIN_MILLICELSIUS
        && !PROCESSORS.iter().any(|word| memchr::memmem::find(&name, word.as_bytes()).is_some())
}
