//! The command line.

#[cfg(feature = "manuals")]
pub mod manuals;
pub mod options;
pub mod probe;
