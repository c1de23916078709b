//! How each entity appears: as a process, as a thread, or as counters in a group.

use std::collections::BTreeMap;
use std::io;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::entity;

use super::TraceWriter;
use super::counter::Counter;
use super::events::args;
use crate::analysis::names::clock_label;
use crate::format::text::printable;
use crate::load::{AttributeText, Entity, Span};

/// An entity that has been seen, and has not ended.
pub struct Shown {
    role: Role,
    pub pid: i64,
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

impl TraceWriter<'_> {
    /// Writes what one slice has of an entity.
    pub(super) fn add_entity(&mut self, entity: &Entity) -> io::Result<()> {
        let mut shown = match self.shown.remove(&entity.id) {
            Some(shown) => shown,
            None => self.introduce(entity)?,
        };
        (shown.attributes, shown.life) = (entity.attributes.clone(), entity.lifetime);
        // A loss is marked once, and not again on each of hundreds of series.
        let is_news = |hole: Span| {
            let middle = hole.from.midpoint(hole.to);
            self.window.contains(middle) && !self.lost.contains(middle)
        };
        for track in &entity.tracks {
            let counter = (shown.counters.entry(track.metric.clone()))
                .or_insert_with(|| Counter::new(shown.pid, &shown.prefix, track));
            counter.add(track, self.window.bounds(), is_news, &mut self.events)?;
        }
        self.shown.insert(entity.id, shown);
        Ok(())
    }

    /// Decides where in the viewer an entity goes, and what its counters are called.
    fn introduce(&mut self, entity: &Entity) -> io::Result<Shown> {
        let name = printable(&entity.name());
        let parent = entity.parent.and_then(|parent| self.shown.get(&parent));
        let owner = parent.filter(|parent| parent.role == Role::Process).map(|parent| parent.pid);
        let (role, pid, prefix) = match (entity.known_kind(), owner) {
            (Some(entity::PROCESS), _) => {
                (Role::Process, self.ids.process(entity.attributes.int("pid")), String::new())
            }
            (Some(entity::THREAD), Some(pid)) => {
                let leads = parent.and_then(|it| it.attributes.int("pid"));
                let tid = self.ids.thread(entity.attributes.int("tid"), leads, pid);
                (Role::Thread { tid }, pid, format!("{name} {tid} "))
            }
            (_, Some(pid)) => (Role::PartOfProcess, pid, part_of_process(entity)),
            (Some(entity::MISSING), None) => {
                (Role::MissingSource, self.group("Run")?, String::new())
            }
            (kind, None) => {
                let pid = self.group(group_of(entity))?;
                let label = match kind {
                    Some(entity::CLOCK) => printable(&clock_label(&name, entity)),
                    _ => name,
                };
                let repeat = self.labels.entry((entity.kind.clone(), label.clone())).or_default();
                *repeat += 1;
                let suffix = if *repeat > 1 { format!("-{repeat}") } else { String::new() };
                (Role::Other, pid, format!("{label}{suffix} "))
            }
        };
        let (attributes, counters) = (Attributes::new(), BTreeMap::new());
        Ok(Shown { role, pid, prefix, attributes, life: entity.lifetime, counters })
    }

    /// Names come last, so that a process is called after what it became and not what forked it.
    pub(super) fn close(&mut self, shown: Shown, seen_to_end: bool) -> io::Result<()> {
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
}

/// `class model `, `mapping /usr/lib/libc.so.6 `. One class can have several parts.
fn part_of_process(entity: &Entity) -> String {
    let text = |name| entity.attributes.text(name).unwrap_or_default();
    let label = match (entity.known_kind(), text("class").as_str(), text("audit_class").as_str()) {
        (Some(entity::MAP_CLASS), "device", "drm") => "class device (drm)".to_owned(),
        (Some(entity::MAP_CLASS), "shared", "anonymous") => "class shared (anonymous)".to_owned(),
        (Some(entity::MAP_CLASS), class, _) => format!("class {class}"),
        _ => format!("{} {}", entity.kind, text("name")),
    };
    printable(label.trim_end()) + " "
}

/// A kind that this release doesn't know makes a group of its own.
fn group_of(entity: &Entity) -> &str {
    use entity::*;
    match entity.known_kind() {
        Some(TREE | CGROUP | CPU_QUOTA | RECORDER | MAPS_READER) => "Run",
        Some(CPU | SYSTEM | DISK | NETWORK) => "System",
        Some(NPU_CORE | CLOCK | THERMAL | COOLING | ENGINE | SENSOR) => "Board",
        _ => &entity.kind,
    }
}
