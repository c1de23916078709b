//! Formats names and quantities for display.

pub mod clock;
pub mod demangle;
pub mod source;
pub mod symbol;
pub mod text;
pub mod units;
