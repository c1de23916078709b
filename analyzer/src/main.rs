//! The `tacho` command. [`cli`] is the command line, and the library in `lib.rs` does the work.

mod cli;
#[cfg(test)]
mod fuzz;

use std::process::ExitCode;

// The commands refer to the library's modules as the library does: `crate::load`, for example.
use tachograph_analyzer::*;

/// Decoding allocates many small blocks on one thread and frees them on another, which the system's
/// allocators do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
