//! Displays a heap profile as text or as a plot.

mod labels;
pub mod plot;
pub mod text;
