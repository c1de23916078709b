//! Results as text and files. Nothing here computes a figure.

pub mod gnuplot;
pub mod sparkline;
pub mod summary;
pub mod table;
pub mod text;
pub mod units;
