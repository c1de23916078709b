//! One recording: what is sampled when, and when it is flushed. It waits for nothing until its end.

use anyhow::Result;
use tachograph_schema::{Attributes, Writer};

use crate::os::clock::{Anchor, Clock};
use crate::session::metadata;
use crate::sink::Sink;
use crate::sources::Source;
use crate::sources::cost::Cost;
use crate::sources::markers::Marks;
use crate::sources::schedule::Cadence;

/// The kernel's CPU clocks move a tick at a time, so samples closer than this show only noise.
const CLOSEST_SAMPLES_US: i64 = 5_000;

pub struct Recording<C> {
    pub marks: Marks,
    pub cost: Cost,
    capture: Writer,
    clock: C,
    start_us: i64,
    anchor: Anchor,
    sources: Vec<(Box<dyn Source>, Cadence)>,
    /// The target is lent for each call, since its owner also tells it of deaths.
    target_cadence: Option<Cadence>,
    target_sampled_us: i64,
    sink: Sink,
    flush_us: i64,
    flush_cadence: Cadence,
    unflushed: bool,
}

impl<C: Clock> Recording<C> {
    pub fn new(clock: C, metadata: Attributes, sink: Sink, flush_us: i64) -> Result<Self> {
        let start = clock.read_all();
        let start_us = start.now_us;
        let mut capture = Writer::new(metadata::new_recording_id(), start_us, metadata)?;
        Ok(Recording {
            anchor: Anchor::write(&mut capture, start),
            cost: Cost::new(&mut capture, start_us),
            capture,
            clock,
            start_us,
            sources: Vec::new(),
            target_cadence: None,
            target_sampled_us: start_us,
            marks: Marks::none(),
            sink,
            flush_us,
            flush_cadence: Cadence::new(start_us),
            unflushed: true,
        })
    }

    pub fn start_us(&self) -> i64 {
        self.start_us
    }

    /// Missed samples are counted for the target, or with none for the first source.
    pub fn add(&mut self, source: Box<dyn Source>) {
        self.sources.push((source, Cadence::new(self.start_us)));
    }

    /// For writing between samples.
    pub fn capture(&mut self) -> &mut Writer {
        self.touch();
        &mut self.capture
    }

    /// Does whatever is due, and says when to call again at the latest.
    pub fn tick(&mut self, target: Option<&mut dyn Source>) -> i64 {
        let is_edge = self.read_marks();
        let moment = self.clock.read_all();
        if !self.anchor.holds(moment) {
            self.anchor = Anchor::write(self.capture(), moment);
        }
        if let Some(target) = target {
            let cadence = self.target_cadence.get_or_insert(Cadence::new(self.start_us));
            let nearest_us =
                (moment.now_us - self.target_sampled_us).min(cadence.due_us() - moment.now_us);
            let is_extra = is_edge && nearest_us >= CLOSEST_SAMPLES_US;
            if cadence.take(moment.now_us, target.interval_us()) || is_extra {
                self.target_sampled_us = moment.now_us;
                target.sample(self.capture(), moment.now_us);
            }
        }
        for index in 0..self.sources.len() {
            let (source, cadence) = &mut self.sources[index];
            if cadence.take(moment.now_us, source.interval_us()) {
                self.touch();
                self.sources[index].0.sample(&mut self.capture, self.clock.now_us());
            }
        }
        if self.unflushed
            && (self.flush_cadence.take(moment.now_us, self.flush_us) || self.capture.is_full())
        {
            self.flush();
        }
        let flush = self.unflushed.then_some(&self.flush_cadence);
        self.cadences().chain(flush).map(Cadence::due_us).fold(self.marks.due_us(), i64::min)
    }

    pub fn cannot_be_stored(&self) -> bool {
        self.sink.is_dead()
    }

    /// Takes the last samples and ends the capture. The sink may still be storing it.
    pub fn finish(mut self, target: Option<&mut dyn Source>, reason: &str) -> (Sink, Marks) {
        self.touch();
        self.marks.finish(&mut self.capture, self.clock.now_us());
        if let Some(target) = target {
            target.finish(&mut self.capture, self.clock.now_us());
        }
        for (source, _) in &mut self.sources {
            source.finish(&mut self.capture, self.clock.now_us());
        }
        while self.marks.is_behind() {
            let wait_us = (self.marks.due_us() - self.clock.now_us()).max(0);
            std::thread::sleep(std::time::Duration::from_micros(wait_us as u64));
            self.read_marks();
            if self.capture.is_full() {
                self.flush();
            }
        }
        if self.sink.needs_segment(&self.capture) {
            self.flush();
        }
        self.touch();
        let now_us = self.close_chunk();
        self.capture.event(now_us, "end", None, Attributes::new().with("reason", reason));
        self.sink.finish(&mut self.capture, now_us);
        (self.sink, self.marks)
    }

    /// Says whether a phase has just begun or ended.
    fn read_marks(&mut self) -> bool {
        let now_us = self.clock.now_us();
        if !self.marks.is_due(now_us, || self.sink.is_backed_up()) {
            return false;
        }
        self.touch();
        self.marks.read(&mut self.capture, now_us, self.start_us)
    }

    fn cadences(&self) -> impl Iterator<Item = &Cadence> {
        self.target_cadence.iter().chain(self.sources.iter().map(|(_, cadence)| cadence))
    }

    /// Comes before any writing. A chunk can become the start of a segment only while it is empty.
    fn touch(&mut self) {
        if std::mem::replace(&mut self.unflushed, true) {
            return;
        }
        if self.sink.needs_segment(&self.capture) {
            self.capture.end_segment();
        }
        if self.capture.starts_segment() {
            self.marks.restate(&mut self.capture, self.clock.now_us());
        }
    }

    fn flush(&mut self) {
        let now_us = self.close_chunk();
        self.sink.flush(&mut self.capture, now_us);
        self.unflushed = false;
    }

    /// Adds what the recorder says of itself, and gives the time at which to seal.
    fn close_chunk(&mut self) -> i64 {
        let moment = self.clock.read_all();
        if self.capture.starts_segment() || !self.anchor.holds(moment) {
            self.anchor = Anchor::write(&mut self.capture, moment);
        }
        self.marks.store(&mut self.capture, moment.now_us);
        let missed = self.cadences().next().map_or(0, |cadence| cadence.missed);
        self.cost.sample(&mut self.capture, moment.now_us, missed);
        moment.now_us
    }
}

#[cfg(test)]
mod tests;
