//! A recording as a Chrome trace, written a slice at a time. Memory follows the tasks that are
//! alive, not the length of the recording.

mod counter;
mod events;
mod ids;
mod markers;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde_json::json;
use tachograph_schema::{Attributes, EntityId, Event};

use self::counter::Counter;
use self::events::{Events, args};
use self::ids::Ids;
use crate::analysis::names::clock_label;
use crate::load::{Capture, Described, Entity, Loss, Recording, Span, Window};
use crate::words::text::printable;

const SIMULATED: &str = "SIMULATED: these figures are not from a real board";

pub struct Trace<'a> {
    capture: &'a Capture,
    window: &'a Window,
    events: Events<'a>,
    ids: Ids,
    /// What is no process is shown as if it were one, by the name of its group.
    groups: HashMap<String, i64>,
    /// How often each label has been given out to each kind. The metrics tell kinds apart.
    labels: HashMap<(String, String), usize>,
    shown: BTreeMap<EntityId, Shown>,
}

/// An entity that has been seen, and has not ended.
struct Shown {
    role: Role,
    pid: i64,
    /// What its counters' names start with. It stays, since a new name would be a new track.
    prefix: String,
    attributes: Attributes,
    life: Span,
    counters: BTreeMap<Box<str>, Counter>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Process,
    Thread {
        tid: i64,
    },
    /// Such as a class of a process's memory.
    PartOfProcess,
    MissingSource,
    Other,
}

impl<'a> Trace<'a> {
    pub fn start(
        capture: &'a Capture,
        window: &'a Window,
        out: &'a mut dyn Write,
    ) -> io::Result<Self> {
        let mut trace = Trace {
            capture,
            window,
            events: Events::start(out, &args(&capture.metadata))?,
            ids: Ids::default(),
            groups: HashMap::new(),
            labels: HashMap::new(),
            shown: BTreeMap::new(),
        };
        let run = trace.group("Run")?;
        if trace.is_simulated() {
            trace.events.span(run, SIMULATED, window.hull(), &json!({}))?;
        }
        for span in lost(capture).filter_map(|span| span.intersect(window.hull())) {
            trace.events.span(run, "samples were lost", span, &json!({}))?;
        }
        Ok(trace)
    }

    pub fn add(&mut self, slice: &Recording) -> io::Result<()> {
        for entity in slice.entities.values() {
            let mut shown = match self.shown.remove(&entity.id) {
                Some(shown) => shown,
                None => self.introduce(entity)?,
            };
            (shown.attributes, shown.life) = (entity.attributes.clone(), entity.life);
            for track in &entity.tracks {
                let counter = (shown.counters.entry(track.metric.clone()))
                    .or_insert_with(|| Counter::new(shown.pid, &shown.prefix, track));
                // A loss is marked once, and not again on each of hundreds of series.
                let is_news = |hole: Span| {
                    let middle = hole.from.midpoint(hole.to);
                    self.window.contains(middle)
                        && !lost(self.capture).any(|it| it.contains(middle))
                };
                counter.add(track, self.window.hull(), is_news, &mut self.events)?;
            }
            self.shown.insert(entity.id, shown);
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

    fn introduce(&mut self, entity: &Entity) -> io::Result<Shown> {
        let name = printable(&entity.name());
        let parent = entity.parent.and_then(|parent| self.shown.get(&parent));
        let owner = parent.filter(|parent| parent.role == Role::Process).map(|parent| parent.pid);
        let (role, pid, prefix) = match (entity.kind.as_str(), owner) {
            ("process", _) => {
                (Role::Process, self.ids.process(entity.attributes.int("pid")), String::new())
            }
            ("thread", Some(pid)) => {
                let leads = parent.and_then(|it| it.attributes.int("pid"));
                let tid = self.ids.thread(entity.attributes.int("tid"), leads, pid);
                (Role::Thread { tid }, pid, format!("{name} {tid} "))
            }
            (kind, Some(pid)) => (Role::PartOfProcess, pid, part_of_process(kind, entity)),
            ("missing", None) => (Role::MissingSource, self.group("Run")?, String::new()),
            (kind, None) => {
                let pid = self.group(group_of(kind))?;
                let label = match kind {
                    "clock" => printable(&clock_label(&name, entity)),
                    _ => name,
                };
                let repeat = self.labels.entry((kind.to_owned(), label.clone())).or_default();
                *repeat += 1;
                let suffix = if *repeat > 1 { format!("-{repeat}") } else { String::new() };
                (Role::Other, pid, format!("{label}{suffix} "))
            }
        };
        let (attributes, counters) = (Attributes::new(), BTreeMap::new());
        Ok(Shown { role, pid, prefix, attributes, life: entity.life, counters })
    }

    /// Names come last, so that a process is called after what it became and not what forked it.
    fn close(&mut self, shown: Shown, seen_to_end: bool) -> io::Result<()> {
        let text = |name| printable(&shown.attributes.text(name).unwrap_or_default());
        let (pid, life, about) = (shown.pid, shown.life, args(&shown.attributes));
        // A task may blank its name, and Perfetto rejects an empty one.
        let name = Some(text("name")).filter(|name| !name.is_empty());
        let name = name.as_deref().unwrap_or("(unnamed)");
        match shown.role {
            Role::Process => {
                self.events.name_process(pid, name)?;
                self.events.span(pid, name, life, &about)?;
            }
            Role::Thread { tid } => {
                self.events.name_thread(pid, tid, name)?;
                self.events.slice(pid, tid, name, life, &about)?;
            }
            Role::MissingSource => {
                self.events.span(pid, &format!("{}: not read", text("source")), life, &about)?;
            }
            Role::PartOfProcess | Role::Other => {}
        }
        let is_over = seen_to_end && shown.role != Role::Other;
        for counter in shown.counters.into_values() {
            counter.close(is_over.then_some(life.to), &mut self.events)?;
        }
        Ok(())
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

    fn group(&mut self, name: &str) -> io::Result<i64> {
        if let Some(&pid) = self.groups.get(name) {
            return Ok(pid);
        }
        let pid = self.ids.process(None);
        self.groups.insert(name.to_owned(), pid);
        let label = if self.is_simulated() { " (simulated)" } else { "" };
        self.events.name_process(pid, &format!("{}{label}", printable(name)))?;
        Ok(pid)
    }

    fn is_simulated(&self) -> bool {
        self.capture.metadata.int("simulated").is_some_and(|simulated| simulated != 0)
    }
}

/// `class model `, `mapping /usr/lib/libc.so.6 `. One class can have several parts.
fn part_of_process(kind: &str, entity: &Entity) -> String {
    let text = |name| entity.attributes.text(name).unwrap_or_default();
    let label = match (kind, text("class").as_str(), text("audit_class").as_str()) {
        ("map_class", "device", "drm") => "class device (drm)".to_owned(),
        ("map_class", "shared", "anonymous") => "class shared (anonymous)".to_owned(),
        ("map_class", class, _) => format!("class {class}"),
        _ => format!("{kind} {}", text("name")),
    };
    printable(label.trim_end()) + " "
}

/// A kind that this release doesn't know makes a group of its own.
fn group_of(kind: &str) -> &str {
    match kind {
        "tree" | "cgroup" | "recorder" | "maps_reader" => "Run",
        "cpu" | "system" | "disk" | "network" => "System",
        "npu_core" | "clock" | "thermal" | "cooling" | "engine" | "sensor" => "Board",
        other => other,
    }
}

fn lost(capture: &Capture) -> impl Iterator<Item = Span> {
    capture.losses.iter().filter_map(Loss::span).filter(|span| span.length() > 0)
}
