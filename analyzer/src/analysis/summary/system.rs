//! The machine around the process tree.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::figures::{core_load, tidy, whole};
use crate::analysis::names::{by_index, each};
use crate::load::{Entity, Recording, Track};

#[derive(Debug, Serialize)]
pub struct SystemSummary {
    pub mean_pct: Option<f64>,
    pub cores: Vec<MeanPercent>,
    pub total_bytes: Option<i64>,
    pub min_available_bytes: Option<i64>,
    pub peak_swap_bytes: Option<i64>,
    pub mean_load_average: Option<f64>,
    pub oom_kills: Option<i64>,
    pub pressure: PressureSummary,
    pub disks: IndexMap<String, DiskSummary>,
    pub networks: IndexMap<String, NetworkSummary>,
}

#[derive(Debug, Serialize)]
pub struct MeanPercent {
    pub mean_pct: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct PressureSummary {
    pub cpu: MeanPercent,
    pub memory: MeanPercent,
    pub io: MeanPercent,
}

#[derive(Debug, Serialize)]
pub struct DiskSummary {
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct NetworkSummary {
    pub received_bytes: Option<i64>,
    pub sent_bytes: Option<i64>,
}

impl SystemSummary {
    pub fn new(recording: &Recording) -> Self {
        let system = recording.entity(entity::SYSTEM);
        let stats = |metric| system?.stats(metric);
        let stalled = |metric| MeanPercent {
            mean_pct: stats(metric).filter(|s| s.covered > 0).map(|s| tidy(100.0 * s.mean())),
        };
        let load = |cpu: Option<&Entity>| core_load(cpu?, Track::stats).map(tidy);
        let loads: Vec<Option<f64>> =
            by_index(recording, entity::CPU).into_iter().map(load).collect();
        let known = loads.iter().flatten().count();
        let total = |device: &Entity, metric| device.total(metric).map(whole);
        SystemSummary {
            mean_pct: (known > 0).then(|| tidy(loads.iter().flatten().sum::<f64>() / known as f64)),
            cores: loads.into_iter().map(|mean_pct| MeanPercent { mean_pct }).collect(),
            total_bytes: stats(metric::TOTAL_MEMORY).map(|total| whole(total.max)),
            min_available_bytes: stats(metric::AVAILABLE_MEMORY)
                .map(|available| whole(available.min)),
            peak_swap_bytes: recording.peak_system_swap.map(whole),
            mean_load_average: stats(metric::LOAD_AVERAGE).map(|load| tidy(load.mean())),
            oom_kills: stats(metric::OOM_KILLS).map(|kills| whole(kills.integral)),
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

/// A limit is unknown where there is none.
#[derive(Debug, Serialize)]
pub struct CgroupSummary {
    pub name: String,
    pub cpu_s: Option<f64>,
    pub cpu_limit_pct: Option<f64>,
    pub throttled_s: Option<f64>,
    pub periods: Option<i64>,
    pub throttled_periods: Option<i64>,
    pub peak_memory_bytes: Option<i64>,
    pub memory_limit_bytes: Option<i64>,
    pub oom_kills: Option<i64>,
}

impl CgroupSummary {
    pub fn new(cgroup: &Entity) -> Self {
        CgroupSummary {
            name: cgroup.name(),
            cpu_s: cgroup.total(metric::CPU).map(tidy),
            cpu_limit_pct: cgroup.last(metric::CPU_LIMIT),
            throttled_s: cgroup.total(metric::THROTTLED).map(tidy),
            periods: cgroup.total(metric::PERIODS).map(whole),
            throttled_periods: cgroup.total(metric::THROTTLED_PERIODS).map(whole),
            peak_memory_bytes: cgroup.stats(metric::MEMORY).map(|memory| whole(memory.max)),
            memory_limit_bytes: cgroup.last(metric::MEMORY_LIMIT).map(whole),
            oom_kills: cgroup.total(metric::OOM_KILLS).map(whole),
        }
    }
}
