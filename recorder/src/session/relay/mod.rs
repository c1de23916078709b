//! The board's end of `tacho run --on`.
//!
//! `tacho-record --relay` starts a recorder whenever the workstation asks. It passes the capture,
//! the command's stdio and signals over its own stdin and stdout, as the messages of
//! [`tachograph_schema::relay`]. It never blocks, so that it notices a lost connection.

mod pipe;
mod run;

use std::io;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use rustix::event::PollFlags;
use tachograph_schema::relay::{Message, Stream, WINDOW_BYTES};

use self::pipe::{PipeSink, PipeSource, READ_BYTES};
use self::run::RelayedRun;
use crate::os::signals::SignalFd;
use crate::os::{self, clock};

/// After a hang-up, the recorder is killed if its command has not ended within this time.
const HANG_UP_GRACE_US: i64 = 5_000_000;
/// The workstation's first heartbeat replaces this.
const FIRST_TIMEOUT_US: i64 = 60_000_000;

/// Returns when the connection has ended and no recorder is left.
pub fn serve() -> Result<()> {
    let mut relay = Relay::new().context("cannot set up the relay")?;
    relay.send(Message::Heartbeat(0));
    while relay.exchange()? {}
    relay.hang_up();
    Ok(())
}

struct Relay {
    /// Every signal is blocked and dropped. Those that matter reach the recorder too.
    signals: SignalFd,
    from_workstation: PipeSource,
    /// What has arrived of the next message.
    received: Vec<u8>,
    to_workstation: PipeSink,
    timeout_us: i64,
    last_heard_us: i64,
    /// All runs share one stdin, as they do under `--repeat`.
    stdin: PipeSink,
    stdin_reader: io::PipeReader,
    /// These two are indexed by the output stream.
    unacknowledged_bytes: [usize; 3],
    is_closed: [bool; 3],
    run: Option<RelayedRun>,
}

impl Relay {
    fn new() -> io::Result<Self> {
        let (stdin_reader, stdin) = io::pipe()?;
        Ok(Relay {
            signals: SignalFd::take_over()?,
            from_workstation: PipeSource::new(io::stdin().as_fd().try_clone_to_owned()?)?,
            received: Vec::new(),
            to_workstation: PipeSink::new(io::stdout().as_fd().try_clone_to_owned()?)?,
            timeout_us: FIRST_TIMEOUT_US,
            last_heard_us: clock::now_us(),
            stdin: PipeSink::new(stdin.into())?,
            stdin_reader,
            unacknowledged_bytes: [0; 3],
            is_closed: [false; 3],
            run: None,
        })
    }

    fn send(&mut self, message: Message) {
        message.encode(&mut self.to_workstation.pending);
    }

    /// Waits for work, and does what is possible. Returns whether the workstation is still there.
    fn exchange(&mut self) -> Result<bool> {
        self.wait(self.last_heard_us + self.timeout_us);
        let is_valid = self.receive()?;
        let written = self.stdin.write();
        if written > 0 {
            self.send(Message::Acknowledge(Stream::Stdin, written as u32));
        }
        self.forward_outputs();
        self.to_workstation.write();
        Ok(is_valid
            && self.from_workstation.fd().is_some()
            && self.to_workstation.is_open()
            && clock::now_us() < self.last_heard_us + self.timeout_us)
    }

    fn wait(&self, deadline_us: i64) {
        let run = self.run.as_ref();
        let [stdout, stderr, capture] = [0, 1, 2].map(|index| {
            let has_room = self.unacknowledged_bytes[index] < WINDOW_BYTES;
            (run.filter(|_| has_room).and_then(|run| run.outputs[index].fd()), PollFlags::IN)
        });
        let watched = [
            (Some(self.signals.as_fd()), PollFlags::IN),
            (self.from_workstation.fd(), PollFlags::IN),
            (self.to_workstation.fd_if_pending(), PollFlags::OUT),
            (self.stdin.fd_if_pending(), PollFlags::OUT),
            stdout,
            stderr,
            capture,
        ];
        let deadline_us = deadline_us.min(run.map_or(i64::MAX, RelayedRun::deadline_us));
        os::wait_ready(watched, deadline_us - clock::now_us());
        while self.signals.read().is_some() {}
    }

    /// Acts on the messages that have arrived. Returns false if one is malformed.
    fn receive(&mut self) -> Result<bool> {
        let mut received = std::mem::take(&mut self.received);
        let mut buffer = [0; READ_BYTES];
        let arrived = self.from_workstation.read(&mut buffer);
        if !arrived.is_empty() {
            self.last_heard_us = clock::now_us();
        }
        received.extend_from_slice(arrived);
        let mut rest = &received[..];
        loop {
            match Message::decode(&mut rest) {
                Ok(Some(message)) => self.handle(message)?,
                Ok(None) => break,
                Err(_) => return Ok(false),
            }
        }
        self.received.extend_from_slice(rest);
        Ok(true)
    }

    fn handle(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Heartbeat(timeout_ms) => {
                self.timeout_us = i64::from(timeout_ms) * 1000;
                self.send(message);
            }
            Message::Start(body) if self.run.is_none() => {
                let run = RelayedRun::start(body, &self.stdin_reader);
                self.run = Some(run.context("cannot start the recorder")?);
            }
            Message::Data(Stream::Stdin, bytes) => self.stdin.pending.extend_from_slice(bytes),
            Message::Close(Stream::Stdin) => self.stdin.close_when_written(),
            Message::Close(output) => self.is_closed[output as usize] = true,
            Message::Acknowledge(output, bytes) if output != Stream::Stdin => {
                let unacknowledged = &mut self.unacknowledged_bytes[output as usize];
                *unacknowledged = unacknowledged.saturating_sub(bytes as usize);
            }
            Message::Signal(number) => self.run.iter().for_each(|run| run.signal(number)),
            _ => {}
        }
        Ok(())
    }

    /// Queues what the run has written, and then its status if it has ended.
    fn forward_outputs(&mut self) {
        let Some(run) = &mut self.run else { return };
        let status = run.final_status();
        // What is left in the pipes at the end is sent even if the window is full.
        let limit_bytes = if status.is_some() { run::MAX_PIPE_BYTES } else { 0 } + WINDOW_BYTES;
        let mut buffer = [0; READ_BYTES];
        for (index, output) in run.outputs.iter_mut().enumerate() {
            if self.is_closed[index] {
                output.close();
            }
            while self.unacknowledged_bytes[index] < limit_bytes
                && let bytes @ [_, ..] = output.read(&mut buffer)
            {
                self.unacknowledged_bytes[index] += bytes.len();
                Message::Data(Stream::OUTPUTS[index], bytes)
                    .encode(&mut self.to_workstation.pending);
            }
        }
        if let Some(status) = status {
            self.send(Message::Exited(status));
            self.run = None;
        }
    }

    /// Does what a terminal does when it hangs up. The command's output is discarded meanwhile, so
    /// that it can report on its way out without being killed by SIGPIPE.
    fn hang_up(&mut self) {
        let Some(run) = &self.run else { return };
        run.signal(libc::SIGHUP);
        run.signal(libc::SIGCONT);
        self.from_workstation.close();
        self.stdin.close();
        let deadline_us = clock::now_us() + HANG_UP_GRACE_US;
        while self.run.is_some() && clock::now_us() < deadline_us {
            self.to_workstation.close();
            self.unacknowledged_bytes = [0; 3];
            self.wait(deadline_us);
            self.forward_outputs();
        }
    }
}
