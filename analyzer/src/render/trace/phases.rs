//! Writes the target's markers. A run of a phase goes on the thread that ran it, if its markers
//! name a recorded thread. Everything else goes in the group `Phases`.

use std::collections::BTreeMap;
use std::io;

use serde_json::{Map, Value, json};

use super::TraceWriter;
use super::counter::CounterTrack;
use super::events::TrackId;
use super::thread_tracks::ThreadTracks;
use crate::format::text::printable;
use crate::load::{Markers, Micros, PhaseRun, Span};
use crate::render::lanes::Lanes;

/// A phase's name, and one of its runs.
type NamedRun<'a> = (&'a str, &'a PhaseRun);

/// The runs of one thread.
struct ThreadRuns<'a> {
    track: TrackId,
    lifetime: Span,
    runs: Vec<NamedRun<'a>>,
}

impl TraceWriter<'_> {
    /// This must follow the closing of all entities, which gives the threads their lifetimes.
    pub(super) fn write_markers(&mut self) -> io::Result<()> {
        let markers = self.markers;
        let (threads, others) = split_by_thread(markers, self.thread_tracks.as_ref());
        threads.into_iter().try_for_each(|thread| self.write_thread_runs(thread))?;
        if others.is_empty() && markers.instants.is_empty() && markers.counts.is_empty() {
            return Ok(());
        }
        let pid = self.group("Phases")?;
        for runs in others.chunk_by(|a, b| a.0 == b.0) {
            self.write_in_lanes(pid, &printable(runs[0].0), runs)?;
        }
        for (name, times) in &markers.instants {
            let name = printable(name);
            times.iter().try_for_each(|&time| self.events.instant(pid, &name, time, &json!({})))?;
        }
        for rate in markers.rates(self.window) {
            let mut counter = CounterTrack::new(pid, "", &rate, self.step);
            counter.add(&rate, self.window.bounds(), |_| false, &mut self.events)?;
            counter.close(None, &mut self.events)?;
        }
        Ok(())
    }

    /// Viewers drop a slice that partly overlaps another on its track. Runs that do not nest on the
    /// thread's track therefore go on further tracks in its process.
    fn write_thread_runs(&mut self, thread: ThreadRuns) -> io::Result<()> {
        let ThreadRuns { mut track, mut lifetime, mut runs } = thread;
        let track_name = format!("Phases of {}", track.tid);
        if self.are_thread_tracks_taken {
            (track.tid, lifetime) = (self.ids.synthetic(), self.window.bounds());
            self.events.name_thread(track.pid, track.tid, &track_name)?;
        }
        runs.sort_by_key(|(_, run)| (run.span.from, -run.span.to));
        let (mut open_ends, mut overlapping) = (Vec::<Micros>::new(), Vec::new());
        for (name, run) in runs {
            while open_ends.pop_if(|&mut end| end <= run.span.from).is_some() {}
            let latest_end = open_ends.last().copied().unwrap_or(lifetime.to);
            if lifetime.from <= run.span.from && run.span.to <= latest_end {
                open_ends.push(run.span.to);
                self.write_run(track, (name, run))?;
            } else {
                overlapping.push((name, run));
            }
        }
        self.write_in_lanes(track.pid, &track_name, &overlapping)
    }

    /// Writes runs, which are in order of their starts, on as few new tracks as they need.
    fn write_in_lanes(&mut self, pid: i64, track_name: &str, runs: &[NamedRun]) -> io::Result<()> {
        let (mut lanes, mut tids) = (Lanes::new(), Vec::new());
        for &(name, run) in runs {
            // A run may start in the same microsecond in which the previous one ends.
            let lane = lanes.take(run.span.from + 1, run.span.to);
            if lane > tids.len() {
                tids.push(self.ids.synthetic());
                self.events.name_thread(pid, tids[lane - 1], track_name)?;
            }
            self.write_run(TrackId { pid, tid: tids[lane - 1] }, (name, run))?;
        }
        Ok(())
    }

    fn write_run(&mut self, track: TrackId, (name, run): NamedRun) -> io::Result<()> {
        let known = [
            ("id", self.markers.id(run).map(|id| json!(printable(id)))),
            ("tid", self.markers.tid(run).map(Value::from)),
            ("cpu_us", run.cpu().map(Value::from)),
            ("left_open", run.is_open.then_some(json!(true))),
        ];
        let known = known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let event_args = Map::from_iter(known).into();
        self.events.slice(track.pid, track.tid, &printable(name), run.span, &event_args)
    }
}

/// Returns the runs of each recorded thread, and the other runs grouped by phase.
fn split_by_thread<'a>(
    markers: &'a Markers,
    tracks: Option<&ThreadTracks>,
) -> (Vec<ThreadRuns<'a>>, Vec<NamedRun<'a>>) {
    let by_tid = tracks.map(ThreadTracks::by_tid).unwrap_or_default();
    let (mut threads, mut others) = (BTreeMap::new(), Vec::new());
    for (name, run) in markers.runs() {
        // The kernel reuses a tid, so the thread must have been alive during the run.
        let with_tid = markers.tid(run).and_then(|tid| by_tid.get(&tid.into()));
        let alive = with_tid.into_iter().flatten();
        let alive = alive.filter_map(|it| Some((it, it.lifetime.intersect(run.span)?.length())));
        let Some((thread, _)) = alive.max_by_key(|&(_, overlap)| overlap) else {
            others.push((name, run));
            continue;
        };
        let no_runs =
            ThreadRuns { track: thread.track, lifetime: thread.lifetime, runs: Vec::new() };
        threads.entry(thread.track.tid).or_insert(no_runs).runs.push((name, run));
    }
    (threads.into_values().collect(), others)
}
