//! Child accounting: counting the usage of every process exactly once.
//!
//! When a parent reaps a child, the kernel adds the child's lifetime usage to the parent's totals
//! for reaped children (`cutime`, `cstime` and so on). The recorder has already counted part of
//! that usage by sampling the child. Each process therefore tracks how much of its children's
//! totals is accounted for, and only the excess is added to the tree. For example, a shell's child
//! is last sampled at 2000 ms of CPU time, runs for 500 ms more and is reaped. The shell's
//! accounted amount rises by 2000 ms and the kernel's total by 2500 ms, so the tree gains the 500
//! ms that no sample saw. If a second child uses 30 ms and is never sampled, only the kernel's
//! total rises, and the tree gains all 30 ms.

use std::ops::{Index, IndexMut};

use tachograph_schema::catalogue::{Metric, metric};
use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use super::ResourceUsage;
use super::kernel::StatCounters;

/// A counter that is recorded both for each process and for the whole tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageCounter {
    Cpu,
    User,
    System,
    MinorFaults,
    MajorFaults,
    Read,
    Write,
}

impl UsageCounter {
    /// The counters that come from `/proc/PID/stat`.
    pub const FROM_STAT: [UsageCounter; 5] =
        [Self::Cpu, Self::User, Self::System, Self::MinorFaults, Self::MajorFaults];
    /// The counters that come from `/proc/PID/io`.
    pub const FROM_IO: [UsageCounter; 2] = [Self::Read, Self::Write];
}

/// The metric of each [`UsageCounter`].
const SERIES: [Metric; 7] = [
    metric::CPU,
    metric::USER,
    metric::SYSTEM,
    metric::MINOR_FAULTS,
    metric::MAJOR_FAULTS,
    metric::READ,
    metric::WRITE,
];

/// One value for each [`UsageCounter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerUsageCounter<T>([T; SERIES.len()]);

pub type UsageCounts = PerUsageCounter<i64>;

impl<T> Index<UsageCounter> for PerUsageCounter<T> {
    type Output = T;

    fn index(&self, counter: UsageCounter) -> &T {
        &self.0[counter as usize]
    }
}

impl<T> IndexMut<UsageCounter> for PerUsageCounter<T> {
    fn index_mut(&mut self, counter: UsageCounter) -> &mut T {
        &mut self.0[counter as usize]
    }
}

impl PerUsageCounter<SeriesId> {
    pub fn declare(capture: &mut Writer, group: GroupId, of: EntityId) -> Self {
        PerUsageCounter(SERIES.map(|metric| capture.declare_series(group, of, metric)))
    }

    pub fn set(&self, capture: &mut Writer, which: &[UsageCounter], counts: &UsageCounts) {
        which.iter().for_each(|&counter| capture.set(self[counter], counts[counter]));
    }

    pub fn gap(&self, capture: &mut Writer, which: &[UsageCounter], reason: &str) {
        which.iter().for_each(|&counter| capture.gap(self[counter], reason));
    }
}

impl UsageCounts {
    pub fn from_stat(stat: StatCounters, tick_us: i64) -> Self {
        let times = [stat.ticks(), stat.user_ticks, stat.system_ticks];
        let [cpu, user, system] = times.map(|ticks| ticks.saturating_mul(tick_us));
        PerUsageCounter([cpu, user, system, stat.minor_faults, stat.major_faults, 0, 0])
    }

    pub fn from_io(read: i64, write: i64) -> Self {
        PerUsageCounter([0, 0, 0, 0, 0, read, write])
    }

    pub fn plus(self, other: UsageCounts) -> Self {
        PerUsageCounter(std::array::from_fn(|i| self.0[i].saturating_add(other.0[i])))
    }

    /// Returns the amount by which each count exceeds that of `other`, or zero where it does not.
    pub fn excess_over(self, other: UsageCounts) -> Self {
        PerUsageCounter(std::array::from_fn(|i| self.0[i].saturating_sub(other.0[i]).max(0)))
    }

    /// Raises each count to at least that of `other`, and returns the increase.
    fn raise_to(&mut self, other: UsageCounts) -> Self {
        let rise = other.excess_over(*self);
        *self = self.plus(rise);
        rise
    }
}

impl From<ResourceUsage> for UsageCounts {
    fn from(usage: ResourceUsage) -> Self {
        PerUsageCounter([
            usage.user_us.saturating_add(usage.system_us),
            usage.user_us,
            usage.system_us,
            usage.minor_faults,
            usage.major_faults,
            usage.read_bytes,
            usage.write_bytes,
        ])
    }
}

/// Tracks how much of the usage of one process and its reaped children has been counted. All values
/// are totals since the start of the process.
#[derive(Default)]
pub struct ChildAccounting {
    own: UsageCounts,
    /// The kernel's totals for the children that the process has reaped.
    children: UsageCounts,
    /// The part of `children` that has been counted. It exceeds `children` when a child has
    /// disappeared but the kernel has not yet added its usage to the parent.
    children_accounted: UsageCounts,
}

impl ChildAccounting {
    pub fn own(&self) -> &UsageCounts {
        &self.own
    }

    /// Stores a new reading, and returns the increase in the process's own usage. The increase in
    /// its children's usage is returned later, by
    /// [`count_unsampled_children`](Self::count_unsampled_children).
    pub fn update(&mut self, own: UsageCounts, children: UsageCounts) -> UsageCounts {
        self.children.raise_to(children);
        self.own.raise_to(own)
    }

    /// Stores the usage from before the recording as a baseline, so that it is never counted.
    pub fn start_from(&mut self, own: UsageCounts, children: UsageCounts) {
        self.update(own, children);
        self.children_accounted = self.children_accounted.plus(children);
    }

    /// Returns the usage that must not be counted again when the parent reaps this process.
    pub fn accounted(&self) -> UsageCounts {
        self.own.plus(self.children_accounted)
    }

    /// Registers a reaped child, of whose usage `accounted` has been counted already.
    pub fn child_reaped(&mut self, accounted: UsageCounts) {
        self.children_accounted = self.children_accounted.plus(accounted);
    }

    /// Returns the usage of reaped children that no sample has counted. Every child that was reaped
    /// before the last reading must first be passed to [`child_reaped`](Self::child_reaped).
    pub fn count_unsampled_children(&mut self) -> UsageCounts {
        self.children_accounted.raise_to(self.children)
    }

    /// Returns the CPU time of vanished children that the kernel has not yet added to this process.
    pub fn pending_children_us(&self) -> i64 {
        self.children_accounted.excess_over(self.children)[UsageCounter::Cpu]
    }
}
