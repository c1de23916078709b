//! `tacho-stacks` samples call stacks for `tacho-record --stacks`.
//!
//! It is a separate program because it is large and parses untrusted files and memory. If it fails,
//! the recording goes on. [`tachograph_schema::stacks::protocol`] describes how the two talk.

mod arch;
mod clock;
mod elf;
#[cfg(test)]
mod fuzz;
mod native;
mod perf;
mod python;
mod session;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

const VERSION: &str = concat!("tacho-stacks ", env!("CARGO_PKG_VERSION"));
const HELP: &str = "\
tacho-stacks samples native and Python call stacks for tacho-record, which starts it when needed.
Keep it beside tacho-record or on PATH. It is not meant to be run by hand.

To record stacks and see them:
  tacho-record --stacks -o run.tacho -- COMMAND
  tacho profile run.tacho";

fn main() -> ExitCode {
    let argument = std::env::args_os().nth(1);
    match argument.as_ref().map(|argument| argument.to_string_lossy()).as_deref() {
        Some("-h" | "--help") => print(io::stdout(), HELP, 0),
        Some("-V" | "--version") => print(io::stdout(), VERSION, 0),
        None if !io::stdin().is_terminal() && !io::stdout().is_terminal() => match session::run() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => print(io::stderr(), &format!("tacho-stacks: {error:#}"), 1),
        },
        _ => print(io::stderr(), HELP, 2),
    }
}

fn print(mut output: impl Write, text: &str, status: u8) -> ExitCode {
    writeln!(output, "{text}").map_or(ExitCode::FAILURE, |()| ExitCode::from(status))
}
