//! Converts everything that the reader yields to JSON, in the layout of `scripts/read_capture.py`.

use std::fmt::Debug;

use serde_json::{Value as Json, json};
use tachograph_schema::npu::{CallKind, NpuCall, NpuCalls};
use tachograph_schema::stacks::SegmentStacks;
use tachograph_schema::{
    Attributes, Change, Error, Item, Point, Reader, Reading, Series, SeriesKind, StoredSegment,
    Value,
};

pub fn dump(capture: &[u8]) -> Result<Vec<Json>, Error> {
    Reader::new(capture).map(|found| item(&found?)).collect()
}

pub fn item(item: &Item) -> Result<Json, Error> {
    match item {
        Item::Segment(stored) => segment(stored),
        Item::Damage(damage) => Ok(json!({"damage": [damage.bytes.start, damage.bytes.end]})),
        _ => unreachable!("an item that the tests do not know"),
    }
}

pub fn bytes(bytes: &[u8]) -> Json {
    str::from_utf8(bytes).map_or_else(|_| json!(bytes), |text| json!(text))
}

fn segment(stored: &StoredSegment) -> Result<Json, Error> {
    let segment = stored.decode()?;
    assert_eq!(stored.events()?, segment.events);
    let mut json = json!({
        "bytes": [stored.bytes().start, stored.bytes().end],
        "recording": stored.recording(),
        "sequence": [stored.sequence().start(), stored.sequence().end()],
        "sealed_us": stored.sealed_us(),
        "ends_recording": stored.ends_recording(),
        "start_us": segment.start_us,
        "metadata": attributes(&segment.metadata),
        "groups": Json::from_iter(segment.groups.iter().map(|group| json!({
            "name": group.name, "interval_us": group.interval_us,
            "previous_us": group.previous_us, "times_us": group.times_us,
        }))),
        "entities": Json::from_iter(segment.entities.iter().map(|entity| json!({
            "id": entity.id.0, "kind": entity.kind, "parent": entity.parent.map(|id| id.0),
            "born_us": entity.born_us, "ended_us": entity.ended_us,
            "attributes": attributes(&entity.attributes),
        }))),
        "series": Json::from_iter(segment.series.iter().map(series)),
        "events": Json::from_iter(segment.events.iter().map(|event| json!({
            "time_us": event.time_us, "kind": event.kind, "entity": event.entity.map(|id| id.0),
            "attributes": attributes(&event.attributes),
        }))),
        "skipped_records": segment.skipped_records,
    });
    if let Some(found) = stored.stacks()? {
        json["stacks"] = stacks(&found);
    }
    if let Some(found) = Some(stored.npu_calls()?).filter(|it| *it != NpuCalls::default()) {
        json["npu"] = npu_calls(&found);
    }
    Ok(json)
}

fn npu_calls(NpuCalls { calls, losses }: &NpuCalls) -> Json {
    let call = |&NpuCall { start_us, duration_us, pid, tid, kind, error, job }| {
        let mut call = json!({"start_us": start_us, "duration_us": duration_us, "pid": pid, "tid": tid,
            "kind": kind.name(), "error": error});
        if kind == CallKind::Submit {
            call["job"] = json!({"context": job.context, "requested_cores": job.requested_cores,
                "cores": job.cores, "nonblocking": job.is_nonblocking, "hardware_us": job.hardware_us});
        }
        call
    };
    json!({
        "calls": Json::from_iter(calls.iter().map(call)),
        "losses": Json::from_iter(losses.iter().map(|lost| json!([lost.time_us, lost.count]))),
    })
}

fn stacks(SegmentStacks { settings, block }: &SegmentStacks) -> Json {
    let word = |variant: &dyn Debug| format!("{variant:?}").to_lowercase();
    let hex = |id: &[u8]| String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    json!({
        "native_hz": settings.native_hz, "python_hz": settings.python_hz,
        "samples_kernel": settings.samples_kernel,
        "modules": Json::from_iter(block.modules.iter().map(|module| {
            json!([bytes(&module.path), hex(&module.build_id)])
        })),
        "functions": Json::from_iter(block.functions.iter().map(|name| bytes(name))),
        "frames": Json::from_iter(block.frames.iter().map(|frame| {
            json!([word(&frame.kind), frame.module, frame.function, frame.location])
        })),
        "stacks": Json::from_iter(block.stacks.iter().map(|it| json!([it.parent, it.frame]))),
        "samples": Json::from_iter(block.samples.iter().map(|sample| json!({
            "time_us": sample.time_us, "pid": sample.pid, "tid": sample.tid, "stack": sample.stack,
            "weight_us": sample.weight_us, "kind": word(&sample.kind), "state": word(&sample.state),
            "holds_gil": sample.holds_gil,
        }))),
        "thread_names": Json::from_iter(block.thread_names.iter().map(|thread| {
            json!([thread.pid, thread.tid, bytes(&thread.name)])
        })),
        "losses": Json::from_iter(block.losses.iter().map(|lost| {
            json!([lost.time_us, word(&lost.kind), lost.count])
        })),
    })
}

fn series(series: &Series) -> Json {
    let pair = |reading: Reading| [reading.time_us, reading.value];
    json!({
        "group": series.group, "entity": series.entity.0, "metric": series.metric,
        "unit": series.unit, "counter": series.kind == SeriesKind::Counter,
        "baseline": series.baseline.map(pair), "latest": series.latest.map(pair),
        "gap": series.gap.as_deref(), "points": Json::from_iter(series.points.iter().map(point)),
    })
}

pub fn point(Point { row, change }: &Point) -> Json {
    match change {
        Change::Value(value) => json!([row, "value", value]),
        Change::Reset(value) => json!([row, "reset", value]),
        Change::Gap(reason) => json!([row, "gap", **reason]),
    }
}

fn attributes(attributes: &Attributes) -> Json {
    let pairs = attributes.iter().map(|(name, value)| match value {
        Value::Int(number) => (name, json!(number)),
        Value::Bytes(text) => (name, bytes(text)),
    });
    pairs.collect()
}
