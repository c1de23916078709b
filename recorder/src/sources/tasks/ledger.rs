//! The arithmetic that counts everything once.
//!
//! When a parent reaps a child, the kernel adds all that the child ever used to the parent's
//! totals for its children. Part of that we have counted already, by sampling the child. So each
//! process has a mark, up to which those totals are accounted for. A child that leaves raises
//! its parent's mark, and only what rises above the mark is news.

use std::ops::{Index, IndexMut};

use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use super::ResourceUsage;
use super::kernel::Spent;

/// A running total that processes and the tree both have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Cpu,
    User,
    System,
    MinorFaults,
    MajorFaults,
    Read,
    Write,
}

impl Counter {
    /// Those that `stat` gives.
    pub const SPENT: [Counter; 5] =
        [Self::Cpu, Self::User, Self::System, Self::MinorFaults, Self::MajorFaults];
    /// Those that `io` gives.
    pub const STORAGE: [Counter; 2] = [Self::Read, Self::Write];
}

/// The metric and the unit of each [`Counter`].
const SERIES: [(&str, &str); 7] = [
    ("cpu", "us"),
    ("user", "us"),
    ("system", "us"),
    ("minor_faults", "count"),
    ("major_faults", "count"),
    ("read", "bytes"),
    ("write", "bytes"),
];

/// Something for each [`Counter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Each<T>([T; SERIES.len()]);

pub type Counts = Each<i64>;

impl<T> Index<Counter> for Each<T> {
    type Output = T;

    fn index(&self, counter: Counter) -> &T {
        &self.0[counter as usize]
    }
}

impl<T> IndexMut<Counter> for Each<T> {
    fn index_mut(&mut self, counter: Counter) -> &mut T {
        &mut self.0[counter as usize]
    }
}

impl Each<SeriesId> {
    pub fn declare(capture: &mut Writer, group: GroupId, of: EntityId) -> Self {
        Each(SERIES.map(|(metric, unit)| capture.counter(group, of, metric, unit)))
    }

    pub fn set(&self, capture: &mut Writer, which: &[Counter], counts: &Counts) {
        which.iter().for_each(|&counter| capture.set(self[counter], counts[counter]));
    }

    pub fn gap(&self, capture: &mut Writer, which: &[Counter], reason: &str) {
        which.iter().for_each(|&counter| capture.gap(self[counter], reason));
    }
}

impl Counts {
    pub fn spent(spent: Spent, tick_us: i64) -> Self {
        let times = [spent.ticks(), spent.user_ticks, spent.system_ticks];
        let [cpu, user, system] = times.map(|ticks| ticks.saturating_mul(tick_us));
        Each([cpu, user, system, spent.minor_faults, spent.major_faults, 0, 0])
    }

    pub fn storage(read: i64, write: i64) -> Self {
        Each([0, 0, 0, 0, 0, read, write])
    }

    pub fn plus(self, other: Counts) -> Self {
        Each(std::array::from_fn(|i| self.0[i].saturating_add(other.0[i])))
    }

    /// By how much each count exceeds the other's, if it does.
    pub fn above(self, other: Counts) -> Self {
        Each(std::array::from_fn(|i| self.0[i].saturating_sub(other.0[i]).max(0)))
    }

    /// Raises each count to the other's, and gives the rise.
    fn raise_to(&mut self, other: Counts) -> Self {
        let rise = other.above(*self);
        *self = self.plus(rise);
        rise
    }
}

impl From<ResourceUsage> for Counts {
    fn from(usage: ResourceUsage) -> Self {
        Each([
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
pub struct Ledger {
    own: Counts,
    /// The kernel's totals for the children that it has reaped.
    children: Counts,
    /// How much of those is accounted for. It runs ahead while they are on their way.
    mark: Counts,
}

impl Ledger {
    pub fn own(&self) -> &Counts {
        &self.own
    }

    /// Takes a reading, and gives the news in the process's own part. That in its children's
    /// part waits for [`settle`](Self::settle).
    pub fn read(&mut self, own: Counts, children: Counts) -> Counts {
        self.children.raise_to(children);
        self.own.raise_to(own)
    }

    /// Takes a reading of what was used before the recording, which is no news.
    pub fn start_from(&mut self, own: Counts, children: Counts) {
        self.read(own, children);
        self.mark = self.mark.plus(children);
    }

    /// How much needs no counting when this process's totals pass to its parent.
    pub fn accounted(&self) -> Counts {
        self.own.plus(self.mark)
    }

    /// Notes that a child has left, with this much accounted for.
    pub fn expect(&mut self, accounted: Counts) {
        self.mark = self.mark.plus(accounted);
    }

    /// Gives what its children used unseen. Any child that had been reaped by the last reading
    /// must have been [`expect`](Self::expect)ed first.
    pub fn settle(&mut self) -> Counts {
        self.mark.raise_to(self.children)
    }

    /// CPU time of children that left, which the kernel has yet to pass on.
    pub fn awaited_us(&self) -> i64 {
        self.mark.above(self.children)[Counter::Cpu]
    }
}
