//! Runs set beside each other, or beside limits.
//!
//! All of it works on the summary as JSON, so a figure that the summary gains can be compared
//! and limited at once.

pub mod budget;
mod catalogue;
pub mod check;
pub mod comparison;
mod conditions;
pub mod diff;
pub mod ending;
pub mod key;
pub mod limit;
pub mod measure;
pub mod noise;
pub mod runs;
pub mod verdict;
