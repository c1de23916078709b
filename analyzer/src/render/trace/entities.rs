//! Maps each entity to a process, a thread, or counters in a group.

use std::collections::BTreeMap;
use std::io;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::entity;

use super::TraceWriter;
use super::counter::CounterTrack;
use super::events::{TrackId, args};
use super::waits::WaitTrack;
use crate::analysis::names::clock_label;
use crate::format::text::printable;
use crate::load::{AttributeText, Entity, Span};

/// An entity that has appeared in the trace and has not ended yet.
pub struct OpenEntity {
    role: TraceEntityKind,
    pub pid: i64,
    /// The prefix of its counters' names. It never changes, because a new name would start a new
    /// track.
    prefix: String,
    attributes: Attributes,
    lifetime: Span,
    label: String,
    counters: BTreeMap<Box<str>, CounterTrack>,
    pub waits: WaitTrack,
}

#[derive(Clone, Copy, PartialEq)]
enum TraceEntityKind {
    Process,
    Thread {
        tid: i64,
        /// The kernel's id for its process, which may differ from the trace's.
        kernel_pid: i64,
    },
    /// A part of a process, such as a class of its memory.
    PartOfProcess,
    MissingSource,
    Other,
}

impl TraceWriter<'_> {
    /// Writes the samples that one segment has of an entity.
    pub(super) fn add_entity(&mut self, entity: &Entity) -> io::Result<()> {
        let mut open = match self.open_entities.remove(&entity.id) {
            Some(open) => open,
            None => self.open_entity(entity)?,
        };
        (open.attributes, open.lifetime) = (entity.attributes.clone(), entity.lifetime);
        open.label = entity.label();
        // Lost samples are marked once for the run, and not again on each of hundreds of series.
        let should_mark = |gap: Span| {
            let middle = gap.from.midpoint(gap.to);
            self.window.contains(middle) && !self.lost.contains(middle)
        };
        for track in &entity.tracks {
            let counter = (open.counters.entry(track.metric.as_str().into()))
                .or_insert_with(|| CounterTrack::new(open.pid, &open.prefix, track, self.step));
            counter.add(track, self.window.bounds(), should_mark, &mut self.events)?;
        }
        self.open_entities.insert(entity.id, open);
        Ok(())
    }

    /// Decides where in the viewer an entity goes, and what its counters are called.
    fn open_entity(&mut self, entity: &Entity) -> io::Result<OpenEntity> {
        let name = printable(&entity.name());
        let parent = entity.parent.and_then(|parent| self.open_entities.get(&parent));
        let owner = parent
            .filter(|parent| parent.role == TraceEntityKind::Process)
            .map(|parent| parent.pid);
        let (role, pid, prefix) = match (entity.known_kind(), owner) {
            (Some(entity::PROCESS), _) => (
                TraceEntityKind::Process,
                self.ids.process(entity.attributes.int("pid")),
                String::new(),
            ),
            (Some(entity::THREAD), Some(pid)) => {
                let parent_pid = parent.and_then(|it| it.attributes.int("pid"));
                let tid = self.ids.thread(entity.attributes.int("tid"), parent_pid, pid);
                (
                    TraceEntityKind::Thread { tid, kernel_pid: parent_pid.unwrap_or(0) },
                    pid,
                    format!("{name} {tid} "),
                )
            }
            (_, Some(pid)) => (TraceEntityKind::PartOfProcess, pid, process_part_prefix(entity)),
            (Some(entity::MISSING), None) => {
                (TraceEntityKind::MissingSource, self.group("Run")?, String::new())
            }
            (kind, None) => {
                let pid = self.group(group_name(entity))?;
                let label = match kind {
                    Some(entity::CLOCK) => printable(&clock_label(&name, entity)),
                    _ => name,
                };
                let count =
                    self.label_counts.entry((entity.kind.clone(), label.clone())).or_default();
                *count += 1;
                let suffix = if *count > 1 { format!("-{count}") } else { String::new() };
                (TraceEntityKind::Other, pid, format!("{label}{suffix} "))
            }
        };
        let (attributes, label, counters) = Default::default();
        let (lifetime, waits) = (entity.lifetime, WaitTrack::new(&prefix));
        Ok(OpenEntity { role, pid, prefix, attributes, lifetime, label, counters, waits })
    }

    /// Writes an entity's name and lifetime. This comes last, so that a process has the name that
    /// it got from `exec` rather than its parent's.
    pub(super) fn close(&mut self, open: OpenEntity, seen_to_end: bool) -> io::Result<()> {
        let text = |name| printable(&open.attributes.text(name).unwrap_or_default());
        let (pid, lifetime, mut event_args) = (open.pid, open.lifetime, args(&open.attributes));
        // A task can set an empty name, which Perfetto rejects.
        let name = Some(text("name")).filter(|name| !name.is_empty());
        let name = name.as_deref().unwrap_or("(unnamed)");
        match open.role {
            TraceEntityKind::Process => {
                self.events.name_process(pid, name)?;
                if open.label.len() > name.len() {
                    self.events.label_process(pid, &printable(&open.label))?;
                    event_args["label"] = printable(&open.label).into();
                }
                self.events.span(pid, name, lifetime, &event_args)?;
            }
            TraceEntityKind::Thread { tid, kernel_pid } => {
                self.events.name_thread(pid, tid, name)?;
                self.events.slice(pid, tid, name, lifetime, &event_args)?;
                if let Some((tracks, kernel_tid)) =
                    self.thread_tracks.as_mut().zip(open.attributes.int("tid"))
                {
                    tracks.add(kernel_pid, kernel_tid, TrackId { pid, tid }, lifetime);
                }
            }
            TraceEntityKind::MissingSource => {
                self.events.span(
                    pid,
                    &format!("{}: not read", text("source")),
                    lifetime,
                    &event_args,
                )?;
            }
            TraceEntityKind::PartOfProcess | TraceEntityKind::Other => {}
        }
        open.waits.close(&mut self.events)?;
        let has_ended = seen_to_end && open.role != TraceEntityKind::Other;
        for counter in open.counters.into_values() {
            counter.close(has_ended.then_some(lifetime.to), &mut self.events)?;
        }
        Ok(())
    }
}

/// Returns a prefix such as `class model ` or `mapping /usr/lib/libc.so.6 `. One class can have
/// several parts.
fn process_part_prefix(entity: &Entity) -> String {
    let text = |name| entity.attributes.text(name).unwrap_or_default();
    let label = match (entity.known_kind(), text("class").as_str(), text("audit_class").as_str()) {
        (Some(entity::MAP_CLASS), "device", "drm") => "class device (drm)".to_owned(),
        (Some(entity::MAP_CLASS), "shared", "anonymous") => "class shared (anonymous)".to_owned(),
        (Some(entity::MAP_CLASS), class, _) => format!("class {class}"),
        _ => format!("{} {}", entity.kind, text("name")),
    };
    printable(label.trim_end()) + " "
}

/// Each kind that this release does not know gets its own group.
fn group_name(entity: &Entity) -> &str {
    use entity::*;
    match entity.known_kind() {
        Some(TREE | CGROUP | CPU_QUOTA | RECORDER | MAPS_READER) => "Run",
        Some(CPU | SYSTEM | DISK | NETWORK) => "System",
        Some(NPU_CORE | NPU_INTERRUPT | CLOCK | THERMAL | COOLING | ENGINE | SENSOR) => "Board",
        _ => &entity.kind,
    }
}
