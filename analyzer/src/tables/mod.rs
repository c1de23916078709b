//! Results as tables for other programs. `docs/reference/export.md` lists the columns, which are a contract.

mod encode;
mod frame;
pub mod markers;
mod parquet;
pub mod runs;
pub mod samples;
pub mod totals;

pub use encode::{Encoder, Format, write};
