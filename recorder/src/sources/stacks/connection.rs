//! The recorder's side of [the protocol](tachograph_schema::stacks::protocol).
//!
//! Each error is a reason for the user, and after one the connection cannot be used.

use std::io::{ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use tachograph_schema::stacks::protocol::{GREETING, MessageBuffer, Report, Request};

use super::helper::HelperPipes;
use crate::os::{self, clock};

/// How long the helper may take to start. It may have to be read from a slow SD card.
const START_TIMEOUT_US: i64 = 10_000_000;

pub struct HelperConnection {
    path: PathBuf,
    /// This is `None` once the helper has been told to exit.
    requests: Option<PipeWriter>,
    /// The bytes of requests for which the pipe had no room.
    unsent: Vec<u8>,
    reports: PipeReader,
    received: MessageBuffer,
    has_greeted: bool,
}

impl HelperConnection {
    pub fn new(path: PathBuf, HelperPipes { requests, reports }: HelperPipes) -> Self {
        let (unsent, received, has_greeted) = Default::default();
        HelperConnection { path, requests: Some(requests), unsent, reports, received, has_greeted }
    }

    /// Sends [`Request::Start`] and waits. Returns the reports up to [`Report::Ready`].
    pub fn handshake(&mut self, start: Request) -> Result<Vec<Report>, String> {
        self.queue(start);
        self.send_queued();
        let (mut reports, deadline_us) = (Vec::new(), clock::now_us() + START_TIMEOUT_US);
        while !matches!(reports.last(), Some(Report::Ready(_))) {
            if let Some(report) = self.next_report()? {
                reports.push(report);
            } else if self.wait_until(deadline_us) {
                self.receive()?;
            } else {
                return Err(self.describe_bad_start("did not answer within 10 s"));
            }
        }
        Ok(reports)
    }

    pub fn queue(&mut self, request: Request) {
        self.unsent.extend(request.encode());
    }

    /// Writes as much as the pipe takes, and returns whether that was everything.
    pub fn send_queued(&mut self) -> bool {
        // If the helper has exited, the end of its reports shows that.
        if let Some(requests) = self.requests.as_mut().filter(|_| !self.unsent.is_empty()) {
            let count = requests.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..count);
        }
        self.unsent.is_empty()
    }

    /// Tells the helper to send what it still holds, and to exit.
    pub fn close_requests(&mut self) {
        self.requests = None;
    }

    /// Returns whether there is something to [`receive`](Self::receive) before the deadline.
    pub fn wait_until(&self, deadline_us: i64) -> bool {
        std::iter::repeat_with(|| deadline_us - clock::now_us())
            .take_while(|&left_us| left_us > 0)
            .any(|left_us| os::wait_readable([Some(self.as_fd())], left_us) == [true])
    }

    /// Reads from the pipe once, and returns whether it held anything.
    pub fn receive(&mut self) -> Result<bool, String> {
        match self.received.read_from(&self.reports) {
            Ok(1..) => Ok(true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            _ if !self.has_greeted => Err(self.describe_bad_start("exited without answering")),
            _ => Err("tacho-stacks was killed or has crashed; look for it in the kernel's log, \
                      and report a crash as a bug"
                .to_owned()),
        }
    }

    /// The next report, if all of it has been received.
    pub fn next_report(&mut self) -> Result<Option<Report>, String> {
        if !self.has_greeted {
            let Some(greeting) = self.received.next_greeting() else { return Ok(None) };
            if greeting != GREETING.as_bytes() {
                let found = String::from_utf8_lossy(greeting);
                let problem = format!("is \"{}\", not \"{}\"", found.trim(), GREETING.trim());
                return Err(self.describe_bad_start(&problem));
            }
            self.has_greeted = true;
        }
        let report = self.received.next_report();
        report.map_err(|error| format!("tacho-stacks sent bad data: {error}; report this as a bug"))
    }

    fn describe_bad_start(&self, problem: &str) -> String {
        format!(
            "{} {problem}; install the tacho-stacks of this release and architecture",
            self.path.display()
        )
    }
}

impl AsFd for HelperConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}
