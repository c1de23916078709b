//! Computes plain result structs from loaded recordings. Renderers turn those into files and text.

pub mod across_runs;
mod attributes;
pub mod compare;
pub mod cpu_usage;
pub mod derived;
pub mod findings;
mod growth;
pub mod integrity;
pub mod legacy_samples;
pub mod lower_bounds;
pub mod marker_bands;
pub mod memory;
pub mod missing_sources;
pub mod names;
pub mod overview;
pub mod process_table;
pub mod profile;
pub mod series_rows;
pub mod spikes;
pub mod strip_chart;
pub mod summary;
pub mod timeline;
mod zones;
