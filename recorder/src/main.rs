//! `tacho-record` samples a process tree, the system and the board into a capture.
//!
//! A `session` owns the target and the signals, and drives a `recording`. That samples each
//! `source` on a `schedule` and hands chunks to the `sink`, which stores them on its own thread.

mod cli;
#[cfg(test)]
mod fuzz;
mod messages;
mod os;
mod session;
mod sink;
mod sources;

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::cli::options::{Action, Mode, Options};
use crate::session::launch::CannotRun;

/// How the recorder should end.
enum Outcome {
    Code(u8),
    Signal(i32),
    RecordingFailed,
}

impl From<ExitStatus> for Outcome {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Outcome::Code(status.code().unwrap_or(1) as u8), Outcome::Signal)
    }
}

fn main() -> ExitCode {
    #[cfg(feature = "manuals")]
    if let Some(written) = cli::manuals::write_if_asked::<Options>() {
        return std::process::Termination::report(written);
    }
    let options =
        Options::try_parse().unwrap_or_else(|error| cli::options::with_tip(error).exit()).checked();
    let outcome = run(&options).unwrap_or_else(|error| {
        messages::note(format_args!("{error:#}"));
        let cannot_run = error.downcast_ref::<CannotRun>();
        cannot_run.map_or(Outcome::RecordingFailed, |cause| Outcome::Code(cause.exit_code()))
    });
    messages::flush();
    match outcome {
        Outcome::Code(code) => code.into(),
        Outcome::Signal(signal) => os::signals::die_of(signal),
        // As with `env` and `timeout`, this leaves the low statuses to the command.
        Outcome::RecordingFailed if options.mode() == Mode::Launch => 125.into(),
        Outcome::RecordingFailed => ExitCode::FAILURE,
    }
}

fn run(options: &Options) -> Result<Outcome> {
    for (option, folder) in [("--sysroot", &options.sysroot), ("--procfs", &options.procfs)] {
        ensure!(folder.is_dir(), "{option} {} is not a folder", folder.display());
    }
    if let Some(Action::Probe(probe)) = &options.action {
        return probe.run(&options.procfs, options.board()).map(|()| Outcome::Code(0));
    }
    match (options.repeat, options.run) {
        (Some(runs), None) => session::repeat::run(options, runs),
        _ => session::run(options),
    }
}
