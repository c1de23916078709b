//! The entity kinds, metrics and units that the recorder writes and the analyzer reads.
//!
//! A capture stores these as strings, and a reader accepts any string. Both programs use the
//! constants here instead, so that a misspelled name fails to compile:
//!
//! ```
//! use tachograph_schema::catalogue::{entity, metric, unit};
//!
//! assert_eq!(entity::THERMAL.name(), "thermal");
//! assert_eq!(metric::TEMPERATURE.unit(), unit::MILLICELSIUS);
//! assert_eq!(metric::FREQUENCY.with_unit(unit::KHZ).unit().name(), "khz");
//! ```
//!
//! Each of [`entity`], [`metric`] and [`unit`](mod@unit) holds one table. A row defines a constant
//! and an entry in the module's `ALL`, from which the reference page is generated. A constant holds
//! only what a capture stores, so a program that does not use `ALL` links none of the help text.

pub mod entity;
pub mod metric;
pub mod unit;
mod validity;

pub use entity::EntityKind;
pub use metric::{MaxRate, Metric};
pub use unit::StoredUnitName;
pub use validity::{Invalid, ValidValues, is_stuck_zone};

/// The name of the group that holds [`metric::WCHAN`]. A capture has it if waits were sampled.
pub const WAITS_GROUP: &str = "waits";

/// The reasons for a missing source which say that the machine has no such hardware.
pub const NO_NPU_DRIVER: &str = "no RKNPU driver was found";
/// See [`NO_NPU_DRIVER`]. Sources share this one, so that their warnings make one line.
pub const NONE_FOUND: &str = "this machine's kernel offers none";

/// Lets a constant be displayed as its name, and compared with a name that a capture stores.
macro_rules! compare_by_name {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl PartialEq<$type> for str {
            #[inline]
            fn eq(&self, other: &$type) -> bool {
                self == other.name()
            }
        }

        impl PartialEq<$type> for String {
            #[inline]
            fn eq(&self, other: &$type) -> bool {
                self == other.name()
            }
        }
    };
}

compare_by_name!(EntityKind);
compare_by_name!(Metric);
compare_by_name!(StoredUnitName);
