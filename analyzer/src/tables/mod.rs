//! Builds tables of results for other programs.
//!
//! The columns are a stable interface, listed in `docs/reference/export.md`.

mod builder;
mod encode;
pub mod markers;
pub mod npu_calls;
mod parquet;
mod parquet_pages;
pub mod runs;
pub mod samples;
pub mod stats;
mod table;
pub mod totals;
pub mod waits;

pub use encode::{TableEncoder, TableFormat, write};
pub use table::Table;
