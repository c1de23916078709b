//! `tacho-record` samples a process tree, the system and the board into a capture.
//!
//! `cli` turns the command line into a config. A `session` owns the target and the signals, samples
//! the `sources` when they are due, and hands chunks to the `sink`, which stores them on its own
//! thread.

mod cli;
#[cfg(test)]
mod fuzz;
mod messages;
mod os;
mod session;
mod sink;
mod sources;

use std::process::ExitCode;

use crate::cli::Invocation;
use crate::session::ExitOutcome;
use crate::session::launch::LaunchError;

fn main() -> ExitCode {
    #[cfg(feature = "manuals")]
    if let Some(written) = cli::write_manuals_if_asked() {
        return std::process::Termination::report(written);
    }
    let invocation = Invocation::from_command_line();
    let launches_command = invocation.launches_command();
    let outcome = invocation.run().unwrap_or_else(|error| {
        messages::error(format_args!("{error:#}"));
        let launch_error = error.downcast_ref::<LaunchError>();
        launch_error
            .map_or(ExitOutcome::RecordingFailed, |cause| ExitOutcome::Code(cause.exit_code()))
    });
    messages::flush();
    match outcome {
        ExitOutcome::Code(code) => code.into(),
        ExitOutcome::Signal(signal) => os::signals::exit_by_signal(signal),
        // As with `env` and `timeout`, this leaves the low statuses to the command.
        ExitOutcome::RecordingFailed if launches_command => 125.into(),
        ExitOutcome::RecordingFailed => ExitCode::FAILURE,
    }
}
