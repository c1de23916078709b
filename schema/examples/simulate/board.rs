//! What the simulated board's sensors read.

use tachograph_schema::catalogue::{entity, metric, unit};

use super::sheet::{Row, about};
use super::world::{BIG_TOP_HZ, NPU_TOP_HZ, Stage, World};

/// Each zone, and how much cooler it is than the NPU when that is at 86 °C.
const ZONES: [(&str, f64); 7] = [
    ("soc-thermal", 0.4),
    ("bigcore0-thermal", 1.0),
    ("bigcore1-thermal", 1.8),
    ("littlecore-thermal", 3.0),
    ("center-thermal", 3.8),
    ("gpu-thermal", 5.0),
    ("npu-thermal", 0.0),
];
const TRIPS: [(&str, i64); 3] = [("passive", 75_000), ("passive", 85_000), ("critical", 115_000)];
/// The sensors count in steps of this many millidegrees.
const STEP: f64 = 925.0;

pub fn sample_npu(row: &mut Row, world: &World) {
    for (index, load) in (0..).zip(world.npu_load) {
        row.entity(entity::NPU_CORE, || about!(index = index, name = &*format!("npu{index}")));
        row.set(metric::LOAD, (load * 100.0).round());
    }
}

pub fn sample(row: &mut Row, world: &World) {
    let big_hz = world.big_hz();
    for (name, cpus, top_hz, hz) in [
        ("policy0", "0 1 2 3", 1800e6, 1800e6),
        ("policy4", "4 5", BIG_TOP_HZ, big_hz),
        ("policy6", "6 7", BIG_TOP_HZ, big_hz),
    ] {
        row.entity(entity::CLOCK, || clock(name, "cpu", "performance", top_hz).with("cpus", cpus));
        row.set(metric::FREQUENCY.with_unit(unit::KHZ), hz / 1e3)
            .set(metric::CAP.with_unit(unit::KHZ), hz / 1e3);
    }
    let ddr_hz = if world.stage == Stage::Load { 1068e6 } else { 2112e6 };
    for (name, class, governor, top_hz, hz, cap_hz) in [
        ("fdab0000.npu", "npu", "performance", NPU_TOP_HZ, world.npu_hz(), world.npu_hz()),
        ("fb000000.gpu", "gpu", "simple_ondemand", 1000e6, 300e6, 1000e6),
        ("dmc", "ddr", "dmc_ondemand", 2112e6, ddr_hz, 2112e6),
    ] {
        row.entity(entity::CLOCK, || clock(name, class, governor, top_hz));
        row.set(metric::FREQUENCY, hz).set(metric::CAP, cap_hz);
    }

    for (index, (name, cooler_c)) in (0..).zip(ZONES) {
        row.entity(entity::THERMAL, || {
            let mut about = about!(index = index, name = name);
            for (trip, (kind, millicelsius)) in TRIPS.into_iter().enumerate() {
                about.set(&format!("trip.{trip}.type"), kind);
                about.set(&format!("trip.{trip}.millicelsius"), millicelsius);
            }
            about
        });
        let celsius = world.celsius - cooler_c * (world.celsius - 40.0) / 46.0;
        let steps = (celsius * 1e3 / STEP + 0.15 * world.wobble).round();
        row.set(metric::TEMPERATURE, steps * STEP);
    }

    let big_state = if world.capped { 3.0 } else { 0.0 };
    let devices = [
        ("cpufreq-cpu0", 7, 0.0),
        ("cpufreq-cpu4", 10, big_state),
        ("cpufreq-cpu6", 10, big_state),
    ];
    for (index, (name, max_state, state)) in (0..).zip(devices) {
        row.entity(entity::COOLING, || about!(index = index, name = name, max_state = max_state));
        row.set(metric::STATE, state);
    }
}

fn clock(name: &str, class: &str, governor: &str, top_hz: f64) -> tachograph_schema::Attributes {
    about!(name = name, class = class, governor = governor, top_hz = top_hz as i64)
}
