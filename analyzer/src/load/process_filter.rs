//! Restricts a recording to some of its processes, as `--process` asks.
//!
//! The filter is applied to each slice as it is loaded. It removes the other processes, and rebuilds
//! the tree's series from those that remain. Every analysis and output therefore sees a recording
//! whose target is the chosen processes. The system and the board stay as they were.

use std::collections::{BTreeSet, HashMap};

use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};

use super::measurements::{Entity, Measurements};
use super::track_sum::replace_with_sum;
use super::window::{Micros, Window};

/// The key of the metadata that holds the value of `--process`. No capture stores it.
pub const METADATA_KEY: &str = "process_filter";

/// The series of the tree that are sums over its processes and their unsampled children.
const PROCESS_SUMS: [Metric; 9] = [
    metric::CPU,
    metric::USER,
    metric::SYSTEM,
    metric::MINOR_FAULTS,
    metric::MAJOR_FAULTS,
    metric::READ,
    metric::WRITE,
    metric::RSS,
    metric::SWAP,
];
const PARTS_OF_A_PROCESS: [EntityKind; 5] =
    [entity::THREAD, entity::REAPED_CHILDREN, entity::MAPS, entity::MAP_CLASS, entity::MAPPING];

const UNATTRIBUTED_CHILDREN: &str =
    "this capture is too old to say whose children were too brief to sample, so none are included";

pub struct ProcessFilter {
    processes: BTreeSet<EntityId>,
    /// For each selected pid, the start of every process that had it, and whether it is selected.
    pid_owners: HashMap<i64, Vec<(Micros, bool)>>,
}

impl ProcessFilter {
    /// `tasks` has all the processes in the window.
    pub fn new(processes: BTreeSet<EntityId>, tasks: &Measurements) -> Self {
        let mut pid_owners = HashMap::<_, Vec<_>>::new();
        for process in tasks.entities_of(entity::PROCESS) {
            let owners = pid_owners.entry(process.attributes.int("pid").unwrap_or(0)).or_default();
            owners.push((process.lifetime.from, processes.contains(&process.id)));
        }
        pid_owners.retain(|_, owners| owners.iter().any(|&(_, is_selected)| is_selected));
        ProcessFilter { processes, pid_owners }
    }

    /// Whether a stack sample or an NPU call belongs to a selected process.
    pub fn includes_pid(&self, pid: i32, time: Micros) -> bool {
        self.pid_owners.get(&pid.into()).is_some_and(|owners| {
            owners[owners.partition_point(|&(start, _)| start <= time).saturating_sub(1)].1
        })
    }

    /// `slice` must be at full resolution, and clipped to `window`.
    pub fn apply(&self, slice: &mut Measurements, window: &Window) {
        slice.entities.retain(|_, entity| self.includes(entity));
        // The launched command is not selected, or there would be no filter.
        let entities = &slice.entities;
        slice.events.retain(|event| {
            event.kind != "exit" && event.entity.is_none_or(|id| entities.contains_key(&id))
        });
        let tree = slice.entity(entity::TREE).map(|tree| tree.id);
        let Some(mut tree) = tree.and_then(|id| slice.entities.remove(&id)) else { return };
        tree.tracks.retain_mut(|total| {
            let parts = summed_entities(slice, &total.metric);
            parts.inspect(|parts| replace_with_sum(total, parts, window)).is_some()
        });
        tree.rss_peaks.clear();
        tree.attributes.set("filtered", 1);
        if tree.attributes.int("reaped_children").is_none() {
            tree.attributes.set("lower_bound", UNATTRIBUTED_CHILDREN);
        }
        slice.entities.insert(tree.id, tree);
    }

    fn includes(&self, entity: &Entity) -> bool {
        match entity.known_kind() {
            Some(entity::PROCESS) => self.processes.contains(&entity.id),
            Some(kind) if PARTS_OF_A_PROCESS.contains(&kind) => {
                entity.parent.is_some_and(|process| self.processes.contains(&process))
            }
            // A cgroup's totals include the other processes.
            Some(entity::CGROUP) => false,
            _ => true,
        }
    }
}

/// The entities that a series of the tree is the sum of, or `None` if it is no such sum.
fn summed_entities<'a>(tasks: &'a Measurements, metric: &str) -> Option<Vec<&'a Entity>> {
    if *metric == metric::WAIT {
        return Some(tasks.entities_of(entity::THREAD).collect());
    }
    let parts =
        tasks.entities_of(entity::PROCESS).chain(tasks.entities_of(entity::REAPED_CHILDREN));
    PROCESS_SUMS.iter().any(|sum| metric == sum).then(|| parts.collect())
}

impl Measurements {
    /// Whether the tree stands for only some of the recorded processes.
    pub fn is_filtered(&self) -> bool {
        self.entity(entity::TREE).is_some_and(|tree| tree.attributes.int("filtered") == Some(1))
    }

    /// Removes the filtered tree's series that were not measured for any selected process. A slice
    /// cannot tell those from the zeros of a time in which no selected process was alive.
    pub(super) fn remove_unmeasured_sums(&mut self) {
        let Some(tree) = self.entity(entity::TREE).filter(|_| self.is_filtered()) else { return };
        let is_measured = |metric: &str| {
            let parts = summed_entities(self, metric).unwrap_or_default();
            let mut tracks = parts.into_iter().flat_map(|part| &part.tracks);
            tracks.any(|track| *track.metric == *metric && track.span().is_some())
        };
        let measured = Vec::from_iter(tree.tracks.iter().map(|track| is_measured(&track.metric)));
        let (id, mut measured) = (tree.id, measured.into_iter());
        self.entities
            .entry(id)
            .and_modify(|it| it.tracks.retain(|_| measured.next() == Some(true)));
    }
}
