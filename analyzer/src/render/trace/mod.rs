//! Writes a recording as a Chrome trace, one segment at a time. Memory use grows with the number of
//! live tasks, not with the length of the recording. With stacks, NPU jobs or phases that name
//! their threads, it grows with all threads.

mod counter;
mod downsample;
mod entities;
mod events;
mod ids;
mod npu_jobs;
mod phases;
mod size;
mod stacks;
mod thread_tracks;
mod waits;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde_json::json;
use tachograph_schema::stacks::PythonThreadName;
use tachograph_schema::{EntityId, Event};

use self::entities::OpenEntity;
pub use self::events::SIGNATURE;
use self::events::{EventWriter, args};
use self::ids::IdAllocator;
use self::npu_jobs::NpuTracks;
pub use self::size::TraceSize;
use self::thread_tracks::ThreadTracks;
use crate::format::text::printable;
use crate::format::units;
use crate::load::{
    Call, Capture, DataLoss, Markers, Micros, RecordingSlice, StackSample, StackTable, Window,
    seconds,
};

const SIMULATED: &str = "SIMULATED: these values are not from a real board";

pub struct TraceWriter<'a> {
    window: &'a Window,
    markers: &'a Markers,
    /// The length of the time steps that counters are downsampled to, if they are.
    step: Option<Micros>,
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
    /// This is `None` if the capture has nothing that goes on a thread's track.
    thread_tracks: Option<ThreadTracks>,
    /// Whether threads' tracks hold stack samples or NPU calls, which phases could partly overlap.
    are_thread_tracks_taken: bool,
    npu_tracks: Option<NpuTracks>,
}

impl<'a> TraceWriter<'a> {
    pub fn start(
        capture: &Capture,
        window: &'a Window,
        markers: &'a Markers,
        step: Option<Micros>,
        out: &'a mut dyn Write,
    ) -> io::Result<Self> {
        let lost =
            capture.losses.iter().filter_map(DataLoss::span).filter(|span| span.length() > 0);
        let are_thread_tracks_taken = capture.has_stacks || capture.has_npu_jobs();
        let phases_name_threads = markers.runs().any(|(_, run)| markers.tid(run).is_some());
        let mut trace = TraceWriter {
            window,
            markers,
            step,
            are_thread_tracks_taken,
            lost: Window::new(lost.clone()),
            is_simulated: capture.is_simulated(),
            events: EventWriter::start(out, &args(&capture.metadata))?,
            ids: IdAllocator::default(),
            groups: HashMap::new(),
            label_counts: HashMap::new(),
            open_entities: BTreeMap::new(),
            thread_tracks: (are_thread_tracks_taken || phases_name_threads)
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
        if let Some(step) = step {
            let name = format!("counters are means of {} steps", units::seconds(seconds(step)));
            trace.events.span(run, &name, window.bounds(), &json!({}))?;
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

    /// Writes the stack samples of one segment. This must follow the last call of
    /// [`add`](Self::add).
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

    pub fn finish(mut self) -> io::Result<TraceSize> {
        self.close_all()?;
        self.write_markers()?;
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
