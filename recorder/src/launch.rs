//! Running a command so that neither it nor its caller can tell that the recorder is between them.

use std::ffi::{OsString, c_int};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
use rustix::process::{Pid, getpgid, getpgrp, getpid, getsid};

use crate::clock;
use crate::sys::signals::{self, Signal};
use crate::sys::{children, inherited};

/// If the command stops this soon after a Ctrl-Z, that was the cause.
const STOP_WINDOW_US: i64 = 5_000_000;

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

/// A command that has not been reaped yet, so its pid is still its own.
pub struct Launched {
    pub pid: u32,
    /// The last signal that asked the job to stop, and when it came.
    stop_request: Option<(c_int, i64)>,
}

impl Launched {
    /// `command` is not empty.
    pub fn start(command: &[OsString], marks: &Path) -> Result<Self, CannotRun> {
        let (program, arguments) = (&command[0], &command[1..]);
        let spawn = |command: &mut Command| {
            inherited::pass_on(command).args(arguments).env("TACHO_MARKS", marks).spawn()
        };
        let child = spawn(&mut Command::new(program)).or_else(|error| match error.raw_os_error() {
            // A script with no `#!` line. glibc hands it to the shell by itself, but musl does not.
            Some(libc::ENOEXEC) => {
                spawn(Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).arg(program))
            }
            _ => Err(error),
        });
        match child {
            Ok(child) => Ok(Launched { pid: child.id(), stop_request: None }),
            Err(cause) => Err(CannotRun { program: program.clone(), cause }),
        }
    }

    /// Passes on a signal that the recorder got, and stops along with the command.
    pub fn relay(&mut self, signal: Signal) {
        if self.is_owed(signal) {
            signals::send(self.pid, signal.number);
        }
        match signal.number {
            SIGTSTP | SIGTTIN | SIGTTOU => {
                self.stop_request = Some((signal.number, clock::now_us()))
            }
            SIGCONT => self.stop_request = None,
            _ => {}
        }
        // The shell watches only the recorder. But a command that was stopped on its own will be
        // continued on its own, and nobody would wake the recorder then.
        if let Some((stop, asked_us)) = self.stop_request
            && clock::now_us() - asked_us < STOP_WINDOW_US
            && children::is_stopped(self.pid)
        {
            self.stop_request = None;
            signals::suffer(stop);
        }
    }

    /// Whether the signal is meant for the command, and has not reached it already.
    fn is_owed(&self, signal: Signal) -> bool {
        let in_our_group = || getpgid(Pid::from_raw(self.pid as i32)) == Ok(getpgrp());
        match (signal.number, signal.sender) {
            (SIGCHLD, _) | (libc::SIGXCPU, None) => false,
            // Our own are for failed writes, and the command's went to its whole group.
            (_, Some(sender)) => sender != self.pid && sender != std::process::id(),
            // A terminal that hangs up tells only the leader of its session.
            (SIGHUP | SIGCONT, None) => getsid(None) == Ok(getpid()) || !in_our_group(),
            (SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH, None) => !in_our_group(),
            (_, None) => true,
        }
    }
}

pub fn asks_to_end(signal: Signal) -> bool {
    match signal.number {
        // Under nohup, the recording is meant to outlive the terminal.
        SIGHUP => !inherited::was_ignored(SIGHUP),
        number => matches!(number, SIGINT | SIGQUIT | libc::SIGTERM),
    }
}

/// Acts on a signal that there is no command to relay to, and says whether it asks us to end.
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
