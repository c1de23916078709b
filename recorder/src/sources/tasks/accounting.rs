//! The arithmetic that counts everything once.
//!
//! When a parent reaps a child, the kernel adds all that the child ever used to the parent's
//! totals for its children. Part of that we have counted already, by sampling the child. So each
//! process has a mark, up to which those totals are accounted for. A child that leaves raises
//! its parent's mark, and only what rises above the mark is news.

use std::ops::{Index, IndexMut};

use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use super::ResourceUsage;
use super::kernel::StatCounters;

/// A running total that processes and the tree both have.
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
    /// Those that `stat` gives.
    pub const FROM_STAT: [UsageCounter; 5] =
        [Self::Cpu, Self::User, Self::System, Self::MinorFaults, Self::MajorFaults];
    /// Those that `io` gives.
    pub const FROM_IO: [UsageCounter; 2] = [Self::Read, Self::Write];
}

/// The metric and the unit of each [`UsageCounter`].
const SERIES: [(&str, &str); 7] = [
    ("cpu", "us"),
    ("user", "us"),
    ("system", "us"),
    ("minor_faults", "count"),
    ("major_faults", "count"),
    ("read", "bytes"),
    ("write", "bytes"),
];

/// Something for each [`UsageCounter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerCounter<T>([T; SERIES.len()]);

pub type UsageCounts = PerCounter<i64>;

impl<T> Index<UsageCounter> for PerCounter<T> {
    type Output = T;

    fn index(&self, counter: UsageCounter) -> &T {
        &self.0[counter as usize]
    }
}

impl<T> IndexMut<UsageCounter> for PerCounter<T> {
    fn index_mut(&mut self, counter: UsageCounter) -> &mut T {
        &mut self.0[counter as usize]
    }
}

impl PerCounter<SeriesId> {
    pub fn declare(capture: &mut Writer, group: GroupId, of: EntityId) -> Self {
        PerCounter(SERIES.map(|(metric, unit)| capture.counter(group, of, metric, unit)))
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
        PerCounter([cpu, user, system, stat.minor_faults, stat.major_faults, 0, 0])
    }

    pub fn from_io(read: i64, write: i64) -> Self {
        PerCounter([0, 0, 0, 0, 0, read, write])
    }

    pub fn plus(self, other: UsageCounts) -> Self {
        PerCounter(std::array::from_fn(|i| self.0[i].saturating_add(other.0[i])))
    }

    /// By how much each count exceeds the other's, if it does.
    pub fn excess_over(self, other: UsageCounts) -> Self {
        PerCounter(std::array::from_fn(|i| self.0[i].saturating_sub(other.0[i]).max(0)))
    }

    /// Raises each count to the other's, and gives the rise.
    fn raise_to(&mut self, other: UsageCounts) -> Self {
        let rise = other.excess_over(*self);
        *self = self.plus(rise);
        rise
    }
}

impl From<ResourceUsage> for UsageCounts {
    fn from(usage: ResourceUsage) -> Self {
        PerCounter([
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

/// The books of one process. All its figures run from the start of that process.
#[derive(Default)]
pub struct ChildAccounting {
    own: UsageCounts,
    /// The kernel's totals for the children that it has reaped.
    children: UsageCounts,
    /// How much of those is accounted for. It runs ahead while they are on their way.
    children_accounted: UsageCounts,
}

impl ChildAccounting {
    pub fn own(&self) -> &UsageCounts {
        &self.own
    }

    /// Takes a reading, and gives the news in the process's own part. That in its children's
    /// part waits for [`count_unsampled_children`](Self::count_unsampled_children).
    pub fn update(&mut self, own: UsageCounts, children: UsageCounts) -> UsageCounts {
        self.children.raise_to(children);
        self.own.raise_to(own)
    }

    /// Takes a reading of what was used before the recording, which is no news.
    pub fn start_from(&mut self, own: UsageCounts, children: UsageCounts) {
        self.update(own, children);
        self.children_accounted = self.children_accounted.plus(children);
    }

    /// How much needs no counting when this process's totals pass to its parent.
    pub fn accounted(&self) -> UsageCounts {
        self.own.plus(self.children_accounted)
    }

    /// Notes that a child has left, with this much accounted for.
    pub fn child_reaped(&mut self, accounted: UsageCounts) {
        self.children_accounted = self.children_accounted.plus(accounted);
    }

    /// Gives what its children used unseen. Any child that had been reaped by the last reading
    /// must have been [`child_reaped`](Self::child_reaped)ed first.
    pub fn count_unsampled_children(&mut self) -> UsageCounts {
        self.children_accounted.raise_to(self.children)
    }

    /// CPU time of children that left, which the kernel has yet to pass on.
    pub fn pending_children_us(&self) -> i64 {
        self.children_accounted.excess_over(self.children)[UsageCounter::Cpu]
    }
}
