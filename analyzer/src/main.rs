//! The `tacho` command. [`cli`] is the command line, and the library in `lib.rs` does the work.

mod cli;
#[cfg(test)]
mod fuzz;

use std::process::ExitCode;

// The commands refer to the library's modules as the library does: `crate::load`, for example.
use tachograph_analyzer::*;

fn main() -> ExitCode {
    cli::main()
}
