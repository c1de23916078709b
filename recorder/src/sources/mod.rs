//! The sources of a recording's data, and the trait through which the event loop drives them.

pub mod board;
pub mod cost;
pub mod maps;
pub mod markers;
pub mod npu_jobs;
pub mod registry;
pub mod schedule;
pub mod sensor;
pub mod stacks;
pub mod system;
pub mod tasks;
mod temporary;

use std::os::fd::BorrowedFd;
use std::process::Command;

use tachograph_schema::catalogue::entity;
use tachograph_schema::{Attributes, EntityId, Writer};

use crate::messages;
use crate::os::children::ReapedChild;

/// Anything that writes to the capture. A source implements only the groups of methods that it
/// needs, and has one entry in [`registry`].
///
/// Every method runs on the sampling thread, so none may block unless it says otherwise. On each
/// wake-up the event loop first reads input, and then samples the sources whose timers are due.
#[allow(unused_variables, reason = "the names document the default methods")]
pub trait Source {
    // Sampling on a timer.

    /// The time between samples, or `None` for a source without a timer.
    fn interval_us(&self) -> Option<i64> {
        None
    }

    /// Opens a row of the source's group at `now_us`, and fills it.
    fn sample(&mut self, capture: &mut Writer, now_us: i64) {}

    /// Takes the last sample, and may wait briefly for work on other threads.
    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample(capture, now_us);
    }

    // Sampling at times that the source chooses.

    /// When to call [`sample_off_schedule`](Self::sample_off_schedule) next.
    fn off_schedule_due_us(&self) -> Option<i64> {
        None
    }

    /// Takes readings that must not coincide with the timer's, and moves the due time.
    fn sample_off_schedule(&mut self, capture: &mut Writer, now_us: i64) {}

    // Input that other processes write, to a file or a pipe.

    /// A descriptor that wakes the event loop when it becomes readable.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Called when the descriptor is readable or closed.
    fn on_readable(&mut self, now_us: i64) {}

    /// When to read input next.
    fn input_due_us(&self) -> Option<i64> {
        None
    }

    /// Called before input is read while the sink is backed up. A source that returns true has
    /// moved its due time, and is not read now.
    fn postpone_input(&mut self, now_us: i64) -> bool {
        false
    }

    /// Reads a bounded amount of input. Returns whether the target should get an extra sample.
    fn read_input(&mut self, capture: &mut Writer, now_us: i64) -> bool {
        false
    }

    /// Stops accepting input. This comes before the last sample of any source.
    fn close_input(&mut self, capture: &mut Writer, now_us: i64) {}

    /// Whether accepted input is still unread. The recording does not end until it has been read.
    fn has_backlog(&self) -> bool {
        false
    }

    // Chunks and segments.

    /// Writes the state that a reader needs in order to decode a new segment alone.
    fn restate(&mut self, capture: &mut Writer, now_us: i64) {}

    /// Writes buffered data before a chunk is sealed. `missed_samples` is the recording's total.
    fn before_seal(&mut self, capture: &mut Writer, now_us: i64, missed_samples: i64) {}

    // The target's processes. One source tracks them, and any other may observe them.

    /// Whether this is the source that tracks the target.
    fn tracks_target(&self) -> bool {
        false
    }

    /// Called before the sample that follows the start or end of a phase. That sample must leave no
    /// reading for later, which would count in the wrong phase.
    fn on_phase_boundary(&mut self) {}

    /// Appends the processes that were alive at the last sample.
    fn list_live_processes(&self, processes: &mut Vec<LiveProcess>) {}

    /// Whether the target has exited and cannot come back.
    fn has_target_exited(&self) -> bool {
        false
    }

    /// Called after each sample of the target. After the last, it may wait briefly for other
    /// threads.
    fn observe_processes(
        &mut self,
        capture: &mut Writer,
        processes: &[LiveProcess],
        now_us: i64,
        is_last: bool,
    ) {
    }

    /// Called while a dead child of the recorder is a zombie, whose files in /proc can be read.
    fn before_reap(&mut self, capture: &mut Writer, pid: i32, now_us: i64) {}

    /// Called once that child has been reaped.
    fn after_reap(&mut self, capture: &mut Writer, child: ReapedChild, now_us: i64) {}

    // Helpers: processes that work for the recorder and are not part of the target.

    /// The pid of the helper that this source started, until the source has reaped it.
    fn helper_pid(&self) -> Option<u32> {
        None
    }

    /// Reaps this source's helper, which has exited.
    fn reap_helper(&mut self) {}

    /// Called for each helper that starts after this source was opened.
    fn on_helper_started(&mut self, pid: u32, kind: HelperKind) {}

    // The launched command, which may outlive the recording.

    /// Changes the command before it starts, for example to add to its environment.
    fn prepare_command(&self, command: &mut Command) {}

    /// Whether the command uses something that the source owns. Such a source is kept until the
    /// recorder exits. The others are dropped when the recording ends.
    fn is_used_by_command(&self) -> bool {
        false
    }

    /// Called every few seconds after the recording has ended, so that input does not pile up.
    fn discard_input(&mut self) {}

    /// Called before the recorder exits, if descendants of the command are still running.
    fn leave_to_orphans(&mut self) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum HelperKind {
    /// The helper only waits for signals, so its memory does not change.
    Idle,
    /// The helper samples for a source.
    Working,
}

/// A process of the target that had not exited at the last sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveProcess {
    pub entity: EntityId,
    pub pid: i32,
    pub rss_kib: Option<i64>,
    /// The virtual size: everything that the process has mapped, resident or not.
    pub size_kib: i64,
    pub faults: i64,
}

/// Tracks whether one source can be read. Each period in which it is missing is written to the
/// capture, and the user is warned about the first.
pub struct SourceAvailability {
    source: String,
    missing_entity: Option<EntityId>,
    has_warned: bool,
}

impl SourceAvailability {
    pub fn new(source: impl Into<String>) -> Self {
        SourceAvailability { source: source.into(), missing_entity: None, has_warned: false }
    }

    /// `reason` gives the cause and, if there is one, the remedy.
    pub fn set_missing(&mut self, capture: &mut Writer, now_us: i64, reason: &str) {
        if self.set_missing_silently(capture, now_us, reason) {
            messages::note(format_args!("not recording {}: {reason}", self.source));
        }
    }

    /// Like [`set_missing`](Self::set_missing), but returns whether the caller should warn the
    /// user.
    pub fn set_missing_silently(
        &mut self,
        capture: &mut Writer,
        now_us: i64,
        reason: &str,
    ) -> bool {
        if self.missing_entity.is_some() {
            return false;
        }
        let attributes = Attributes::new().with("source", &*self.source).with("reason", reason);
        self.missing_entity =
            Some(capture.declare_entity(entity::MISSING, None, Some(now_us), attributes));
        !std::mem::replace(&mut self.has_warned, true)
    }

    pub fn set_available(&mut self, capture: &mut Writer, now_us: i64) {
        if let Some(entity) = self.missing_entity.take() {
            capture.end(entity, now_us);
        }
    }
}
