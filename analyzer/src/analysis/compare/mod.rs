//! Compares two sets of runs (`tacho diff`), and checks runs against thresholds (`tacho check`).
//!
//! A metric is any number in the summary's JSON, addressed by its [`key`]. A field that is added
//! to the summary can therefore be compared and checked without any change here.

pub mod budget;
pub mod check;
mod conditions;
pub mod diff;
pub mod direction;
mod functions;
pub mod key;
pub(super) mod known_keys;
pub(super) mod named_totals;
pub mod noise;
mod optional_data;
pub mod runs;
pub mod threshold;
pub mod totals;
pub mod unit;
pub mod verdict;
