//! Tests that drive the real recorder on real processes.

mod boards;
mod flight;
mod harness;
mod launch;
mod losses;
mod options;
mod probe;
mod repeat;
mod sensor_faults;
mod staged;
mod system;
mod terminal;
