//! Finds when a run ended, and how its command exited.
//!
//! After its last sample, the recorder may spend seconds storing a backlog of markers. That time is
//! not part of the run, and the segments that it fills come after the `exit` event.

use rayon::prelude::*;
use tachograph_schema::{Event, Segment};

use super::file::SegmentRef;
use crate::load::anchors::is_anchor;
use crate::load::window::Micros;

/// The recorder samples its own cost at every flush, so this group outlasts the run.
const RECORDER_GROUP: &str = "recorder";

/// The `exit` event of a launched command. `last` is the last of the `segments`, decoded.
pub fn exit_event(segments: &[SegmentRef], last: &Segment) -> Option<Event> {
    if let Some(exit) = last.events.iter().find(|event| event.kind == "exit") {
        return Some(exit.clone());
    }
    if last.metadata.bytes("mode") != Some(b"launch") {
        return None;
    }
    segments[..segments.len() - 1].par_iter().rev().find_map_first(SegmentRef::exit_event)
}

/// When the run ended, on the recorder's clock. The last samples directly follow the exit of a
/// command, so they mark the end in every mode. A recording that was cut short, or is still in
/// progress, ends with its last chunk.
pub fn end_us(last_ref: &SegmentRef, last: &Segment, exit: Option<&Event>) -> i64 {
    if !last_ref.ends_recording && exit.is_none() {
        return last_ref.sealed_us;
    }
    let groups = last.groups.iter().filter(|group| group.name != RECORDER_GROUP);
    let sampled = groups.filter_map(|group| group.times_us.last().copied().or(group.previous_us));
    let end_us = sampled.chain(exit.map(|exit| exit.time_us)).max();
    end_us.map_or(last_ref.sealed_us, |end_us| end_us.min(last_ref.sealed_us))
}

/// Moves every time in a segment that is after the end of the run to that end. A window that
/// includes the end then has all of the recorder's cost, and any chunks that it dropped.
pub fn clamp(segment: &mut Segment, end: Micros) {
    let end_us = segment.start_us + end;
    let clamp = |time_us: &mut i64| *time_us = end_us.min(*time_us);
    for group in &mut segment.groups {
        group.times_us.iter_mut().chain(&mut group.previous_us).for_each(clamp);
    }
    for entity in &mut segment.entities {
        entity.born_us.iter_mut().chain(&mut entity.ended_us).for_each(clamp);
    }
    for series in &mut segment.series {
        let readings = series.baseline.iter_mut().chain(&mut series.latest);
        readings.for_each(|reading| clamp(&mut reading.time_us));
    }
    // An anchor is valid only at its own time.
    let events = segment.events.iter_mut().filter(|event| !is_anchor(event));
    events.for_each(|event| clamp(&mut event.time_us));
}
