//! Forwarding signals to a launched command, so that it receives each one once. This has a thread
//! of its own, so that no slow sample or backlog of markers delays a signal.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};

use super::monitor::Connection;
use super::pending::{Origin, PendingSignals};
use super::{Role, asks_to_end};
use crate::os::signals::{self, Signal, Signals};
use crate::os::{self, children, clock};

const STOP_SIGNALS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// If the command stops this soon after a Ctrl-Z, that was the cause.
const STOP_WINDOW_US: i64 = 5_000_000;
const STOP_POLL_US: i64 = 5_000;
/// A monitor that has not answered after this long is stopped, and signals are forwarded without it.
const ANSWER_TIMEOUT_US: i64 = 1_000_000;

/// The handle of the forwarding thread.
pub struct Forwarder {
    /// The arguments of [`begin`](Self::begin).
    command: Arc<OnceLock<(u32, Vec<Signal>)>>,
    /// The thread begins when a byte is written to this, and ends when it is closed.
    control: PipeWriter,
    thread: JoinHandle<Option<c_int>>,
}

impl Forwarder {
    /// Starts the thread, which does nothing until [`begin`](Self::begin).
    pub fn new(role: Role, monitors: Vec<Connection>) -> io::Result<Self> {
        let signals = Signals::matching(|number| number != SIGCHLD)?;
        let command = Arc::new(OnceLock::<(u32, Vec<Signal>)>::new());
        let (shared, (mut stopped, control)) = (Arc::clone(&command), io::pipe()?);
        let thread = thread::Builder::new().name("signals".into()).spawn(move || {
            stopped.read_exact(&mut [0]).ok()?;
            let (pid, early) = shared.get()?;
            Forwarding::new(*pid, role, signals, monitors).run(early, &stopped)
        })?;
        Ok(Forwarder { command, control, thread })
    }

    /// `early` holds the signals that came before the command existed.
    pub fn begin(&self, pid: u32, early: Vec<Signal>) {
        self.command.get_or_init(|| (pid, early));
        let _ = (&self.control).write_all(&[0]);
    }

    /// Ends the thread. Returns the last signal that asked the command to end, if any did.
    pub fn finish(self) -> Option<c_int> {
        drop(self.control);
        self.thread.join().ok().flatten()
    }
}

/// The state of the thread.
struct Forwarding {
    pid: u32,
    role: Role,
    signals: Signals,
    monitors: Vec<Connection>,
    pending: PendingSignals,
    /// When the monitors were asked to catch up, if one has yet to answer.
    asked_us: Option<i64>,
    /// The last signal that asked the job to stop, and when it came.
    stop_request: Option<(c_int, i64)>,
    end_request: Option<c_int>,
}

impl Forwarding {
    fn new(pid: u32, role: Role, signals: Signals, monitors: Vec<Connection>) -> Self {
        let (pending, asked_us, stop_request, end_request) = Default::default();
        Forwarding { pid, role, signals, monitors, pending, asked_us, stop_request, end_request }
    }

    fn run(mut self, early: &[Signal], stopped: &PipeReader) -> Option<c_int> {
        for &signal in early.iter().filter(|&&signal| !is_for_the_recorder(signal)) {
            self.note_request(signal);
            signals::send(self.pid, signal.number);
        }
        loop {
            let [first, second] = [0, 1].map(|index| self.monitors.get(index).map(AsFd::as_fd));
            let watched = [Some(stopped.as_fd()), Some(self.signals.as_fd()), first, second];
            let [is_stopped, _, has_reports @ ..] = os::wait_readable(watched, self.timeout_us());
            // A report can only drop the copies that have been queued, so those are read first.
            while let Some(signal) = self.signals.read() {
                self.receive(signal);
            }
            if is_stopped {
                return self.end_request;
            }
            self.read_reports(has_reports);
            self.forward_when_due();
            self.stop_with_command();
        }
    }

    fn timeout_us(&self) -> i64 {
        let due_us = self.asked_us.map(|asked_us| asked_us + ANSWER_TIMEOUT_US);
        let due_us = due_us.or(self.pending.due_us()).unwrap_or(i64::MAX);
        let longest_us = if self.stop_request.is_some() { STOP_POLL_US } else { i64::MAX };
        (due_us - clock::now_us()).min(longest_us)
    }

    fn receive(&mut self, signal: Signal) {
        self.note_request(signal);
        let Signal { number, sender } = signal;
        match sender {
            _ if is_for_the_recorder(signal) => {}
            // The command signalled its parent or its whole group. Neither must come back to it.
            Some(sender) if sender == self.pid => {}
            None if self.terminal_delivers(number) => {}
            Some(sender) if self.role != Role::Outer => {
                let is_relayed = self.role == Role::Inner { outer: sender };
                let origin = if is_relayed { Origin::Relayed } else { Origin::Direct };
                self.pending.recorder_received(number, origin, clock::now_us());
            }
            _ => signals::send(self.pid, number),
        }
    }

    fn note_request(&mut self, signal: Signal) {
        if asks_to_end(signal) {
            self.end_request = Some(signal.number);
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
            // A terminal that hangs up tells only the leader of its session.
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
            if !received.is_empty() && monitor.stands_for(self.pid) {
                received.iter().for_each(|&it| self.pending.monitor_received(it, clock::now_us()));
            }
            is_alive
        });
    }

    /// On a busy machine the monitors may not have run yet, so they are asked to catch up first.
    fn forward_when_due(&mut self) {
        let now_us = clock::now_us();
        if self.asked_us.is_none() && self.pending.due_us().is_some_and(|due_us| due_us <= now_us) {
            self.asked_us = Some(now_us);
            self.monitors.retain_mut(|monitor| monitor.ping().is_ok());
        }
        let is_over = |asked_us: &mut i64| {
            self.monitors.iter().all(Connection::has_answered)
                || now_us - *asked_us >= ANSWER_TIMEOUT_US
        };
        if let Some(asked_us) = self.asked_us.take_if(is_over) {
            while let Some(number) = self.pending.pop_due(asked_us) {
                signals::send(self.pid, number);
            }
        }
    }

    /// The shell watches only the recorder, so the recorder stops when a Ctrl-Z has stopped the
    /// command. A command that was stopped on its own will be continued on its own, and nobody
    /// would wake the recorder then.
    fn stop_with_command(&mut self) {
        self.stop_request.take_if(|(_, asked_us)| clock::now_us() - *asked_us > STOP_WINDOW_US);
        if let Some((stop, _)) = self.stop_request.take_if(|_| children::is_stopped(self.pid)) {
            signals::suffer(stop);
        }
    }
}

/// Whether a signal concerns the recorder alone: its children, its CPU limit or its failed writes.
fn is_for_the_recorder(signal: Signal) -> bool {
    matches!((signal.number, signal.sender), (SIGCHLD, _) | (libc::SIGXCPU, None))
        || signal.sender == Some(std::process::id())
}
