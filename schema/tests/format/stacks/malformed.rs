//! Stack records that are built byte by byte, most of which no writer would produce.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;
use tachograph_schema::{Error, Item, Reader};

use super::read_stacks;
use super::round_trip::without_tables;
use super::stored::CAPTURE;
use crate::allocations;
use crate::dump::dump;
use crate::raw::{self, OPENING, chunk, leb128, optional, uint};

const SETTINGS: &[u8] = &[16, 3, 99, 25, 1];

/// The example in `docs/reference/format.md`.
const EXAMPLE: [(&str, &[u8]); 16] = [
    ("modules", b"\x01a\x00"),
    ("functions", b"\x04main\x01f"),
    ("frame kinds", &[0, 0]),
    ("frame modules", &[0, 0]),
    ("frame functions", &[0, 2]),
    ("frame locations", &[0x50, 0x0f]),
    ("stack parents", &[0, 1]),
    ("stack frames", &[0, 2]),
    ("sample flags", &[0, 0]),
    ("sample times", &[0x64, 0x14]),
    ("sample pids", &[0x0e, 0]),
    ("sample tids", &[0x0e, 0]),
    ("sample stacks", &[1, 0]),
    ("sample weights", &[0x14, 0]),
    ("thread names", &[]),
    ("losses", &[]),
];

/// The example's record, with some of its columns replaced.
fn example_with(replaced: &[(&str, &[u8])]) -> Vec<u8> {
    assert!(replaced.iter().all(|(name, _)| EXAMPLE.iter().any(|(known, _)| known == name)));
    let columns = EXAMPLE.map(|(name, column)| {
        let column = replaced.iter().find(|it| it.0 == name).map_or(column, |it| it.1);
        [&uint(column.len()), column].concat()
    });
    optional(9, &columns.concat())
}

fn capture_with(records: &[u8]) -> Vec<u8> {
    chunk(&[OPENING, SETTINGS, records].concat())
}

/// Also checks that the rest of the segment can still be read.
fn error_message(capture: &[u8]) -> String {
    let Some(Ok(Item::Segment(stored))) = Reader::new(capture).next() else {
        panic!("the checksums are valid");
    };
    assert_eq!(stored.decode().unwrap().skipped_records, 0);
    stored.stacks().unwrap_err().to_string()
}

#[test]
fn the_documented_example_gives_its_values() {
    let stacks = &dump(&capture_with(&example_with(&[]))).unwrap()[0]["stacks"];
    assert_eq!(stacks["modules"], json!([["a", ""]]));
    assert_eq!(stacks["functions"], json!(["main", "f"]));
    assert_eq!(stacks["frames"], json!([["native", 0, 0, 40], ["native", 0, 1, 32]]));
    assert_eq!(stacks["stacks"], json!([[null, 0], [0, 1]]));
    let sample = |time_us: i64, stack: u32| {
        json!({"time_us": time_us, "pid": 7, "tid": 7, "stack": stack, "weight_us": 10,
            "kind": "native", "state": "running", "holds_gil": false})
    };
    assert_eq!(stacks["samples"], json!([sample(50, 1), sample(60, 0)]));
}

#[test]
fn unknown_flags_are_ignored() {
    let read = |flags| read_stacks(&capture_with(&example_with(&[("sample flags", flags)])));
    assert_eq!(read(&[0xf0, 0xf3]).unwrap(), read(&[0, 3]).unwrap());
}

#[test]
fn each_broken_rule_is_refused() {
    let long_name = [leb128(4097), vec![b'x'; 4097]].concat();
    let twice = |number: usize| leb128(number).repeat(2);
    let cases: [(&str, &[u8], &str); 25] = [
        ("modules", b"\x01a", "cut short"),
        ("modules", b"\x05a", "name in a stack"),
        ("functions", &long_name, "name in a stack"),
        ("functions", &leb128(usize::MAX), "name in a stack"),
        ("frame kinds", &[0, 5], "not declared"),
        ("frame modules", &[0, 1], "not declared"),
        ("frame functions", &[0, 4], "not declared"),
        ("frame functions", &[1, 2], "not declared"),
        ("frame locations", &[0], "cut short"),
        ("frame locations", &[0, 0, 0], "left over"),
        ("stack parents", &[1, 1], "not declared"),
        ("stack parents", &[0, 2], "not declared"),
        ("stack frames", &[0, 4], "not declared"),
        ("sample flags", &[0], "left over"),
        ("sample flags", &[0, 0, 0], "cut short"),
        ("sample times", &twice(1 << 57), "time is out of range"),
        ("sample pids", &twice(1 << 31), "out of range"),
        ("sample tids", &twice(1 << 31), "out of range"),
        ("sample stacks", &[2, 0], "not declared"),
        ("sample stacks", &twice(1 << 32), "not declared"),
        ("sample weights", &[1, 0], "out of range"),
        ("thread names", &[0, 0, 1], "name in a stack"),
        ("losses", &[0, 2, 1], "not declared"),
        ("losses", &[vec![0, 0], leb128(1 << 32)].concat(), "out of range"),
        ("losses", &[leb128(1 << 58), vec![0, 1]].concat(), "time is out of range"),
    ];
    for (name, column, expected) in cases {
        let message = error_message(&capture_with(&example_with(&[(name, column)])));
        assert!(message.contains(expected), "{name} {column:?} gave: {message}");
    }
    for record in [optional(8, &[99, 25, 2]), optional(9, &[0; 15]), optional(9, &[0; 17])] {
        assert!(error_message(&capture_with(&record)).contains("fields of its kind"), "{record:?}");
    }
    let early = chunk(&[OPENING, &example_with(&[]), SETTINGS].concat());
    assert!(error_message(&early).contains("before their settings"));
}

#[test]
fn a_stack_has_at_most_1024_frames() {
    let chain = |depth: usize| {
        let (parents, frames) = ([vec![0], vec![1; depth - 1]].concat(), vec![0; depth]);
        capture_with(&example_with(&[("stack parents", &parents), ("stack frames", &frames)]))
    };
    let deepest = read_stacks(&chain(1024)).unwrap().remove(0).unwrap();
    assert_eq!(deepest.block.frames_of(1023).count(), 1024);
    assert!(error_message(&chain(1025)).contains("too deep"));
}

#[test]
fn columns_beyond_the_limit_are_refused_before_they_are_expanded() {
    // The second record alone would be within the limit, and would expand to 256 MiB.
    let empty_names = vec![0; (16 << 20) - 40];
    let records = [example_with(&[]), example_with(&[("functions", &empty_names)])].concat();
    let capture = capture_with(&records);
    let (read, usage) = allocations::measure(|| read_stacks(&capture));
    assert!(matches!(read, Err(Error::SegmentTooLarge)));
    assert!(usage.peak_bytes < 20 << 20, "{usage:?}");
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn mangled_stacks_are_refused_or_safe_to_index(
        segment in 0..2_usize,
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&[0, 1, 2, 3, 128, 253][..])]), 1..4),
    ) {
        let (first, second) = CAPTURE.split_at(raw::chunks_of(CAPTURE)[2].0.start);
        let mut records = zstd::bulk::decompress([first, second][segment], 4096).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut records) = byte;
        }
        let capture = chunk(&records);
        let Some(Ok(Item::Segment(stored))) = Reader::new(capture.as_slice()).next() else {
            panic!("the checksums are valid");
        };
        let (decoded, usage) = allocations::measure(|| stored.stacks());
        prop_assert!(usage.peak_bytes < 1 << 16);
        if let Ok(Some(stacks)) = decoded {
            // This panics on an index that is out of range.
            without_tables(&stacks);
            for (index, stack) in (0..).zip(&stacks.block.stacks) {
                prop_assert!(stack.parent < Some(index));
                prop_assert!((stack.frame as usize) < stacks.block.frames.len());
            }
        }
    }
}
