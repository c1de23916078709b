//! Tests that drive the real recorder on real processes.

mod boards;
mod harness;
mod probe;
mod sensor_faults;
mod staged;
mod system;
