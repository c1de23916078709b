//! The entities, tracks and events in a window of time, and lookups among them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Deref;

use rayon::prelude::*;
use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};
use tachograph_schema::{Attributes, EntityId, Event};

use super::blocked::{BlockedTime, WaitSpan};
use super::labels::{distinct_labels, program_label};
use super::stats::TrackStats;
use super::track::Track;
use super::window::{Micros, Span, Window};
use crate::format::text::decode;
use crate::format::units::Unit;

/// The entities, tracks and events in a window of time.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    pub metadata: Attributes,
    pub window: Window,
    /// The order of the ids is the order in which the entities were first seen.
    pub entities: BTreeMap<EntityId, Entity>,
    /// The tracks that are computed from several series. [`DerivedMetric`] lists them.
    pub derived: Vec<Track>,
    /// The events, with times since the start. Some are from before or after the window.
    pub events: Vec<Event>,
    /// How many times the tasks were sampled, or else the system.
    pub sample_count: u64,
    /// The planned time between those samples.
    pub sample_interval: Micros,
    /// The length of the steps that the tracks were downsampled to, or 0 at full resolution.
    pub resolution: Micros,
}

/// The part of a window that one segment covers, about a minute, at full resolution.
#[derive(Debug)]
pub struct RecordingSlice {
    pub(super) measurements: Measurements,
    /// When the tasks were sampled, or else the system.
    pub sample_times: Vec<Micros>,
    /// Each thread's waits, in order. Only a streamed slice lists them.
    pub waits: Vec<(EntityId, Vec<WaitSpan>)>,
    /// How many records of a later release were skipped.
    pub skipped_records: usize,
}

impl Deref for RecordingSlice {
    type Target = Measurements;

    fn deref(&self) -> &Measurements {
        &self.measurements
    }
}

/// A track that is computed from several series as a capture is loaded.
#[derive(Clone, Copy, Debug)]
pub enum DerivedMetric {
    /// 1 while every NPU core is idle, and 0 while any is known to be working.
    NpuIdle,
    /// A counter of the NPU load readings that were discarded as impossible.
    NpuInvalid,
    /// The PSS of the whole tree.
    TreePss,
    /// The tree's RSS in one class of mapping.
    ClassRss(&'static str),
}

impl DerivedMetric {
    /// The name of the track, which exports show.
    pub(super) fn name(self) -> String {
        match self {
            DerivedMetric::NpuIdle => "npu_idle".to_owned(),
            DerivedMetric::NpuInvalid => "npu_invalid".to_owned(),
            DerivedMetric::TreePss => metric::PSS.to_string(),
            DerivedMetric::ClassRss(class) => format!("{class}_{}", metric::RSS),
        }
    }
}

impl Measurements {
    pub fn entities_of(&self, kind: EntityKind) -> impl Iterator<Item = &Entity> {
        self.entities.values().filter(move |entity| entity.kind == kind)
    }

    /// The first entity of a kind. This is for kinds that a recording has one of, such as the tree.
    pub fn entity(&self, kind: EntityKind) -> Option<&Entity> {
        self.entities.values().find(|entity| entity.kind == kind)
    }

    /// The process that was launched, or named first.
    pub fn root(&self) -> Option<&Entity> {
        self.entities_of(entity::PROCESS).find(|process| process.is_root())
    }

    /// The entities of a kind, grouped by parent. For threads, this gives each process's threads.
    pub fn children(&self, kind: EntityKind) -> BTreeMap<EntityId, Vec<&Entity>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (parent, child) in
            self.entities_of(kind).filter_map(|child| Some((child.parent?, child)))
        {
            children.entry(parent).or_default().push(child);
        }
        children
    }

    pub fn derived(&self, metric: DerivedMetric) -> Option<&Track> {
        let name = metric.name();
        self.derived.iter().find(|track| *track.metric == *name)
    }

    pub fn events<'a>(&'a self, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Event> {
        self.events.iter().filter(move |event| event.kind == kind)
    }

    pub fn is_simulated(&self) -> bool {
        is_simulated(&self.metadata)
    }

    pub(super) fn power_sensors(&self) -> impl Iterator<Item = (EntityId, &Track)> {
        let sensors = self
            .entities_of(entity::SENSOR)
            .filter_map(|it| Some((it.id, it.track(metric::VALUE)?)));
        sensors.filter(|(_, track)| track.unit == Unit::Watts)
    }

    pub(super) fn append(&mut self, later: Measurements) {
        self.metadata = later.metadata;
        self.sample_interval = later.sample_interval;
        self.sample_count += later.sample_count;
        self.events.extend(later.events);
        append_tracks(&mut self.derived, later.derived);
        for (id, entity) in later.entities {
            let entity = match self.entities.entry(id) {
                Entry::Vacant(new) => new.insert(entity),
                Entry::Occupied(known) => {
                    let known = known.into_mut();
                    known.append(entity, self.resolution);
                    known
                }
            };
            if entity.ended {
                entity.tracks.shrink_to_fit();
                entity.all_tracks_mut().for_each(Track::shrink_to_fit);
            }
        }
    }

    /// Appends only the tracks of a slice that comes long after the window. Such a slice is read
    /// because it ends a counter's gap that began in the window.
    pub(super) fn append_tracks_only(&mut self, later: Measurements) {
        for (id, entity) in later.entities {
            match self.entities.entry(id) {
                Entry::Vacant(new) => drop(new.insert(entity)),
                Entry::Occupied(known) => {
                    let known = known.into_mut();
                    append_tracks(&mut known.tracks, entity.tracks);
                    known.blocked.append(entity.blocked, self.resolution);
                }
            }
        }
    }

    pub(super) fn downsample(&mut self, resolution: Micros) {
        self.resolution = resolution;
        self.all_tracks_mut().for_each(|track| track.downsample(resolution));
    }

    /// Like [`downsample`](Self::downsample), for far more intervals than a slice has.
    pub(super) fn downsample_in_parallel(&mut self, resolution: Micros) {
        self.resolution = resolution;
        let tracks = Vec::from_iter(self.all_tracks_mut());
        tracks.into_par_iter().for_each(|track| track.downsample(resolution));
    }

    /// Prepares each track for growing by this factor, unless its entity has ended.
    pub(super) fn expect_growth(&mut self, factor: f64) {
        for entity in self.entities.values_mut() {
            let factor = if entity.ended { 1.0 } else { factor };
            entity.all_tracks_mut().for_each(|track| track.expect_growth(factor));
        }
        self.derived.iter_mut().for_each(|track| track.expect_growth(factor));
    }

    fn all_tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.entities.values_mut().flat_map(Entity::all_tracks_mut).chain(&mut self.derived)
    }

    pub(super) fn interval_count(&self) -> usize {
        let measured = self.entities.values().flat_map(|entity| &entity.tracks);
        let blocked = self.entities.values().flat_map(|it| it.blocked.tracks().map(|it| it.1));
        measured.chain(blocked).chain(&self.derived).map(|track| track.intervals().len()).sum()
    }

    /// Labels threads with the names that Python gave them, and gives longer labels to processes
    /// that would otherwise share one. Reaped children are labelled by their parent.
    pub(super) fn assign_labels(&mut self, python_names: Vec<(EntityId, String)>) {
        let processes = self.entities_of(entity::PROCESS).map(|process| {
            (process.id, process.label(), process.attributes.list("cmdline").unwrap_or_default())
        });
        for (id, label) in distinct_labels(processes).into_iter().chain(python_names) {
            self.entities.entry(id).and_modify(|task| task.assigned_label = Some(label.into()));
        }
        let of_children = self.entities_of(entity::REAPED_CHILDREN).filter_map(|children| {
            let parent = self.entities.get(&children.parent?)?;
            let pid = parent.attributes.int("pid")?;
            Some((children.id, format!("children of {pid} {}", parent.label())))
        });
        for (id, label) in Vec::from_iter(of_children) {
            self.entities.entry(id).and_modify(|task| task.assigned_label = Some(label.into()));
        }
    }
}

pub(super) fn is_simulated(metadata: &Attributes) -> bool {
    metadata.int("simulated").is_some_and(|simulated| simulated != 0)
}

/// Reads attributes, which are stored as bytes, as text.
pub trait AttributeText {
    fn text(&self, name: &str) -> Option<String>;

    /// Reads a list that is stored with a NUL after each item, such as a command line.
    fn list(&self, name: &str) -> Option<Vec<String>>;
}

impl AttributeText for Attributes {
    fn text(&self, name: &str) -> Option<String> {
        self.bytes(name).map(decode)
    }

    fn list(&self, name: &str) -> Option<Vec<String>> {
        let items = self.bytes(name)?;
        let items = items.strip_suffix(b"\0").unwrap_or(items);
        (!items.is_empty()).then(|| items.split(|&byte| byte == 0).map(decode).collect())
    }
}

/// Something that was measured, such as a process or a thermal zone, with its tracks. The schema's
/// catalogue lists the kinds of entity with their attributes and metrics.
#[derive(Clone, Debug)]
pub struct Entity {
    pub id: EntityId,
    pub kind: String,
    pub parent: Option<EntityId>,
    pub attributes: Attributes,
    /// The part of the entity's lifetime that is in the window.
    pub lifetime: Span,
    /// When the entity was created, if that was during the recording.
    pub born: Option<Micros>,
    /// Whether the entity was seen to end by the end of the window.
    pub ended: bool,
    pub tracks: Vec<Track>,
    /// Each time that the entity's RSS high-water mark rose, with the new mark in bytes.
    pub rss_peaks: Vec<(Micros, f64)>,
    /// This is empty unless the entity is a thread.
    pub blocked: BlockedTime,
    /// A label that takes more than the entity's own attributes to work out.
    pub(super) assigned_label: Option<Box<str>>,
}

impl Entity {
    /// The `name` attribute, or else the kind.
    pub fn name(&self) -> String {
        self.attributes.text("name").unwrap_or_else(|| self.kind.clone())
    }

    /// The name to show people. It includes an interpreter's script, and for a Python thread it is
    /// the name that the program gave it.
    pub fn label(&self) -> String {
        match (&self.assigned_label, self.attributes.list("cmdline")) {
            (Some(label), _) => label.to_string(),
            (None, Some(command)) => program_label(&self.name(), &command),
            (None, None) => self.name(),
        }
    }

    /// Returns `None` for a kind that a later release added.
    pub fn known_kind(&self) -> Option<EntityKind> {
        EntityKind::from_name(&self.kind)
    }

    /// Whether this is a process that was launched or named, rather than a descendant of one.
    pub fn is_root(&self) -> bool {
        self.attributes.int("root") == Some(1)
    }

    pub fn track(&self, metric: Metric) -> Option<&Track> {
        self.tracks.iter().find(|track| *track.metric == metric)
    }

    pub fn stats(&self, metric: Metric) -> Option<TrackStats> {
        self.track(metric)?.stats()
    }

    /// How much one of the entity's counters counted.
    pub fn total(&self, metric: Metric) -> Option<f64> {
        self.track(metric)?.total()
    }

    /// The last reading of one of the entity's gauges.
    pub fn last(&self, metric: Metric) -> Option<f64> {
        self.track(metric)?.last()
    }

    /// How long a thread was blocked. That is known only if its time in the run queue is.
    pub fn blocked_s(&self) -> Option<f64> {
        self.total(metric::CPU).and(self.total(metric::WAIT)).map(|_| self.blocked.total_s())
    }

    fn all_tracks_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.tracks.iter_mut().chain(self.blocked.tracks_mut())
    }

    fn append(&mut self, later: Entity, resolution: Micros) {
        self.attributes = later.attributes;
        self.lifetime = Span::new(self.lifetime.from, later.lifetime.to);
        self.ended = later.ended;
        self.rss_peaks.extend(later.rss_peaks);
        self.blocked.append(later.blocked, resolution);
        append_tracks(&mut self.tracks, later.tracks);
    }
}

fn append_tracks(tracks: &mut Vec<Track>, later: Vec<Track>) {
    for (index, track) in later.into_iter().enumerate() {
        // Tracks nearly always come in the same order as before.
        let same = |known: &Track| known.metric == track.metric;
        let known = tracks.get(index).is_some_and(same).then_some(index);
        match known.or_else(|| tracks.iter().position(same)) {
            Some(known) => tracks[known].append(track),
            None => tracks.push(track),
        }
    }
}
