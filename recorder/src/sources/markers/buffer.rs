//! Buffers markers until they are written to the capture, and tracks the open phases and the totals
//! that each segment must restate.

use std::collections::{BTreeMap, VecDeque};

use tachograph_schema::{Attributes, Marker, MarkerBatch, Stamp, Verb, Writer};

use super::line;
use crate::messages;
use crate::os::clock;

/// These two limits apply only to what is restated. Every marker is stored.
const MAX_OPEN_PHASES: usize = 1_024;
const MAX_COUNTS: usize = 1_000;
const BATCH_BYTES: usize = 32 << 10;
/// A `t=` further in the future than this comes from another clock.
const MAX_CLOCK_LEAD_US: i64 = 1_000_000;

struct OpenPhase {
    /// The phase's name, followed by its id.
    name_and_id: Box<[u8]>,
    name_bytes: usize,
    time_us: i64,
    stamp: Stamp,
    cpu_us: Option<i64>,
    tid: Option<u32>,
}

impl OpenPhase {
    fn begin(&self) -> Marker<'_> {
        let (name, id) = self.name_and_id.split_at(self.name_bytes);
        let id = (!id.is_empty()).then_some(id);
        let OpenPhase { time_us, stamp, cpu_us, .. } = *self;
        Marker { verb: Verb::Begin, name, id, time_us, stamp, cpu_us }
    }
}

/// When the recorder read some lines, and whether a write woke it or it was polling.
#[derive(Clone, Copy)]
pub struct MarkerReadTime {
    pub time_us: i64,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct MarkerBuffer {
    /// A `t=` before this comes from another clock, or is in another unit.
    earliest_us: i64,
    batch: MarkerBatch,
    has_unwritten: bool,
    has_written: bool,
    last_stamp_us: i64,
    open: VecDeque<OpenPhase>,
    totals: BTreeMap<Box<[u8]>, u64>,
    malformed: i64,
    mistimed: i64,
    /// How many times a phase has begun or ended.
    pub phase_boundaries: u64,
}

impl MarkerBuffer {
    pub fn new(earliest_us: i64) -> Self {
        MarkerBuffer { earliest_us, ..MarkerBuffer::default() }
    }

    pub fn add_line(&mut self, line: &[u8], read_time: MarkerReadTime) {
        match line::parse(line) {
            Ok(Some(marker)) => self.add(marker, read_time),
            Ok(None) => {}
            Err(cause) => {
                self.has_unwritten = true;
                self.malformed += 1;
                if self.malformed == 1 {
                    let start = String::from_utf8_lossy(&line[..line.len().min(60)]);
                    messages::note(format_args!(
                        "skipped the marker '{start}': {cause}. Further malformed markers are only counted"
                    ));
                }
            }
        }
    }

    pub fn add(&mut self, (mut marker, tid): line::MarkerLine, read_time: MarkerReadTime) {
        // The recorder may have been delayed since it read the clock.
        let is_ahead_of = |now_us| marker.time_us > now_us + MAX_CLOCK_LEAD_US;
        let is_implausible = marker.time_us < self.earliest_us
            || (is_ahead_of(read_time.time_us) && is_ahead_of(clock::now_us()));
        if marker.stamp != Stamp::Writer || is_implausible {
            self.mistimed += i64::from(marker.stamp == Stamp::Writer);
            // Lines that are read together get increasing timestamps, which preserves their order.
            self.last_stamp_us = read_time.time_us.max(self.last_stamp_us + 1);
            (marker.time_us, marker.stamp) = (self.last_stamp_us, read_time.stamp);
        }
        self.has_unwritten = true;
        self.batch.push_with_tid(marker, tid);
        self.phase_boundaries += u64::from(matches!(marker.verb, Verb::Begin | Verb::End));
        let Marker { name, id, time_us, stamp, cpu_us, .. } = marker;
        match marker.verb {
            Verb::Begin => {
                if self.open.len() == MAX_OPEN_PHASES {
                    self.open.pop_front();
                }
                let name_and_id = [name, id.unwrap_or_default()].concat().into();
                let name_bytes = name.len();
                self.open.push_back(OpenPhase {
                    name_and_id,
                    name_bytes,
                    time_us,
                    stamp,
                    cpu_us,
                    tid,
                });
            }
            Verb::End => {
                let matches = |open: &OpenPhase| (open.begin().name, open.begin().id) == (name, id);
                let on_same_thread = tid.and_then(|_| {
                    self.open.iter().rposition(|open| open.tid == tid && matches(open))
                });
                if let Some(at) = on_same_thread.or_else(|| self.open.iter().rposition(matches)) {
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
        if std::mem::take(&mut self.has_unwritten) {
            self.has_written = true;
            capture.event(now_us, "markers", None, self.take_batch());
        }
    }

    /// Every marker that was added must have been written first.
    pub fn restate(&mut self, capture: &mut Writer, now_us: i64) {
        if !self.has_written {
            return;
        }
        self.open.iter().for_each(|phase| self.batch.push_with_tid(phase.begin(), phase.tid));
        for (name, &total) in &self.totals {
            let (verb, stamp) = (Verb::Count(total), Stamp::Polled);
            self.batch.push(Marker { verb, name, id: None, time_us: now_us, stamp, cpu_us: None });
        }
        capture.event(now_us, "markers_restated", None, self.take_batch());
    }

    fn take_batch(&mut self) -> Attributes {
        let mut event = self.batch.take();
        for (counter, lines) in [("malformed", self.malformed), ("mistimed", self.mistimed)] {
            if lines > 0 {
                event.set(counter, lines);
            }
        }
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_closes_the_run_of_its_own_thread_or_else_the_latest() {
        let mut buffer = MarkerBuffer::new(0);
        let begins = ["begin a tid=1", "begin a tid=2", "begin a tid=3"];
        for line in begins.into_iter().chain(["end a tid=1", "end a tid=9"]) {
            buffer.add_line(line.as_bytes(), MarkerReadTime { time_us: 5, stamp: Stamp::Polled });
        }
        assert_eq!(Vec::from_iter(buffer.open.iter().map(|phase| phase.tid)), [Some(2)]);
    }
}
