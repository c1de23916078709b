//! One process's mappings in the legacy JSON format that `memory --format audit-json` writes.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{Metric, entity, metric};

use super::breakdown::MapsSnapshot;
use crate::analysis::derived::round_to_int;
use crate::import::model;
use crate::load::AttributeText;

/// The format's keys are those of `smaps`.
const FIELDS: [(&str, Metric); 8] = [
    ("Size", metric::SIZE),
    ("Rss", metric::RSS),
    ("Pss", metric::PSS),
    ("Shared_Clean", metric::SHARED_CLEAN),
    ("Shared_Dirty", metric::SHARED_DIRTY),
    ("Private_Clean", metric::PRIVATE_CLEAN),
    ("Private_Dirty", metric::PRIVATE_DIRTY),
    ("Swap", metric::SWAP),
];

#[derive(Serialize)]
pub struct LegacyAudit {
    smaps_mib: IndexMap<String, IndexMap<&'static str, f64>>,
    mapping_counts: IndexMap<String, i64>,
    status: IndexMap<&'static str, Option<String>>,
    #[serde(flatten)]
    model: Option<model::ModelAuditJson>,
    /// The legacy format has no such key, so it is written only for simulated data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    simulated: bool,
}

impl LegacyAudit {
    /// `None` if the process has no reading at that time.
    pub fn new(
        snapshot: &MapsSnapshot,
        process: EntityId,
        model: Option<model::ModelAuditJson>,
    ) -> Option<Self> {
        let (mut smaps_mib, mut mapping_counts) =
            (IndexMap::<_, IndexMap<_, _>>::new(), IndexMap::new());
        for part in snapshot.by_process(entity::MAP_CLASS).get(&process)? {
            let class = part.attributes.text("audit_class")?;
            let last = |metric| part.last(metric).unwrap_or(0.0);
            let sums = smaps_mib.entry(class.clone()).or_default();
            for (field, metric) in FIELDS {
                *sums.entry(field).or_default() += last(metric) / f64::from(1 << 20);
            }
            let count: &mut i64 = mapping_counts.entry(class).or_default();
            *count = count.saturating_add(round_to_int(last(metric::MAPPINGS)));
        }
        let last =
            |metric| snapshot.recording.entities.get(&process)?.last(metric).map(round_to_int);
        let kib = |metric| last(metric).map(|bytes| format!("{} kB", bytes / 1024));
        let status = IndexMap::from([
            ("VmHWM", kib(metric::PEAK_RSS)),
            ("VmRSS", kib(metric::RSS)),
            ("VmSwap", kib(metric::SWAP)),
            ("Threads", last(metric::THREADS).map(|threads| threads.to_string())),
        ]);
        let simulated = snapshot.recording.is_simulated();
        Some(LegacyAudit { smaps_mib, mapping_counts, status, model, simulated })
    }
}
