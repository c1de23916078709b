//! A capture with stacks in format version 1. Neither the file nor the values here may ever change.

use serde_json::{Value as Json, json};
use tachograph_schema::stacks::{
    Frame, FrameKind, LostSamples, SampleKind, StackBlockBuilder, StackSample, StackSettings,
    ThreadState,
};
use tachograph_schema::{Attributes, Writer};

use crate::dump::dump;
use crate::raw;

pub const CAPTURE: &[u8] = include_bytes!("../../../../fixtures/captures/v1-stacks.tacho");

const NATIVE: StackSample = StackSample {
    time_us: 0,
    pid: 250,
    tid: 250,
    stack: 0,
    weight_us: 10_101,
    kind: SampleKind::Native,
    state: ThreadState::Running,
    holds_gil: false,
};
const PYTHON: StackSample = StackSample { kind: SampleKind::Python, weight_us: 40_000, ..NATIVE };

fn native_frame(builder: &mut StackBlockBuilder, name: &[u8], location: u64) -> u32 {
    let (module, function) = (builder.module(b"/bin/infer", b"\xb1\x0d"), builder.function(name));
    builder.frame(Frame { kind: FrameKind::Native, module, function, location })
}

/// The calls that made the file: a segment of two chunks, and a segment of one.
fn write_again(with_stacks: bool) -> Vec<u8> {
    let none = Attributes::new;
    let metadata = none().with("host", "fixture").with("simulated", 1);
    let mut writer = Writer::new(0xfedc_ba98_7654_3210, 7_000_000, metadata).unwrap();
    let (mut out, mut builder) = (Vec::new(), StackBlockBuilder::default());
    let tasks = writer.group("tasks", Some(100_000));
    let process =
        writer.entity("process", None, None, none().with("pid", 250).with("name", "infer"));
    let cpu = writer.counter(tasks, process, "cpu", "us");
    let mut flush = |writer: &mut Writer, builder: &mut StackBlockBuilder, now_us, is_last| {
        // The writer ignores stacks until it has been given settings.
        writer.stacks(&builder.take());
        writer.sample(tasks, now_us);
        writer.set(cpu, now_us / 2);
        if is_last { writer.finish(now_us, &mut out) } else { writer.seal(now_us, &mut out) }
            .unwrap();
    };
    let settings = StackSettings { native_hz: 99, python_hz: 25, samples_kernel: true };

    if with_stacks {
        writer.stack_settings(settings);
    }
    let main = native_frame(&mut builder, b"main", 0x1234);
    let decode = native_frame(&mut builder, b"_Z6decodev", 0x1100);
    let kernel = builder.special_frame(FrameKind::Kernel);
    let stack = builder.stack(&[decode, main], true);
    builder.sample(StackSample { time_us: 7_010_000, stack, ..NATIVE });
    let stack = builder.stack(&[kernel, decode, main], true);
    builder.sample(StackSample { time_us: 7_005_000, tid: 251, stack, ..NATIVE });
    flush(&mut writer, &mut builder, 7_100_000, false);

    let main = native_frame(&mut builder, b"main", 0x1234);
    let unnamed = native_frame(&mut builder, b"", u64::MAX - 1);
    let unknown = builder.special_frame(FrameKind::Unknown);
    let stack = builder.stack(&[unnamed, main], true);
    builder.sample(StackSample { time_us: 7_110_000, stack, ..NATIVE });
    let stack = builder.stack(&[unknown], false);
    builder.sample(StackSample { time_us: 7_120_000, stack, ..NATIVE });
    builder.lost(LostSamples { time_us: 7_130_000, kind: SampleKind::Native, count: 300 });
    flush(&mut writer, &mut builder, 7_200_000, false);

    writer.end_segment();
    if with_stacks {
        writer.stack_settings(StackSettings { native_hz: 0, samples_kernel: false, ..settings });
    }
    let (module, function) = (builder.module(b"caf\xe9.py", b""), builder.function(b"Model.run"));
    let run = builder.frame(Frame { kind: FrameKind::Python, module, function, location: 42 });
    let python = StackSample { stack: builder.stack(&[run], true), ..PYTHON };
    builder.sample(StackSample { time_us: 7_210_000, holds_gil: true, ..python });
    builder.sample(StackSample { time_us: 7_250_000, state: ThreadState::Runnable, ..python });
    let blocked = StackSample { state: ThreadState::Blocked, weight_us: 80_000, ..python };
    builder.sample(StackSample { time_us: 7_290_000, tid: -2, ..blocked });
    builder.thread_name(250, -2, b"loader");
    builder.lost(LostSamples { time_us: 7_295_000, kind: SampleKind::Python, count: 1 });
    flush(&mut writer, &mut builder, 7_300_000, true);
    out
}

fn expected() -> Json {
    let native = |time_us: i64, tid: i32, stack: u32| {
        json!({"time_us": time_us, "pid": 250, "tid": tid, "stack": stack, "weight_us": 10_101,
            "kind": "native", "state": "running", "holds_gil": false})
    };
    let python = |time_us: i64, tid: i32, weight_us: u32, state: &str, holds_gil: bool| {
        json!({"time_us": time_us, "pid": 250, "tid": tid, "stack": 0, "weight_us": weight_us,
            "kind": "python", "state": state, "holds_gil": holds_gil})
    };
    let first = json!({
        "native_hz": 99, "python_hz": 25, "samples_kernel": true,
        "modules": [["/bin/infer", "b10d"], ["", ""]],
        "functions": ["main", "_Z6decodev", ""],
        "frames": [
            ["native", 0, 0, 0x1234], ["native", 0, 1, 0x1100], ["kernel", 1, 2, 0],
            ["native", 0, 2, u64::MAX - 1], ["unknown", 1, 2, 0], ["truncated", 1, 2, 0],
        ],
        "stacks": [[null, 0], [0, 1], [1, 2], [0, 3], [null, 5], [4, 4]],
        "samples": [
            native(7_010_000, 250, 1), native(7_005_000, 251, 2),
            native(7_110_000, 250, 3), native(7_120_000, 250, 5),
        ],
        "thread_names": [],
        "losses": [[7_130_000, "native", 300]],
    });
    let second = json!({
        "native_hz": 0, "python_hz": 25, "samples_kernel": false,
        "modules": [[[0x63, 0x61, 0x66, 0xe9, 0x2e, 0x70, 0x79], ""]],
        "functions": ["Model.run"],
        "frames": [["python", 0, 0, 42]],
        "stacks": [[null, 0]],
        "samples": [
            python(7_210_000, 250, 40_000, "running", true),
            python(7_250_000, 250, 40_000, "runnable", false),
            python(7_290_000, -2, 80_000, "blocked", false),
        ],
        "thread_names": [[250, -2, "loader"]],
        "losses": [[7_295_000, "python", 1]],
    });
    json!([first, second])
}

fn stacks(capture: &[u8]) -> Json {
    dump(capture).unwrap().iter().map(|segment| segment["stacks"].clone()).collect()
}

#[test]
fn the_stored_capture_gives_its_values() {
    assert_eq!(stacks(CAPTURE), expected());
}

#[test]
fn the_same_calls_give_the_same_values_today() {
    assert_eq!(stacks(&write_again(true)), expected());
}

#[test]
fn a_reader_may_skip_stacks_and_loses_nothing_else() {
    let (with, without) = (write_again(true), write_again(false));
    let (stack_tags, other_tags): (Vec<u8>, Vec<u8>) =
        raw::tags_of(&with).into_iter().partition(|tag| tag % 2 == 0);
    assert_eq!(stack_tags, [16, 18, 18, 16, 16, 18]);
    assert_eq!(other_tags, raw::tags_of(&without));

    let all_but_stacks = |capture: &[u8]| {
        let mut segments = dump(capture).unwrap();
        for segment in &mut segments {
            segment.as_object_mut().unwrap().retain(|key, _| key != "bytes" && key != "stacks");
        }
        segments
    };
    assert_eq!(all_but_stacks(&with), all_but_stacks(&without));
    assert_eq!(stacks(&without), json!([null, null]));
}
