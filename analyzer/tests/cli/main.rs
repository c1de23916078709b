//! Tests that drive the real binaries. They share one test binary, since each one links slowly.

mod allocs;
mod harness;
mod heap;
mod model;
