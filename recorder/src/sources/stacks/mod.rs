//! Call stacks, which the `tacho-stacks` helper samples.
//!
//! The recorder tells the helper which processes belong to the target, and copies its blocks of
//! samples into the capture. Whatever goes wrong with the helper is recorded as a missing source,
//! and has no other effect on the recording.

mod connection;
mod helper;

use std::mem;
use std::os::fd::{AsFd, BorrowedFd};

use tachograph_schema::Writer;
use tachograph_schema::stacks::protocol::{MAX_REPORT_INTERVAL_US, Report, Request};
use tachograph_schema::stacks::{SOURCE_STACKS, StackBlock};

use self::connection::HelperConnection;
pub use self::helper::{HelperProcess, StartedHelper, find_helper, helper_command};
use crate::messages;
use crate::os::clock;
use crate::sources::{LiveProcess, Source, SourceAvailability};

/// The helper counts as hung after this many report intervals of silence. Intervals are counted
/// rather than timed, because the recorder and the helper may have been stopped together.
const MAX_SILENT_INTERVALS: u32 = 5;
/// How long the end of a recording waits for the helper's last samples.
const FINISH_TIMEOUT_US: i64 = 3_000_000;
/// The helper can name no more missing sources than this.
const MAX_HELPER_SOURCES: usize = 64;
const HUNG_REASON: &str = "tacho-stacks does not answer; it may be stopped, short of CPU time, or \
                           waiting for a file that the target has mapped";

#[derive(Clone, Copy)]
pub struct StacksConfig {
    /// Native samples per second of CPU time.
    pub native_hz: u32,
    /// Python samples per second of wall time.
    pub python_hz: u32,
}

impl StacksConfig {
    pub const DEFAULT: Self = StacksConfig { native_hz: 99, python_hz: 25 };
}

/// A helper that is ready to sample.
pub struct ReadyHelper {
    process: HelperProcess,
    connection: HelperConnection,
    /// The reports up to [`Report::Ready`].
    pub first_reports: Vec<Report>,
}

impl ReadyHelper {
    /// Waits for the helper to get ready. With `will_launch`, it samples every program that this
    /// thread starts from now on. The error is the reason for the user.
    pub fn connect(
        StartedHelper { path, process, pipes }: StartedHelper,
        StacksConfig { native_hz, python_hz }: StacksConfig,
        will_launch: bool,
    ) -> Result<Self, String> {
        let launcher_tid = will_launch.then(|| rustix::thread::gettid().as_raw_pid());
        let mut connection = HelperConnection::new(path, pipes);
        let first_reports =
            connection.handshake(Request::Start { native_hz, python_hz, launcher_tid })?;
        Ok(ReadyHelper { process, connection, first_reports })
    }
}

pub struct StackSource {
    /// This is `None` once a helper that was the recorder's child has been reaped.
    process: Option<HelperProcess>,
    /// This is `None` once the helper has failed.
    connection: Option<HelperConnection>,
    /// The sorted pids that the helper has been given, and a buffer for the next such list.
    pids: Vec<i32>,
    live_pids: Vec<i32>,
    read_due_us: i64,
    silent_intervals: u32,
    is_sink_backed_up: bool,
    has_dropped: bool,
    availability: SourceAvailability,
    helper_sources: Vec<SourceAvailability>,
}

impl StackSource {
    /// With `has_warned`, what is missing from the start is recorded without a message.
    pub fn new(helper: ReadyHelper, capture: &mut Writer, now_us: i64, has_warned: bool) -> Self {
        let mut source = StackSource {
            process: Some(helper.process),
            connection: Some(helper.connection),
            pids: Vec::new(),
            live_pids: Vec::new(),
            read_due_us: now_us,
            silent_intervals: 0,
            is_sink_backed_up: false,
            has_dropped: false,
            availability: SourceAvailability::new(SOURCE_STACKS),
            helper_sources: Vec::new(),
        };
        for report in helper.first_reports {
            source.store(report, capture, now_us, has_warned);
        }
        source
    }

    /// Reads from the helper once, and stores its reports. Returns whether it had sent anything.
    fn receive(&mut self, capture: &mut Writer, now_us: i64) -> Result<bool, String> {
        let has_received = self.connection.as_mut().map_or(Ok(false), HelperConnection::receive)?;
        while let Some(connection) = &mut self.connection
            && let Some(report) = connection.next_report()?
        {
            self.store(report, capture, now_us, false);
        }
        Ok(has_received)
    }

    fn store(&mut self, report: Report, capture: &mut Writer, now_us: i64, is_silent: bool) {
        match report {
            Report::Ready(settings) => capture.stack_settings(settings),
            // The rest of the sink's queue is kept for the counters.
            Report::Block(block) if self.is_sink_backed_up => {
                if !block.samples.is_empty() && !mem::replace(&mut self.has_dropped, true) {
                    messages::note("dropping stack samples while the output is too slow");
                }
                let losses = block.as_losses().collect();
                capture.stacks(&StackBlock { losses, ..StackBlock::default() });
            }
            Report::Block(block) => capture.stacks(&block),
            Report::Missing { source, reason } => match self.helper_source(source) {
                Some(it) if is_silent => _ = it.set_missing_silently(capture, now_us, &reason),
                Some(it) => it.set_missing(capture, now_us, &reason),
                None => {}
            },
            Report::Available { source } => {
                self.helper_source(source)
                    .into_iter()
                    .for_each(|it| it.set_available(capture, now_us));
            }
        }
    }

    fn helper_source(&mut self, name: String) -> Option<&mut SourceAvailability> {
        let sources = &mut self.helper_sources;
        let index = sources.iter().position(|it| it.source == name).unwrap_or(sources.len());
        if index == sources.len() && index < MAX_HELPER_SOURCES {
            sources.push(SourceAvailability::new(name));
        }
        sources.get_mut(index)
    }

    fn give_up(&mut self, capture: &mut Writer, now_us: i64, reason: &str) {
        self.connection = None;
        self.process.iter().for_each(HelperProcess::kill);
        // The reason replaces that of a hang.
        self.availability.set_available(capture, now_us);
        self.availability.set_missing(capture, now_us, reason);
    }
}

impl Source for StackSource {
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.connection.as_ref().map(AsFd::as_fd)
    }

    fn on_readable(&mut self, now_us: i64) {
        self.read_due_us = now_us;
    }

    fn input_due_us(&self) -> Option<i64> {
        self.connection.as_ref().map(|_| self.read_due_us)
    }

    /// The helper must not be kept waiting, so its samples are read anyway, and only counted.
    fn postpone_input(&mut self, _now_us: i64) -> bool {
        self.is_sink_backed_up = true;
        false
    }

    fn read_input(&mut self, capture: &mut Writer, now_us: i64) -> bool {
        self.read_due_us = now_us + MAX_REPORT_INTERVAL_US;
        match self.receive(capture, now_us) {
            Ok(true) => {
                self.silent_intervals = 0;
                self.availability.set_available(capture, now_us);
            }
            Ok(false) if self.silent_intervals < MAX_SILENT_INTERVALS => self.silent_intervals += 1,
            Ok(false) => self.availability.set_missing(capture, now_us, HUNG_REASON),
            Err(reason) => self.give_up(capture, now_us, &reason),
        }
        self.is_sink_backed_up = false;
        false
    }

    fn observe_processes(&mut self, _: &mut Writer, processes: &[LiveProcess], _: i64, _: bool) {
        // While the pipe is full nothing more is queued, and the helper catches up later.
        let Some(connection) = &mut self.connection else { return };
        if !connection.send_queued() {
            return;
        }
        self.live_pids.clear();
        self.live_pids.extend(processes.iter().map(|process| process.pid));
        self.live_pids.sort_unstable();
        let is_absent = |pid: &i32, list: &[i32]| list.binary_search(pid).is_err();
        for &pid in self.pids.iter().filter(|pid| is_absent(pid, &self.live_pids)) {
            connection.queue(Request::RemoveProcess { pid });
        }
        for &pid in self.live_pids.iter().filter(|pid| is_absent(pid, &self.pids)) {
            connection.queue(Request::AddProcess { pid });
        }
        mem::swap(&mut self.pids, &mut self.live_pids);
        connection.send_queued();
    }

    fn close_input(&mut self, capture: &mut Writer, now_us: i64) {
        // A helper that has died must be noticed before its exit is expected. The first read may
        // return its last reports rather than the end of the pipe.
        self.read_input(capture, now_us);
        self.read_input(capture, now_us);
        self.connection.iter_mut().for_each(HelperConnection::close_requests);
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        let is_hung = self.silent_intervals >= MAX_SILENT_INTERVALS;
        let deadline_us = now_us + if is_hung { 0 } else { FINISH_TIMEOUT_US };
        while let Some(connection) = &self.connection {
            if !connection.wait_until(deadline_us) {
                self.availability.set_missing(capture, now_us, HUNG_REASON);
                return;
            }
            if self.receive(capture, clock::now_us()).is_err() {
                return;
            }
        }
    }

    fn helper_pid(&self) -> Option<u32> {
        self.process.as_ref().map(HelperProcess::pid)
    }

    fn reap_helper(&mut self) {
        self.process = None;
    }
}
