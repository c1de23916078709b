//! From stored markers, in the order they were written, to runs of phases and totals of counts.

use std::collections::hash_map::Entry;
use std::mem;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tachograph_schema::{Event, Marker, Stamp, Verb};

use super::phase::PhaseBuilder;
use super::rate::RateContext;
use super::{MarkerCount, MarkerErrors, Markers, PhaseRun, count};
use crate::format::text::decode;
use crate::load::{Capture, Micros, Span, Window};

/// Of each of phases, instants and counts. More means that a number went into a name.
const MAX_NAMES: usize = 1_000;
/// Later than any marker.
const FOREVER: Micros = 1 << 59;

type Named<T> = IndexMap<Box<[u8]>, T, FxBuildHasher>;
/// A phase's place among the names, and an id or nothing.
type Key = (usize, Box<[u8]>);

struct Begun {
    time: Micros,
    stamp: Stamp,
    cpu_us: Option<i64>,
    /// How many counts had been written before it.
    counts_before: usize,
}

struct Step {
    count: usize,
    time: Micros,
    amount: u64,
}

/// All of a capture's steps of one count.
#[derive(Default)]
struct Counted {
    /// What was counted before the first segment.
    restated: u64,
    steps: Vec<count::Step>,
}

#[derive(Default)]
pub struct Pairing {
    window: Window,
    start_us: i64,
    /// The time that the capture covers. Markers that were read at its end have later times.
    span: Span,
    is_launched: bool,
    phases: Named<PhaseBuilder>,
    instants: Named<Vec<Micros>>,
    counts: Named<Counted>,
    ids: IndexSet<Box<[u8]>, FxBuildHasher>,
    faults: MarkerErrors,
    open: FxHashMap<Key, Vec<Begun>>,
    last_begin: Option<Micros>,
    /// The latest counts, which an `end` may still move, and how many came before them.
    steps: Vec<Step>,
    settled_steps: usize,
    /// Those of `steps` that have the recorder's time, in order.
    stamped_late: Vec<usize>,
    /// Set after a break, until a segment has said what was open: when the capture broke off.
    broke_off: Option<Micros>,
    breaks: Vec<Micros>,
}

impl Pairing {
    pub fn new(capture: &Capture, window: &Window) -> Self {
        Pairing {
            window: window.clone(),
            start_us: capture.start_us,
            span: capture.span,
            is_launched: capture.is_launched(),
            broke_off: Some(0),
            ..Self::default()
        }
    }

    /// Says that whatever was stored between this time and the next segment is lost.
    pub fn break_off(&mut self, time: Micros) {
        self.broke_off = Some(time);
        self.breaks.push(time);
    }

    /// Takes the marker events of the next segment.
    pub fn add(&mut self, events: &[Event]) -> Result<()> {
        let broke_off = self.broke_off.take();
        for event in events {
            let total = |name| event.attributes.int(name).unwrap_or(0).max(0) as u64;
            (self.faults.malformed, self.faults.mistimed) = (total("malformed"), total("mistimed"));
            if event.kind == "markers" {
                Marker::decode(&event.attributes)?.into_iter().for_each(|it| self.take(it));
                self.settle_steps();
            } else if let Some(time) = broke_off {
                self.resume(Marker::decode(&event.attributes)?, time);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Markers {
        let open = mem::take(&mut self.open);
        self.abandon(open, FOREVER);
        let mut markers = Markers { errors: self.faults, ..Markers::default() };
        markers.ids = self.ids.iter().map(|id| decode(id).into()).collect();
        markers.counts = self.finish_counts();
        for (name, phase) in self.phases {
            match phase.finish(&self.window) {
                Some(phase) => drop(markers.phases.insert(decode(&name), phase)),
                None => markers.phases_outside_window.push(decode(&name)),
            }
        }
        for (name, mut times) in self.instants.into_iter().filter(|(_, times)| !times.is_empty()) {
            times.sort_unstable();
            markers.instants.insert(decode(&name), times);
        }
        markers
    }

    fn finish_counts(&mut self) -> IndexMap<String, MarkerCount> {
        if self.counts.is_empty() {
            return IndexMap::new();
        }
        let mut phase_starts: Vec<_> = self.phases.values().flat_map(|it| it.starts()).collect();
        phase_starts.sort_unstable();
        let context = RateContext {
            time: self.window.continued_past_cuts(self.span),
            end: self.span.to,
            phase_starts,
            breaks: &self.breaks,
            is_launched: self.is_launched,
        };
        let finish = |(name, Counted { restated, mut steps }): (Box<[u8]>, Counted)| {
            steps.sort_unstable();
            let rates = context.rates(&steps, restated);
            let mut count = MarkerCount::new(steps, restated, &self.window, self.span.to);
            count.rates = rates;
            (decode(&name), count)
        };
        mem::take(&mut self.counts).into_iter().map(finish).collect()
    }

    fn take(&mut self, marker: Marker) {
        let time = (marker.time_us - self.start_us).min(FOREVER - 1);
        let taken = match marker.verb {
            Verb::Begin => self.begin(marker, time),
            Verb::End => self.end(marker, time),
            Verb::Mark => place(&mut self.instants, marker.name).map(|at| {
                let time = time.min(self.span.to);
                self.instants[at].extend(self.window.contains(time).then_some(time));
            }),
            Verb::Count(amount) => place(&mut self.counts, marker.name).map(|count| {
                if marker.stamp != Stamp::Writer {
                    self.stamped_late.push(self.steps.len());
                }
                // Written after a `begin` of the same microsecond, it belongs to that phase.
                let time = time + Micros::from(self.last_begin == Some(time));
                self.steps.push(Step { count, time, amount });
            }),
        };
        self.faults.excess += u64::from(taken.is_none());
    }

    fn begin(&mut self, marker: Marker, time: Micros) -> Option<()> {
        let key = (place(&mut self.phases, marker.name)?, marker.id.unwrap_or_default().into());
        let counts_before = self.settled_steps + self.steps.len();
        let begun = Begun { time, stamp: marker.stamp, cpu_us: marker.cpu_us, counts_before };
        self.open.entry(key).or_default().push(begun);
        self.last_begin = Some(time);
        Some(())
    }

    fn end(&mut self, marker: Marker, time: Micros) -> Option<()> {
        let (phase, id) = (self.phases.get_index_of(marker.name), marker.id.unwrap_or_default());
        if phase.is_none() && self.phases.len() == MAX_NAMES {
            return None;
        }
        let Some((phase, begun)) = phase.and_then(|it| Some((it, self.pop((it, id.into()))?)))
        else {
            self.faults.unmatched += 1;
            return Some(());
        };
        // A count was written before this `end`, however much later the recorder saw it.
        let is_late = |&mut step: &mut usize, steps: &[Step]| {
            self.settled_steps + step >= begun.counts_before && steps[step].time > time
        };
        while let Some(step) = self.stamped_late.pop_if(|step| is_late(step, &self.steps)) {
            self.steps[step].time = time;
        }
        let cpu_us = marker.cpu_us.zip(begun.cpu_us).map_or(-1, |(end, begin)| end - begin);
        let (span, stamp) = (Span::new(begun.time.min(time), time), begun.stamp.max(marker.stamp));
        self.keep(
            phase,
            id,
            PhaseRun { span, is_open: false, is_clipped: false, stamp, id: 0, cpu_us },
        );
        self.last_begin = None;
        Some(())
    }

    fn pop(&mut self, key: Key) -> Option<Begun> {
        let Entry::Occupied(mut nested) = self.open.entry(key) else { return None };
        if nested.get().len() > 1 { nested.get_mut().pop() } else { nested.remove().pop() }
    }

    /// Goes on from what a segment restates. Other phases ended in what was lost.
    fn resume(&mut self, restated: Vec<Marker>, broke_off: Micros) {
        let mut before = mem::take(&mut self.open);
        for marker in restated {
            if let Verb::Count(total) = marker.verb {
                if let Some(count) = place(&mut self.counts, marker.name).filter(|_| broke_off == 0)
                {
                    self.counts[count].restated = total;
                }
            } else if marker.verb == Verb::Begin {
                self.take(marker);
            }
        }
        for (key, nested) in &mut before {
            let restated = self.open.get(key).map_or(&[][..], Vec::as_slice);
            nested.retain(|begun| !restated.iter().any(|again| again.time == begun.time));
        }
        self.abandon(before, broke_off);
    }

    fn abandon(&mut self, open: FxHashMap<Key, Vec<Begun>>, time: Micros) {
        for ((phase, id), nested) in open {
            for Begun { time: from, stamp, .. } in nested {
                let span = Span::new(from, time);
                self.keep(
                    phase,
                    &id,
                    PhaseRun { span, is_open: true, is_clipped: false, stamp, id: 0, cpu_us: -1 },
                );
            }
        }
    }

    /// Keeps what the window holds of a run, and fills in its id.
    fn keep(&mut self, phase: usize, id: &[u8], run: PhaseRun) {
        let Some(kept) = self.phases[phase].add(run, &self.window, self.span.to) else { return };
        kept.id = match id {
            [] => u32::MAX,
            id => self.ids.get_index_of(id).unwrap_or_else(|| self.ids.insert_full(id.into()).0)
                as u32,
        };
    }

    fn settle_steps(&mut self) {
        self.settled_steps += self.steps.len();
        self.stamped_late.clear();
        for Step { count, time, amount } in self.steps.drain(..) {
            self.counts[count].steps.push((time, amount));
        }
    }
}

/// Where a name is, once it has been added. `None` if there are too many.
fn place<T: Default>(named: &mut Named<T>, name: &[u8]) -> Option<usize> {
    named.get_index_of(name).or_else(|| {
        (named.len() < MAX_NAMES).then(|| named.insert_full(name.into(), T::default()).0)
    })
}
