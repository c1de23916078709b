//! Counts the bytes that a process read from and wrote to storage.
//!
//! The kernel adds a reaped child's bytes to its parent's own counters, where they cannot be told
//! apart. So when a process has just reaped a child, only its main thread's bytes count as its own,
//! and the rest go through child accounting. The tree's total is the same either way.

use crate::os::kernel_file::count_after;
use crate::sources::tasks::Pid;
use crate::sources::tasks::accounting::{ChildAccounting, UsageCounts};
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{
    CachedFd, Kernel, ProcFile, ProcReadError, StatCounters, TaskStat,
};

/// The storage I/O counters of one process.
pub struct ProcessIo {
    file: CachedFd,
    main_thread_file: CachedFd,
    state: Option<Result<(), ProcReadError>>,
    /// The last reading. For a preexisting process, it is `None` until the first read.
    last: Option<IoCounters>,
    /// The totals for reaped children in the last two readings of `stat`.
    reaped: [StatCounters; 2],
}

#[derive(Clone, Copy, Default)]
struct IoCounters {
    process_total: UsageCounts,
    main_thread: UsageCounts,
    /// The part of `process_total` that is attributed to the process itself.
    own: UsageCounts,
}

impl ProcessIo {
    pub fn new(counts_from_zero: bool) -> Self {
        ProcessIo {
            // Once the process exits, only root may open its `io` file.
            file: CachedFd::from_first_read(),
            main_thread_file: CachedFd::default(),
            state: None,
            last: counts_from_zero.then(IoCounters::default),
            reaped: Default::default(),
        }
    }

    pub fn state(&self) -> Option<Result<(), ProcReadError>> {
        self.state
    }

    pub fn read(
        &mut self,
        kernel: &mut dyn Kernel,
        pid: Pid,
    ) -> Result<UsageCounts, ProcReadError> {
        kernel.parse(ProcFile::Process(pid, "io"), &mut self.file, parse)
    }

    /// Counts the result of [`read`](Self::read), which must have been called just before `stat`
    /// was read.
    pub fn account(
        &mut self,
        context: &mut SampleContext,
        pid: Pid,
        read: Result<UsageCounts, ProcReadError>,
        stat: &TaskStat,
        accounting: &mut ChildAccounting,
    ) {
        self.state = Some(read.map(drop));
        let Ok(process_total) = read else { return };
        // A child that was reaped between the previous reads of `io` and `stat` shows in `io` only
        // now.
        let has_reaped = self.reaped[0] != stat.children;
        self.reaped = [self.reaped[1], stat.children];
        if self.last.is_some_and(|last| last.process_total == process_total) {
            return;
        }
        let file = ProcFile::Thread(pid, pid, "io");
        let main_thread =
            context.kernel.parse(file, &mut self.main_thread_file, parse).unwrap_or_default();
        let Some(last) = self.last else {
            accounting.start_from(process_total, UsageCounts::default());
            self.last = Some(IoCounters { process_total, main_thread, own: process_total });
            self.reaped = [stat.children; 2];
            return;
        };
        let delta = process_total.excess_over(last.process_total);
        let children_delta = match has_reaped {
            true => delta.excess_over(main_thread.excess_over(last.main_thread)),
            false => UsageCounts::default(),
        };
        let own = last.own.plus(delta.excess_over(children_delta));
        let process_total = last.process_total.plus(delta);
        context.totals.add(accounting.update(own, process_total.excess_over(own)));
        self.last = Some(IoCounters { process_total, main_thread, own });
    }
}

fn parse(text: &[u8]) -> Option<UsageCounts> {
    Some(UsageCounts::from_io(
        count_after(text, b"read_bytes:")?,
        count_after(text, b"write_bytes:")?,
    ))
}
