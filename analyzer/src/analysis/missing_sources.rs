//! Lists the sources that could not be read, and those whose readings were ignored.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::{EntityKind, entity, metric};
use tachograph_schema::npu::{CallKind, SOURCE_NPU_JOBS};

use super::names::named;
use super::zones::zones;
use crate::format::units::celsius;
use crate::load::{AttributeText, Entity, Gap, NpuJobs, Recording};

/// A source that has no usable readings for some of the time, and the reason.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct MissingSource {
    pub source: String,
    pub reason: String,
}

/// Lists each source that could not be read at some time in the window, once for each reason.
pub fn unreadable(recording: &Recording) -> Vec<MissingSource> {
    let sources = recording.entities_of(entity::MISSING).map(|entity| {
        let text = |name| entity.attributes.text(name).unwrap_or_default();
        MissingSource { source: text("source"), reason: text("reason") }
    });
    let mut sources = Vec::from_iter(sources.collect::<IndexSet<_>>());
    if !sources.iter().any(|it| it.source == SOURCE_NPU_JOBS) {
        sources.extend(unseen_npu_jobs(recording));
    }
    sources
}

/// Inferences without a single job suggest that the recorder did not recognise the NPU's descriptor.
fn unseen_npu_jobs(recording: &Recording) -> Option<MissingSource> {
    // The edges of a window can separate a call from its job.
    const MIN_RUNS: u64 = 3;
    let totals = &recording.npu_jobs.as_ref()?.totals;
    let runs = totals.calls.get(&CallKind::Run)?.count;
    (totals.all.jobs == 0 && runs >= MIN_RUNS).then(|| MissingSource {
        source: SOURCE_NPU_JOBS.to_owned(),
        reason: format!("rknn_run was called {runs} times, but no job was seen. Check the NPU device with tacho-record probe"),
    })
}

/// The NPU jobs, unless there are none only because they could not be recorded.
pub fn recorded_npu_jobs(recording: &Recording) -> Option<&NpuJobs> {
    let is_missing = || unreadable(recording).iter().any(|it| it.source == SOURCE_NPU_JOBS);
    recording.npu_jobs.as_ref().filter(|jobs| jobs.totals.all.jobs > 0 || !is_missing())
}

/// Lists the sources that were read, but gave invalid readings or are ignored thermal zones.
pub fn ignored(recording: &Recording) -> IndexSet<MissingSource> {
    invalid_readings(recording).into_iter().chain(ignored_zones(recording)).collect()
}

fn invalid_readings(recording: &Recording) -> Vec<MissingSource> {
    // A gap that only touches the edge of the window removes no reading from the window.
    let is_relevant = |gap: &&Gap| {
        gap.is_invalid_reading()
            && (gap.span.length() == 0 || recording.window.overlap(gap.span) > 0)
    };
    let entities = recording.entities.values();
    let affected =
        entities.filter(|it| it.tracks.iter().flat_map(|t| &t.gaps).any(|g| is_relevant(&g)));
    let kinds: IndexSet<EntityKind> = affected.filter_map(Entity::known_kind).collect();
    let mut missing = Vec::new();
    for (key, entity) in kinds.into_iter().flat_map(|kind| named(recording, kind)) {
        for track in &entity.tracks {
            let source = match (entity.known_kind(), &*track.metric) {
                (Some(entity::CPU), _) => format!("{key} load"),
                (Some(entity::SENSOR), _) => format!("sensor {key}"),
                (Some(entity::SYSTEM), metric) => metric.replace('_', " "),
                (_, metric) => format!("{key} {metric}"),
            };
            let reasons: IndexSet<&str> =
                track.gaps.iter().filter(is_relevant).map(|gap| &*gap.reason).collect();
            let entry =
                |reason: &str| MissingSource { source: source.clone(), reason: reason.into() };
            missing.extend(reasons.into_iter().map(entry));
        }
    }
    missing
}

fn ignored_zones(recording: &Recording) -> impl Iterator<Item = MissingSource> {
    // A zone that was never read is already listed as unreadable.
    let read =
        zones(recording).into_iter().filter(|it| it.entity.stats(metric::TEMPERATURE).is_some());
    read.filter_map(|zone| {
        let state = match zone.stuck_at_c {
            _ if !zone.disabled.spans().is_empty() => "is disabled".to_owned(),
            Some(stuck_at) => format!("looks stuck at {}", celsius(stuck_at)),
            None => return None,
        };
        let reason = format!("the zone {state}, so findings ignore it");
        Some(MissingSource { source: format!("{} temperature", zone.key), reason })
    })
}
