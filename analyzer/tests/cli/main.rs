//! Tests that drive the real binaries. They share one test binary, since each one links slowly.

mod allocs;
mod batch;
mod compare;
mod damage;
mod follow;
mod export;
mod harness;
mod heap;
mod memory;
mod model;
mod plot;
mod recorded;
mod scripted;
mod summary;
mod trace;
