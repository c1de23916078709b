//! Markers on their way into the capture, and what each segment must restate of them.

use std::collections::{BTreeMap, VecDeque};

use tachograph_schema::{Attributes, Marker, MarkerBatch, Stamp, Verb, Writer};

use super::line;
use crate::messages;
use crate::os::clock;

/// These two bound only what is restated: every marker is stored.
const MAX_OPEN: usize = 1_024;
const MAX_COUNTS: usize = 1_000;
const BATCH_BYTES: usize = 32 << 10;
/// A `t=` further ahead than this is from another clock.
const LEEWAY_US: i64 = 1_000_000;

struct OpenPhase {
    /// Its name and then its id.
    words: Box<[u8]>,
    name_bytes: usize,
    time_us: i64,
    stamp: Stamp,
    cpu_us: Option<i64>,
}

impl OpenPhase {
    fn begin(&self) -> Marker<'_> {
        let (name, id) = self.words.split_at(self.name_bytes);
        let id = (!id.is_empty()).then_some(id);
        let OpenPhase { time_us, stamp, cpu_us, .. } = *self;
        Marker { verb: Verb::Begin, name, id, time_us, stamp, cpu_us }
    }
}

/// When the recorder came upon some lines, and how.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub time_us: i64,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Ledger {
    /// A `t=` before this is from another clock, or in another unit.
    earliest_us: i64,
    batch: MarkerBatch,
    unstored: bool,
    has_stored: bool,
    last_stamp_us: i64,
    open: VecDeque<OpenPhase>,
    totals: BTreeMap<Box<[u8]>, u64>,
    malformed: i64,
    mistimed: i64,
    /// How many times a phase has begun or ended.
    pub edges: u64,
}

impl Ledger {
    pub fn new(earliest_us: i64) -> Self {
        Ledger { earliest_us, ..Ledger::default() }
    }

    pub fn add_line(&mut self, line: &[u8], seen: Sighting) {
        match line::parse(line) {
            Ok(Some(marker)) => self.add(marker, seen),
            Ok(None) => {}
            Err(cause) => {
                self.unstored = true;
                self.malformed += 1;
                if self.malformed == 1 {
                    let start = String::from_utf8_lossy(&line[..line.len().min(60)]);
                    messages::note(format_args!(
                        "skipped the marker '{start}': {cause}. Any more are only counted"
                    ));
                }
            }
        }
    }

    pub fn add(&mut self, mut marker: Marker, seen: Sighting) {
        // The recorder may have been held up since it looked at the clock.
        let is_ahead_of = |now_us| marker.time_us > now_us + LEEWAY_US;
        let is_implausible = marker.time_us < self.earliest_us
            || (is_ahead_of(seen.time_us) && is_ahead_of(clock::now_us()));
        if marker.stamp != Stamp::Writer || is_implausible {
            self.mistimed += i64::from(marker.stamp == Stamp::Writer);
            // Lines that are seen together keep their order in time.
            self.last_stamp_us = seen.time_us.max(self.last_stamp_us + 1);
            (marker.time_us, marker.stamp) = (self.last_stamp_us, seen.stamp);
        }
        self.unstored = true;
        self.batch.push(marker);
        self.edges += u64::from(matches!(marker.verb, Verb::Begin | Verb::End));
        let Marker { name, id, time_us, stamp, cpu_us, .. } = marker;
        match marker.verb {
            Verb::Begin => {
                if self.open.len() == MAX_OPEN {
                    self.open.pop_front();
                }
                let words = [name, id.unwrap_or_default()].concat().into();
                let name_bytes = name.len();
                self.open.push_back(OpenPhase { words, name_bytes, time_us, stamp, cpu_us });
            }
            Verb::End => {
                let mut begins = self.open.iter().map(OpenPhase::begin);
                if let Some(at) = begins.rposition(|begin| begin.id == id && begin.name == name) {
                    self.open.remove(at);
                }
            }
            Verb::Count(amount) => {
                if let Some(total) = self.totals.get_mut(name) {
                    *total = total.saturating_add(amount);
                } else if self.totals.len() < MAX_COUNTS {
                    self.totals.insert(name.into(), amount);
                }
            }
            Verb::Mark => {}
        }
    }

    pub fn is_full(&self) -> bool {
        self.batch.bytes() >= BATCH_BYTES
    }

    pub fn store(&mut self, capture: &mut Writer, now_us: i64) {
        if std::mem::take(&mut self.unstored) {
            self.has_stored = true;
            capture.event(now_us, "markers", None, self.take_batch());
        }
    }

    /// All that was added must have been stored.
    pub fn restate(&mut self, capture: &mut Writer, now_us: i64) {
        if !self.has_stored {
            return;
        }
        self.open.iter().for_each(|phase| self.batch.push(phase.begin()));
        for (name, &total) in &self.totals {
            let (verb, stamp) = (Verb::Count(total), Stamp::Polled);
            self.batch.push(Marker { verb, name, id: None, time_us: now_us, stamp, cpu_us: None });
        }
        capture.event(now_us, "markers_restated", None, self.take_batch());
    }

    fn take_batch(&mut self) -> Attributes {
        let mut event = self.batch.take();
        for (fault, lines) in [("malformed", self.malformed), ("mistimed", self.mistimed)] {
            if lines > 0 {
                event.set(fault, lines);
            }
        }
        event
    }
}
