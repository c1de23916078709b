//! Statistics across many runs: the groups of `tacho stats`, and the trends of a batch's index.
//!
//! [`grouping`] does the joining, grouping and quantiles with polars. The other modules choose the
//! runs, labels and metrics that go into it.

pub mod grouping;
pub mod order;
pub mod performance;
pub mod slowdowns;
pub mod stats;
pub mod summary_json;
pub mod trends;
