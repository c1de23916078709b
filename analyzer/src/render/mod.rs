//! Turns results into text and files. The metrics themselves are computed in `analysis`.

mod blocked;
pub mod chart;
pub mod compare;
pub mod gnuplot;
pub mod import;
pub mod index;
pub mod integrity;
pub mod lanes;
pub mod memory;
pub mod page;
pub mod plot;
pub mod profile;
pub mod report;
pub mod sparkline;
pub mod stats;
pub mod style;
pub mod summary;
pub mod table;
pub mod top;
pub mod trace;
pub mod views;
