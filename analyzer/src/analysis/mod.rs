//! From loaded recordings to plain result structs. Nothing here reads a file or formats one.

mod attributes;
pub mod bands;
pub mod compare;
pub mod figures;
pub mod findings;
mod growth;
pub mod integrity;
pub mod lower_bounds;
pub mod memory;
pub mod missing_sources;
pub mod names;
pub mod overview;
pub mod readings;
pub mod sampling;
pub mod summary;
pub mod timeline;
pub mod trends;
pub mod usage;
mod zones;
