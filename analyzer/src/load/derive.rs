//! Tracks that combine several series. They are made slice by slice, since thinning loses
//! which peaks came together.

use super::{Recording, Track, Unit, Window, classes};

pub fn tracks(slice: &Recording) -> Vec<Track> {
    [npu_idle(slice)].into_iter().chain(classes::tracks(slice)).collect()
}

/// The most swap that the system had in use. What is free is set against the total of its own
/// time, since swap can be added and taken away.
pub fn peak_swap(slice: &Recording, window: &Window) -> Option<f64> {
    let system = slice.the("system")?;
    let tracks = [system.track("total_swap")?, system.track("free_swap")?];
    let used = |bytes: &[Option<f64>]| Some((bytes[0]? - bytes[1]?).max(0.0));
    Some(Track::combine("used_swap", Unit::Bytes, &tracks, used).within(window)?.max)
}

/// 1 while every NPU core is idle, and 0 while any is known to work.
fn npu_idle(slice: &Recording) -> Track {
    let loads: Vec<&Track> = slice.all("npu_core").filter_map(|core| core.track("load")).collect();
    Track::combine("npu_idle", Unit::Count, &loads, |loads| {
        if loads.iter().flatten().any(|&load| load > 0.0) {
            Some(0.0)
        } else {
            loads.iter().all(Option::is_some).then_some(1.0)
        }
    })
}
