//! Other tools' files: heap dumps, model files and allocation profiles.

pub mod allocs;
pub mod heap;
pub mod model;
