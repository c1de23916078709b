//! Forwarding signals to a launched command, so that it receives each one once. This has a thread
//! of its own, so that no slow sample or backlog of markers delays a signal.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};

use super::monitor::MonitorConnection;
use super::pending::{PendingSignals, SignalOrigin};
use super::{RecorderRole, requests_termination};
use crate::os::signals::{self, ReceivedSignal, SignalFd};
use crate::os::{self, children, clock};

const STOP_SIGNALS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// If the command stops this soon after a Ctrl-Z, the Ctrl-Z is taken to be the cause.
const STOP_WINDOW_US: i64 = 5_000_000;
const STOP_POLL_US: i64 = 5_000;
/// A monitor that has not answered after this long is assumed to be stopped, and signals are
/// forwarded without it.
const ANSWER_TIMEOUT_US: i64 = 1_000_000;

/// The handle of the forwarding thread.
pub struct SignalForwarder {
    shared: Arc<ForwarderMailbox>,
    /// The thread begins when a byte is written to this pipe, and ends when the pipe is closed.
    control: PipeWriter,
    thread: JoinHandle<()>,
}

/// The input and the result of the forwarding thread.
#[derive(Default)]
struct ForwarderMailbox {
    /// The arguments of [`SignalForwarder::begin`].
    command: OnceLock<(u32, Vec<ReceivedSignal>)>,
    termination_request: OnceLock<c_int>,
}

impl SignalForwarder {
    /// Starts the thread, which does nothing until [`begin`](Self::begin).
    pub fn new(role: RecorderRole, monitors: Vec<MonitorConnection>) -> io::Result<Self> {
        let signals = SignalFd::matching(|number| number != SIGCHLD)?;
        let shared = Arc::new(ForwarderMailbox::default());
        let (mailbox, (mut stopped, control)) = (Arc::clone(&shared), io::pipe()?);
        let body = move || {
            if stopped.read_exact(&mut [0]).is_ok()
                && let Some((pid, early)) = mailbox.command.get()
                && let Some(number) =
                    ForwardingLoop::new(*pid, role, signals, monitors).run(early, &stopped)
            {
                let _ = mailbox.termination_request.set(number);
            }
        };
        let thread = os::spawn_thread("signals", None, Box::new(body))?;
        Ok(SignalForwarder { shared, control, thread })
    }

    /// `early` holds the signals that came before the command existed.
    pub fn begin(&self, pid: u32, early: Vec<ReceivedSignal>) {
        self.shared.command.get_or_init(|| (pid, early));
        let _ = (&self.control).write_all(&[0]);
    }

    /// Ends the thread. Returns the last signal that asked the command to end, if any did.
    pub fn finish(self) -> Option<c_int> {
        drop(self.control);
        let _ = self.thread.join();
        self.shared.termination_request.get().copied()
    }
}

/// The state of the forwarding thread.
struct ForwardingLoop {
    pid: u32,
    role: RecorderRole,
    signals: SignalFd,
    monitors: Vec<MonitorConnection>,
    pending: PendingSignals,
    /// When the monitors were pinged, if one of them has yet to answer.
    pinged_us: Option<i64>,
    /// The last signal that asked the job to stop, and when it came.
    stop_request: Option<(c_int, i64)>,
    termination_request: Option<c_int>,
}

impl ForwardingLoop {
    fn new(
        pid: u32,
        role: RecorderRole,
        signals: SignalFd,
        monitors: Vec<MonitorConnection>,
    ) -> Self {
        let (pending, pinged_us, stop_request, termination_request) = Default::default();
        ForwardingLoop {
            pid,
            role,
            signals,
            monitors,
            pending,
            pinged_us,
            stop_request,
            termination_request,
        }
    }

    fn run(mut self, early: &[ReceivedSignal], stopped: &PipeReader) -> Option<c_int> {
        for &signal in early.iter().filter(|&&signal| !is_for_the_recorder(signal)) {
            self.track_request(signal);
            signals::send(self.pid, signal.number);
        }
        loop {
            let [first, second] = [0, 1].map(|index| self.monitors.get(index).map(AsFd::as_fd));
            let watched = [Some(stopped.as_fd()), Some(self.signals.as_fd()), first, second];
            let [is_stopped, _, has_reports @ ..] = os::wait_readable(watched, self.timeout_us());
            // A monitor's report can only cancel signals that are already queued, so signals are
            // read first.
            while let Some(signal) = self.signals.read() {
                self.receive(signal);
            }
            if is_stopped {
                return self.termination_request;
            }
            self.read_reports(has_reports);
            self.forward_when_due();
            self.stop_with_command();
        }
    }

    fn timeout_us(&self) -> i64 {
        let due_us = self.pinged_us.map(|pinged_us| pinged_us + ANSWER_TIMEOUT_US);
        let due_us = due_us.or(self.pending.due_us()).unwrap_or(i64::MAX);
        let longest_us = if self.stop_request.is_some() { STOP_POLL_US } else { i64::MAX };
        (due_us - clock::now_us()).min(longest_us)
    }

    fn receive(&mut self, signal: ReceivedSignal) {
        self.track_request(signal);
        let ReceivedSignal { number, sender } = signal;
        match sender {
            _ if is_for_the_recorder(signal) => {}
            // The command signalled its parent or its whole group. Neither signal must be sent back
            // to it.
            Some(sender) if sender == self.pid => {}
            None if self.terminal_delivers(number) => {}
            Some(sender) if self.role != RecorderRole::Outer => {
                let is_relayed = self.role == RecorderRole::Inner { outer: sender };
                let origin = if is_relayed { SignalOrigin::Relayed } else { SignalOrigin::Direct };
                self.pending.recorder_received(number, origin, clock::now_us());
            }
            _ => signals::send(self.pid, number),
        }
    }

    fn track_request(&mut self, signal: ReceivedSignal) {
        if requests_termination(signal) {
            self.termination_request = Some(signal.number);
        }
        if STOP_SIGNALS.contains(&signal.number) {
            self.stop_request = Some((signal.number, clock::now_us()));
            self.pending.discard(SIGCONT);
        } else if signal.number == SIGCONT {
            // As in the kernel, continuing and stopping each cancel the other while it is pending.
            self.stop_request = None;
            STOP_SIGNALS.into_iter().for_each(|stop| self.pending.discard(stop));
        }
    }

    /// Whether the kernel sends the command its own copy of a signal that it sent to the recorder.
    fn terminal_delivers(&self, number: c_int) -> bool {
        let is_for_group = match number {
            // A terminal that hangs up signals only the leader of its session.
            SIGHUP | SIGCONT => os::session_id(0) != Some(std::process::id().cast_signed()),
            _ => matches!(number, SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH),
        };
        is_for_group && os::is_in_our_process_group(self.pid)
    }

    /// Reads the monitors that have written something, and forgets any that has exited.
    fn read_reports(&mut self, has_reports: [bool; 2]) {
        let mut has_reports = has_reports.into_iter();
        self.monitors.retain_mut(|monitor| {
            if has_reports.next() != Some(true) {
                return true;
            }
            let mut received = Vec::new();
            let is_alive = monitor.read(|number| received.push(number)).is_ok();
            if !received.is_empty() && monitor.mirrors(self.pid) {
                received.iter().for_each(|&it| self.pending.monitor_received(it, clock::now_us()));
            }
            is_alive
        });
    }

    /// On a busy machine the monitors may not have run yet, so they are pinged before a signal is
    /// forwarded.
    fn forward_when_due(&mut self) {
        let now_us = clock::now_us();
        if self.pinged_us.is_none() && self.pending.due_us().is_some_and(|due_us| due_us <= now_us)
        {
            self.pinged_us = Some(now_us);
            self.monitors.retain_mut(|monitor| monitor.ping().is_ok());
        }
        let is_ping_finished = |pinged_us: &mut i64| {
            self.monitors.iter().all(MonitorConnection::has_answered)
                || now_us - *pinged_us >= ANSWER_TIMEOUT_US
        };
        if let Some(pinged_us) = self.pinged_us.take_if(is_ping_finished) {
            while let Some(number) = self.pending.pop_due(pinged_us) {
                signals::send(self.pid, number);
            }
        }
    }

    /// The shell watches only the recorder, so the recorder stops when a Ctrl-Z has stopped the
    /// command. It does not stop if only the command was signalled: only the command would be
    /// continued, and nothing would wake the recorder.
    fn stop_with_command(&mut self) {
        self.stop_request
            .take_if(|(_, requested_us)| clock::now_us() - *requested_us > STOP_WINDOW_US);
        if let Some((stop, _)) = self.stop_request.take_if(|_| children::is_stopped(self.pid)) {
            signals::raise_default(stop);
        }
    }
}

/// Whether a signal concerns the recorder alone: its children, its CPU limit or its failed writes.
fn is_for_the_recorder(signal: ReceivedSignal) -> bool {
    matches!((signal.number, signal.sender), (SIGCHLD, _) | (libc::SIGXCPU, None))
        || signal.sender == Some(std::process::id())
}
