//! Breaks the tree's memory at one time down by class, by process and by mapping name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{EntityKind, entity, metric};

use crate::analysis::derived::round_to_int;
use crate::load::{AttributeText, Entity, MAPPING_CLASSES, Micros, Recording, seconds};

/// One instant of a recording, with the last values that led up to it.
pub struct MapsSnapshot {
    pub time: Micros,
    /// Its window ends just after `time`.
    pub recording: Recording,
    /// When each process had last been read.
    pub read_at: BTreeMap<EntityId, Micros>,
}

impl MapsSnapshot {
    pub fn live(&self, kind: EntityKind) -> impl Iterator<Item = &Entity> {
        let last_read = self.read_at_exit();
        let lives = move |it: &&Entity| {
            let process = if it.kind == entity::PROCESS { Some(it.id) } else { it.parent };
            let ends_later = it.lifetime.to > self.time
                || it.lifetime.to == self.time && process.is_some_and(|id| last_read.contains(&id));
            it.lifetime.from <= self.time && (!it.ended || ends_later)
        };
        self.recording.entities_of(kind).filter(lives)
    }

    /// The processes whose maps are read and end at this very instant. The reading came first.
    fn read_at_exit(&self) -> BTreeSet<EntityId> {
        (self.recording.entities_of(entity::MAPS))
            .filter(|maps| maps.ended && maps.lifetime.to == self.time)
            .filter_map(|maps| maps.parent)
            .filter(|process| self.read_at.get(process) == Some(&self.time))
            .collect()
    }

    /// The live entities of a kind, by their processes.
    pub fn by_process(&self, kind: EntityKind) -> BTreeMap<EntityId, Vec<&Entity>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (process, part) in self.live(kind).filter_map(|part| Some((part.parent?, part))) {
            parts.entry(process).or_default().push(part);
        }
        parts
    }
}

#[derive(Serialize)]
pub struct MemoryBreakdown {
    pub time_s: f64,
    pub total: MemoryAmounts,
    /// The same processes' RSS at their latest ordinary samples, which are far more frequent.
    pub sampled_rss_bytes: Option<i64>,
    pub classes: MemoryByClass,
    /// Largest PSS first.
    pub processes: Vec<ProcessMemory>,
    /// The number of live processes with resident memory that had no reading, and so are in no total.
    pub unread_processes: usize,
    /// Largest first.
    pub mappings: Vec<NamedMapping>,
}

pub type MemoryByClass = IndexMap<&'static str, MemoryAmounts>;

#[derive(Clone, Copy, Default, Serialize)]
pub struct MemoryAmounts {
    pub size_bytes: i64,
    pub rss_bytes: i64,
    pub pss_bytes: i64,
    pub swap_bytes: i64,
    pub mappings: i64,
}

#[derive(Serialize)]
pub struct ProcessMemory {
    pub pid: Option<i64>,
    pub name: String,
    pub label: String,
    /// When it was read. It may have changed since.
    pub read_s: Option<f64>,
    pub total: MemoryAmounts,
    pub classes: MemoryByClass,
}

/// All of one process's mappings of one name.
#[derive(Serialize)]
pub struct NamedMapping {
    pub name: String,
    pub class: &'static str,
    pub pid: Option<i64>,
    #[serde(flatten)]
    pub amounts: MemoryAmounts,
}

impl MemoryBreakdown {
    /// `latest` is the recording up to the time that the user asked for.
    pub fn new(snapshot: &MapsSnapshot, latest: &Recording) -> Self {
        let owner = |id: Option<EntityId>| snapshot.recording.entities.get(&id?);
        let pid = |id| owner(id)?.attributes.int("pid");
        let by_process = snapshot.by_process(entity::MAP_CLASS);
        let process = |(&id, parts): (&EntityId, &Vec<&Entity>)| ProcessMemory {
            pid: pid(Some(id)),
            name: owner(Some(id)).map_or_else(String::new, Entity::name),
            label: owner(Some(id)).map_or_else(String::new, Entity::label),
            read_s: snapshot.read_at.get(&id).copied().map(seconds),
            total: parts.iter().map(|part| MemoryAmounts::new(part)).sum(),
            classes: classes(parts.iter().copied()),
        };
        let mut processes: Vec<_> = by_process.iter().map(process).collect();
        processes.sort_by_key(|process| Reverse(process.total.pss_bytes));

        let mapping = |mapping: &Entity| NamedMapping {
            name: mapping.attributes.text("name").unwrap_or_default(),
            class: MAPPING_CLASSES[mapping.class_index()],
            pid: pid(mapping.parent),
            amounts: MemoryAmounts::new(mapping),
        };
        let mut mappings: Vec<_> = snapshot.live(entity::MAPPING).map(mapping).collect();
        mappings.sort_by_key(|mapping| Reverse(mapping.sort_size()));
        let unrecognised = snapshot.live(entity::MAPPING).filter(|it| it.is_unrecognised_model());
        let models: Vec<_> = unrecognised.map(Entity::name).collect();

        let is_unread =
            |it: &&Entity| !by_process.contains_key(&it.id) && it.last(metric::RSS) > Some(0.0);
        let sampled_rss = |id| latest.entities.get(id)?.track(metric::RSS)?.last_above_zero();
        let mut reading = MemoryBreakdown {
            sampled_rss_bytes: by_process
                .keys()
                .map(sampled_rss)
                .sum::<Option<f64>>()
                .map(round_to_int),
            time_s: seconds(snapshot.time),
            total: processes.iter().map(|process| process.total).sum(),
            classes: classes(by_process.values().flatten().copied()),
            unread_processes: snapshot.live(entity::PROCESS).filter(is_unread).count(),
            processes,
            mappings,
        };
        reading.count_as_model(&models);
        reading
    }

    /// Moves the mappings with these names to the class `model`.
    pub fn count_as_model(&mut self, names: &[String]) {
        for mapping in self.mappings.iter_mut().filter(|mapping| names.contains(&mapping.name)) {
            let owner = self.processes.iter_mut().find(|process| process.pid == mapping.pid);
            for classes in owner.map(|it| &mut it.classes).into_iter().chain([&mut self.classes]) {
                classes[mapping.class] = classes[mapping.class].minus(mapping.amounts);
                classes["model"] = classes["model"].plus(mapping.amounts);
            }
            mapping.class = "model";
        }
    }
}

fn classes<'a>(parts: impl Iterator<Item = &'a Entity>) -> MemoryByClass {
    let mut classes: MemoryByClass =
        MAPPING_CLASSES.into_iter().map(|class| (class, MemoryAmounts::default())).collect();
    for part in parts {
        let sums = &mut classes[part.class_index()];
        *sums = sums.plus(MemoryAmounts::new(part));
    }
    classes
}

impl NamedMapping {
    /// A driver's pages may be in no RSS, and then only its size shows that a buffer is large.
    fn sort_size(&self) -> i64 {
        let MemoryAmounts { size_bytes, rss_bytes, swap_bytes, .. } = self.amounts;
        if self.class == "device" { size_bytes } else { rss_bytes.saturating_add(swap_bytes) }
    }
}

impl MemoryAmounts {
    fn new(part: &Entity) -> Self {
        let last = |metric| part.last(metric).map_or(0, round_to_int);
        MemoryAmounts {
            size_bytes: last(metric::SIZE),
            rss_bytes: last(metric::RSS),
            pss_bytes: last(metric::PSS),
            swap_bytes: last(metric::SWAP),
            mappings: last(metric::MAPPINGS),
        }
    }

    fn plus(self, more: MemoryAmounts) -> Self {
        self.combine(more, i64::saturating_add)
    }

    fn minus(self, less: MemoryAmounts) -> Self {
        self.combine(less, i64::saturating_sub)
    }

    fn combine(self, other: MemoryAmounts, operation: fn(i64, i64) -> i64) -> Self {
        MemoryAmounts {
            size_bytes: operation(self.size_bytes, other.size_bytes),
            rss_bytes: operation(self.rss_bytes, other.rss_bytes),
            pss_bytes: operation(self.pss_bytes, other.pss_bytes),
            swap_bytes: operation(self.swap_bytes, other.swap_bytes),
            mappings: operation(self.mappings, other.mappings),
        }
    }
}

impl Sum for MemoryAmounts {
    fn sum<I: Iterator<Item = MemoryAmounts>>(parts: I) -> Self {
        parts.fold(MemoryAmounts::default(), MemoryAmounts::plus)
    }
}
