//! When a rule's silence means nothing, because it had too little to judge by.

use std::collections::HashMap;

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::Steps;
use super::wording::duration;
use super::{Kind, memory_growth, throttled};
use crate::analysis::zones::{ThermalZone, zones};
use crate::load::{Micros, Recording};

/// For each kind that could not have been found, why not, in words that follow the run's name.
pub fn blind_spots(recording: &Recording) -> HashMap<Kind, String> {
    let why = |kind| match lacking(kind, recording) {
        Some(what) => Some(format!("has no {what}")),
        None => too_short(kind, recording)
            .map(|least| format!("has less than the {} that it takes to tell", duration(least))),
    };
    Kind::ALL.into_iter().filter_map(|kind| Some((kind, why(kind)?))).collect()
}

fn lacking(kind: Kind, recording: &Recording) -> Option<&'static str> {
    let read = |kind, metric| recording.entities_of(kind).any(|it| it.stats(metric).is_some());
    let has_processes = recording.entity(entity::PROCESS).is_some();
    let has_capacities =
        || recording.entities_of(entity::CPU).any(|it| it.attributes.int("capacity").is_some());
    let has_memory = || {
        recording
            .entity(entity::TREE)
            .and_then(|tree| tree.stats(metric::RSS))
            .is_some_and(|rss| rss.max > 0.0)
    };
    Some(match kind {
        Kind::Killed | Kind::CpuBound | Kind::LittleCore if !has_processes => "processes",
        Kind::Throttled if !zones(recording).iter().any(ThermalZone::measures_heat) => {
            "temperatures"
        }
        Kind::Throttled
            if !read(entity::CLOCK, metric::CAP) && !read(entity::COOLING, metric::STATE) =>
        {
            "caps of clocks or cooling devices"
        }
        Kind::ClockLow if !read(entity::CLOCK, metric::FREQUENCY) => "clocks",
        Kind::CpuStarved if !read(entity::TREE, metric::WAIT) => "figure for waiting",
        Kind::Paging
            if !read(entity::TREE, metric::MAJOR_FAULTS)
                && !read(entity::SYSTEM, metric::SWAP_IN) =>
        {
            "counts of major faults or swapping"
        }
        Kind::CpuBound | Kind::NpuOneCore if !read(entity::NPU_CORE, metric::LOAD) => "NPU load",
        Kind::LittleCore if !has_capacities() => "capacities of cores",
        Kind::MemoryGrowth if !has_memory() => "readings of the target's memory",
        _ => return None,
    })
}

/// The least time that a rule needs, if it had less.
fn too_short(kind: Kind, recording: &Recording) -> Option<Micros> {
    let (had, least) = match kind {
        Kind::Killed | Kind::DataLoss => return None,
        Kind::Throttled => (recording.window.length(), throttled::BRIEFEST),
        Kind::MemoryGrowth => {
            let rss = recording.entity(entity::TREE)?.track(metric::RSS)?;
            (rss.span()?.length(), memory_growth::BRIEFEST)
        }
        Kind::ClockLow
        | Kind::CpuStarved
        | Kind::Paging
        | Kind::CpuBound
        | Kind::LittleCore
        | Kind::NpuOneCore => (recording.window.length(), Steps::BRIEFEST),
    };
    (had < least).then_some(least)
}
