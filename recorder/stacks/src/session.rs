//! The event loop, which serves the recorder's requests and sends it the samples.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tachograph_schema::stacks::protocol::{GREETING, MessageBuffer, Report, Request};
use tachograph_schema::stacks::{SOURCE_NATIVE_STACKS, StackBlock, StackSettings};

use crate::native::NativeSampler;
use crate::python::PythonSampler;

/// This is half of the longest silence that the recorder accepts.
const BLOCK_INTERVAL: Duration = Duration::from_millis(500);

/// The pipes to the recorder, without the standard library's buffers.
struct Connection {
    input: File,
    output: File,
    requests: MessageBuffer,
}

impl Connection {
    fn open() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        output.write_all(GREETING.as_bytes())?;
        Ok(Connection { input, output, requests: MessageBuffer::default() })
    }

    /// Waits for more input. Returns false once the recorder has closed the pipe.
    fn receive(&mut self) -> Result<bool> {
        Ok(self.requests.read_from(&self.input).context("cannot read from tacho-record")? > 0)
    }

    fn next_request(&mut self) -> Result<Option<Request>> {
        self.requests.next_request().context("the input does not come from tacho-record")
    }

    /// The reports go in one write, so that the recorder wakes once.
    fn send(&mut self, reports: impl IntoIterator<Item = Report>) -> Result<()> {
        let messages = Vec::from_iter(reports.into_iter().map(|report| report.encode()));
        self.output.write_all(&messages.concat()).context("cannot write to tacho-record")
    }
}

struct Session {
    recorder: Connection,
    /// This is `None` if the kernel has refused perf events.
    native: Option<NativeSampler>,
    python: PythonSampler,
}

/// Samples until the recorder closes this program's input.
pub fn run() -> Result<()> {
    let mut recorder = Connection::open().context("cannot write to tacho-record")?;
    loop {
        match recorder.next_request()? {
            Some(Request::Start { native_hz, python_hz, launcher_tid }) => {
                return Session::start(recorder, native_hz, python_hz, launcher_tid)?.run();
            }
            Some(request) => bail!("{request:?} came before the request to start"),
            None if recorder.receive()? => {}
            None => return Ok(()),
        }
    }
}

impl Session {
    fn start(
        mut recorder: Connection,
        native_hz: u32,
        python_hz: u32,
        launcher_tid: Option<i32>,
    ) -> Result<Self> {
        let native = NativeSampler::start(native_hz, launcher_tid.map(i32::cast_unsigned));
        if let Err(refusal) = &native {
            let source = SOURCE_NATIVE_STACKS.to_owned();
            recorder.send([Report::Missing { source, reason: refusal.reason() }])?;
        }
        let native = native.ok();
        recorder.send([Report::Ready(StackSettings {
            native_hz: if native.is_some() { native_hz } else { 0 },
            python_hz,
            samples_kernel: native.as_ref().is_some_and(NativeSampler::samples_kernel),
        })])?;
        Ok(Session { recorder, native, python: PythonSampler::start(python_hz) })
    }

    fn run(mut self) -> Result<()> {
        let mut next_block = Instant::now() + BLOCK_INTERVAL;
        loop {
            while let Some(request) = self.recorder.next_request()? {
                self.serve(request);
            }
            if self.wait_for_input(next_block)? && !self.recorder.receive()? {
                break;
            }
            if let Some(native) = &mut self.native {
                native.read_samples();
                self.recorder.send(native.take_reports())?;
            }
            self.pass_on_execs();
            if Instant::now() >= next_block {
                next_block = Instant::now() + BLOCK_INTERVAL;
                self.send_blocks()?;
            }
        }
        if let Some(native) = &mut self.native {
            native.read_last_samples();
        }
        self.send_blocks()
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::AddProcess { pid } => {
                if let Some(native) = &mut self.native {
                    native.add_process(pid.cast_unsigned());
                }
                self.python.add_process(pid);
            }
            Request::RemoveProcess { pid } => {
                if let Some(native) = &mut self.native {
                    native.remove_process(pid.cast_unsigned());
                }
                self.python.remove_process(pid);
            }
            Request::Start { .. } => {}
        }
    }

    /// A process that has called exec may have become Python, or have a new interpreter.
    fn pass_on_execs(&mut self) {
        for (pid, time_us) in self.native.iter_mut().flat_map(NativeSampler::take_execs) {
            self.python.on_exec(pid.cast_signed(), time_us);
        }
    }

    /// Sleeps until a request or samples arrive. Returns whether the recorder's pipe is readable.
    fn wait_for_input(&self, deadline: Instant) -> Result<bool> {
        let rings = self.native.iter().flat_map(NativeSampler::descriptors);
        let inputs = std::iter::once(self.recorder.input.as_fd()).chain(rings);
        let mut polled =
            Vec::from_iter(inputs.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now()))?;
        match poll(&mut polled, Some(&timeout)) {
            Ok(_) | Err(Errno::INTR) => Ok(!polled[0].revents().is_empty()),
            Err(error) => Err(error).context("cannot wait for samples"),
        }
    }

    fn send_blocks(&mut self) -> Result<()> {
        let native = match &mut self.native {
            Some(native) => {
                native.finish_block();
                native.take_reports()
            }
            // The recorder takes silence for a hang.
            None => vec![Report::Block(StackBlock::default())],
        };
        self.recorder.send(native.into_iter().chain(self.python.take()))
    }
}
