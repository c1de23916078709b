//! All that was measured in a window of time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Deref, DerefMut};

use tachograph_schema::catalogue::{EntityKind, entity, metric};
use tachograph_schema::{Attributes, EntityId, Event};

use super::cpu_time::CpuTime;
use super::entity::append_tracks;
use super::{Entity, Markers, Micros, Track, Unit, Window};

/// The entities, tracks and events in a window of time.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    pub metadata: Attributes,
    pub window: Window,
    /// In order of their ids, which is the order in which they were first seen.
    pub entities: BTreeMap<EntityId, Entity>,
    /// The tracks that are computed from several series. [`DerivedMetric`] lists them.
    pub derived: Vec<Track>,
    /// Their times count from the start. Some of them are from before or after the window.
    pub events: Vec<Event>,
    /// How many times the tasks were sampled, or else the system.
    pub sample_count: u64,
    /// The planned time between those samples.
    pub sample_interval: Micros,
    /// The length of the steps that the tracks were downsampled to, or 0 at full resolution.
    pub resolution: Micros,
}

/// Everything that is known about a window of a capture. A long window is downsampled.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub(super) measurements: Measurements,
    pub markers: Markers,
    pub cpu_time: CpuTime,
    /// The largest amount of swap that the system had in use, in bytes.
    pub peak_system_swap: Option<f64>,
    /// The sensor that the energy of phases is measured with.
    pub power_sensor: Option<EntityId>,
}

/// The part of a window that one segment covers, about a minute, at full resolution.
#[derive(Debug)]
pub struct RecordingSlice {
    pub(super) measurements: Measurements,
    /// When the tasks were sampled, or else the system.
    pub sample_times: Vec<Micros>,
    /// How many records of a later release were skipped.
    pub skipped_records: usize,
}

impl Deref for Recording {
    type Target = Measurements;

    fn deref(&self) -> &Measurements {
        &self.measurements
    }
}

impl DerefMut for Recording {
    fn deref_mut(&mut self) -> &mut Measurements {
        &mut self.measurements
    }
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

impl Recording {
    pub(super) fn append(&mut self, later: Recording) {
        self.peak_system_swap =
            self.peak_system_swap.into_iter().chain(later.peak_system_swap).reduce(f64::max);
        self.cpu_time.add(later.cpu_time);
        self.measurements.append(later.measurements);
    }

    pub(super) fn append_counted(&mut self, later: Recording) {
        self.cpu_time.add(later.cpu_time);
        self.measurements.append_counted(later.measurements);
    }
}

impl Measurements {
    pub fn entities_of(&self, kind: EntityKind) -> impl Iterator<Item = &Entity> {
        self.entities.values().filter(move |entity| entity.kind == kind)
    }

    /// For kinds that there is one of, such as `tree`.
    pub fn entity(&self, kind: EntityKind) -> Option<&Entity> {
        self.entities.values().find(|entity| entity.kind == kind)
    }

    /// The process that was launched, or named first.
    pub fn root(&self) -> Option<&Entity> {
        self.entities_of(entity::PROCESS).find(|process| process.is_root())
    }

    /// The entities of a kind, by their parents: `children("thread")` has each process's threads.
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
        self.metadata.int("simulated").is_some_and(|simulated| simulated != 0)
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
        append_tracks(&mut self.derived, later.derived, self.resolution);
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
                entity.tracks.iter_mut().for_each(Track::release_spare_room);
            }
        }
    }

    /// Takes only the tracks of a slice that comes long after the window, and ends a gap in it.
    pub(super) fn append_counted(&mut self, later: Measurements) {
        for (id, entity) in later.entities {
            match self.entities.entry(id) {
                Entry::Vacant(new) => drop(new.insert(entity)),
                Entry::Occupied(known) => {
                    append_tracks(&mut known.into_mut().tracks, entity.tracks, self.resolution);
                }
            }
        }
    }

    pub(super) fn downsample(&mut self, resolution: Micros) {
        if resolution > self.resolution {
            self.resolution = resolution;
            let measured = self.entities.values_mut().flat_map(|entity| &mut entity.tracks);
            measured.chain(&mut self.derived).for_each(|track| track.downsample(resolution));
        }
    }

    pub(super) fn intervals(&self) -> usize {
        let measured = self.entities.values().flat_map(|entity| &entity.tracks);
        measured.chain(&self.derived).map(|track| track.intervals().len()).sum()
    }
}
