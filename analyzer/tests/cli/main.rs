//! Tests that drive the real binaries. They share one test binary, since each one links slowly.

mod allocs;
mod backlog;
mod batch;
mod compare;
mod damage;
mod export;
mod findings;
mod follow;
mod full_disk;
mod harness;
mod heap;
mod interruption;
mod invalid_readings;
mod markdown;
mod marked_programs;
mod memory;
mod model;
mod phases;
mod plot;
mod rates;
mod recorded;
mod report;
mod scripted;
mod selection;
mod summary;
mod trace;
