//! The readings of the simulated board's sensors, of its kernel and of the recorder itself.

use tachograph_schema::catalogue::{entity, metric, unit};

use super::group::{SampleRow, attributes};
use super::maps::resident_bytes;
use super::simulation::{BIG_TOP_HZ, NPU_TOP_HZ, Simulation, Stage};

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
const SENSOR_STEP_MILLICELSIUS: f64 = 925.0;
const TOTAL_KIB: f64 = 7_926_000.0;

pub fn sample_npu(row: &mut SampleRow, simulation: &Simulation) {
    for (index, load) in (0..).zip(simulation.npu_load) {
        row.entity(entity::NPU_CORE, || attributes!(index = index, name = &*format!("npu{index}")));
        row.set(metric::LOAD, (load * 100.0).round());
    }
}

pub fn sample_board(row: &mut SampleRow, simulation: &Simulation) {
    let big_hz = simulation.big_hz();
    for (name, cpus, top_hz, hz) in [
        ("policy0", "0 1 2 3", 1800e6, 1800e6),
        ("policy4", "4 5", BIG_TOP_HZ, big_hz),
        ("policy6", "6 7", BIG_TOP_HZ, big_hz),
    ] {
        row.entity(entity::CLOCK, || clock(name, "cpu", "performance", top_hz).with("cpus", cpus));
        row.set(metric::FREQUENCY.with_unit(unit::KHZ), hz / 1e3)
            .set(metric::CAP.with_unit(unit::KHZ), hz / 1e3);
    }
    let ddr_hz = if simulation.stage == Stage::Load { 1068e6 } else { 2112e6 };
    for (name, class, governor, top_hz, hz, cap_hz) in [
        (
            "fdab0000.npu",
            "npu",
            "performance",
            NPU_TOP_HZ,
            simulation.npu_hz(),
            simulation.npu_hz(),
        ),
        ("fb000000.gpu", "gpu", "simple_ondemand", 1000e6, 300e6, 1000e6),
        ("dmc", "ddr", "dmc_ondemand", 2112e6, ddr_hz, 2112e6),
    ] {
        row.entity(entity::CLOCK, || clock(name, class, governor, top_hz));
        row.set(metric::FREQUENCY, hz).set(metric::CAP, cap_hz);
    }

    for (index, (name, cooler_c)) in (0..).zip(ZONES) {
        row.entity(entity::THERMAL, || {
            let mut attributes = attributes!(index = index, name = name);
            for (trip, (kind, millicelsius)) in TRIPS.into_iter().enumerate() {
                attributes.set(&format!("trip.{trip}.type"), kind);
                attributes.set(&format!("trip.{trip}.millicelsius"), millicelsius);
            }
            attributes
        });
        let celsius = simulation.celsius - cooler_c * (simulation.celsius - 40.0) / 46.0;
        let steps = (celsius * 1e3 / SENSOR_STEP_MILLICELSIUS + 0.15 * simulation.jitter).round();
        row.set(metric::TEMPERATURE, steps * SENSOR_STEP_MILLICELSIUS);
    }

    let big_state = if simulation.capped { 3.0 } else { 0.0 };
    let devices = [
        ("cpufreq-cpu0", 7, 0.0),
        ("cpufreq-cpu4", 10, big_state),
        ("cpufreq-cpu6", 10, big_state),
    ];
    for (index, (name, max_state, state)) in (0..).zip(devices) {
        row.entity(entity::COOLING, || {
            attributes!(index = index, name = name, max_state = max_state)
        });
        row.set(metric::STATE, state);
    }
}

fn clock(name: &str, class: &str, governor: &str, top_hz: f64) -> tachograph_schema::Attributes {
    attributes!(name = name, class = class, governor = governor, top_hz = top_hz as i64)
}

pub fn sample_system(row: &mut SampleRow, simulation: &Simulation) {
    let elapsed_s = simulation.elapsed_s();
    for (index, busy_s) in (0..).zip(simulation.core_busy_s) {
        let capacity = if index < 4 { 414 } else { 1024 };
        row.entity(entity::CPU, || {
            attributes!(index = index, name = &*format!("cpu{index}"), capacity = capacity)
        });
        let busy = (busy_s * 100.0).floor();
        row.set(metric::BUSY.with_unit(unit::TICKS), busy)
            .set(metric::IDLE.with_unit(unit::TICKS), elapsed_s * 100.0 - busy);
        row.set(metric::IOWAIT.with_unit(unit::TICKS), 0.0)
            .set(metric::STEAL.with_unit(unit::TICKS), 0.0);
    }

    let used_kib = 610_000.0 + resident_bytes(simulation) / 1024.0 + 400.0 * simulation.jitter;
    let cached_kib = 900_000.0 + simulation.model_bytes / 1024.0;
    let waited_s: f64 = simulation.threads.iter().map(|thread| thread.wait_s).sum();
    row.entity(entity::SYSTEM, || attributes!())
        .set(metric::TOTAL_MEMORY, TOTAL_KIB)
        .set(metric::AVAILABLE_MEMORY, TOTAL_KIB - used_kib)
        .set(metric::FREE_MEMORY, TOTAL_KIB - used_kib - cached_kib)
        .set(metric::CACHED_MEMORY, cached_kib)
        .set(metric::TOTAL_SWAP, 0.0)
        .set(metric::FREE_SWAP, 0.0)
        .set(metric::LOAD_AVERAGE, 20.0 + 100.0 * simulation.cpu_s() / (elapsed_s + 60.0))
        .set(metric::CPU_PRESSURE, waited_s * 0.5e6)
        .set(metric::MEMORY_PRESSURE, 0.0)
        .set(metric::IO_PRESSURE, simulation.model_bytes / 400.0)
        .set(metric::SWAP_IN, 0.0)
        .set(metric::SWAP_OUT, 0.0)
        .set(metric::OOM_KILLS, 0.0);

    row.entity(entity::RECORDER, || attributes!())
        .set(metric::CPU, elapsed_s * 3000.0)
        .set(metric::PEAK_RSS, 3072.0)
        .set(metric::MISSED_SAMPLES, 0.0);
}
