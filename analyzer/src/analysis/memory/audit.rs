//! One process's mappings in the layout of the memory audit script.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::EntityId;

use super::reading::Snapshot;
use crate::analysis::figures::whole;
use crate::import::model;
use crate::load::Described;

/// The script's keys are those of `smaps`, and our metrics are the same in lower case.
const FIELDS: [&str; 8] = [
    "Size",
    "Rss",
    "Pss",
    "Shared_Clean",
    "Shared_Dirty",
    "Private_Clean",
    "Private_Dirty",
    "Swap",
];

#[derive(Serialize)]
pub struct Audit {
    smaps_mib: IndexMap<String, IndexMap<&'static str, f64>>,
    mapping_counts: IndexMap<String, i64>,
    status: IndexMap<&'static str, Option<String>>,
    #[serde(flatten)]
    model: Option<model::Audit>,
    /// The script had no such key, so real data is as it was.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    simulated: bool,
}

impl Audit {
    /// `None` if the process has no reading at that time.
    pub fn new(
        snapshot: &Snapshot,
        process: EntityId,
        model: Option<model::Audit>,
    ) -> Option<Self> {
        let (mut smaps_mib, mut mapping_counts) =
            (IndexMap::<_, IndexMap<_, _>>::new(), IndexMap::new());
        for part in snapshot.by_process("map_class").get(&process)? {
            let class = part.attributes.text("audit_class")?;
            let last = |metric: &str| part.last(metric).unwrap_or(0.0);
            let sums = smaps_mib.entry(class.clone()).or_default();
            for field in FIELDS {
                *sums.entry(field).or_default() += last(&field.to_lowercase()) / f64::from(1 << 20);
            }
            let count: &mut i64 = mapping_counts.entry(class).or_default();
            *count = count.saturating_add(whole(last("mappings")));
        }
        let last = |metric| snapshot.recording.entities.get(&process)?.last(metric).map(whole);
        let kib = |metric| last(metric).map(|bytes| format!("{} kB", bytes / 1024));
        let status = IndexMap::from([
            ("VmHWM", kib("peak_rss")),
            ("VmRSS", kib("rss")),
            ("VmSwap", kib("swap")),
            ("Threads", last("threads").map(|threads| threads.to_string())),
        ]);
        let simulated = snapshot.recording.is_simulated();
        Some(Audit { smaps_mib, mapping_counts, status, model, simulated })
    }
}
