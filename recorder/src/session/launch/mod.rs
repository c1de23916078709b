//! Running a command so that neither it nor its caller can tell that the recorder is between them.

mod forwarder;
mod monitor;
mod pending;

use std::ffi::{OsString, c_int};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTSTP};

use self::forwarder::Forwarder;
use self::monitor::Monitor;
use crate::os::inherited;
use crate::os::signals::{self, Signal, Signals};

#[derive(Debug)]
pub struct CannotRun {
    program: OsString,
    cause: io::Error,
}

impl CannotRun {
    /// As a shell has it.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.program.display(), self.cause)
    }
}

impl std::error::Error for CannotRun {}

/// This process's place between the user and the command.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is the only recorder.
    Only,
    /// It runs a `--repeat` series, and launches the recorder of one run.
    Outer,
    /// It records one run for the outer recorder, which has this pid.
    Inner { outer: u32 },
}

/// A command that is ready to start. Preparing takes about a millisecond, which is not run time.
pub struct Launcher<'a> {
    command: &'a [OsString],
    monitors: Vec<Monitor>,
    forwarder: Forwarder,
    child_signals: Signals,
}

impl<'a> Launcher<'a> {
    /// `command` is not empty, and signals have been taken over.
    pub fn new(command: &'a [OsString], role: Role) -> Result<Self> {
        // Without a shell there are no monitors, and every signal is forwarded.
        let monitored = if role == Role::Outer { Vec::new() } else { monitor::start(command) };
        let (monitors, connections) = monitored.into_iter().unzip();
        let cannot = "cannot set up the forwarding of signals";
        let forwarder = Forwarder::new(role, connections).context(cannot)?;
        let child_signals = Signals::matching(|number| number == SIGCHLD).context(cannot)?;
        Ok(Launcher { command, monitors, forwarder, child_signals })
    }

    /// The pids of the signal monitors, which are part of the recorder and not of the target.
    pub fn monitor_pids(&self) -> impl Iterator<Item = u32> {
        self.monitors.iter().map(Monitor::pid)
    }

    /// Starts the command. Until it is [finished](Launched::finish), `signals` must not be read.
    pub fn start(self, marks: &Path, signals: &Signals) -> Result<Launched, CannotRun> {
        let Launcher { command, monitors, forwarder, child_signals } = self;
        let (program, arguments) = (&command[0], &command[1..]);
        let mut early = Vec::new();
        let mut spawn = |command: &mut Command| {
            inherited::pass_on(command).args(arguments).env("TACHO_MARKS", marks);
            early.extend(std::iter::from_fn(|| signals.read()));
            command.spawn()
        };
        let child = spawn(&mut Command::new(program)).or_else(|error| match error.raw_os_error() {
            // A script with no `#!` line. glibc hands it to the shell by itself, but musl does not.
            Some(libc::ENOEXEC) => {
                spawn(Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).arg(program))
            }
            _ => Err(error),
        });
        let pid = child.map_err(|cause| CannotRun { program: program.clone(), cause })?.id();
        forwarder.begin(pid, early);
        Ok(Launched { pid, child_signals, monitors, forwarder })
    }
}

/// A command that has not been reaped yet, so its pid is still its own.
pub struct Launched {
    pub pid: u32,
    /// Gives SIGCHLD. Every other signal goes to the forwarding thread.
    pub child_signals: Signals,
    monitors: Vec<Monitor>,
    forwarder: Forwarder,
}

impl Launched {
    /// Reaps a dead child if it is a signal monitor, and says whether it was.
    pub fn reap_monitor(&mut self, pid: u32) -> bool {
        self.monitors.extract_if(.., |monitor| monitor.pid() == pid).count() > 0
    }

    /// Stops forwarding, which must happen before the command is reaped. Returns the last signal
    /// that asked the command to end, if any did.
    pub fn finish(self) -> Option<c_int> {
        self.forwarder.finish()
    }
}

pub fn asks_to_end(signal: Signal) -> bool {
    match signal.number {
        // Under nohup, the recording is meant to outlive the terminal.
        SIGHUP => !inherited::was_ignored(SIGHUP),
        number => matches!(number, SIGINT | SIGQUIT | libc::SIGTERM),
    }
}

/// Acts on a signal that there is no command to forward to, and says whether it asks us to end.
pub fn obey(signal: Signal) -> bool {
    if signal.number == SIGTSTP {
        signals::suffer(SIGTSTP);
    }
    asks_to_end(signal)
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
