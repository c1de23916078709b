//! The name, unit and kind of a series, and which of its values are measurements.

use tachograph_schema::validity::{Invalid, ValidValues};

/// What is measured, by its name and unit in `docs/reference/metrics.md`.
#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub unit: &'static str,
    /// For a counter, how far it may step back without having started again.
    pub(super) max_decrease: Option<i64>,
}

impl Metric {
    pub const fn gauge(name: &'static str, unit: &'static str) -> Self {
        Metric { name, unit, max_decrease: None }
    }

    pub const fn counter(name: &'static str, unit: &'static str) -> Self {
        Metric { name, unit, max_decrease: Some(0) }
    }

    /// A counter that can step back a little. It is stored as level until it has caught up.
    pub const fn unsteady_counter(
        name: &'static str,
        unit: &'static str,
        max_decrease: i64,
    ) -> Self {
        Metric { name, unit, max_decrease: Some(max_decrease) }
    }

    /// Says why a value of an entity of this kind and name is no measurement, if it is not.
    pub fn why_invalid(self, kind: &str, name: &[u8], value: i64) -> Option<String> {
        let what = match ValidValues::of(kind, name, self.name, self.unit)?.check(value).err()? {
            Invalid::OutOfRange => "an impossible value",
            Invalid::Placeholder => "a placeholder instead of a measurement",
        };
        Some(format!("it gives {what} ({value} {})", self.unit))
    }
}
