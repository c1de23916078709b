//! Turns stored markers, in the order they were written, into runs of phases and totals of counts.

use std::collections::hash_map::Entry;
use std::mem;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tachograph_schema::{Event, Marker, Stamp, Verb};

use super::count::{Increment, WorkCounter};
use super::phase::{PhaseBuilder, PhaseRun};
use super::rate::RateContext;
use super::{MarkerErrors, Markers};
use crate::format::text::decode;
use crate::load::window::{Micros, Span, Window};

/// The maximum number of names of phases, of instants and of counts. A program that has more has
/// put a number into a name.
const MAX_NAMES: usize = 1_000;
/// An `end` looks for a `begin` of its own thread among this many of the latest open runs.
const MAX_SEARCHED_RUNS: usize = 1_024;
/// A time that is later than any marker.
const END_OF_TIME: Micros = 1 << 59;

type ByName<T> = IndexMap<Box<[u8]>, T, FxBuildHasher>;
/// The index of a phase's name, and a run's id, which may be empty.
type RunKey = (usize, Box<[u8]>);

/// A `begin` marker whose `end` has not been seen yet.
#[derive(Clone)]
struct OpenPhaseRun {
    time: Micros,
    stamp: Stamp,
    cpu_us: Option<i64>,
    tid: Option<u32>,
    /// How many increments had been written before this marker.
    counts_before: usize,
}

/// An increment whose time may still be corrected. `count` is the index of its name.
#[derive(Clone)]
struct PendingIncrement {
    count: usize,
    time: Micros,
    amount: u64,
}

/// All the increments of one count in a capture.
#[derive(Clone, Default)]
struct CountHistory {
    /// The total before the first segment.
    restated: u64,
    increments: Vec<Increment>,
}

/// Pairs `begin` and `end` markers, one segment at a time. Its state does not depend on a window, so
/// a copy can be finished for any window.
#[derive(Clone, Default)]
pub struct MarkerPairing {
    start_us: i64,
    /// The runs of each phase, in the order they ended.
    phases: ByName<Vec<PhaseRun>>,
    /// The index of the phase of each run, in the order they ended.
    phase_of_each_run: Vec<u16>,
    instants: ByName<Vec<Micros>>,
    counts: ByName<CountHistory>,
    ids: IndexSet<(Box<[u8]>, Option<u32>), FxBuildHasher>,
    errors: MarkerErrors,
    open: FxHashMap<RunKey, Vec<OpenPhaseRun>>,
    last_begin: Option<Micros>,
    /// The latest increments, which an `end` may still move. `committed_count` came before them.
    pending: Vec<PendingIncrement>,
    committed_count: usize,
    /// The indexes of the `pending` increments that have the recorder's time, in order.
    recorder_timed: Vec<usize>,
    /// When data was lost, until the next segment has restated which phases were open.
    loss_time: Option<Micros>,
    loss_times: Vec<Micros>,
}

impl MarkerPairing {
    pub fn new(start_us: i64) -> Self {
        MarkerPairing { start_us, loss_time: Some(0), ..Self::default() }
    }

    /// Notes that everything stored between this time and the next segment is lost.
    pub fn note_loss_after(&mut self, time: Micros) {
        self.loss_time = Some(time);
        self.loss_times.push(time);
    }

    /// Adds the marker events of the next segment.
    pub fn add_segment(&mut self, events: &[Event]) -> Result<()> {
        let loss_time = self.loss_time.take();
        for event in events {
            let total = |name| event.attributes.int(name).unwrap_or(0).max(0) as u64;
            (self.errors.malformed, self.errors.mistimed) = (total("malformed"), total("mistimed"));
            if event.kind == "markers" {
                Marker::decode_with_tids(&event.attributes)?
                    .into_iter()
                    .for_each(|it| self.add_marker(it));
                self.commit_increments();
            } else if let Some(time) = loss_time {
                self.resume_after_loss(Marker::decode_with_tids(&event.attributes)?, time);
            }
        }
        Ok(())
    }

    /// Closes the phases that are still open, and clips all markers to a window. `covered` is the
    /// time that the capture covers. Markers that were read at its end have later times.
    pub fn finish(mut self, window: &Window, covered: Span, is_launched: bool) -> Markers {
        let open = mem::take(&mut self.open);
        self.close_unfinished(open, END_OF_TIME);
        let mut markers = Markers { errors: self.errors, ..Markers::default() };
        let (names, mut phases): (Vec<_>, Vec<_>) =
            self.phases.into_iter().map(|(name, runs)| (name, PhaseBuilder::new(runs))).unzip();

        // Ids are renumbered in the order in which the window's runs ended. That drops the ids of
        // other runs, and decides the order of runs that have the same span.
        let mut new_ids = vec![None; self.ids.len()];
        for phase in self.phase_of_each_run {
            if let Some(run) = phases[usize::from(phase)].clip_next_run(window, covered.to)
                && let Some(new_id) = new_ids.get_mut(run.id as usize)
            {
                run.id = *new_id.get_or_insert_with(|| {
                    let (id, tid) = &self.ids[run.id as usize];
                    markers.ids.push((decode(id).into(), *tid));
                    markers.ids.len() as u32 - 1
                });
            }
        }
        drop(new_ids);

        if !self.counts.is_empty() {
            let mut phase_starts: Vec<_> = phases.iter().flat_map(PhaseBuilder::starts).collect();
            phase_starts.sort_unstable();
            let context = RateContext {
                window: window.extended_past_clips(covered),
                end: covered.to,
                phase_starts,
                loss_times: &self.loss_times,
                is_launched,
            };
            for (name, CountHistory { restated, mut increments }) in self.counts {
                increments.sort_unstable();
                let rates = context.rates(&increments, restated);
                let mut count = WorkCounter::new(increments, restated, window, covered.to);
                count.rates = rates;
                markers.counts.insert(decode(&name), count);
            }
        }
        for (name, phase) in names.iter().zip(phases) {
            match phase.finish(window) {
                Some(phase) => drop(markers.phases.insert(decode(name), phase)),
                None => markers.phases_outside_window.push(decode(name)),
            }
        }
        for (name, mut times) in self.instants {
            times.iter_mut().for_each(|time| *time = covered.to.min(*time));
            times.retain(|&time| window.contains(time));
            if !times.is_empty() {
                times.sort_unstable();
                times.shrink_to_fit();
                markers.instants.insert(decode(&name), times);
            }
        }
        markers
    }

    fn add_marker(&mut self, (marker, tid): (Marker, Option<u32>)) {
        let time = (marker.time_us - self.start_us).min(END_OF_TIME - 1);
        let accepted = match marker.verb {
            Verb::Begin => self.begin(marker, tid, time),
            Verb::End => self.end(marker, tid, time),
            Verb::Mark => {
                intern(&mut self.instants, marker.name).map(|index| self.instants[index].push(time))
            }
            Verb::Count(amount) => intern(&mut self.counts, marker.name).map(|count| {
                if marker.stamp != Stamp::Writer {
                    self.recorder_timed.push(self.pending.len());
                }
                // A count that is written after a `begin` in the same microsecond belongs to that
                // phase.
                let time = time + Micros::from(self.last_begin == Some(time));
                self.pending.push(PendingIncrement { count, time, amount });
            }),
        };
        self.errors.excess += u64::from(accepted.is_none());
    }

    fn begin(&mut self, marker: Marker, tid: Option<u32>, time: Micros) -> Option<()> {
        let key = (intern(&mut self.phases, marker.name)?, marker.id.unwrap_or_default().into());
        let counts_before = self.committed_count + self.pending.len();
        let Marker { stamp, cpu_us, .. } = marker;
        let open_run = OpenPhaseRun { time, stamp, cpu_us, tid, counts_before };
        self.open.entry(key).or_default().push(open_run);
        self.last_begin = Some(time);
        Some(())
    }

    fn end(&mut self, marker: Marker, tid: Option<u32>, time: Micros) -> Option<()> {
        let (phase, id) = (self.phases.get_index_of(marker.name), marker.id.unwrap_or_default());
        if phase.is_none() && self.phases.len() == MAX_NAMES {
            return None;
        }
        let Some((phase, open_run)) =
            phase.and_then(|it| Some((it, self.pop_open_run((it, id.into()), tid)?)))
        else {
            self.errors.unmatched += 1;
            return Some(());
        };
        // A count that was written before this `end` is in the run, however much later the recorder
        // saw it.
        let is_late = |&mut index: &mut usize, pending: &[PendingIncrement]| {
            self.committed_count + index >= open_run.counts_before && pending[index].time > time
        };
        while let Some(index) = self.recorder_timed.pop_if(|index| is_late(index, &self.pending)) {
            self.pending[index].time = time;
        }
        let cpu_us = marker.cpu_us.zip(open_run.cpu_us).map_or(-1, |(end, begin)| end - begin);
        let (span, stamp) =
            (Span::new(open_run.time.min(time), time), open_run.stamp.max(marker.stamp));
        let tid = match (open_run.tid, tid) {
            (Some(begin), Some(end)) if begin != end => None,
            (begin, end) => begin.or(end),
        };
        self.store_run(
            phase,
            id,
            tid,
            PhaseRun { span, is_open: false, is_clipped: false, stamp, id: 0, cpu_us },
        );
        self.last_begin = None;
        Some(())
    }

    /// Removes the latest open run of this thread, or else the latest of any thread.
    fn pop_open_run(&mut self, key: RunKey, tid: Option<u32>) -> Option<OpenPhaseRun> {
        let Entry::Occupied(mut nested) = self.open.entry(key) else { return None };
        if nested.get().len() <= 1 {
            return nested.remove().pop();
        }
        let nested = nested.get_mut();
        let mut latest_first = nested.iter().rev().take(MAX_SEARCHED_RUNS);
        let later_runs = tid.and_then(|_| latest_first.position(|run| run.tid == tid)).unwrap_or(0);
        Some(nested.remove(nested.len() - 1 - later_runs))
    }

    /// Continues from the state that a segment restates. Phases that it does not restate ended in
    /// the lost data.
    fn resume_after_loss(&mut self, restated: Vec<(Marker, Option<u32>)>, loss_time: Micros) {
        let mut before = mem::take(&mut self.open);
        for (marker, tid) in restated {
            if let Verb::Count(total) = marker.verb {
                if let Some(count) =
                    intern(&mut self.counts, marker.name).filter(|_| loss_time == 0)
                {
                    self.counts[count].restated = total;
                }
            } else if marker.verb == Verb::Begin {
                self.add_marker((marker, tid));
            }
        }
        for (key, nested) in &mut before {
            let restated = self.open.get(key).map_or(&[][..], Vec::as_slice);
            nested.retain(|open_run| !restated.iter().any(|again| again.time == open_run.time));
        }
        self.close_unfinished(before, loss_time);
    }

    fn close_unfinished(&mut self, open: FxHashMap<RunKey, Vec<OpenPhaseRun>>, time: Micros) {
        for ((phase, id), nested) in open {
            for OpenPhaseRun { time: from, stamp, tid, .. } in nested {
                let span = Span::new(from, time);
                self.store_run(
                    phase,
                    &id,
                    tid,
                    PhaseRun { span, is_open: true, is_clipped: false, stamp, id: 0, cpu_us: -1 },
                );
            }
        }
    }

    /// Stores a run, and fills in its id.
    fn store_run(&mut self, phase: usize, id: &[u8], tid: Option<u32>, mut run: PhaseRun) {
        run.id = match (id, tid) {
            ([], None) => u32::MAX,
            _ => self.ids.insert_full((id.into(), tid)).0 as u32,
        };
        self.phases[phase].push(run);
        self.phase_of_each_run.push(phase as u16);
    }

    fn commit_increments(&mut self) {
        self.committed_count += self.pending.len();
        self.recorder_timed.clear();
        for PendingIncrement { count, time, amount } in self.pending.drain(..) {
            self.counts[count].increments.push((time, amount));
        }
    }
}

/// The index of a name, which is added if it is new. Returns `None` if there are too many names.
fn intern<T: Default>(named: &mut ByName<T>, name: &[u8]) -> Option<usize> {
    named.get_index_of(name).or_else(|| {
        (named.len() < MAX_NAMES).then(|| named.insert_full(name.into(), T::default()).0)
    })
}
