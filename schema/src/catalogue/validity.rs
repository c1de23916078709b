//! Decides which readings are physically possible, by the limits in the table of metrics.
//!
//! A capture stores whatever the kernel reported, so both programs apply these rules when they use
//! a reading: `tacho` as it loads a capture, and `tacho-record` in `probe` and `--cool-to`.

use std::ops::RangeInclusive;

use super::metric::{self, Limit, MaxRate};
use super::{EntityKind, Metric, entity, unit};

const JETSON_PMIC: &[u8] = b"PMIC-Die";

/// The names of an entity kind, a metric and a unit, and the valid range of such a series.
type RangeRow = ([&'static str; 3], i64, i64);

/// The valid ranges of all gauges. They are copied out of the table of metrics at compile time, so
/// that the recorder can check a value without linking the help text.
static RANGES: [RangeRow; copy_ranges(&mut [])] = {
    let mut rows = [([""; 3], 0, 0); _];
    copy_ranges(&mut rows);
    rows
};

/// Fills `out` with as many ranges as fit, and returns how many there are.
const fn copy_ranges(out: &mut [RangeRow]) -> usize {
    let (mut count, mut definitions) = (0, metric::ALL);
    while let [definition, later @ ..] = definitions {
        let mut units = definition.units;
        while let [(unit, limit), later @ ..] = units {
            let mut kinds = definition.entities;
            while let (Some(Limit::Range(min, max)), [kind, later @ ..]) = (*limit, kinds) {
                if count < out.len() {
                    out[count] = ([kind.name(), definition.metric.name(), unit.name()], min, max);
                }
                (count, kinds) = (count + 1, later);
            }
            units = later;
        }
        definitions = later;
    }
    count
}

/// Why a reading is not a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The value is outside the range of its metric.
    OutOfRange,
    /// The value is a constant that a driver returns when it has no measurement.
    Placeholder,
}

/// The values of one gauge that are measurements.
pub struct ValidValues {
    range: RangeInclusive<i64>,
    placeholders: &'static [i64],
}

impl Metric {
    /// The valid values of this gauge on an entity, or `None` if it can have any value.
    pub fn valid_values(self, kind: EntityKind, entity_name: &[u8]) -> Option<ValidValues> {
        ValidValues::of(kind.name(), entity_name, self.name(), self.unit().name())
    }
}

impl ValidValues {
    /// Looks a series up by the names that a capture stores. Returns `None` if the series can have
    /// any value.
    pub fn of(kind: &str, entity_name: &[u8], metric: &str, unit: &str) -> Option<Self> {
        let &(_, min, max) = RANGES.iter().find(|row| row.0 == [kind, metric, unit])?;
        let placeholders: &[i64] = if *kind == entity::THERMAL && entity_name == JETSON_PMIC {
            // Jetson's PMIC has only overheating alarms. Its driver reports one of these values
            // until an alarm fires.
            &[50_000, 100_000]
        } else if *unit == unit::MICROWATTS || *unit == unit::HZ {
            // The limits of a 32-bit integer lie inside the valid ranges of these units.
            &[i32::MIN as i64, i32::MAX as i64, u32::MAX as i64]
        } else {
            &[]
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

impl MaxRate {
    /// Looks a series up by the names that a capture stores. Returns `None` if the counter can
    /// increase by any amount.
    pub fn of(kind: &str, metric: &str, unit: &str) -> Option<Self> {
        let definition = metric::ALL.iter().find(|definition| {
            *metric == definition.metric && definition.entities.iter().any(|it| kind == it)
        })?;
        match definition.units.iter().find(|(known, _)| unit == known)? {
            (_, Some(Limit::Rate(rate))) => Some(*rate),
            _ => None,
        }
    }

    /// Whether the counter can increase by this much, in the stored unit, between two readings.
    pub fn allows(self, increase: i64, elapsed_us: i64) -> bool {
        // The counter's clock need not run at quite the same speed as the recorder's.
        let allowed_s = 1.1 * elapsed_us as f64 / 1e6 + self.slack_s as f64;
        increase as f64 <= self.per_s as f64 * allowed_s
    }
}

/// Whether a thermal zone with a constant reading should be treated as stuck. A zone is stuck if it
/// is far hotter than every other zone, unless it is a processor's zone, which can really be.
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
