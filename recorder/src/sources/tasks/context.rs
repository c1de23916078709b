//! What every task needs in order to take part in one sample.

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
    /// Counts the samples, from 1.
    pub sample_number: u64,
    pub now_us: i64,
    /// The time of the sample before.
    pub previous_us: i64,
    /// Whether to read everything, whatever has run.
    pub is_full_refresh: bool,
    /// Room for a listing.
    pub ids: &'a mut Vec<Pid>,
}

impl SampleContext<'_> {
    pub fn is_first(&self) -> bool {
        self.sample_number == 1
    }

    /// Whether threads are timed in nanoseconds, like their process, rather than in ticks.
    pub fn has_exact_threads(&self) -> bool {
        self.procfs.kind == ProcfsKind::OwnNamespace && self.procfs.schedstat
    }

    /// When a task started, to within a tick.
    pub fn start_us(&self, stat: &TaskStat) -> Option<i64> {
        let since_boot_us = stat.start_ticks.saturating_mul(self.procfs.tick_us);
        Some(since_boot_us.saturating_sub(self.kernel.suspended_us()?))
    }

    /// When a task that is known to be new was born: no earlier than `earliest_us`.
    pub fn birth_us(&self, stat: &TaskStat, earliest_us: i64) -> i64 {
        self.start_us(stat).unwrap_or(self.previous_us).max(earliest_us).min(self.now_us)
    }
}
