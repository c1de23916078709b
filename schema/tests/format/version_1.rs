//! A capture in format version 1, with a different value in each field. Neither the file nor
//! the values here may ever change.

use serde_json::{Value as Json, json};
use tachograph_schema::{Attributes, Writer};

use crate::dump::dump;

pub const CAPTURE: &[u8] = include_bytes!("../../../fixtures/captures/v1.tacho");

/// The calls that made the file: two segments, of two chunks each.
pub fn write_again() -> Vec<u8> {
    let none = Attributes::new;
    let metadata = none().with("host", "fixture").with("simulated", 1).with("page_bytes", 16_384);
    let mut writer = Writer::new(0x0123_4567_89ab_cdef, 5_000_000_001, metadata).unwrap();
    let mut out = Vec::new();
    let tasks = writer.group("tasks", Some(100_000));
    let board = writer.group("board", None);
    let process = writer.entity("process", None, None, none().with("pid", 250).with("name", "sh"));
    let zone = writer.entity("thermal", None, None, none().with("name", &b"so\xc3"[..]));
    let cpu = writer.counter(tasks, process, "cpu", "us");
    let temperature = writer.gauge(board, zone, "temperature", "millicelsius");
    writer.sample(tasks, 5_000_000_100);
    writer.set(cpu, 9000);
    writer.sample(board, 5_000_000_200);
    writer.set(temperature, -5500);
    writer.sample(tasks, 5_000_100_103);
    writer.sample(tasks, 5_000_200_101);
    writer.set(cpu, 9170);
    writer.seal(5_000_200_500, &mut out).unwrap();

    let thread =
        writer.entity("thread", Some(process), Some(5_000_250_000), none().with("tid", 251));
    let wait = writer.counter(tasks, thread, "wait", "ms");
    writer.update(process, none().with("name", "infer"));
    writer.event(5_000_260_000, "exec", Some(process), none().with("previous_name", "sh"));
    writer.sample(tasks, 5_000_300_107);
    writer.reset(cpu, 40);
    writer.set(wait, 13);
    writer.sample(board, 5_000_300_300);
    writer.gap(temperature, "no data");
    writer.seal(5_000_300_600, &mut out).unwrap();

    writer.end_segment();
    writer.sample(tasks, 5_000_400_109);
    writer.set(cpu, 95);
    writer.set(wait, 17);
    writer.end(thread, 5_000_410_000);
    writer.seal(5_000_410_700, &mut out).unwrap();

    writer.sample(board, 5_000_500_400);
    writer.set(temperature, i64::MAX);
    writer.sample(board, 5_000_600_450);
    writer.set(temperature, i64::MIN);
    writer.event(4_999_999_000, "mark", None, none().with("offset", -70_000));
    writer.finish(5_000_600_800, &mut out).unwrap();
    out
}

fn expected() -> Json {
    let metadata = json!({"host": "fixture", "simulated": 1, "page_bytes": 16384});
    let process = json!({"id": 1, "kind": "process", "parent": null, "born_us": null,
        "ended_us": null, "attributes": {"pid": 250, "name": "infer"}});
    let zone = json!({"id": 2, "kind": "thermal", "parent": null, "born_us": null,
        "ended_us": null, "attributes": {"name": [0x73, 0x6f, 0xc3]}});
    let thread = |ended_us: Option<i64>| {
        json!({"id": 3, "kind": "thread", "parent": 1, "born_us": 5_000_250_000_i64,
            "ended_us": ended_us, "attributes": {"tid": 251}})
    };
    let first = json!({
        "recording": 0x0123_4567_89ab_cdef_u64, "sequence": [0, 1], "sealed_us": 5_000_300_600_i64,
        "ends_recording": false, "start_us": 5_000_000_001_i64, "metadata": metadata,
        "groups": [
            {"name": "tasks", "interval_us": 100_000, "previous_us": null, "times_us":
                [5_000_000_100_i64, 5_000_100_103_i64, 5_000_200_101_i64, 5_000_300_107_i64]},
            {"name": "board", "interval_us": null, "previous_us": null,
                "times_us": [5_000_000_200_i64, 5_000_300_300_i64]},
        ],
        "entities": [process, zone, thread(None)],
        "series": [
            {"group": 0, "entity": 1, "metric": "cpu", "unit": "us", "counter": true,
                "baseline": null, "latest": null, "gap": "",
                "points": [[0, "value", 9000], [2, "value", 9170], [3, "reset", 40]]},
            {"group": 1, "entity": 2, "metric": "temperature", "unit": "millicelsius",
                "counter": false, "baseline": null, "latest": null, "gap": "",
                "points": [[0, "value", -5500], [1, "gap", "no data"]]},
            {"group": 0, "entity": 3, "metric": "wait", "unit": "ms", "counter": true,
                "baseline": [5_000_250_000_i64, 0], "latest": [5_000_250_000_i64, 0], "gap": "",
                "points": [[3, "value", 13]]},
        ],
        "events": [{"time_us": 5_000_260_000_i64, "kind": "exec", "entity": 1,
            "attributes": {"previous_name": "sh"}}],
        "skipped_records": 0,
    });
    let second = json!({
        "recording": 0x0123_4567_89ab_cdef_u64, "sequence": [2, 3], "sealed_us": 5_000_600_800_i64,
        "ends_recording": true, "start_us": 5_000_000_001_i64, "metadata": metadata,
        "groups": [
            {"name": "tasks", "interval_us": 100_000, "previous_us": 5_000_300_107_i64,
                "times_us": [5_000_400_109_i64]},
            {"name": "board", "interval_us": null, "previous_us": 5_000_300_300_i64,
                "times_us": [5_000_500_400_i64, 5_000_600_450_i64]},
        ],
        "entities": [process, zone, thread(Some(5_000_410_000))],
        "series": [
            // It had counted 170 when it was reset to 40.
            {"group": 0, "entity": 1, "metric": "cpu", "unit": "us", "counter": true,
                "baseline": [5_000_000_100_i64, -130], "latest": [5_000_300_107_i64, 40],
                "gap": null, "points": [[0, "value", 95]]},
            {"group": 1, "entity": 2, "metric": "temperature", "unit": "millicelsius",
                "counter": false, "baseline": null, "latest": [5_000_000_200_i64, -5500],
                "gap": "no data", "points": [[0, "value", i64::MAX], [1, "value", i64::MIN]]},
            {"group": 0, "entity": 3, "metric": "wait", "unit": "ms", "counter": true,
                "baseline": [5_000_250_000_i64, 0], "latest": [5_000_300_107_i64, 13],
                "gap": null, "points": [[0, "value", 17]]},
        ],
        "events": [{"time_us": 4_999_999_000_i64, "kind": "mark", "entity": null,
            "attributes": {"offset": -70_000}}],
        "skipped_records": 0,
    });
    json!([first, second])
}

/// The segments without their byte ranges, which depend on the release of zstd that wrote them.
fn segments(capture: &[u8]) -> Json {
    let mut segments = dump(capture).unwrap();
    for segment in &mut segments {
        segment.as_object_mut().unwrap().remove("bytes");
    }
    segments.into()
}

#[test]
fn the_stored_capture_gives_its_values() {
    assert_eq!(segments(CAPTURE), expected());
}

#[test]
fn the_same_calls_give_the_same_values_today() {
    assert_eq!(segments(&write_again()), expected());
}
