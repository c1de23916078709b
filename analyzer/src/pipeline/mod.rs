//! Takes a selected recording through loading, analysis and rendering, with one module per result.
//!
//! Both the commands and the batch runner call these functions. Warnings are returned to the caller.

pub mod export;
pub mod memory;
pub mod plot;
pub mod profile;
pub mod report;
pub mod trace;
