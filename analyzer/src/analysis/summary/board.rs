//! The summary of the board: its NPU, temperatures, clocks, other engines and sensors.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::derived::{StatsFn, engine_load, round_decimals, round_to_int, top_hz};
use crate::analysis::names::{by_index, each};
use crate::load::{DerivedMetric, Entity, Recording, Track, TrackStats, Unit};

#[derive(Debug, Serialize, JsonSchema)]
pub struct BoardSummary {
    pub npu: Option<NpuSummary>,
    /// The temperature of each thermal zone, by the zone's type.
    pub thermal: IndexMap<String, TemperatureSummary>,
    /// The frequency of each clock, by a name such as `policy4` or `fdab0000.npu`.
    pub clocks: IndexMap<String, ClockSummary>,
    /// The state of each cooling device, by the device's type.
    pub cooling: IndexMap<String, CoolingSummary>,
    /// The utilization of `gpu`, `rga0` and so on. For `npu0-powered`, this is the share of time
    /// for which it was powered.
    pub engines: IndexMap<String, UtilizationSummary>,
    /// The values of each sensor.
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
            engines: each(recording, entity::ENGINE, |engine| {
                UtilizationSummary::new(engine_load(engine, Track::stats))
            }),
            sensors: each(recording, entity::SENSOR, SensorSummary::new),
        }
    }
}

/// How busy an NPU core or another engine was.
#[derive(Debug, Serialize, JsonSchema)]
pub struct UtilizationSummary {
    pub mean_pct: Option<f64>,
    pub peak_pct: Option<f64>,
}

impl UtilizationSummary {
    fn new(load: Option<TrackStats>) -> Self {
        UtilizationSummary {
            mean_pct: load.map(|load| round_decimals(load.mean())),
            peak_pct: load.map(|load| round_decimals(load.max)),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NpuCoreSummary {
    #[serde(flatten)]
    pub load: UtilizationSummary,
    /// The rate of the core's interrupts, of which each job of any program raises about one.
    pub jobs_per_s: Option<f64>,
}

/// The NPU's load and interrupts. Null if neither was ever read.
#[derive(Debug, Serialize, JsonSchema)]
pub struct NpuSummary {
    /// The load that the driver reports, which [lags behind the work](boards.md#sources).
    pub cores: Vec<NpuCoreSummary>,
    /// The share of time in which every core was at zero.
    pub idle_fraction: Option<f64>,
    /// The number of readings of a core outside 0 to 100%. The other values exclude them.
    pub invalid_samples: i64,
}

impl NpuSummary {
    /// Returns `None` if there is no reading, valid or invalid.
    pub fn new(recording: &Recording, over: impl StatsFn) -> Option<Self> {
        let [loads, lines] =
            [entity::NPU_CORE, entity::NPU_INTERRUPT].map(|it| by_index(recording, it));
        let core = |index: usize| {
            let stats =
                |cores: &[Option<&Entity>], metric| over((*cores.get(index)?)?.track(metric)?);
            let interrupts = stats(&lines, metric::INTERRUPTS).filter(|stats| stats.covered > 0);
            NpuCoreSummary {
                load: UtilizationSummary::new(stats(&loads, metric::LOAD)),
                jobs_per_s: interrupts.map(|interrupts| round_decimals(interrupts.mean())),
            }
        };
        let derived = |metric| over(recording.derived(metric)?);
        let npu = NpuSummary {
            cores: (0..loads.len().max(lines.len())).map(core).collect(),
            idle_fraction: derived(DerivedMetric::NpuIdle).map(|idle| round_decimals(idle.mean())),
            invalid_samples: derived(DerivedMetric::NpuInvalid)
                .map_or(0, |invalid| round_to_int(invalid.integral)),
        };
        let was_read =
            npu.cores.iter().any(|core| core.load.mean_pct.or(core.jobs_per_s).is_some());
        (was_read || npu.invalid_samples > 0).then_some(npu)
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TemperatureSummary {
    pub start_c: Option<f64>,
    pub mean_c: Option<f64>,
    pub peak_c: Option<f64>,
}

impl TemperatureSummary {
    pub fn new(zone: &Entity, over: impl StatsFn) -> Self {
        let track = zone.track(metric::TEMPERATURE);
        let temperature = track.and_then(over);
        let first = track.and_then(|track| track.intervals().first());
        TemperatureSummary {
            start_c: first.map(|first| round_decimals(first.stats.mean())),
            mean_c: temperature.map(|temperature| round_decimals(temperature.mean())),
            peak_c: temperature.map(|temperature| temperature.max),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ClockSummary {
    pub min_hz: Option<i64>,
    pub mean_hz: Option<i64>,
    pub max_hz: Option<i64>,
    /// The lowest cap on the frequency.
    pub min_cap_hz: Option<i64>,
    /// The highest frequency that the clock supports.
    pub top_hz: Option<i64>,
}

impl ClockSummary {
    pub fn new(clock: &Entity, over: impl StatsFn) -> Self {
        let frequency = clock.track(metric::FREQUENCY).and_then(over);
        ClockSummary {
            min_hz: frequency.map(|hz| round_to_int(hz.min)),
            mean_hz: frequency.map(|hz| round_to_int(hz.mean())),
            max_hz: frequency.map(|hz| round_to_int(hz.max)),
            min_cap_hz: clock.track(metric::CAP).and_then(over).map(|cap| round_to_int(cap.min)),
            top_hz: top_hz(clock),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CoolingSummary {
    pub mean_state: Option<f64>,
    pub peak_state: Option<i64>,
    /// The highest state that the device supports.
    pub max_state: Option<i64>,
}

impl CoolingSummary {
    fn new(device: &Entity) -> Self {
        let state = device.stats(metric::STATE);
        CoolingSummary {
            mean_state: state.map(|state| round_decimals(state.mean())),
            peak_state: state.map(|state| round_to_int(state.max)),
            max_state: device.attributes.int("max_state"),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SensorSummary {
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
    /// The unit, such as `w`, `bytes`, `rpm`, `c` or `count`.
    #[schemars(with = "Option<String>")]
    pub unit: Option<Unit>,
}

impl SensorSummary {
    fn new(sensor: &Entity) -> Self {
        let value = sensor.stats(metric::VALUE);
        SensorSummary {
            min: value.map(|value| value.min),
            mean: value.map(|value| round_decimals(value.mean())),
            max: value.map(|value| value.max),
            unit: sensor.track(metric::VALUE).map(|track| track.unit.clone()),
        }
    }
}
