//! When a rule's silence means nothing, because it had too little to judge by.

use std::collections::HashMap;

use super::evidence::Steps;
use super::wording::duration;
use super::{Kind, memory_growth, throttled};
use crate::analysis::zones::{Zone, zones};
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
    let read = |kind, metric| recording.all(kind).any(|it| it.stats(metric).is_some());
    let has_processes = recording.the("process").is_some();
    let has_capacities = || recording.all("cpu").any(|it| it.attributes.int("capacity").is_some());
    let has_memory = || {
        recording.the("tree").and_then(|tree| tree.stats("rss")).is_some_and(|rss| rss.max > 0.0)
    };
    Some(match kind {
        Kind::Killed | Kind::CpuBound | Kind::LittleCore if !has_processes => "processes",
        Kind::Throttled if !zones(recording).iter().any(Zone::measures_heat) => "temperatures",
        Kind::Throttled if !read("clock", "cap") && !read("cooling", "state") => {
            "caps of clocks or cooling devices"
        }
        Kind::ClockLow if !read("clock", "frequency") => "clocks",
        Kind::CpuStarved if !read("tree", "wait") => "figure for waiting",
        Kind::Paging if !read("tree", "major_faults") && !read("system", "swap_in") => {
            "counts of major faults or swapping"
        }
        Kind::CpuBound | Kind::NpuOneCore if !read("npu_core", "load") => "NPU load",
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
            let rss = recording.the("tree")?.track("rss")?;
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
