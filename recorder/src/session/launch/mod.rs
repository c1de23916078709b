//! Running a command so that neither it nor its caller can tell that the recorder is between them.

mod forwarder;
mod monitor;
mod pending;

use std::ffi::{OsStr, OsString, c_int};
use std::fmt;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTSTP};
use tachograph_schema::relay;

use self::forwarder::SignalForwarder;
use self::monitor::SignalMonitor;
use crate::os::inherited;
use crate::os::signals::{self, ReceivedSignal, SignalFd};

/// The command could not be started.
#[derive(Debug)]
pub struct LaunchError {
    program: OsString,
    cause: io::Error,
}

impl LaunchError {
    /// The status that a shell gives for the same failure.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.program.display(), self.cause)
    }
}

impl std::error::Error for LaunchError {}

/// This recorder's position between the user and the command.
#[derive(Clone, Copy, PartialEq)]
pub enum RecorderRole {
    /// There is no other recorder.
    Only,
    /// This recorder only relays signals to another: that of one run of `--repeat`, or the one
    /// below the helper of `--stacks`.
    Outer,
    /// This recorder records for the outer recorder, which has this pid.
    Inner { outer: u32 },
}

/// A command that is ready to start. Preparing takes about a millisecond, which must not count as
/// the command's run time.
pub struct CommandLauncher<'a> {
    pub command: &'a [OsString],
    role: RecorderRole,
    monitors: Vec<SignalMonitor>,
    forwarder: SignalForwarder,
    child_signals: SignalFd,
}

impl<'a> CommandLauncher<'a> {
    /// Signals must have been taken over.
    pub fn new(command: &'a [OsString], role: RecorderRole) -> Result<Self> {
        // Without a shell there are no monitors, and every signal is forwarded.
        let monitored =
            if role == RecorderRole::Outer { Vec::new() } else { monitor::start(command) };
        let (monitors, connections) = monitored.into_iter().unzip();
        let cannot = "cannot set up the forwarding of signals";
        let forwarder = SignalForwarder::new(role, connections).context(cannot)?;
        let child_signals = SignalFd::matching(|number| number == SIGCHLD).context(cannot)?;
        Ok(CommandLauncher { command, role, monitors, forwarder, child_signals })
    }

    /// The pids of the signal monitors, which are part of the recorder and not of the target.
    pub fn monitor_pids(&self) -> impl Iterator<Item = u32> {
        self.monitors.iter().map(SignalMonitor::pid)
    }

    /// Forwards signals to a process that is already running, instead of starting the command.
    pub fn adopt(self, pid: u32, signals: &SignalFd) -> LaunchedCommand {
        let CommandLauncher { monitors, forwarder, child_signals, .. } = self;
        forwarder.begin(pid, std::iter::from_fn(|| signals.read()).collect());
        LaunchedCommand { pid, child_signals, monitors, forwarder }
    }

    /// Starts the command, which must not be empty, after `prepare` has adjusted it. `signals` must
    /// not be read until the command is [finished](LaunchedCommand::finish).
    pub fn start(
        self,
        signals: &SignalFd,
        prepare: &dyn Fn(&mut Command),
    ) -> Result<LaunchedCommand, LaunchError> {
        let CommandLauncher { command, role, monitors, forwarder, child_signals } = self;
        let (program, arguments) = (&command[0], &command[1..]);
        let mut early = Vec::new();
        let mut spawn = |command: &mut Command| {
            if role != RecorderRole::Outer {
                reveal_hidden_variables(command);
            }
            prepare(inherited::restore_for(command).args(arguments));
            early.extend(std::iter::from_fn(|| signals.read()));
            command.spawn()
        };
        let child = spawn(&mut Command::new(program)).or_else(|error| match error.raw_os_error() {
            // The file is a script with no `#!` line. glibc runs it with the shell, but musl does
            // not.
            Some(libc::ENOEXEC) => {
                spawn(Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).arg(program))
            }
            _ => Err(error),
        });
        let pid = child.map_err(|cause| LaunchError { program: program.clone(), cause })?.id();
        forwarder.begin(pid, early);
        Ok(LaunchedCommand { pid, child_signals, monitors, forwarder })
    }
}

fn reveal_hidden_variables(command: &mut Command) {
    for (hidden, value) in std::env::vars_os() {
        if let Some(name) = hidden.as_bytes().strip_prefix(relay::HIDDEN_VARIABLE_PREFIX)
            && relay::variable_for_recorder(name) == hidden.as_bytes()
        {
            command.env(OsStr::from_bytes(name), value).env_remove(&hidden);
        }
    }
}

/// A launched command that has not been reaped yet, so its pid cannot have been reused.
pub struct LaunchedCommand {
    pub pid: u32,
    /// Receives SIGCHLD. Every other signal goes to the forwarding thread.
    pub child_signals: SignalFd,
    monitors: Vec<SignalMonitor>,
    forwarder: SignalForwarder,
}

impl LaunchedCommand {
    /// Reaps a dead child if it is a signal monitor, and returns whether it was.
    pub fn reap_monitor(&mut self, pid: u32) -> bool {
        self.monitors.extract_if(.., |monitor| monitor.pid() == pid).count() > 0
    }

    /// Stops forwarding, which must happen before the command is reaped. Returns the last signal
    /// that asked the command to end, if any did.
    pub fn finish(self) -> Option<c_int> {
        self.forwarder.finish()
    }
}

pub fn requests_termination(signal: ReceivedSignal) -> bool {
    match signal.number {
        // Under nohup, the recording is meant to outlive the terminal.
        SIGHUP => !inherited::was_ignored(SIGHUP),
        number => matches!(number, SIGINT | SIGQUIT | libc::SIGTERM),
    }
}

/// Handles a signal while there is no command to forward it to. Returns whether the signal asks the
/// recorder to exit.
pub fn handle_own_signal(signal: ReceivedSignal) -> bool {
    if signal.number == SIGTSTP {
        signals::raise_default(SIGTSTP);
    }
    requests_termination(signal)
}

/// The engine's name, if the command only asks a container engine to do the work.
pub fn container_client(command: &[OsString]) -> Option<&str> {
    let mut words =
        command.iter().filter_map(|word| Path::new(word).file_name()?.to_str()).peekable();
    if words.next_if(|word| matches!(*word, "sudo" | "doas" | "env")).is_some() {
        while words.next_if(|word| word.starts_with('-') || word.contains('=')).is_some() {}
    }
    let engine = words.next().filter(|word| matches!(*word, "docker" | "podman" | "nerdctl"))?;
    words.any(|word| matches!(word, "run" | "exec" | "start" | "up")).then_some(engine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_clients_are_recognised() {
        for (line, engine) in [
            ("docker run --rm image", Some("docker")),
            ("sudo -E /usr/bin/podman --log-level info container run image", Some("podman")),
            ("docker images", None),
            ("echo docker run", None),
            ("cargo run", None),
        ] {
            let command: Vec<_> = line.split(' ').map(OsString::from).collect();
            assert_eq!(container_client(&command), engine, "{line}");
        }
    }
}
