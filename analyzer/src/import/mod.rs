//! Reads files that other tools write: heap dumps, model files and allocation profiles.
//!
//! Each importer returns plain results and warnings, which `render::import` displays. None of them
//! depends on captures.

pub mod allocs;
pub mod heap;
pub mod model;
