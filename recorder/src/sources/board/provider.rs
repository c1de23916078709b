//! The definition of a sensor provider, which finds all the sensors of one kind.

use super::BoardConfig;
use crate::sources::sensor::Sensor;

/// The capture group in whose rows a sensor's values are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum SensorGroupKind {
    Board,
    Npu,
}

/// Finds all the sensors of one kind, such as the thermal zones.
pub struct SensorProvider {
    /// The name to report when no sensor is found.
    pub name: &'static str,
    pub group: SensorGroupKind,
    /// Whether a recording warns when no sensor is found. `probe` always reports that.
    pub expected: bool,
    /// Lists the sensors, or returns the reason why there are none. It is called periodically,
    /// because drivers can load late. Sensors are identified by their source names.
    pub find: fn(&BoardConfig) -> SensorSearchResult,
}

/// The sensors that a provider found, or the reason why there are none.
pub type SensorSearchResult = Result<Vec<Sensor>, &'static str>;

impl SensorProvider {
    /// Defines a provider whose sensors many machines lack, so that their absence causes no
    /// warning.
    pub const fn optional(
        name: &'static str,
        find: fn(&BoardConfig) -> SensorSearchResult,
    ) -> Self {
        SensorProvider { name, group: SensorGroupKind::Board, expected: false, find }
    }

    pub const fn expected(
        name: &'static str,
        find: fn(&BoardConfig) -> SensorSearchResult,
    ) -> Self {
        SensorProvider { expected: true, ..Self::optional(name, find) }
    }
}
