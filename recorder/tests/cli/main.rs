//! Tests that drive the real recorder on real processes.

mod attributes;
mod boards;
mod cool_to;
mod flight;
mod harness;
mod launch;
mod losses;
mod maps;
mod marker_files;
mod marks;
mod options;
mod output_files;
mod probe;
mod repeat;
mod restricted_procfs;
mod sensor_faults;
mod services;
mod signals;
mod simulated_board;
mod simulated_procfs;
mod system;
mod tasks;
mod terminal;
mod workloads;
