//! Formats names and quantities for display.

pub mod symbol;
pub mod text;
pub mod units;
