//! When a recording ended, and how its command did.
//!
//! After its last sample the recorder may spend seconds storing a backlog of markers. That time
//! is no part of the run, and the segments that it fills come after the `exit` event.

use rayon::prelude::*;
use tachograph_schema::{Event, Segment};

use super::Micros;
use super::part::Part;

/// The recorder samples its own cost at every flush, so this group outlasts the run.
const RECORDER_GROUP: &str = "recorder";

/// The `exit` event of a launched command. `last` is the segment of the last part.
pub fn exit_event(parts: &[Part], last: &Segment) -> Option<Event> {
    let is_exit = |event: &Event| event.kind == "exit";
    if let Some(exit) = last.events.iter().find(|event| is_exit(event)) {
        return Some(exit.clone());
    }
    if last.metadata.bytes("mode") != Some(b"launch") {
        return None;
    }
    // A part that cannot be decoded is reported by the command that needs its samples.
    let exit_in = |part: &Part| part.events().ok()?.into_iter().find(is_exit);
    parts[..parts.len() - 1].par_iter().rev().find_map_first(exit_in)
}

/// When the run ended, on the recorder's clock. The last samples directly follow the exit of a
/// command, so they mark the end in every mode. A recording that was cut short, or is still going
/// on, ends with its last chunk.
pub fn end_us(last_part: &Part, last: &Segment, exit: Option<&Event>) -> i64 {
    if !last_part.ends_recording && exit.is_none() {
        return last_part.sealed_us;
    }
    let groups = last.groups.iter().filter(|group| group.name != RECORDER_GROUP);
    let sampled = groups.filter_map(|group| group.times_us.last().copied().or(group.previous_us));
    let end_us = sampled.chain(exit.map(|exit| exit.time_us)).max();
    end_us.map_or(last_part.sealed_us, |end_us| end_us.min(last_part.sealed_us))
}

/// Moves whatever a segment holds from after the end of the run to that end, so that a window
/// with the end in it has all of the recorder's cost, and any chunks that it dropped.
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
    // An anchor is true only at its own time.
    let events = segment.events.iter_mut().filter(|event| event.kind != "anchor");
    events.for_each(|event| clamp(&mut event.time_us));
}
