//! Tests that drive the real recorder on real processes.

mod harness;
