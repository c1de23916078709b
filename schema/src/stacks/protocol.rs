//! The messages between `tacho-record` and its helper, `tacho-stacks`.
//!
//! The recorder starts the helper without arguments. It writes [`Request`]s to the helper's stdin,
//! and reads [`Report`]s from its stdout. The helper's stderr is /dev/null.
//!
//! 1. The helper writes [`GREETING`]. The recorder gives up on a helper of any other version.
//! 2. The recorder sends [`Request::Start`]. If it is about to launch a command, the helper now
//!    opens its perf events on the recorder's launching thread, with `disabled`, `inherit` and
//!    `enable_on_exec`. That thread never calls exec, so it is never sampled. The command inherits
//!    the events, and is sampled from its first instruction.
//! 3. The helper answers [`Report::Ready`], even if the kernel refused, and the command starts.
//! 4. The recorder sends [`Request::AddProcess`] and [`Request::RemoveProcess`] as it sees the
//!    target's processes come and go.
//! 5. The helper sends a [`Report::Block`] at least every [`MAX_REPORT_INTERVAL_US`], even an empty
//!    one, which shows that it is not hung.
//! 6. When its stdin is closed, the helper sends what it still holds and exits. It also exits when
//!    a write fails.
//!
//! The helper starts with signals ignored, so that none that is meant for the target ends it.
//!
//! Under Yama's `ptrace_scope` 1, only an ancestor may read a process's memory. The process that
//! becomes the helper then starts the recorder before it calls exec. The helper needs no code for
//! that, but it must not wait for children, or assume that its parent is the recorder.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::decode::{self, StackDecoder};
use super::{StackBlock, StackSettings, encode};
use crate::Error;
use crate::wire::MAX_STACK_BYTES;
use crate::wire::record::{self, RawRecord, Record};

/// The line that the helper writes first.
pub const GREETING: &str = concat!("tacho-stacks ", env!("CARGO_PKG_VERSION"), " protocol 1\n");
/// The longest that the helper may go without sending a block.
pub const MAX_REPORT_INTERVAL_US: i64 = 1_000_000;

/// A message is its length in this many little-endian bytes, and then one record.
const LENGTH_BYTES: usize = 4;
const READ_BYTES: usize = 64 << 10;

/// A message from the recorder to the helper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// The first request, which is sent once.
    Start {
        /// Native samples per second of CPU time.
        native_hz: u32,
        /// Python samples per second of wall time.
        python_hz: u32,
        /// The thread that will fork the command, or `None` if the recorder attaches.
        launcher_tid: Option<i32>,
    },
    /// A process belongs to the target. It may already have inherited perf events, and must not
    /// get a second set: after a launch every process has, and otherwise those that a sampled
    /// process forked.
    AddProcess {
        /// The process.
        pid: i32,
    },
    /// A process has exited or left the target.
    RemoveProcess {
        /// The process.
        pid: i32,
    },
}

/// A message from the helper to the recorder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// Answers [`Request::Start`]. It is sent again if the settings change.
    Ready(StackSettings),
    /// Samples, with all the table entries that they need.
    Block(StackBlock),
    /// Something cannot be sampled. Repeats are ignored until the source is available again.
    Missing {
        /// What is missing, such as [`SOURCE_NATIVE_STACKS`](super::SOURCE_NATIVE_STACKS).
        source: String,
        /// The cause and, if there is one, the remedy.
        reason: String,
    },
    /// A source that was missing is sampled again.
    Available {
        /// The source, as it was named when it went missing.
        source: String,
    },
}

#[derive(Serialize, Deserialize)]
struct SourceStatus<'a> {
    source: &'a str,
    missing_reason: Option<&'a str>,
}

// These two kinds never appear in a capture.
impl Record for Request {
    const KIND: u64 = 62;
}
impl Record for SourceStatus<'_> {
    const KIND: u64 = 63;
}

impl Request {
    /// The bytes to write to the pipe.
    pub fn encode(&self) -> Vec<u8> {
        with_length(|out| record::put(out, self))
    }
}

impl Report {
    /// The bytes to write to the pipe.
    pub fn encode(&self) -> Vec<u8> {
        with_length(|out| match self {
            Report::Ready(settings) => encode::put_settings(out, *settings),
            Report::Block(block) => encode::put_block(out, block, Default::default()),
            Report::Missing { source, reason } => {
                record::put(out, &SourceStatus { source, missing_reason: Some(reason) });
            }
            Report::Available { source } => {
                record::put(out, &SourceStatus { source, missing_reason: None });
            }
        })
    }
}

fn with_length(put_record: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut message = vec![0; LENGTH_BYTES];
    put_record(&mut message);
    let length = (message.len() - LENGTH_BYTES) as u32;
    message[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    message
}

/// Splits the bytes from a pipe into messages. After an error, the stream cannot be used.
#[derive(Default)]
pub struct MessageBuffer {
    bytes: Vec<u8>,
    /// The bytes before this have been decoded.
    start: usize,
    /// The bytes from this on have not been filled.
    end: usize,
}

impl MessageBuffer {
    /// Reads from `input` once, and returns the number of bytes. That is 0 at the end of the input.
    pub fn read_from(&mut self, mut input: impl Read) -> io::Result<usize> {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.bytes.resize(self.end + READ_BYTES, 0);
        let count = input.read(&mut self.bytes[self.end..])?;
        self.end += count;
        Ok(count)
    }

    /// The helper's first line, or its first 100 bytes if the line is longer.
    pub fn next_greeting(&mut self) -> Option<&[u8]> {
        const MAX_BYTES: usize = 100;
        let unread = &self.bytes[self.start..self.end.min(self.start + MAX_BYTES)];
        let line_bytes = memchr::memchr(b'\n', unread).map(|newline| newline + 1);
        let length = line_bytes.or((unread.len() == MAX_BYTES).then_some(MAX_BYTES))?;
        self.start += length;
        Some(&unread[..length])
    }

    /// The next request, if all of it has been read.
    pub fn next_request(&mut self) -> Result<Option<Request>, Error> {
        match self.next_record()? {
            Some(raw) if raw.kind == Request::KIND => raw.decode().map(Some),
            Some(_) => Err(Error::Malformed("a message is of no known kind")),
            None => Ok(None),
        }
    }

    /// The next report, if all of it has been read.
    pub fn next_report(&mut self) -> Result<Option<Report>, Error> {
        let Some(raw) = self.next_record()? else { return Ok(None) };
        Ok(Some(match raw.kind {
            record::StackSettings::KIND => Report::Ready(decode::settings(&raw)?),
            record::Stacks::KIND => {
                let mut decoder = StackDecoder::default();
                decoder.add(&raw)?;
                Report::Block(decoder.block)
            }
            SourceStatus::KIND => {
                let SourceStatus { source, missing_reason } = raw.decode()?;
                let source = source.to_owned();
                match missing_reason {
                    Some(reason) => Report::Missing { source, reason: reason.to_owned() },
                    None => Report::Available { source },
                }
            }
            _ => return Err(Error::Malformed("a message is of no known kind")),
        }))
    }

    fn next_record(&mut self) -> Result<Option<RawRecord<'_>>, Error> {
        let unread = &self.bytes[self.start..self.end];
        let Some((&length, rest)) = unread.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_STACK_BYTES {
            return Err(Error::Malformed("a message is too long"));
        }
        let Some(mut message) = rest.get(..length) else { return Ok(None) };
        self.start += LENGTH_BYTES + length;
        RawRecord::take(&mut message).map(Some)
    }
}
