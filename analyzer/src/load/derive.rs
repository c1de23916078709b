//! Tracks that combine several series. They are made slice by slice, since thinning loses
//! which peaks came together.

use tachograph_schema::catalogue::{entity, metric};

use super::{DerivedMetric, Measurements, Track, Unit, Window, classes};

pub fn tracks(slice: &Measurements) -> Vec<Track> {
    [npu_idle(slice)].into_iter().chain(classes::tracks(slice)).collect()
}

/// The most swap that the system had in use. What is free is set against the total of its own
/// time, since swap can be added and taken away.
pub fn peak_swap(slice: &Measurements, window: &Window) -> Option<f64> {
    let system = slice.entity(entity::SYSTEM)?;
    let tracks = [system.track(metric::TOTAL_SWAP)?, system.track(metric::FREE_SWAP)?];
    let used = |bytes: &[Option<f64>]| Some((bytes[0]? - bytes[1]?).max(0.0));
    Some(Track::combine("used_swap", Unit::Bytes, &tracks, used).within(window)?.max)
}

/// 1 while every NPU core is idle, and 0 while any is known to work.
fn npu_idle(slice: &Measurements) -> Track {
    let loads: Vec<&Track> =
        slice.entities_of(entity::NPU_CORE).filter_map(|core| core.track(metric::LOAD)).collect();
    Track::combine(&DerivedMetric::NpuIdle.name(), Unit::Count, &loads, |loads| {
        if loads.iter().flatten().any(|&load| load > 0.0) {
            Some(0.0)
        } else {
            loads.iter().all(Option::is_some).then_some(1.0)
        }
    })
}
