//! Reads and reports on files that other tools write: heap dumps, model files and allocation
//! profiles.
//!
//! Each importer has its own parser, analysis and text output, and none depends on captures.

pub mod allocs;
pub mod heap;
pub mod model;
