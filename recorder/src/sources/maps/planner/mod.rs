//! Decides which processes to read, and when. The planner is given the time, and does no I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tachograph_schema::EntityId;

use super::budget::{SmapsBudget, SmapsPriority};
use super::reader::{SmapsBatch, SmapsRequest, SmapsResult};
use super::smaps::SmapsField;
use crate::sources::LiveProcess;

/// Small changes are read no more often than this, which keeps the capture small too.
const ROUTINE_INTERVAL_US: i64 = 1_000_000;
/// A tree has settled if it has hardly grown for this long, which is less than one default
/// interval.
const SETTLE_TIME_US: i64 = 80_000;
/// The expected cost of a read until one has been measured.
const INITIAL_COST_US: i64 = 400;
const KIB_PER_US: i64 = 200;
const LARGE_PROCESS_KIB: i64 = 256 << 10;
/// A change in shared memory below this, or below 1/32 of the tree's RSS, hardly moves any PSS.
const MIN_SHARING_KIB: i64 = 4 << 10;

/// The memory figures that sampling the tree provides at no extra cost.
#[derive(Clone, Copy, Default, PartialEq)]
struct MemoryFootprint {
    rss_kib: i64,
    size_kib: i64,
    faults: i64,
}

#[derive(Default)]
struct SmapsCandidate {
    pid: i32,
    now: MemoryFootprint,
    /// The footprint when a batch was last submitted.
    submitted: MemoryFootprint,
    last: Option<LastSmapsRead>,
    /// By how much the PSS may have moved, because a process that shared pages with this one has
    /// exited.
    pss_uncertainty_kib: i64,
    first_sample: u64,
    last_sample: u64,
}

struct LastSmapsRead {
    footprint: MemoryFootprint,
    cpu_us: i64,
    shared_kib: i64,
    /// Whether a fault can turn a shared page into a private one, which leaves the RSS unchanged.
    copies_on_write: bool,
}

impl SmapsCandidate {
    /// How much the memory may differ from the last read. This is zero only if nothing has changed.
    fn change_kib(&self) -> i64 {
        let Some(last) = &self.last else { return self.now.rss_kib.max(1) };
        let (now, then) = (self.now, last.footprint);
        let has_other_change =
            now.size_kib != then.size_kib || (last.copies_on_write && now.faults != then.faults);
        (now.rss_kib - then.rss_kib).abs() + self.pss_uncertainty_kib + i64::from(has_other_change)
    }

    fn expected_us(&self) -> i64 {
        let last = self.last.as_ref();
        let (cpu_us, rss_kib) =
            last.map_or((INITIAL_COST_US, 0), |it| (it.cpu_us, it.footprint.rss_kib));
        // The cost of reading a small process depends on its mappings, and says little about the
        // cost per page.
        let kib_per_us =
            if rss_kib < LARGE_PROCESS_KIB { KIB_PER_US } else { rss_kib / cpu_us.max(1) };
        (cpu_us + (self.now.rss_kib - rss_kib) / kib_per_us.max(1)).max(INITIAL_COST_US / 2)
    }

    /// How much change a read would capture for each unit of cost.
    fn benefit_per_cost(&self) -> i64 {
        self.change_kib() * 1000 / self.expected_us()
    }

    fn shared_kib(&self) -> i64 {
        self.last.as_ref().map_or(0, |last| last.shared_kib)
    }
}

pub struct SmapsPlanner {
    tracked: BTreeMap<EntityId, SmapsCandidate>,
    budget: SmapsBudget,
    samples: u64,
    rss_kib: i64,
    /// Whether the tree's RSS is noticeably less than at the previous sample.
    is_falling: bool,
    /// The total RSS of the processes when they were last read, and the highest that total has
    /// been.
    read_kib: i64,
    highest_read_kib: i64,
    /// A fall may overdraw the budget only once after each new peak.
    may_read_fall: bool,
    /// The tree's RSS when it last rose noticeably, and the time of that rise.
    last_rise: (i64, i64),
    last_batch_us: i64,
}

impl SmapsPlanner {
    pub fn new(now_us: i64) -> Self {
        SmapsPlanner {
            tracked: BTreeMap::new(),
            budget: SmapsBudget::new(now_us),
            samples: 0,
            rss_kib: 0,
            is_falling: false,
            read_kib: 0,
            highest_read_kib: 0,
            may_read_fall: false,
            last_rise: (0, now_us),
            last_batch_us: now_us - ROUTINE_INTERVAL_US,
        }
    }

    /// Updates the planner with a sample of the tree. Returns whether a process has left it.
    pub fn observe(&mut self, live: impl Iterator<Item = LiveProcess>, now_us: i64) -> bool {
        /// Far above any machine's memory, and low enough for sums not to overflow.
        const MAX_KIB: i64 = 1 << 40;
        self.samples += 1;
        let before_kib = std::mem::take(&mut self.rss_kib);
        for process in live {
            let new = || SmapsCandidate {
                pid: process.pid,
                first_sample: self.samples,
                ..SmapsCandidate::default()
            };
            let tracked = self.tracked.entry(process.entity).or_insert_with(new);
            let rss_kib = process.rss_kib.unwrap_or(tracked.now.rss_kib).clamp(0, MAX_KIB);
            tracked.now =
                MemoryFootprint { rss_kib, size_kib: process.size_kib, faults: process.faults };
            tracked.last_sample = self.samples;
            self.rss_kib += rss_kib;
        }
        let (mut unshared_kib, seen) = (0, self.tracked.len());
        self.tracked.retain(|_, tracked| {
            let lives = tracked.last_sample == self.samples;
            unshared_kib += if lives { 0 } else { tracked.shared_kib().min(MAX_KIB) };
            lives
        });
        if unshared_kib >= self.sharing_threshold_kib() {
            self.tracked
                .values_mut()
                .for_each(|it| it.pss_uncertainty_kib = unshared_kib.min(it.shared_kib()));
        }
        self.is_falling = self.rss_kib < before_kib - before_kib / 64;
        let (level_kib, _) = &mut self.last_rise;
        *level_kib = self.rss_kib.min(*level_kib);
        if self.rss_kib > *level_kib + *level_kib / 256 {
            self.last_rise = (self.rss_kib, now_us);
        }
        self.tracked.len() < seen
    }

    pub fn is_live(&self, process: EntityId) -> bool {
        self.tracked.contains_key(&process)
    }

    /// Picks the processes that are worth reading now and fit the budget. If there are none, it
    /// allocates nothing.
    pub fn next_batch(&mut self, now_us: i64, is_last: bool) -> Option<SmapsBatch> {
        let (_, best) =
            self.changed().min_by_key(|(_, tracked)| Reverse(tracked.benefit_per_cost()))?;
        let priority = if is_last { SmapsPriority::Peak } else { self.priority(now_us)? };
        let mut left_us =
            self.budget.left_after(best.expected_us(), priority, now_us)? + best.expected_us();

        let mut changed: Vec<_> = self.changed().collect();
        changed.sort_unstable_by_key(|&(&process, tracked)| {
            (Reverse(tracked.benefit_per_cost()), process)
        });
        let affordable = changed.into_iter().take_while(|(_, tracked)| {
            left_us -= tracked.expected_us();
            left_us >= 0
        });
        let chosen = affordable.map(|(&process, _)| process).collect();
        self.last_batch_us = now_us;
        self.may_read_fall &= priority != SmapsPriority::Fall;
        Some(self.batch(chosen))
    }

    /// Picks every process, whatever the cost.
    pub fn full_batch(&mut self) -> SmapsBatch {
        self.batch(self.tracked.keys().copied().collect())
    }

    pub fn record_results(&mut self, results: &[SmapsResult]) {
        for result in results {
            self.budget.charge(result.cpu_us, result.elapsed_us, result.done_us);
            let Some(tracked) = self.tracked.get_mut(&result.process) else { continue };
            let snapshot = result.snapshot.iter().flatten().next();
            tracked.pss_uncertainty_kib = 0;
            tracked.last = Some(LastSmapsRead {
                footprint: tracked.submitted,
                cpu_us: result.cpu_us,
                shared_kib: snapshot.map_or(0, |snapshot| snapshot.shared_kib()),
                copies_on_write: snapshot
                    .is_some_and(|it| it.total(SmapsField::SharedDirty) >= MIN_SHARING_KIB),
            });
        }
        let read = self.tracked.values().filter_map(|tracked| tracked.last.as_ref());
        self.read_kib = read.map(|last| last.footprint.rss_kib).sum();
        self.may_read_fall |= self.read_kib > self.highest_read_kib + self.highest_read_kib / 16;
        self.highest_read_kib = self.highest_read_kib.max(self.read_kib);
    }

    fn changed(&self) -> impl Iterator<Item = (&EntityId, &SmapsCandidate)> {
        self.tracked
            .iter()
            .filter(|(_, tracked)| tracked.change_kib() > 0 && !self.is_fresh_fork(tracked))
    }

    /// A new child that still has the same size as another process is probably about to exec. After
    /// `vfork` it even reports its parent's memory, including the PSS, which would be counted
    /// twice.
    fn is_fresh_fork(&self, child: &SmapsCandidate) -> bool {
        let has_same_size = |other: &SmapsCandidate| {
            other.first_sample < child.first_sample && other.now.size_kib == child.now.size_kib
        };
        self.samples > 1
            && child.first_sample == self.samples
            && self.tracked.values().any(has_same_size)
    }

    fn priority(&self, now_us: i64) -> Option<SmapsPriority> {
        let is_above_by =
            |share| self.rss_kib > self.highest_read_kib + self.highest_read_kib / share;
        if is_above_by(16) && now_us - self.last_rise.1 >= SETTLE_TIME_US {
            Some(SmapsPriority::Peak)
        } else if is_above_by(2) {
            Some(SmapsPriority::LargeGrowth)
        } else if is_above_by(4) {
            Some(SmapsPriority::Growth)
        } else if self.may_read_fall && !self.is_falling && self.rss_kib < self.read_kib * 3 / 4 {
            Some(SmapsPriority::Fall)
        } else if self.tracked.values().map(SmapsCandidate::change_kib).sum::<i64>()
            > self.rss_kib / 4
        {
            Some(SmapsPriority::LargeChange)
        } else {
            (now_us - self.last_batch_us >= ROUTINE_INTERVAL_US).then_some(SmapsPriority::Routine)
        }
    }

    fn batch(&mut self, chosen: Vec<EntityId>) -> SmapsBatch {
        self.tracked.values_mut().for_each(|tracked| tracked.submitted = tracked.now);
        let request = |process: &EntityId| {
            let tracked = &self.tracked[process];
            SmapsRequest { process: *process, pid: tracked.pid, shared_kib: tracked.shared_kib() }
        };
        let large = self
            .tracked
            .iter()
            .filter(|(_, it)| it.last.is_some() && it.now.rss_kib >= self.sharing_threshold_kib());
        let unchanged =
            large.map(|(process, _)| process).filter(|process| !chosen.contains(process));
        SmapsBatch {
            unchanged: unchanged.map(request).collect(),
            changed: chosen.iter().map(request).collect(),
            sharing_threshold_kib: self.sharing_threshold_kib(),
        }
    }

    fn sharing_threshold_kib(&self) -> i64 {
        (self.rss_kib / 32).max(MIN_SHARING_KIB)
    }
}

#[cfg(test)]
mod tests;
