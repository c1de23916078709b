//! The board: its NPU, heat, clocks, other engines and sensors.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::figures::{Over, engine_load, tidy, top_hz, whole};
use crate::analysis::names::{by_index, each};
use crate::load::{DerivedMetric, Entity, Recording, Track, TrackStats, Unit};

#[derive(Debug, Serialize)]
pub struct BoardSummary {
    pub npu: Option<NpuSummary>,
    pub thermal: IndexMap<String, TemperatureSummary>,
    pub clocks: IndexMap<String, ClockSummary>,
    pub cooling: IndexMap<String, CoolingSummary>,
    pub engines: IndexMap<String, UtilizationSummary>,
    pub sensors: IndexMap<String, SensorSummary>,
}

impl BoardSummary {
    pub fn new(recording: &Recording) -> Self {
        BoardSummary {
            npu: NpuSummary::new(recording, Track::stats),
            thermal: each(recording, entity::THERMAL, |zone| {
                TemperatureSummary::new(zone, Track::stats)
            }),
            clocks: each(recording, entity::CLOCK, |clock| ClockSummary::new(clock, Track::stats)),
            cooling: each(recording, entity::COOLING, CoolingSummary::new),
            engines: each(recording, entity::ENGINE, |it| {
                UtilizationSummary::new(engine_load(it, Track::stats))
            }),
            sensors: each(recording, entity::SENSOR, SensorSummary::new),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct UtilizationSummary {
    pub mean_pct: Option<f64>,
    pub peak_pct: Option<f64>,
}

impl UtilizationSummary {
    fn new(load: Option<TrackStats>) -> Self {
        UtilizationSummary {
            mean_pct: load.map(|load| tidy(load.mean())),
            peak_pct: load.map(|load| tidy(load.max)),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct NpuSummary {
    pub cores: Vec<UtilizationSummary>,
    pub idle_fraction: Option<f64>,
    pub invalid_samples: i64,
}

impl NpuSummary {
    /// `None` without a reading, valid or not.
    pub fn new(recording: &Recording, over: impl Over) -> Option<Self> {
        let load = |core: Option<&Entity>| {
            UtilizationSummary::new(core.and_then(|core| over(core.track(metric::LOAD)?)))
        };
        let derived = |metric| over(recording.derived(metric)?);
        let npu = NpuSummary {
            cores: by_index(recording, entity::NPU_CORE).into_iter().map(load).collect(),
            idle_fraction: derived(DerivedMetric::NpuIdle).map(|idle| tidy(idle.mean())),
            invalid_samples: derived(DerivedMetric::NpuInvalid)
                .map_or(0, |invalid| whole(invalid.integral)),
        };
        let was_read = npu.cores.iter().any(|core| core.mean_pct.is_some());
        (was_read || npu.invalid_samples > 0).then_some(npu)
    }
}

#[derive(Debug, Serialize)]
pub struct TemperatureSummary {
    pub start_c: Option<f64>,
    pub mean_c: Option<f64>,
    pub peak_c: Option<f64>,
}

impl TemperatureSummary {
    pub fn new(zone: &Entity, over: impl Over) -> Self {
        let track = zone.track(metric::TEMPERATURE);
        let heat = track.and_then(over);
        let first = track.and_then(|track| track.intervals().first());
        TemperatureSummary {
            start_c: first.map(|first| tidy(first.stats.mean())),
            mean_c: heat.map(|heat| tidy(heat.mean())),
            peak_c: heat.map(|heat| heat.max),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct ClockSummary {
    pub min_hz: Option<i64>,
    pub mean_hz: Option<i64>,
    pub max_hz: Option<i64>,
    pub min_cap_hz: Option<i64>,
    pub top_hz: Option<i64>,
}

impl ClockSummary {
    pub fn new(clock: &Entity, over: impl Over) -> Self {
        let frequency = clock.track(metric::FREQUENCY).and_then(over);
        ClockSummary {
            min_hz: frequency.map(|hz| whole(hz.min)),
            mean_hz: frequency.map(|hz| whole(hz.mean())),
            max_hz: frequency.map(|hz| whole(hz.max)),
            min_cap_hz: clock.track(metric::CAP).and_then(over).map(|cap| whole(cap.min)),
            top_hz: top_hz(clock),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct CoolingSummary {
    pub mean_state: Option<f64>,
    pub peak_state: Option<i64>,
    pub max_state: Option<i64>,
}

impl CoolingSummary {
    fn new(device: &Entity) -> Self {
        let state = device.stats(metric::STATE);
        CoolingSummary {
            mean_state: state.map(|state| tidy(state.mean())),
            peak_state: state.map(|state| whole(state.max)),
            max_state: device.attributes.int("max_state"),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct SensorSummary {
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
    pub unit: Option<Unit>,
}

impl SensorSummary {
    fn new(sensor: &Entity) -> Self {
        let value = sensor.stats(metric::VALUE);
        SensorSummary {
            min: value.map(|value| value.min),
            mean: value.map(|value| tidy(value.mean())),
            max: value.map(|value| value.max),
            unit: sensor.track(metric::VALUE).map(|track| track.unit.clone()),
        }
    }
}
