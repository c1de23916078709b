//! A recording as a Chrome trace, written a slice at a time. Memory follows the tasks that are
//! alive, not the length of the recording.

mod counter;
mod entities;
mod events;
mod ids;
mod markers;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde_json::json;
use tachograph_schema::{EntityId, Event};

use self::entities::Shown;
use self::events::{Events, args};
use self::ids::Ids;
use crate::format::text::printable;
use crate::load::{Capture, DataLoss, RecordingSlice, Window};

const SIMULATED: &str = "SIMULATED: these figures are not from a real board";

pub struct TraceWriter<'a> {
    window: &'a Window,
    /// The time whose samples the capture has lost.
    lost: Window,
    is_simulated: bool,
    events: Events<'a>,
    ids: Ids,
    /// What is no process is shown as if it were one, by the name of its group.
    groups: HashMap<String, i64>,
    /// How often each label has been given out to each kind. The metrics tell kinds apart.
    labels: HashMap<(String, String), usize>,
    shown: BTreeMap<EntityId, Shown>,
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
            events: Events::start(out, &args(&capture.metadata))?,
            ids: Ids::default(),
            groups: HashMap::new(),
            labels: HashMap::new(),
            shown: BTreeMap::new(),
        };
        let run = trace.group("Run")?;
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
        for event in &slice.events {
            self.instant(event)?;
        }
        // One that is absent ended in a part of the capture that is lost, or outside the window.
        let is_gone =
            |id: &EntityId, _: &mut Shown| slice.entities.get(id).is_none_or(|it| it.ended);
        for (id, gone) in self.shown.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.close(gone, slice.entities.contains_key(&id))?;
        }
        Ok(())
    }

    /// Returns the size of the JSON in bytes.
    pub fn finish(mut self) -> io::Result<u64> {
        for shown in std::mem::take(&mut self.shown).into_values() {
            self.close(shown, false)?;
        }
        self.events.finish()
    }

    fn instant(&mut self, event: &Event) -> io::Result<()> {
        if event.kind == "anchor" || !self.window.contains(event.time_us) {
            return Ok(());
        }
        let pid = match event.entity.and_then(|entity| self.shown.get(&entity)) {
            Some(shown) => shown.pid,
            None => self.group("Run")?,
        };
        self.events.instant(pid, &printable(&event.kind), event.time_us, &args(&event.attributes))
    }

    /// The id of the made-up process of this name.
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
