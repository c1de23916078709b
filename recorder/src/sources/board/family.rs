//! A family of sensors, and the means to find its members.

use super::BoardConfig;
use crate::sources::sensor::Sensor;

/// The group of the capture whose rows a sensor goes into.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Board,
    Npu,
}

pub struct Family {
    /// What it is called when none of it is found.
    pub name: &'static str,
    pub group: Group,
    /// Whether a recording should say so then. `probe` always does.
    pub expected: bool,
    /// Lists its sensors, or says why there are none. It is asked again now and then, since
    /// drivers load late. Sensors are told apart by their source names.
    pub find: fn(&BoardConfig) -> Found,
}

pub type Found = Result<Vec<Sensor>, &'static str>;

/// The one reason that families share, so that it takes one line to tell.
pub const NONE_HERE: &str = "this machine's kernel offers none";

impl Family {
    /// One that many machines lack, and whose absence goes without saying.
    pub const fn optional(name: &'static str, find: fn(&BoardConfig) -> Found) -> Self {
        Family { name, group: Group::Board, expected: false, find }
    }

    pub const fn expected(name: &'static str, find: fn(&BoardConfig) -> Found) -> Self {
        Family { expected: true, ..Self::optional(name, find) }
    }
}
