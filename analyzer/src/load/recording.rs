//! All that was measured in a window of time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tachograph_schema::{Attributes, EntityId, Event};

use super::cpu_time::CpuTime;
use super::entity::append_tracks;
use super::{Entity, Markers, Micros, Track, Unit, Window};

/// A recording, or a slice of one. Its tracks hold only what lies in its window.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub metadata: Attributes,
    pub window: Window,
    /// In order of their ids, which is the order in which they were first seen.
    pub entities: BTreeMap<EntityId, Entity>,
    /// Tracks that are worked out from several others: see `derive`.
    pub derived: Vec<Track>,
    /// With times since the start. They are not narrowed: some before and after the window are here.
    pub events: Vec<Event>,
    /// Phases, instants and counts. A slice has none: ask the capture.
    pub markers: Markers,
    /// How many times the tasks were sampled, or else the system.
    pub samples: u64,
    /// When. Only a slice has these: a whole recording may have too many.
    pub sample_times: Vec<Micros>,
    /// The planned time between those samples.
    pub interval: Micros,
    /// How many records of a later release were passed over.
    pub skipped_records: usize,
    /// How finely the tracks tell time, if they have been thinned. Otherwise 0.
    pub resolution: Micros,
    /// Only a loaded recording has this and the next two, not a streamed slice.
    pub cpu_time: CpuTime,
    /// In bytes.
    pub peak_system_swap: Option<f64>,
    /// The sensor that the energy of phases is measured with.
    pub power_sensor: Option<EntityId>,
}

impl Recording {
    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Entity> {
        self.entities.values().filter(move |entity| entity.kind == kind)
    }

    /// For kinds that there is one of, such as `tree`.
    pub fn the(&self, kind: &str) -> Option<&Entity> {
        self.entities.values().find(|entity| entity.kind == kind)
    }

    /// The process that was launched, or named first.
    pub fn root(&self) -> Option<&Entity> {
        self.all("process").find(|process| process.is_root())
    }

    /// The entities of a kind, by their parents: `children("thread")` has each process's threads.
    pub fn children<'a>(&'a self, kind: &'a str) -> BTreeMap<EntityId, Vec<&'a Entity>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (parent, child) in self.all(kind).filter_map(|child| Some((child.parent?, child))) {
            children.entry(parent).or_default().push(child);
        }
        children
    }

    pub fn derived(&self, metric: &str) -> Option<&Track> {
        self.derived.iter().find(|track| *track.metric == *metric)
    }

    pub fn events<'a>(&'a self, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Event> {
        self.events.iter().filter(move |event| event.kind == kind)
    }

    pub fn is_simulated(&self) -> bool {
        self.metadata.int("simulated").is_some_and(|simulated| simulated != 0)
    }

    pub(super) fn power_sensors(&self) -> impl Iterator<Item = (EntityId, &Track)> {
        let sensors = self.all("sensor").filter_map(|it| Some((it.id, it.track("value")?)));
        sensors.filter(|(_, track)| track.unit == Unit::Watts)
    }

    pub(super) fn append(&mut self, later: Recording) {
        self.metadata = later.metadata;
        self.interval = later.interval;
        self.samples += later.samples;
        self.skipped_records += later.skipped_records;
        self.events.extend(later.events);
        self.peak_system_swap =
            self.peak_system_swap.into_iter().chain(later.peak_system_swap).reduce(f64::max);
        self.cpu_time.add(later.cpu_time);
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
    pub(super) fn append_counted(&mut self, later: Recording) {
        self.cpu_time.add(later.cpu_time);
        for (id, entity) in later.entities {
            match self.entities.entry(id) {
                Entry::Vacant(new) => drop(new.insert(entity)),
                Entry::Occupied(known) => {
                    append_tracks(&mut known.into_mut().tracks, entity.tracks, self.resolution);
                }
            }
        }
    }

    pub(super) fn thin(&mut self, resolution: Micros) {
        if resolution > self.resolution {
            self.resolution = resolution;
            let measured = self.entities.values_mut().flat_map(|entity| &mut entity.tracks);
            measured.chain(&mut self.derived).for_each(|track| track.thin(resolution));
        }
    }

    pub(super) fn pieces(&self) -> usize {
        let measured = self.entities.values().flat_map(|entity| &entity.tracks);
        measured.chain(&self.derived).map(|track| track.pieces().len()).sum()
    }
}
