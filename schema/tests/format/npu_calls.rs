//! Tests of the record that holds NPU calls.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tachograph_schema::npu::{
    CallKind, JobDetails, LostCalls, MAX_SEGMENT_CALLS, NpuCall, NpuCalls,
};
use tachograph_schema::{Attributes, Error, Item, Reader, Writer};

use crate::raw::{self, OPENING, chunk, optional, uint};

/// The calls of `example()` in format version 1. Neither may ever change.
pub const CAPTURE: &[u8] = include_bytes!("../../../fixtures/captures/v1-npu-jobs.tacho");

/// The example in `docs/reference/format.md`.
const EXAMPLE: [(&str, &[u8]); 10] = [
    ("tasks", &[0x0e, 0x0e]),
    ("flags", &[0x40, 0x04, 0x10]),
    ("threads", &[0, 0, 0]),
    ("starts", &[0x64, 0x09, 0x6e]),
    ("durations", &[0x1e, 0x28, 0x3c]),
    ("errors", &[0xdc, 0x01]),
    ("contexts", &[1, 1]),
    ("cores", &[0, 1, 2, 2]),
    ("queued", &[0x0a]),
    ("losses", &[0xf0, 0x01, 3]),
];

fn example() -> NpuCalls {
    let call = |start_us, duration_us| NpuCall {
        start_us,
        duration_us,
        pid: 7,
        tid: 7,
        ..NpuCall::default()
    };
    let job = |requested_cores, cores| JobDetails {
        context: 1,
        requested_cores,
        cores,
        ..JobDetails::default()
    };
    NpuCalls {
        calls: vec![
            NpuCall { job: JobDetails { hardware_us: Some(25), ..job(0, 1) }, ..call(50, 30) },
            NpuCall { kind: CallKind::Run, ..call(45, 40) },
            NpuCall { error: 110, job: job(2, 2), ..call(100, 60) },
        ],
        losses: vec![LostCalls { time_us: 120, count: 3 }],
    }
}

fn example_with(replaced: &[(&str, &[u8])]) -> Vec<u8> {
    let columns = EXAMPLE.map(|(name, column)| {
        let column = replaced.iter().find(|it| it.0 == name).map_or(column, |it| it.1);
        [&uint(column.len()), column].concat()
    });
    chunk(&[OPENING, &optional(10, &columns.concat())].concat())
}

/// Joins the calls of all segments. The other records must decode whatever happens to these.
fn read(capture: &[u8]) -> Result<NpuCalls, Error> {
    let mut all = NpuCalls::default();
    for item in Reader::new(capture) {
        let Item::Segment(stored) = item? else { panic!("the capture is damaged") };
        assert_eq!(stored.decode().unwrap().skipped_records, 0);
        let NpuCalls { calls, losses } = stored.npu_calls()?;
        all.calls.extend(calls);
        all.losses.extend(losses);
    }
    Ok(all)
}

/// Seals a chunk after every `per_chunk` calls, and ends a segment after every third chunk.
pub fn write(calls: &NpuCalls, per_chunk: usize) -> Vec<u8> {
    let metadata = Attributes::new().with("npu_jobs", 1).with("simulated", 1);
    let (mut writer, mut out) = (Writer::new(10, 0, metadata).unwrap(), Vec::new());
    for (number, chunk) in calls.calls.chunks(per_chunk).enumerate() {
        chunk.iter().for_each(|call| writer.npu_call(call));
        writer.seal(200, &mut out).unwrap();
        if number % 3 == 2 {
            writer.end_segment();
        }
    }
    calls.losses.iter().for_each(|&lost| writer.lost_npu_calls(lost));
    writer.finish(200, &mut out).unwrap();
    out
}

/// Any calls, from more threads than a record lists.
pub fn any_calls() -> impl Strategy<Value = NpuCalls> {
    let time = || -(1_i64 << 56)..1 << 56;
    let job = any::<(u32, Option<u32>, u8, u8, bool)>().prop_map(
        |(context, hardware_us, requested_cores, cores, is_nonblocking)| JobDetails {
            context,
            hardware_us,
            requested_cores,
            cores,
            is_nonblocking,
        },
    );
    let error = prop_oneof![Just(0), any::<i32>()];
    let call = (time(), any::<u32>(), -1..2, 0..50, select(&CallKind::ALL), error, job).prop_map(
        |(start_us, duration_us, pid, tid, kind, error, job)| {
            let job = if kind == CallKind::Submit { job } else { JobDetails::default() };
            NpuCall { start_us, duration_us, pid, tid, kind, error, job }
        },
    );
    let lost = (time(), any::<u32>()).prop_map(|(time_us, count)| LostCalls { time_us, count });
    (vec(call, 0..400), vec(lost, 0..3)).prop_map(|(calls, losses)| NpuCalls { calls, losses })
}

#[test]
fn the_documented_example_and_the_stored_capture_give_their_values() {
    assert_eq!(read(&example_with(&[])).unwrap(), example());
    assert_eq!(read(CAPTURE).unwrap(), example());
}

#[test]
fn the_record_is_optional() {
    assert_eq!(raw::tags_of(&write(&example(), 2)), [3, 20, 20, 20]);
}

#[test]
fn a_call_of_a_later_kind_is_skipped() {
    let calls = read(&example_with(&[("flags", &[0x40, 0x8f, 0x10])])).unwrap().calls;
    assert_eq!(calls, [example().calls[0], example().calls[2]]);
}

#[test]
fn malformed_columns_are_refused() {
    let too_many = vec![4; MAX_SEGMENT_CALLS + 1];
    for (column, bytes, expected) in [
        ("threads", &[0, 2, 0][..], "not declared"),
        ("starts", &[&[0xff; 8][..], &[0x7f, 0, 0]].concat(), "time is out of range"),
        ("durations", &[0xff, 0xff, 0xff, 0xff, 0x7f, 0, 0], "out of range"),
        ("queued", &[0x3e], "out of range"),
        ("cores", &[0, 1, 2], "cut short"),
        ("contexts", &[1, 1, 1], "left over"),
        ("flags", &too_many, "segment"),
    ] {
        let message = read(&example_with(&[(column, bytes)])).unwrap_err().to_string();
        assert!(message.contains(expected), "{column}: {message}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn any_calls_are_read_back(calls in any_calls(), per_chunk in 1..300_usize) {
        prop_assert_eq!(read(&write(&calls, per_chunk)).unwrap(), calls);
    }
}
