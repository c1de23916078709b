//! The state that all processes and threads share during one sample.

use tachograph_schema::{GroupId, Writer};

use super::Pid;
use super::kernel::{Kernel, ProcfsInfo, ProcfsKind, TaskStat};
use super::totals::TreeTotals;

pub struct SampleContext<'a> {
    pub kernel: &'a mut dyn Kernel,
    pub procfs: ProcfsInfo,
    pub capture: &'a mut Writer,
    pub group: GroupId,
    pub totals: &'a mut TreeTotals,
    /// The number of this sample, starting at 1.
    pub sample_number: u64,
    pub now_us: i64,
    /// The timestamp of the previous sample.
    pub previous_us: i64,
    /// Whether to read every process and thread, including those that have not run.
    pub is_full_refresh: bool,
    /// Whether no reading of a task that has run may be left for a later sample.
    pub is_full_sample: bool,
    /// A reusable buffer for lists of pids or thread ids.
    pub ids: &'a mut Vec<Pid>,
}

impl SampleContext<'_> {
    pub fn is_first(&self) -> bool {
        self.sample_number == 1
    }

    /// Returns whether the CPU time of threads is available in nanoseconds rather than in ticks.
    pub fn has_exact_threads(&self) -> bool {
        self.procfs.kind == ProcfsKind::OwnNamespace && self.procfs.schedstat
    }

    /// Returns the time at which a task started, to within a tick.
    pub fn start_us(&self, stat: &TaskStat) -> Option<i64> {
        let since_boot_us = stat.start_ticks.saturating_mul(self.procfs.tick_us);
        Some(since_boot_us.saturating_sub(self.kernel.suspended_us()?))
    }

    /// Returns the start time of a new task, clamped to between `earliest_us` and this sample.
    pub fn birth_us(&self, stat: &TaskStat, earliest_us: i64) -> i64 {
        self.start_us(stat).unwrap_or(self.previous_us).max(earliest_us).min(self.now_us)
    }
}
