//! Keys and labels for entities, whose own names may repeat.

use indexmap::IndexMap;
use tachograph_schema::catalogue::EntityKind;

use crate::load::{Entity, Measurements};

/// The entities of a kind by name. A second `acpitz` is `acpitz-2`.
pub fn named(recording: &Measurements, kind: EntityKind) -> IndexMap<String, &Entity> {
    let mut named = IndexMap::new();
    let mut repeats = IndexMap::<String, usize>::new();
    for entity in recording.entities_of(kind) {
        let name = entity.name();
        let repeat = repeats.entry(name.clone()).or_insert(1);
        let mut key = name.clone();
        while named.contains_key(&key) {
            *repeat += 1;
            key = format!("{name}-{repeat}");
        }
        named.insert(key, entity);
    }
    named
}

/// The entities of a kind, each in the slot that its `index` gives, so that `cpu3` stays fourth
/// even if `cpu2` was never seen.
pub fn by_index(recording: &Measurements, kind: EntityKind) -> Vec<Option<&Entity>> {
    /// The most cores that Linux supports.
    const MAX_INDEX: i64 = 8192;
    let mut slots = Vec::new();
    for entity in recording.entities_of(kind) {
        let index = entity.attributes.int("index").filter(|index| (0..MAX_INDEX).contains(index));
        let index = index.map_or(slots.len(), |index| index as usize);
        slots.resize(slots.len().max(index + 1), None);
        slots[index] = Some(entity);
    }
    slots
}

/// A clock's display name: `cpu4-5` for `policy4`, and `npu` for `fdab0000.npu`.
pub fn clock_label(name: &str, clock: &Entity) -> String {
    let cpus = cpus_of(clock);
    match (clock.attributes.bytes("class"), cpus.as_slice()) {
        (_, [only]) => format!("cpu{only}"),
        (_, [first, .., last]) => format!("cpu{first}-{last}"),
        (Some(b"npu"), _) => "npu".to_owned(),
        (Some(b"gpu"), _) => "gpu".to_owned(),
        (Some(b"ddr"), _) => "ddr".to_owned(),
        _ => name.to_owned(),
    }
}

/// The cores that a clock drives.
pub fn cpus_of(clock: &Entity) -> Vec<i64> {
    let cpus = str::from_utf8(clock.attributes.bytes("cpus").unwrap_or_default());
    cpus.unwrap_or_default().split_whitespace().filter_map(|cpu| cpu.parse().ok()).collect()
}

/// Maps each entity of a kind to a result, keyed by the entity's name.
pub fn each<T>(
    recording: &Measurements,
    kind: EntityKind,
    compute: impl Fn(&Entity) -> T,
) -> IndexMap<String, T> {
    named(recording, kind).into_iter().map(|(name, entity)| (name, compute(entity))).collect()
}
