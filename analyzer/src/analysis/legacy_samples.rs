//! The legacy JSON format that `summary --format sample-json` writes.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use super::derived::{round_decimals, round_to_int};
use super::names::by_index;
use super::summary::board::NpuSummary;
use super::summary::tasks::busiest_first;
use crate::load::{AttributeText, ClockAnchor, Entity, Recording, RecordingSlice, Track, seconds};

#[derive(Serialize)]
pub struct LegacyTotals {
    pid: Option<i64>,
    elapsed_s: f64,
    process_cpu_pct: Option<f64>,
    minor_faults: Option<i64>,
    major_faults: Option<i64>,
    threads: Vec<LegacyThread>,
    npu_mean_pct: Vec<Option<f64>>,
    npu_peak_pct: Vec<Option<i64>>,
    npu_all_zero_fraction: Option<f64>,
    frequencies_khz: IndexMap<String, Option<String>>,
    npu_frequency_hz: Option<String>,
    cpu_temperature_millic: Option<String>,
    simulated: bool,
}

#[derive(Serialize)]
struct LegacyThread {
    tid: Option<i64>,
    name: String,
    cpu_pct: Option<f64>,
}

#[derive(Serialize)]
pub struct LegacySample {
    elapsed_s: f64,
    timestamp: Option<f64>,
    npu_load_pct: Vec<Option<i64>>,
}

impl LegacyTotals {
    pub fn new(recording: &Recording) -> Self {
        let elapsed_s = seconds(recording.window.length());
        let root = recording.root();
        let share = |task: &Entity| {
            task.total(metric::CPU)
                .filter(|_| elapsed_s > 0.0)
                .map(|cpu| round_decimals(100.0 * cpu / elapsed_s))
        };
        let thread = |it: &Entity| LegacyThread {
            tid: it.attributes.int("tid"),
            name: it.name(),
            cpu_pct: share(it),
        };
        let is_in_root = |thread: &&Entity| root.is_some_and(|root| thread.parent == Some(root.id));
        let mut threads: Vec<_> =
            recording.entities_of(entity::THREAD).filter(is_in_root).map(thread).collect();
        busiest_first(&mut threads, |thread| thread.cpu_pct);

        let npu = NpuSummary::new(recording, Track::stats);
        // The format has no place for an NPU of which only the interrupts are known.
        let npu = npu.filter(|npu| {
            npu.invalid_samples > 0 || npu.cores.iter().any(|it| it.load.mean_pct.is_some())
        });
        let cores = || npu.iter().flat_map(|npu| &npu.cores);
        // The format holds these values as the text of the kernel's files.
        let reading = |entity: &Entity, metric, scale: f64| {
            Some(round_to_int(entity.last(metric)? * scale).to_string())
        };
        let policy = |clock: &Entity| {
            let cpu = format!("cpu{}", clock.name().strip_prefix("policy")?);
            Some((cpu, reading(clock, metric::FREQUENCY, 1e-3)))
        };
        let is_npu = |clock: &&Entity| clock.attributes.text("class").as_deref() == Some("npu");
        let zone_0 = by_index(recording, entity::THERMAL).first().copied().flatten();
        LegacyTotals {
            pid: root.and_then(|root| root.attributes.int("pid")),
            elapsed_s,
            process_cpu_pct: root.and_then(share),
            minor_faults: root.and_then(|root| root.total(metric::MINOR_FAULTS)).map(round_to_int),
            major_faults: root.and_then(|root| root.total(metric::MAJOR_FAULTS)).map(round_to_int),
            threads,
            npu_mean_pct: cores().map(|core| core.load.mean_pct).collect(),
            npu_peak_pct: cores().map(|core| core.load.peak_pct.map(round_to_int)).collect(),
            npu_all_zero_fraction: npu.as_ref().and_then(|npu| npu.idle_fraction),
            frequencies_khz: recording.entities_of(entity::CLOCK).filter_map(policy).collect(),
            npu_frequency_hz: (recording.entities_of(entity::CLOCK).find(is_npu))
                .and_then(|npu| reading(npu, metric::FREQUENCY, 1.0)),
            cpu_temperature_millic: zone_0.and_then(|zone| reading(zone, metric::TEMPERATURE, 1e3)),
            simulated: recording.is_simulated(),
        }
    }
}

/// The samples of one slice. The NPU is read less often, so its load is carried forward, from
/// the whole recording: the reading that held at a sample may be stored in the next slice.
pub fn samples(slice: &RecordingSlice, whole_run: &Recording) -> Vec<LegacySample> {
    let anchors = ClockAnchor::all(slice);
    let (fine, coarse) = (by_index(slice, entity::NPU_CORE), by_index(whole_run, entity::NPU_CORE));
    let at = |core: Option<&Option<&Entity>>, time| (*core?)?.track(metric::LOAD)?.at(time);
    let sample = |&time| {
        let load = |core| at(fine.get(core), time).or_else(|| at(coarse.get(core), time));
        let mut loads: Vec<_> =
            (0..coarse.len()).map(|core| load(core).map(round_to_int)).collect();
        if loads.iter().all(Option::is_none) {
            loads.clear();
        }
        LegacySample {
            elapsed_s: seconds(time - whole_run.window.bounds().from),
            timestamp: ClockAnchor::wall_time(&anchors, time).map(seconds),
            npu_load_pct: loads,
        }
    };
    slice.sample_times.iter().map(sample).collect()
}
