//! A damaged capture yields everything that is intact, reports the rest, and never yields a wrong
//! value.

use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value as Json, json};
use tachograph_schema::{Error, Fault, Item, Reader};

use crate::dump::{self, dump};
use crate::program::{ChunkOutcome, WriterCall, programs, run};
use crate::version_1::CAPTURE;
use crate::{raw, stacks};

/// Replaces `removed` bytes at `at`. Each segment should then read as just its chunks before the
/// first damaged one, and all other bytes should be reported as damage.
fn check_splice(whole: &[u8], at: usize, removed: usize, inserted: &[u8]) {
    let damaged = [&whole[..at], inserted, &whole[at + removed..]].concat();
    // The inserted bytes may equal the ones they replaced, so find what really differs.
    let same_start = whole.iter().zip(&damaged).take_while(|(a, b)| a == b).count();
    let same_end = whole.iter().rev().zip(damaged.iter().rev()).take_while(|(a, b)| a == b).count();

    // Where each run of whole chunks was, where it now starts, and its length.
    let mut kept: Vec<(usize, usize, usize)> = Vec::new();
    for (chunk, starts_segment) in raw::chunks_of(whole) {
        let now_at = match whole.len() - chunk.start {
            _ if chunk.end <= same_start => chunk.start,
            from_end if from_end <= same_end => damaged.len() - from_end,
            _ => continue,
        };
        match kept.last_mut() {
            _ if starts_segment => kept.push((chunk.start, now_at, chunk.len())),
            Some((was, now, length))
                if (*was + *length, *now + *length) == (chunk.start, now_at) =>
            {
                *length += chunk.len();
            }
            _ => {}
        }
    }

    let (mut expected, mut position) = (Vec::new(), 0);
    for &(was, now, length) in &kept {
        expected.extend((position < now).then(|| json!({"damage": [position, now]})));
        position = now + length;
        let mut segment = dump(&whole[was..was + length]).unwrap().remove(0);
        segment["bytes"] = json!([now, position]);
        expected.push(segment);
    }
    expected
        .extend((position < damaged.len()).then(|| json!({"damage": [position, damaged.len()]})));
    match dump(&damaged) {
        Err(Error::Empty | Error::Foreign) if kept.is_empty() => {}
        read => assert_eq!(read.unwrap(), expected, "{removed} bytes replaced at {at}"),
    }
}

fn faults(capture: &[u8]) -> Vec<Fault> {
    let fault = |item| if let Ok(Item::Damage(damage)) = item { Some(damage.fault) } else { None };
    Reader::new(capture).filter_map(fault).collect()
}

#[test]
fn a_cut_at_any_byte_keeps_every_whole_chunk() {
    let chunks = raw::chunks_of(CAPTURE);
    for at in 1..CAPTURE.len() {
        check_splice(CAPTURE, at, CAPTURE.len() - at, &[]);
        let between_chunks = chunks.iter().any(|(chunk, _)| chunk.end == at);
        assert_eq!(faults(&CAPTURE[..at]), Vec::from_iter((!between_chunks).then_some(Fault::Cut)));
    }
}

#[test]
fn a_change_to_any_byte_costs_one_segment_at_most() {
    for (at, byte) in CAPTURE.iter().enumerate() {
        check_splice(CAPTURE, at, 1, &[byte ^ (1 << (at % 8))]);
    }
}

#[test]
fn damage_at_any_byte_keeps_the_stacks_of_the_chunks_before_it() {
    let capture = stacks::stored::CAPTURE;
    for (at, byte) in capture.iter().enumerate().skip(1) {
        check_splice(capture, at, 1, &[!byte]);
        check_splice(capture, at, capture.len() - at, &[]);
    }
}

#[test]
fn reading_resumes_after_zeros_of_any_length() {
    let second_segment = raw::chunks_of(CAPTURE)[2].0.start;
    // The next header falls on each side of where the reader's windows and reads end.
    for length in (1..600).chain(65_536 - second_segment - 70..65_536 - second_segment + 10) {
        check_splice(CAPTURE, second_segment, 0, &vec![0; length]);
    }
}

#[test]
fn a_recording_appended_to_a_cut_one_is_read() {
    let other = raw::chunk(raw::OPENING);
    let joined = [&CAPTURE[..70], &other].concat();
    let read = dump(&joined).unwrap();
    assert_eq!((read.len(), &read[0]), (2, &json!({"damage": [0, 70]})));
    assert_eq!(read[1]["recording"], 9);
}

#[test]
fn each_kind_of_damage_is_reported_as_its_fault() {
    let second_chunk = raw::chunks_of(CAPTURE)[1].0.start;
    assert_eq!(faults(&CAPTURE[second_chunk..]), [Fault::Orphaned]);
    assert_eq!(faults(&CAPTURE[1..]), [Fault::Corrupt]);
    assert_eq!(faults(&[CAPTURE, CAPTURE].concat()), []);
}

/// Returns one byte at a time, with interruptions, and then fails.
struct FailingByteReader<'a>(&'a [u8], bool);

impl Read for FailingByteReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.1 = !self.1;
        match self {
            FailingByteReader(_, true) => Err(io::ErrorKind::Interrupted.into()),
            FailingByteReader([], _) => Err(io::Error::other("the card is gone")),
            FailingByteReader(rest, _) => rest.read(&mut out[..1]),
        }
    }
}

#[test]
fn all_that_came_before_a_read_error_is_kept() {
    let mut items: Vec<_> = Reader::new(FailingByteReader(CAPTURE, false)).collect();
    assert!(matches!(items.pop(), Some(Err(Error::Io(_)))));
    let read: Vec<Json> =
        items.into_iter().map(|item| dump::item(&item.unwrap()).unwrap()).collect();
    assert_eq!(read, dump(CAPTURE).unwrap());
}

#[test]
fn a_segment_is_yielded_as_soon_as_the_next_chunk_is_read() {
    let mut pipe = FailingByteReader(CAPTURE, false);
    assert!(matches!(Reader::new(&mut pipe).next(), Some(Ok(Item::Segment(_)))));
    assert_eq!(CAPTURE.len() - pipe.0.len(), raw::chunks_of(CAPTURE)[2].0.end);
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn any_splice_of_any_capture_keeps_the_rest(
        mut program in programs(150),
        at in any::<Index>(),
        removed in prop_oneof![Just(0), 1..400_usize],
        inserted in prop_oneof![
            vec(any::<u8>(), 0..300),
            vec(Just(0), 0..300),
            (1..40_usize).prop_map(|times| b"\x54\x2a\x4d\x18\x30\0\0\0tach".repeat(times)),
        ],
    ) {
        program.retain(|call| !matches!(call, WriterCall::Seal(ChunkOutcome::Dropped | ChunkOutcome::DroppedSilently)));
        let capture = run(&program).capture;
        let at = at.index(capture.len());
        check_splice(&capture, at, removed.min(capture.len() - at), &inserted);
    }
}
