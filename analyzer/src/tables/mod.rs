//! Builds tables of results for other programs.
//!
//! The columns are a stable interface, listed in `docs/reference/export.md`.

mod encode;
mod frame;
pub mod markers;
pub mod npu_calls;
mod parquet;
pub mod runs;
pub mod samples;
pub mod stats;
pub mod totals;
pub mod waits;

pub use encode::{TableEncoder, TableFormat, write};
