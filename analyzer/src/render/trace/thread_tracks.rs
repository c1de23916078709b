//! Finds the track of a thread by the kernel's ids, which is all that stack samples, NPU calls and
//! phases have. Those are written after the counters, when the threads' lifetimes are known.

use std::collections::{BTreeMap, HashMap};
use std::io;

use tachograph_schema::stacks::PythonThreadName;

use super::events::{EventWriter, TrackId};
use super::ids::IdAllocator;
use super::stacks::FlameChart;
use crate::format::text::{decode, printable};
use crate::load::{Micros, Span, StackSample, StackTable};

pub struct ThreadTracks {
    bounds: Span,
    /// The key is a pid and a tid. The kernel reuses those, so each has its threads in order of time.
    threads: BTreeMap<(i64, i64), Vec<ThreadTrack>>,
    /// The trace's id for each pid.
    processes: HashMap<i64, i64>,
}

pub struct ThreadTrack {
    pub track: TrackId,
    /// The thread's own slice, which every other slice on its track must lie within.
    pub lifetime: Span,
    chart: FlameChart,
    python_name: Option<Box<[u8]>>,
}

impl ThreadTracks {
    pub fn new(bounds: Span) -> Self {
        ThreadTracks { bounds, threads: BTreeMap::new(), processes: HashMap::new() }
    }

    pub fn add(&mut self, pid: i64, tid: i64, track: TrackId, lifetime: Span) {
        self.processes.insert(pid, track.pid);
        let thread = ThreadTrack {
            track,
            lifetime,
            chart: FlameChart::new(track, lifetime),
            python_name: None,
        };
        self.threads.entry((pid, tid)).or_default().push(thread);
    }

    /// Returns the threads that had each tid, in any process.
    pub fn by_tid(&self) -> HashMap<i64, Vec<&ThreadTrack>> {
        let mut by_tid = HashMap::<_, Vec<_>>::new();
        for (&(_, tid), threads) in &self.threads {
            by_tid.entry(tid).or_default().extend(threads);
        }
        by_tid
    }

    /// A thread that lived too briefly for the recorder to see it gets a new track.
    pub fn find(
        &mut self,
        pid: i32,
        tid: i32,
        time: Micros,
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<&mut ThreadTrack> {
        let (pid, tid) = (pid.into(), tid.into());
        if !self.threads.contains_key(&(pid, tid)) {
            let known = self.processes.get(&pid).copied();
            let process = known.unwrap_or_else(|| ids.process(Some(pid)));
            if known.is_none() {
                events.name_process(process, "(short-lived)")?;
            }
            let track = TrackId { pid: process, tid: ids.thread(Some(tid), Some(pid), process) };
            self.add(pid, tid, track, self.bounds);
        }
        let threads = self.threads.entry((pid, tid)).or_default();
        let born = threads.partition_point(|thread| thread.lifetime.from <= time);
        Ok(&mut threads[born.saturating_sub(1)])
    }

    /// Writes the stack samples of one segment, which are in order of time.
    pub fn write_samples(
        &mut self,
        table: &StackTable,
        samples: &[StackSample],
        names: &[PythonThreadName],
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let names: HashMap<_, _> = names.iter().map(|it| ((it.pid, it.tid), &it.name)).collect();
        for simultaneous in samples.chunk_by(|a, b| (a.time, a.tid) == (b.time, b.tid)) {
            let StackSample { pid, tid, time, .. } = simultaneous[0];
            let thread = self.find(pid, tid, time, ids, events)?;
            thread.chart.add(table, simultaneous, events)?;
            let name = names.get(&(pid, tid)).copied().filter(|name| !name.is_empty());
            if let Some(name) = name.filter(|&name| thread.python_name.as_ref() != Some(name)) {
                thread.python_name = Some(name.clone());
                events.name_thread(
                    thread.track.pid,
                    thread.track.tid,
                    &printable(&decode(name)),
                )?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, events: &mut EventWriter) -> io::Result<()> {
        self.threads.values_mut().flatten().try_for_each(|thread| thread.chart.finish(events))
    }
}
