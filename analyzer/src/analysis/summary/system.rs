//! The summary of the whole system, and of the target's cgroup.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::derived::{core_load, round_decimals, round_to_int};
use crate::analysis::names::{by_index, each};
use crate::load::{Entity, Recording, Track};

/// The whole machine's CPU, memory, pressure, disks and networks.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SystemSummary {
    /// The mean utilization of all cores.
    pub mean_pct: Option<f64>,
    /// The utilization of each core. Core N is at index N.
    pub cores: Vec<MeanPercent>,
    pub total_bytes: Option<i64>,
    pub min_available_bytes: Option<i64>,
    /// The most swap that was in use at one time.
    pub peak_swap_bytes: Option<i64>,
    /// The mean of the one-minute load average.
    pub mean_load_average: Option<f64>,
    pub oom_kills: Option<i64>,
    pub pressure: PressureSummary,
    /// The traffic of each block device.
    pub disks: IndexMap<String, DiskSummary>,
    /// The traffic of each network interface.
    pub networks: IndexMap<String, NetworkSummary>,
}

/// A percentage, averaged over time.
#[derive(Debug, Serialize, JsonSchema)]
pub struct MeanPercent {
    pub mean_pct: Option<f64>,
}

/// The kernel's pressure stall information (PSI).
#[derive(Debug, Serialize, JsonSchema)]
pub struct PressureSummary {
    /// The share of time in which some task stalled for a core.
    pub cpu: MeanPercent,
    /// The same for memory.
    pub memory: MeanPercent,
    /// The same for I/O.
    pub io: MeanPercent,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct DiskSummary {
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NetworkSummary {
    pub received_bytes: Option<i64>,
    pub sent_bytes: Option<i64>,
}

impl SystemSummary {
    pub fn new(recording: &Recording) -> Self {
        let system = recording.entity(entity::SYSTEM);
        let stats = |metric| system?.stats(metric);
        let stalled = |metric| MeanPercent {
            mean_pct: stats(metric)
                .filter(|stall| stall.covered > 0)
                .map(|stall| round_decimals(100.0 * stall.mean())),
        };
        let load = |cpu: Option<&Entity>| core_load(cpu?, Track::stats).map(round_decimals);
        let loads: Vec<Option<f64>> =
            by_index(recording, entity::CPU).into_iter().map(load).collect();
        let known = loads.iter().flatten().count();
        let total = |device: &Entity, metric| device.total(metric).map(round_to_int);
        SystemSummary {
            mean_pct: (known > 0)
                .then(|| round_decimals(loads.iter().flatten().sum::<f64>() / known as f64)),
            cores: loads.into_iter().map(|mean_pct| MeanPercent { mean_pct }).collect(),
            total_bytes: stats(metric::TOTAL_MEMORY).map(|total| round_to_int(total.max)),
            min_available_bytes: stats(metric::AVAILABLE_MEMORY)
                .map(|available| round_to_int(available.min)),
            peak_swap_bytes: recording.peak_system_swap.map(round_to_int),
            mean_load_average: stats(metric::LOAD_AVERAGE).map(|load| round_decimals(load.mean())),
            oom_kills: stats(metric::OOM_KILLS).map(|kills| round_to_int(kills.integral)),
            pressure: PressureSummary {
                cpu: stalled(metric::CPU_PRESSURE),
                memory: stalled(metric::MEMORY_PRESSURE),
                io: stalled(metric::IO_PRESSURE),
            },
            disks: each(recording, entity::DISK, |disk| DiskSummary {
                read_bytes: total(disk, metric::DISK_READ),
                write_bytes: total(disk, metric::DISK_WRITE),
            }),
            networks: each(recording, entity::NETWORK, |network| NetworkSummary {
                received_bytes: total(network, metric::RECEIVED),
                sent_bytes: total(network, metric::SENT),
            }),
        }
    }
}

/// The cgroup's own accounting, in which memory includes the page cache. `cgroup` is null without
/// `--cgroup`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CgroupSummary {
    pub name: String,
    pub cpu_s: Option<f64>,
    /// The CPU quota. Null if there is none.
    pub cpu_limit_pct: Option<f64>,
    /// The time for which the CPU quota throttled the cgroup.
    pub throttled_s: Option<f64>,
    /// The number of quota periods.
    pub periods: Option<i64>,
    /// The number of periods in which it was throttled.
    pub throttled_periods: Option<i64>,
    pub peak_memory_bytes: Option<i64>,
    /// The memory limit. Null if there is none.
    pub memory_limit_bytes: Option<i64>,
    pub oom_kills: Option<i64>,
}

impl CgroupSummary {
    pub fn new(cgroup: &Entity) -> Self {
        CgroupSummary {
            name: cgroup.name(),
            cpu_s: cgroup.total(metric::CPU).map(round_decimals),
            cpu_limit_pct: cgroup.last(metric::CPU_LIMIT),
            throttled_s: cgroup.total(metric::THROTTLED).map(round_decimals),
            periods: cgroup.total(metric::PERIODS).map(round_to_int),
            throttled_periods: cgroup.total(metric::THROTTLED_PERIODS).map(round_to_int),
            peak_memory_bytes: cgroup.stats(metric::MEMORY).map(|memory| round_to_int(memory.max)),
            memory_limit_bytes: cgroup.last(metric::MEMORY_LIMIT).map(round_to_int),
            oom_kills: cgroup.total(metric::OOM_KILLS).map(round_to_int),
        }
    }
}
