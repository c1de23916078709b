//! One thing that the readers do again and again: read a sensor, or search for a family's.

use tachograph_schema::Writer;

use super::family::{Family, Group};
use crate::sources::sensor::{Health, Ledger, Sensor, SourceStatus};

/// A read that has not returned after this long counts as a missing source.
const STUCK_US: i64 = 1_000_000;

pub struct Job {
    pub work: Work,
    pub group: Group,
    /// Its family's place in a listing.
    pub rank: usize,
    pub due_us: i64,
    /// When a reader took it up, if one is at it now.
    pub started_us: Option<i64>,
    /// When it was last done, if that has yet to be recorded.
    pub done_us: Option<i64>,
    /// It has kept a reader for long, so nothing waits for it.
    pub is_slow: bool,
}

pub enum Work {
    Read(Box<Sensor>),
    Search(&'static Family, Health),
}

impl Job {
    pub fn read(rank: usize, group: Group, sensor: Sensor) -> Self {
        Self::new(rank, group, Work::Read(Box::new(sensor)))
    }

    pub fn search(rank: usize, family: &'static Family) -> Self {
        Self::new(rank, family.group, Work::Search(family, Health::new(family.name.into())))
    }

    fn new(rank: usize, group: Group, work: Work) -> Self {
        Job { work, group, rank, due_us: 0, started_us: None, done_us: None, is_slow: false }
    }

    pub fn sensor(&self) -> Option<&Sensor> {
        match &self.work {
            Work::Read(sensor) => Some(sensor),
            Work::Search(..) => None,
        }
    }

    pub fn is_sensor(&self) -> bool {
        self.sensor().is_some()
    }

    /// Whether it is a sound sensor whose value for this sample has not come.
    pub fn is_awaited(&self, ledger: &Ledger) -> bool {
        let is_sound = self.sensor().is_some_and(|sensor| sensor.health.reason().is_none());
        is_sound && !self.is_slow && !self.is_fresh(ledger)
    }

    /// A value can be old though unrecorded, if the recorder was stopped just after the read.
    fn is_fresh(&self, ledger: &Ledger) -> bool {
        self.done_us.is_some_and(|done_us| ledger.now_us() - done_us <= 2 * ledger.interval_us())
    }

    pub fn record(&mut self, ledger: &mut Ledger, capture: &mut Writer, is_last: bool) {
        let (now_us, is_fresh) = (ledger.now_us(), self.is_fresh(ledger));
        self.done_us = None;
        let is_stuck = !is_fresh
            && self.started_us.is_some_and(|since_us| is_last || now_us - since_us >= STUCK_US);
        match &mut self.work {
            Work::Read(sensor) => {
                if is_stuck {
                    sensor.health.fail(now_us, || "its read does not return".into());
                }
                if is_fresh || sensor.health.reason().is_some() {
                    sensor.record(ledger, capture);
                } else {
                    sensor.readings.record_gap(ledger, capture, "not read in time");
                }
            }
            Work::Search(family, health) => {
                if is_stuck && self.is_slow {
                    health.fail(now_us, || "the search for them does not return".into());
                }
                if family.expected {
                    health.record(ledger, capture);
                }
            }
        }
    }

    pub fn status(&self) -> Option<SourceStatus> {
        match &self.work {
            Work::Read(sensor) => Some(sensor.status()).filter(|_| !sensor.is_attribute),
            Work::Search(_, health) => health.reason().map(|_| health.status()),
        }
    }
}
