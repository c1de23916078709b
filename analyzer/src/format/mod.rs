//! Names and quantities as people read them, for every step that has something to say.

pub mod symbol;
pub mod text;
pub mod units;
