//! Whom to read, and when. It is told the time, and reads nothing itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tachograph_schema::EntityId;

use super::budget::{Budget, Need};
use super::reader::{Answer, Request, Round};
use super::smaps::Field;
use crate::sources::tasks::LiveProcess;

/// Small changes are read no more often than this, which keeps the capture small too.
const DRIFT_GAP_US: i64 = 1_000_000;
/// A tree is at rest if it has hardly grown for this long, which is under one default interval.
const REST_US: i64 = 80_000;
/// What a reading is expected to cost until one has been measured.
const FIRST_COST_US: i64 = 400;
const KIB_PER_US: i64 = 200;
const LARGE_KIB: i64 = 256 << 10;
/// Less sharing than this, or than a thirty-second of the tree, hardly moves anyone's PSS.
const MUCH_KIB: i64 = 4 << 10;

/// What the tree knows of a process's memory at no cost.
#[derive(Clone, Copy, Default, PartialEq)]
struct Footprint {
    rss_kib: i64,
    size_kib: i64,
    faults: i64,
}

#[derive(Default)]
struct Watched {
    pid: i32,
    now: Footprint,
    /// As it was when a round was last asked for.
    asked: Footprint,
    last: Option<LastRead>,
    /// By how much its PSS may have moved, because a process that shared its pages has gone.
    doubt_kib: i64,
    first_sample: u64,
    last_sample: u64,
}

struct LastRead {
    footprint: Footprint,
    cpu_us: i64,
    shared_kib: i64,
    /// Whether a fault can make a shared page its own, which leaves its RSS as it was.
    copies_on_write: bool,
}

impl Watched {
    /// How far it may be from its last reading. Zero only if nothing has changed.
    fn drift_kib(&self) -> i64 {
        let Some(last) = &self.last else { return self.now.rss_kib.max(1) };
        let (now, then) = (self.now, last.footprint);
        let stirred =
            now.size_kib != then.size_kib || (last.copies_on_write && now.faults != then.faults);
        (now.rss_kib - then.rss_kib).abs() + self.doubt_kib + i64::from(stirred)
    }

    fn expected_us(&self) -> i64 {
        let last = self.last.as_ref();
        let (cpu_us, rss_kib) =
            last.map_or((FIRST_COST_US, 0), |it| (it.cpu_us, it.footprint.rss_kib));
        // The cost of a small process is that of its mappings, and says little about its pages.
        let kib_per_us = if rss_kib < LARGE_KIB { KIB_PER_US } else { rss_kib / cpu_us.max(1) };
        (cpu_us + (self.now.rss_kib - rss_kib) / kib_per_us.max(1)).max(FIRST_COST_US / 2)
    }

    /// What a reading would put right, for what it costs.
    fn worth(&self) -> i64 {
        self.drift_kib() * 1000 / self.expected_us()
    }

    fn shared_kib(&self) -> i64 {
        self.last.as_ref().map_or(0, |last| last.shared_kib)
    }
}

pub struct Plan {
    watched: BTreeMap<EntityId, Watched>,
    budget: Budget,
    samples: u64,
    rss_kib: i64,
    /// Whether that is noticeably less than a sample before.
    is_falling: bool,
    /// The RSS that readings cover, and the most that they have covered at one time.
    read_kib: i64,
    highest_read_kib: i64,
    /// A fall is read on credit only once for each new height.
    is_fall_owed: bool,
    /// The level from which the tree last rose noticeably, and when.
    foothold: (i64, i64),
    last_round_us: i64,
}

impl Plan {
    pub fn new(now_us: i64) -> Self {
        Plan {
            watched: BTreeMap::new(),
            budget: Budget::new(now_us),
            samples: 0,
            rss_kib: 0,
            is_falling: false,
            read_kib: 0,
            highest_read_kib: 0,
            is_fall_owed: false,
            foothold: (0, now_us),
            last_round_us: now_us - DRIFT_GAP_US,
        }
    }

    /// Takes in a sample of the tree.
    pub fn observe(&mut self, live: impl Iterator<Item = LiveProcess>, now_us: i64) {
        /// Far above any machine's memory, and low enough for sums not to overflow.
        const MAX_KIB: i64 = 1 << 40;
        self.samples += 1;
        let before_kib = std::mem::take(&mut self.rss_kib);
        for process in live {
            let new =
                || Watched { pid: process.pid, first_sample: self.samples, ..Watched::default() };
            let watched = self.watched.entry(process.entity).or_insert_with(new);
            let rss_kib = process.rss_kib.unwrap_or(watched.now.rss_kib).clamp(0, MAX_KIB);
            watched.now = Footprint { rss_kib, size_kib: process.size_kib, faults: process.faults };
            watched.last_sample = self.samples;
            self.rss_kib += rss_kib;
        }
        let mut unshared_kib = 0;
        self.watched.retain(|_, watched| {
            let lives = watched.last_sample == self.samples;
            unshared_kib += if lives { 0 } else { watched.shared_kib().min(MAX_KIB) };
            lives
        });
        if unshared_kib >= self.much_kib() {
            self.watched
                .values_mut()
                .for_each(|it| it.doubt_kib = unshared_kib.min(it.shared_kib()));
        }
        self.is_falling = self.rss_kib < before_kib - before_kib / 64;
        let (level_kib, _) = &mut self.foothold;
        *level_kib = self.rss_kib.min(*level_kib);
        if self.rss_kib > *level_kib + *level_kib / 256 {
            self.foothold = (self.rss_kib, now_us);
        }
    }

    pub fn is_live(&self, process: EntityId) -> bool {
        self.watched.contains_key(&process)
    }

    /// What is worth reading now, and affordable. While that is nothing, it allocates nothing.
    pub fn next_round(&mut self, now_us: i64, is_last: bool) -> Option<Round> {
        let (_, best) = self.changed().min_by_key(|(_, watched)| Reverse(watched.worth()))?;
        let need = if is_last { Need::Peak } else { self.need(now_us)? };
        let mut left_us =
            self.budget.left_after(best.expected_us(), need, now_us)? + best.expected_us();

        let mut changed: Vec<_> = self.changed().collect();
        changed.sort_unstable_by_key(|&(&process, watched)| (Reverse(watched.worth()), process));
        let affordable = changed.into_iter().take_while(|(_, watched)| {
            left_us -= watched.expected_us();
            left_us >= 0
        });
        let chosen = affordable.map(|(&process, _)| process).collect();
        self.last_round_us = now_us;
        self.is_fall_owed &= need != Need::Fall;
        Some(self.round(chosen))
    }

    /// Every process, whatever it costs.
    pub fn full_round(&mut self) -> Round {
        self.round(self.watched.keys().copied().collect())
    }

    pub fn learn(&mut self, answers: &[Answer]) {
        for answer in answers {
            self.budget.charge(answer.cpu_us, answer.elapsed_us, answer.done_us);
            let Some(watched) = self.watched.get_mut(&answer.process) else { continue };
            let reading = answer.reading.iter().flatten().next();
            watched.doubt_kib = 0;
            watched.last = Some(LastRead {
                footprint: watched.asked,
                cpu_us: answer.cpu_us,
                shared_kib: reading.map_or(0, |reading| reading.shared_kib()),
                copies_on_write: reading.is_some_and(|it| it.total(Field::SharedDirty) >= MUCH_KIB),
            });
        }
        let read = self.watched.values().filter_map(|watched| watched.last.as_ref());
        self.read_kib = read.map(|last| last.footprint.rss_kib).sum();
        self.is_fall_owed |= self.read_kib > self.highest_read_kib + self.highest_read_kib / 16;
        self.highest_read_kib = self.highest_read_kib.max(self.read_kib);
    }

    fn changed(&self) -> impl Iterator<Item = (&EntityId, &Watched)> {
        self.watched
            .iter()
            .filter(|(_, watched)| watched.drift_kib() > 0 && !self.is_fresh_fork(watched))
    }

    /// A new child that is still the size of another process is most likely about to exec. After
    /// `vfork` it even has its parent's memory, PSS and all, which would count twice.
    fn is_fresh_fork(&self, child: &Watched) -> bool {
        let is_twin = |other: &Watched| {
            other.first_sample < child.first_sample && other.now.size_kib == child.now.size_kib
        };
        self.samples > 1 && child.first_sample == self.samples && self.watched.values().any(is_twin)
    }

    fn need(&self, now_us: i64) -> Option<Need> {
        let is_above_by =
            |share| self.rss_kib > self.highest_read_kib + self.highest_read_kib / share;
        if is_above_by(16) && now_us - self.foothold.1 >= REST_US {
            Some(Need::Peak)
        } else if is_above_by(2) {
            Some(Need::Surge)
        } else if is_above_by(4) {
            Some(Need::Climb)
        } else if self.is_fall_owed && !self.is_falling && self.rss_kib < self.read_kib * 3 / 4 {
            Some(Need::Fall)
        } else if self.watched.values().map(Watched::drift_kib).sum::<i64>() > self.rss_kib / 4 {
            Some(Need::Shift)
        } else {
            (now_us - self.last_round_us >= DRIFT_GAP_US).then_some(Need::Drift)
        }
    }

    fn round(&mut self, chosen: Vec<EntityId>) -> Round {
        self.watched.values_mut().for_each(|watched| watched.asked = watched.now);
        let request = |process: &EntityId| {
            let watched = &self.watched[process];
            Request { process: *process, pid: watched.pid, shared_kib: watched.shared_kib() }
        };
        let large = self
            .watched
            .iter()
            .filter(|(_, it)| it.last.is_some() && it.now.rss_kib >= self.much_kib());
        let bystanders =
            large.map(|(process, _)| process).filter(|process| !chosen.contains(process));
        Round {
            bystanders: bystanders.map(request).collect(),
            changed: chosen.iter().map(request).collect(),
            much_kib: self.much_kib(),
        }
    }

    fn much_kib(&self) -> i64 {
        (self.rss_kib / 32).max(MUCH_KIB)
    }
}

#[cfg(test)]
mod tests;
