//! A family of sensors, and the means to find its members.

use super::BoardConfig;
use crate::sources::sensor::Sensor;

/// The group of the capture whose rows a sensor goes into.
#[derive(Clone, Copy, PartialEq)]
pub enum SampleGroup {
    Board,
    Npu,
}

pub struct SensorProvider {
    /// What it is called when none of it is found.
    pub name: &'static str,
    pub group: SampleGroup,
    /// Whether a recording should say so then. `probe` always does.
    pub expected: bool,
    /// Lists its sensors, or says why there are none. It is asked again now and then, since
    /// drivers load late. Sensors are told apart by their source names.
    pub find: fn(&BoardConfig) -> SearchResult,
}

pub type SearchResult = Result<Vec<Sensor>, &'static str>;

/// The one reason that families share, so that it takes one line to tell.
pub const NONE_FOUND: &str = "this machine's kernel offers none";

impl SensorProvider {
    /// One that many machines lack, and whose absence goes without saying.
    pub const fn optional(name: &'static str, find: fn(&BoardConfig) -> SearchResult) -> Self {
        SensorProvider { name, group: SampleGroup::Board, expected: false, find }
    }

    pub const fn expected(name: &'static str, find: fn(&BoardConfig) -> SearchResult) -> Self {
        SensorProvider { expected: true, ..Self::optional(name, find) }
    }
}
