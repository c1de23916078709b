//! Writes a recording as a Chrome trace, one segment at a time. Memory use grows with the number of
//! live tasks, not with the length of the recording. With stacks or NPU jobs, it grows with all threads.

mod counter;
mod entities;
mod events;
mod ids;
mod npu_jobs;
mod stacks;
mod thread_tracks;
mod waits;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde_json::json;
use tachograph_schema::stacks::PythonThreadName;
use tachograph_schema::{EntityId, Event};

use self::counter::CounterTrack;
use self::entities::OpenEntity;
use self::events::{EventWriter, args};
use self::ids::IdAllocator;
use self::npu_jobs::NpuTracks;
use self::thread_tracks::ThreadTracks;
use super::lanes::Lanes;
use crate::format::text::printable;
use crate::load::{
    Call, Capture, DataLoss, Markers, RecordingSlice, StackSample, StackTable, Window,
};

const SIMULATED: &str = "SIMULATED: these values are not from a real board";

pub struct TraceWriter<'a> {
    window: &'a Window,
    /// The time ranges whose samples were lost.
    lost: Window,
    is_simulated: bool,
    events: EventWriter<'a>,
    ids: IdAllocator,
    /// The synthetic pid of each group. Entities that are not processes are shown in such groups.
    groups: HashMap<String, i64>,
    /// The number of entities with each kind and label. Different kinds can share a label, because
    /// their metrics differ.
    label_counts: HashMap<(String, String), usize>,
    open_entities: BTreeMap<EntityId, OpenEntity>,
    /// This is `None` if the capture has neither stacks nor NPU jobs.
    thread_tracks: Option<ThreadTracks>,
    npu_tracks: Option<NpuTracks>,
}

impl<'a> TraceWriter<'a> {
    pub fn start(
        capture: &Capture,
        window: &'a Window,
        out: &'a mut dyn Write,
    ) -> io::Result<Self> {
        let lost =
            capture.losses.iter().filter_map(DataLoss::span).filter(|span| span.length() > 0);
        let mut trace = TraceWriter {
            window,
            lost: Window::new(lost.clone()),
            is_simulated: capture.metadata.int("simulated").is_some_and(|flag| flag != 0),
            events: EventWriter::start(out, &args(&capture.metadata))?,
            ids: IdAllocator::default(),
            groups: HashMap::new(),
            label_counts: HashMap::new(),
            open_entities: BTreeMap::new(),
            thread_tracks: (capture.has_stacks || capture.has_npu_jobs())
                .then(|| ThreadTracks::new(window.bounds())),
            npu_tracks: None,
        };
        let run = trace.group("Run")?;
        if capture.has_npu_jobs() {
            trace.npu_tracks = Some(NpuTracks::new(trace.group("NPU jobs")?, capture.has_stacks));
        }
        if trace.is_simulated {
            trace.events.span(run, SIMULATED, window.bounds(), &json!({}))?;
        }
        for span in lost.filter_map(|span| span.intersect(window.bounds())) {
            trace.events.span(run, "samples were lost", span, &json!({}))?;
        }
        Ok(trace)
    }

    pub fn add(&mut self, slice: &RecordingSlice) -> io::Result<()> {
        for entity in slice.entities.values() {
            self.add_entity(entity)?;
        }
        for (thread, waits) in &slice.waits {
            if let Some(thread) = self.open_entities.get_mut(thread) {
                thread.waits.add(thread.pid, waits, &mut self.events)?;
            }
        }
        for event in &slice.events {
            self.instant(event)?;
        }
        // An absent entity ended in a lost part of the capture, or outside the window.
        let is_gone =
            |id: &EntityId, _: &mut OpenEntity| slice.entities.get(id).is_none_or(|it| it.ended);
        for (id, gone) in self.open_entities.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.close(gone, slice.entities.contains_key(&id))?;
        }
        Ok(())
    }

    /// Writes the target's phases, instants and rates of counts.
    pub fn add_markers(&mut self, markers: &Markers) -> io::Result<()> {
        if markers.is_empty() {
            return Ok(());
        }
        let pid = self.group("Phases")?;
        for (name, phase) in &markers.phases {
            let name = printable(name);
            let (mut lanes, mut tids) = (Lanes::new(), Vec::new());
            for run in &phase.runs {
                // A run may start in the same microsecond in which the previous one ends.
                let lane = lanes.take(run.span.from + 1, run.span.to);
                if lane > tids.len() {
                    tids.push(self.ids.synthetic());
                    self.events.name_thread(pid, tids[lane - 1], &name)?;
                }
                let mut event_args = serde_json::Map::new();
                event_args
                    .extend(markers.id(run).map(|id| ("id".to_owned(), json!(printable(id)))));
                event_args.extend(run.cpu().map(|cpu| ("cpu_us".to_owned(), json!(cpu))));
                event_args.extend(run.is_open.then(|| ("left_open".to_owned(), json!(true))));
                self.events.slice(pid, tids[lane - 1], &name, run.span, &event_args.into())?;
            }
        }
        for (name, times) in &markers.instants {
            let name = printable(name);
            times.iter().try_for_each(|&time| self.events.instant(pid, &name, time, &json!({})))?;
        }
        for rate in markers.rates(self.window) {
            let mut counter = CounterTrack::new(pid, "", &rate);
            counter.add(&rate, self.window.bounds(), |_| false, &mut self.events)?;
        }
        Ok(())
    }

    /// Writes the stack samples of one segment. This must follow the last call of [`add`](Self::add).
    pub fn add_samples(
        &mut self,
        table: &StackTable,
        samples: &[StackSample],
        names: &[PythonThreadName],
    ) -> io::Result<()> {
        self.close_all()?;
        let Some(tracks) = &mut self.thread_tracks else { return Ok(()) };
        tracks.write_samples(table, samples, names, &mut self.ids, &mut self.events)
    }

    /// Writes the NPU calls of one segment. This must follow the last call of [`add`](Self::add).
    pub fn add_npu_calls(&mut self, calls: Vec<Call>) -> io::Result<()> {
        self.close_all()?;
        let (Some(npu), Some(threads)) = (&mut self.npu_tracks, &mut self.thread_tracks) else {
            return Ok(());
        };
        npu.write(calls, threads, &mut self.ids, &mut self.events)
    }

    /// Returns the size of the JSON in bytes.
    pub fn finish(mut self) -> io::Result<u64> {
        self.close_all()?;
        self.thread_tracks.map(|tracks| tracks.finish(&mut self.events)).transpose()?;
        self.events.finish()
    }

    fn close_all(&mut self) -> io::Result<()> {
        let mut open_entities = std::mem::take(&mut self.open_entities).into_values();
        open_entities.try_for_each(|open| self.close(open, false))
    }

    fn instant(&mut self, event: &Event) -> io::Result<()> {
        if event.kind == "anchor" || !self.window.contains(event.time_us) {
            return Ok(());
        }
        let pid = match event.entity.and_then(|entity| self.open_entities.get(&entity)) {
            Some(entity) => entity.pid,
            None => self.group("Run")?,
        };
        self.events.instant(pid, &printable(&event.kind), event.time_us, &args(&event.attributes))
    }

    /// Returns the pid of the synthetic process with this name.
    fn group(&mut self, name: &str) -> io::Result<i64> {
        if let Some(&pid) = self.groups.get(name) {
            return Ok(pid);
        }
        let pid = self.ids.process(None);
        self.groups.insert(name.to_owned(), pid);
        let label = if self.is_simulated { " (simulated)" } else { "" };
        self.events.name_process(pid, &format!("{}{label}", printable(name)))?;
        Ok(pid)
    }
}
