//! Records the end of a process that the recorder reaps itself.
//!
//! Thousands of orphans may exit between two samples, so reaping one must not read the rest of the
//! tree. It cannot write its own row either, because a row implies that every other counter is
//! unchanged. The orphan's last values are therefore kept in memory until the next sample.

use tachograph_schema::Writer;

use super::{CHILD_TIME_LOST, ProcessState, TrackedProcess};
use crate::sources::tasks::ChildExit;
use crate::sources::tasks::accounting::{UsageCounter, UsageCounts};
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{Kernel, ProcFile, ProcReadError, TaskStat};
use crate::sources::tasks::totals::TreeTotals;

/// The values of a zombie's files just before it was reaped.
pub struct ZombieReading {
    clock_ns: Option<i64>,
    io: Result<UsageCounts, ProcReadError>,
    stat: TaskStat,
}

/// What `wait4` returned, and when.
pub struct WaitResult {
    pub exit: ChildExit,
    pub used: UsageCounts,
    pub time_us: i64,
}

impl TrackedProcess {
    /// Reads a zombie for the last time, unless a sample has read it as a zombie already.
    pub fn read_before_reap(&mut self, kernel: &mut dyn Kernel) {
        if self.state == ProcessState::Zombie {
            return;
        }
        let (clock_ns, io) = (kernel.cpu_ns(self.pid), self.storage.read(kernel, self.pid));
        let stat = kernel.stat(ProcFile::Process(self.pid, "stat"), &mut self.stat_file).ok();
        self.last_reading = (stat.filter(|stat| stat.start_ticks == self.stat.start_ticks))
            .map(|stat| Box::new(ZombieReading { clock_ns, io, stat }));
    }

    pub fn mark_reaped(&mut self, result: WaitResult) {
        self.state = ProcessState::Reaped;
        self.wait_result = Some(Box::new(result));
    }

    pub(super) fn record_last_reading(&mut self, context: &mut SampleContext) {
        let Some(reading) = self.last_reading.take() else { return };
        let ZombieReading { clock_ns, io, stat } = *reading;
        let before = std::mem::replace(&mut self.stat, stat);
        self.record_exec(context, &before);
        self.storage.account(context, self.pid, io, &stat, &mut self.accounting);
        self.account(context, self.cpu_time_ns(context, clock_ns));
    }

    /// Ends a reaped process, and adds the usage that no sample counted to the totals. The children
    /// that it reaped must already be registered in its `accounting`.
    pub fn end_reaped(&mut self, capture: &mut Writer, totals: &mut TreeTotals, tick_us: i64) {
        let Some(result) = self.wait_result.take() else { return };
        self.end(capture, Some(result.exit), result.time_us);
        let accounted = self.accounting.accounted();
        totals.add(result.used.excess_over(accounted));
        if accounted.excess_over(result.used)[UsageCounter::Cpu] > 2 * tick_us {
            totals.mark_lower_bound(capture, CHILD_TIME_LOST);
        }
    }
}
