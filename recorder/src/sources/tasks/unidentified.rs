//! An upper limit on the CPU time of processes that `--name` or `--match` had no chance to check.
//!
//! A process that lives between two samples is never seen, but its CPU time passes to its parent's
//! total for reaped children. So the rise of those totals outside the tree, less the time of the
//! processes that were seen before they ended, is the time of processes that might have matched.
//! For example, if a shell's total rises by 500 ms, and a `make` that was last seen with 300 ms has
//! gone, then 200 ms is unidentified.

use tachograph_schema::catalogue::metric;
use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

#[derive(Default)]
pub struct MissedProcessCpuTime {
    /// The net amount since the last full listing. Only a listing shows which processes have
    /// exited.
    pending_us: i64,
    total_us: i64,
    series: Option<SeriesId>,
}

impl MissedProcessCpuTime {
    /// Adds the CPU time of children that a process outside the tree has reaped.
    pub fn add_reaped(&mut self, cpu_us: i64) {
        self.pending_us = self.pending_us.saturating_add(cpu_us);
    }

    /// Subtracts the CPU time of an exited process that was seen, and whose parent is outside the
    /// tree.
    pub fn subtract_seen(&mut self, cpu_us: i64) {
        self.pending_us = self.pending_us.saturating_sub(cpu_us);
    }

    /// Adds the pending amount to the tree's series. This must follow a full listing.
    pub fn write(&mut self, capture: &mut Writer, group: GroupId, tree: EntityId) {
        self.total_us = self.total_us.saturating_add(std::mem::take(&mut self.pending_us).max(0));
        let declare = || capture.declare_series(group, tree, metric::UNIDENTIFIED_CPU);
        let series = *self.series.get_or_insert_with(declare);
        capture.set(series, self.total_us);
    }
}
