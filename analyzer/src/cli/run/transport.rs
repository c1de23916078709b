//! The process that leads to the recording machine's shell: the user's `ssh`, or a local shell.

use std::io;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::signal_router;

/// After a hang-up, the relay takes up to five seconds to end the recorder, and then ssh exits.
const RELAY_EXIT_TIME: Duration = Duration::from_secs(7);
/// ssh takes a moment to restore the terminal or to print its last message.
const EXIT_DELAY: Duration = Duration::from_millis(200);

pub struct Transport {
    child: Child,
    /// This is disconnected once everything that the process printed has been shown.
    stderr_copier: Receiver<()>,
}

impl Transport {
    pub fn start(host: Option<&str>, timeout: Duration) -> Result<(Self, ChildStdin, ChildStdout)> {
        let mut command = Command::new(if host.is_some() { "ssh" } else { "/bin/sh" });
        if let Some(host) = host {
            // A configuration may ask for a terminal or a command, which suit only an interactive
            // login.
            command.args(["-T", "-o", "RemoteCommand=none"]);
            // Until the relay runs, only ssh can tell a silent connection from a busy board. It
            // gives up after four of these intervals.
            let interval = format!("ServerAliveInterval={}", timeout.as_secs().div_ceil(3));
            command.args(["-o", &interval, "-o", "ServerAliveCountMax=3", "--", host, "/bin/sh"]);
        }
        // ssh would make an inherited stderr non-blocking, for every process that shares it.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        // ssh stays in the terminal's process group, so that it can ask for a password. It must
        // survive the signals that are meant for the command, and it inherits this mask. Ignoring
        // them would not do, because the client of a shared connection installs its handlers
        // regardless.
        let blocked = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]);
        let mask = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let spawned = command.spawn();
        mask.thread_set_mask()?;
        let program = command.get_program().display();
        let mut child = spawned.with_context(|| format!("cannot run {program}"))?;

        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), mut stderr) = pipes.context("a pipe is missing")?;
        let (is_copying, stderr_copier) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut stderr, &mut io::stderr());
            drop(is_copying);
        })?;
        Ok((Transport { child, stderr_copier }, stdin, stdout))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits a while for the process to exit, and then ends it. Its stdin must be closed.
    pub fn finish(mut self) {
        if !self.has_exited_within(RELAY_EXIT_TIME) {
            signal_router::send(self.pid(), Signal::SIGHUP as i32);
            if !self.has_exited_within(EXIT_DELAY) {
                let _ = self.child.kill();
            }
        }
        // A shared connection's master process can keep the pipe open.
        let _ = self.stderr_copier.recv_timeout(EXIT_DELAY);
    }

    fn has_exited_within(&mut self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() >= deadline {
                return false;
            }
            thread::sleep(Duration::from_millis(2));
        }
        true
    }
}
