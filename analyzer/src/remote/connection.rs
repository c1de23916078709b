//! The workstation's end of [the relay's messages](tachograph_schema::relay).
//!
//! Everything that can block has a thread of its own: both directions of the connection, and each
//! of the command's standard streams. The caller's thread only hands the messages on.

use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tachograph_schema::relay::{Message, Stream, WINDOW_BYTES, encode_start};

use super::shell::{Answers, Disconnected, RemoteShell, Requests};
use crate::format::units;

const HEARTBEATS_PER_TIMEOUT: u32 = 6;
const STDIN_BUFFER_BYTES: usize = 32 << 10;

/// The local ends of the command's standard streams.
pub struct CommandStdio {
    pub stdin: Box<dyn Read + Send>,
    pub stdout: Box<dyn Write + Send>,
    pub stderr: Box<dyn Write + Send>,
}

/// Sends messages to the relay from any thread. In both channels, `None` ends the connection.
#[derive(Clone)]
pub struct RelayControl {
    outgoing: Sender<Option<Vec<u8>>>,
    incoming: Sender<Option<Vec<u8>>>,
}

impl RelayControl {
    /// `number` is the signal's number on Linux.
    pub fn signal(&self, number: i32) {
        self.send(Message::Signal(number));
    }

    /// The relay then sends the command SIGHUP, and exits.
    pub fn disconnect(&self) {
        let _ = self.outgoing.send(None);
        let _ = self.incoming.send(None);
    }

    /// Returns whether the connection is still open.
    fn send(&self, message: Message) -> bool {
        let mut bytes = Vec::new();
        message.encode(&mut bytes);
        self.outgoing.send(Some(bytes)).is_ok()
    }
}

enum OutputRequest {
    Write(Vec<u8>),
    /// Asks for the result of the writes so far.
    Flush(Sender<io::Result<()>>),
}

/// Dropping this disconnects.
pub struct RelayConnection {
    control: RelayControl,
    incoming: Receiver<Option<Vec<u8>>>,
    /// What has arrived and has not been handled yet.
    received: Vec<u8>,
    timeout: Duration,
    /// These lead to the threads of stdout and stderr.
    outputs: [Sender<OutputRequest>; 2],
    stdin_acknowledgements: Sender<usize>,
}

impl RelayConnection {
    /// Replaces the shell with the relay. Each end gives up once the other has been silent for
    /// `timeout`.
    pub fn open(
        shell: RemoteShell,
        relay_command: &[u8],
        stdio: CommandStdio,
        timeout: Duration,
    ) -> Result<Self> {
        let (requests, mut answers) = shell.exec(relay_command)?;
        // Until the relay has spoken, the shell could read what is sent as commands.
        if answers.fill_buf().map_or(true, <[u8]>::is_empty) {
            return Err(Disconnected.into());
        }
        let ((outgoing, to_send), (arrived, incoming)) = (mpsc::channel(), mpsc::channel());
        let control = RelayControl { outgoing, incoming: arrived };
        let (stdin_acknowledgements, acknowledged) = mpsc::channel();
        spawn(&control, move |_| send_messages(&to_send, requests))?;
        spawn(&control, move |control| receive_bytes(answers, control))?;
        spawn(&control, move |control| send_heartbeats(timeout, control))?;
        spawn(&control, move |control| send_stdin(stdio.stdin, &acknowledged, control))?;
        let start_output = |stream, sink| {
            let (sender, requests) = mpsc::channel();
            spawn(&control, move |control| write_output(stream, sink, requests, control))
                .map(|()| sender)
        };
        let outputs = [
            start_output(Stream::Stdout, stdio.stdout)?,
            start_output(Stream::Stderr, stdio.stderr)?,
        ];
        let received = Vec::new();
        Ok(RelayConnection {
            control,
            incoming,
            received,
            timeout,
            outputs,
            stdin_acknowledgements,
        })
    }

    pub fn control(&self) -> RelayControl {
        self.control.clone()
    }

    /// Runs one recorder to its end, and passes its capture to `store` as it arrives.
    pub fn record(
        &mut self,
        environment: &[Vec<u8>],
        arguments: &[Vec<u8>],
        store: &mut dyn FnMut(&[u8]),
    ) -> Result<ExitStatus> {
        self.control.send(Message::Start(&encode_start(environment, arguments)));
        loop {
            match self.incoming.recv_timeout(self.timeout) {
                Ok(Some(bytes)) => self.received.extend(bytes),
                Err(RecvTimeoutError::Timeout) => {
                    let waited = units::seconds(self.timeout.as_secs_f64());
                    return Err(anyhow!(Disconnected).context(format!("no answer for {waited}")));
                }
                _ => return Err(Disconnected.into()),
            }
            if let Some(status) = self.handle_received(store)? {
                return Ok(status);
            }
        }
    }

    fn handle_received(&mut self, store: &mut dyn FnMut(&[u8])) -> Result<Option<ExitStatus>> {
        let (mut rest, mut status) = (&self.received[..], None);
        let malformed = |_| anyhow!("something other than the recorder wrote to the connection");
        while let Some(message) = Message::decode(&mut rest).map_err(malformed)? {
            match message {
                Message::Data(Stream::Capture, bytes) => {
                    store(bytes);
                    self.control.send(Message::Acknowledge(Stream::Capture, bytes.len() as u32));
                }
                Message::Data(stream @ (Stream::Stdout | Stream::Stderr), bytes) => {
                    let _ = self.outputs[stream as usize].send(OutputRequest::Write(bytes.into()));
                }
                Message::Acknowledge(Stream::Stdin, bytes) => {
                    let _ = self.stdin_acknowledgements.send(bytes as usize);
                }
                Message::Exited(raw) => status = Some(ExitStatus::from_raw(raw)),
                _ => {}
            }
        }
        self.received = rest.to_owned();
        Ok(status)
    }

    /// Waits until the command's output so far has been written. A closed pipe is not an error.
    pub fn flush_outputs(&self) -> Result<()> {
        for (output, name) in self.outputs.iter().zip(["stdout", "stderr"]) {
            let (sender, result) = mpsc::channel();
            let _ = output.send(OutputRequest::Flush(sender));
            result.recv()?.with_context(|| format!("cannot write the command's {name}"))?;
        }
        Ok(())
    }
}

impl Drop for RelayConnection {
    fn drop(&mut self) {
        self.control.disconnect();
    }
}

fn spawn(control: &RelayControl, body: impl FnOnce(&RelayControl) + Send + 'static) -> Result<()> {
    let control = control.clone();
    thread::Builder::new().spawn(move || body(&control)).context("cannot start a thread").map(drop)
}

fn send_messages(messages: &Receiver<Option<Vec<u8>>>, mut requests: Requests) {
    while let Ok(Some(bytes)) = messages.recv()
        && requests.write_all(&bytes).is_ok()
    {}
}

fn receive_bytes(mut answers: Answers, control: &RelayControl) {
    while let Ok(bytes @ [_, ..]) = answers.fill_buf() {
        let count = bytes.len();
        let _ = control.incoming.send(Some(bytes.to_owned()));
        answers.consume(count);
    }
    control.disconnect();
}

fn send_heartbeats(timeout: Duration, control: &RelayControl) {
    let timeout_ms = timeout.as_millis().try_into().unwrap_or(u32::MAX);
    while control.send(Message::Heartbeat(timeout_ms)) {
        thread::sleep(timeout / HEARTBEATS_PER_TIMEOUT);
    }
}

fn send_stdin(
    mut stdin: Box<dyn Read + Send>,
    acknowledged: &Receiver<usize>,
    control: &RelayControl,
) {
    let (mut buffer, mut unacknowledged) = (vec![0; STDIN_BUFFER_BYTES], 0);
    while let Ok(count @ 1..) = stdin.read(&mut buffer) {
        control.send(Message::Data(Stream::Stdin, &buffer[..count]));
        unacknowledged += count;
        while unacknowledged >= WINDOW_BYTES {
            let Ok(bytes) = acknowledged.recv() else { return };
            unacknowledged = unacknowledged.saturating_sub(bytes);
        }
    }
    control.send(Message::Close(Stream::Stdin));
}

/// After a failed write, the relay closes the command's pipe, so that its own writes fail too.
fn write_output(
    stream: Stream,
    mut sink: Box<dyn Write + Send>,
    requests: Receiver<OutputRequest>,
    control: &RelayControl,
) {
    let mut failure = None;
    for request in requests {
        match request {
            OutputRequest::Write(bytes) => {
                if let Err(error) = sink.write_all(&bytes).and_then(|()| sink.flush()) {
                    control.send(Message::Close(stream));
                    failure = Some(error).filter(|it| it.kind() != io::ErrorKind::BrokenPipe);
                }
                control.send(Message::Acknowledge(stream, bytes.len() as u32));
            }
            OutputRequest::Flush(result) => _ = result.send(failure.take().map_or(Ok(()), Err)),
        }
    }
}
