//! Tracks that combine several series. They are made slice by slice, since thinning loses
//! which peaks came together.

use super::{Recording, Track, Unit, classes};

pub fn tracks(slice: &Recording) -> Vec<Track> {
    [npu_idle(slice)].into_iter().chain(classes::tracks(slice)).collect()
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
