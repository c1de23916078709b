//! The memory that writing and reading use.

use std::collections::VecDeque;
use std::ops::Range;

use tachograph_schema::{Attributes, Item, Reader, Writer};

use crate::allocations;

const TICK_US: i64 = 100_000;

/// Ten ticks a second, sealed every two seconds, so that 600 ticks are a segment.
fn record(
    writer: &mut Writer,
    ticks: Range<i64>,
    out: &mut Vec<u8>,
    mut sample: impl FnMut(&mut Writer, i64),
) {
    for tick in ticks {
        sample(writer, tick);
        if tick % 20 == 19 {
            out.clear();
            writer.seal((tick + 1) * TICK_US, out).unwrap();
        }
    }
}

#[test]
fn steady_samples_seals_and_segments_allocate_nothing() {
    let mut writer = Writer::new(1, 0, Attributes::new().with("host", "board")).unwrap();
    let group = writer.group("tasks", Some(TICK_US));
    let series = Vec::from_iter((0..64).map(|tid| {
        let thread = writer.entity("thread", None, None, Attributes::new().with("tid", tid));
        (writer.counter(group, thread, "cpu", "us"), writer.counter(group, thread, "read", "bytes"))
    }));
    let sample = |writer: &mut Writer, tick: i64| {
        writer.sample(group, tick * TICK_US);
        for (index, &(cpu, read)) in series.iter().enumerate() {
            writer.set(cpu, if index < 4 { tick * 90_000 + tick * tick % 997 } else { 5 });
            writer.gap(read, "denied");
        }
    };
    let mut out = Vec::with_capacity(1 << 16);
    let ((), warming) = allocations::measure(|| record(&mut writer, 0..700, &mut out, sample));
    let ((), steady) = allocations::measure(|| record(&mut writer, 700..2500, &mut out, sample));
    assert!(warming.allocations > 0);
    assert_eq!(steady.allocations, 0);
}

#[test]
fn the_writers_memory_does_not_grow_with_ended_tasks() {
    let mut writer = Writer::new(1, 0, Attributes::new()).unwrap();
    let group = writer.group("tasks", Some(TICK_US));
    let mut alive = VecDeque::new();
    let mut sample = |writer: &mut Writer, tick: i64| {
        let now_us = tick * TICK_US;
        writer.sample(group, now_us);
        let task =
            writer.entity("process", None, Some(now_us), Attributes::new().with("pid", tick));
        let cpu = writer.counter(group, task, "cpu", "us");
        let rss = writer.gauge(group, task, "rss", "kib");
        writer.set(cpu, tick);
        writer.gap(rss, &format!("reason {tick}"));
        alive.push_back(task);
        if alive.len() > 50 {
            writer.end(alive.pop_front().unwrap(), now_us);
        }
    };
    let mut out = Vec::with_capacity(1 << 16);
    record(&mut writer, 0..1200, &mut out, &mut sample);
    let ((), usage) =
        allocations::measure(|| record(&mut writer, 1200..31_200, &mut out, &mut sample));
    assert!(usage.held_bytes < 30_000, "30,000 tasks left a byte each or more: {usage:?}");
}

#[test]
fn the_reader_holds_one_segment_however_long_the_capture() {
    let peak = |copies: usize| {
        let capture = crate::version_1::CAPTURE.repeat(copies);
        let segments =
            Reader::new(capture.as_slice()).filter(|item| matches!(item, Ok(Item::Segment(_))));
        let (count, usage) = allocations::measure(|| segments.count());
        assert_eq!(count, 2 * copies);
        usage.peak_bytes
    };
    let (short, long) = (peak(500), peak(5000));
    assert!(long < short + 4096, "{short} bytes, then {long}");
}
