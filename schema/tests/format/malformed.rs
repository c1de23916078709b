//! Input that is not a capture, is from a later release, or has valid checksums but invalid
//! contents.

use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;
use tachograph_schema::{Error, Item, Reader};

use crate::allocations;
use crate::dump::dump;
use crate::raw::{self, OPENING, chunk, optional, required, uint};
use crate::version_1::CAPTURE;

fn error_message(capture: &[u8]) -> String {
    dump(capture).unwrap_err().to_string()
}

/// A chunk with an opening record, a group `g`, an entity 5 with a gauge `m`, and then `records`.
fn chunk_with_declarations(records: &[u8]) -> Vec<u8> {
    chunk(
        &[OPENING, &group(b'g'), &required(3, &[5, 1, b'e', 0, 0, 0]), &gauge(0, 5), records]
            .concat(),
    )
}

fn group(name: u8) -> Vec<u8> {
    required(2, &[1, name, 0, 0])
}

fn gauge(group: u8, entity: u8) -> Vec<u8> {
    required(4, &[group, entity, 1, b'm', 0, 0, 0, 0, 0])
}

fn samples(group: u8, times: &[u8], columns: &[u8], steps: &[u8], values: &[u8]) -> Vec<u8> {
    let fields = [times, columns, steps, values].map(|field| [&uint(field.len()), field].concat());
    required(5, &[&[group][..], &fields.concat(), &[0]].concat())
}

#[test]
fn empty_and_foreign_inputs_have_their_own_errors() {
    assert_eq!(error_message(b""), "it is empty");
    let zstd_file = zstd::bulk::compress(b"some text", 1).unwrap();
    for foreign in [&b"\n"[..], b"{\"name\": \"tach\"}", &[0; 100_000], &zstd_file] {
        assert_eq!(error_message(foreign), "it is not a Tachograph capture");
    }
}

#[test]
fn a_foreign_input_is_not_read_to_its_end() {
    let mut zeros = io::repeat(0).take(1 << 30);
    assert!(matches!(Reader::new(&mut zeros).next(), Some(Err(Error::Foreign))));
    assert!((1 << 30) - zeros.limit() < 67 << 20);
}

#[test]
fn a_newer_version_is_refused_naming_both() {
    for fields in [0, 38, 238] {
        let newer = raw::any_header(2, &vec![7; fields]);
        assert!(error_message(&newer).contains("version 2, and this release reads version 1"));
        let joined = [CAPTURE, &newer].concat();
        let items: Vec<_> = Reader::new(joined.as_slice()).collect();
        use Item::Segment;
        assert!(matches!(items[..], [Ok(Segment(_)), Ok(Segment(_)), Err(Error::NewerVersion(2))]));
    }
}

#[test]
fn unknown_records_are_skipped_and_counted_unless_required() {
    let rows = samples(0, &[20, 10], &[0, 1], &[4], &[5]);
    let read = dump(&chunk_with_declarations(
        &[optional(20, b"later"), rows, optional(5000, &[])].concat(),
    ))
    .unwrap();
    assert_eq!(read[0]["skipped_records"], 2);
    assert_eq!(read[0]["groups"][0]["times_us"], json!([10, 15]));
    assert_eq!(read[0]["series"][0]["points"], json!([[1, "value", -3]]));
    assert!(error_message(&chunk_with_declarations(&required(8, b"later"))).contains("kind 8"));
}

#[test]
fn each_broken_rule_has_its_own_message() {
    let far = |zigzag: u64| [&[253][..], &zigzag.to_le_bytes()].concat();
    let cases = [
        (OPENING.to_vec(), "two opening"),
        (group(b'g'), "two groups"),
        (gauge(0, 5), "a metric twice"),
        (gauge(1, 5), "group is not declared"),
        (gauge(0, 6), "entity is not declared"),
        (required(3, &[6, 0, 1, 6, 0, 0]), "older than its parent"),
        (required(3, &[6, 0, 0, 0, 2, 1, b'a', 0, 0, 1, b'a', 0, 0]), "fields of its kind"),
        (required(2, &[1, 0xff, 0, 0]), "fields of its kind"),
        (required(7, &[5, 0, 0]), "fields of its kind"),
        (required(7, &[5, 0]).repeat(2), "ends twice"),
        (required(7, &[vec![5], far(1 << 58)].concat()), "out of range"),
        (vec![15, 9, 0], "past the end"),
        ([vec![0x80; 9], vec![2, 0]].concat(), "too long"),
        (samples(1, &[0], &[], &[], &[]), "group is not declared"),
        (samples(0, &[20, 1], &[], &[], &[]), "backwards"),
        (samples(0, &raw::leb128(1 << 52), &[], &[], &[]), "later than its chunk"),
        (samples(0, &[0], &[1, 1], &[0], &[0]), "series is not declared"),
        ([group(b'h'), samples(1, &[0], &[0, 1], &[0], &[0])].concat(), "series is not declared"),
        (samples(0, &[0], &[0, 1], &[4], &[0]), "no row"),
        (samples(0, &[0], &[0, 1], &[2], &[0]), "no reason"),
        (samples(0, &[0], &[0, 1], &[3], &[0]), "no known kind"),
        (samples(0, &[0], &[], &[], &[0]), "no series"),
    ];
    for (records, expected) in cases {
        let message = error_message(&chunk_with_declarations(&records));
        assert!(message.contains(expected), "{records:?} gave: {message}");
    }
    assert!(error_message(&chunk(&[])).contains("no opening"));
    for claimed in [3, 5] {
        assert!(
            error_message(&raw::chunk_claiming(OPENING, claimed)).contains("does not decompress")
        );
    }
}

#[test]
fn a_claimed_length_is_not_allocated() {
    let huge = uint(200 << 20);
    let cases = [
        required(2, &huge),
        required(3, &[&[6][..], &huge].concat()),
        required(6, &[&[0, 0, 0][..], &huge].concat()),
        required(6, &[&[0, 0, 0, 1][..], &huge].concat()),
        required(6, &[&[0, 0, 0, 1, 0, 1][..], &huge].concat()),
        required(5, &[&[0, 0, 0, 0, 0][..], &huge].concat()),
    ];
    for records in cases {
        let (message, usage) =
            allocations::measure(|| error_message(&chunk_with_declarations(&records)));
        assert!(message.contains("fields of its kind"), "{message}");
        assert!(usage.peak_bytes < 1 << 20, "{records:?}: {usage:?}");
    }
}

#[test]
fn a_small_file_that_expands_to_millions_of_items_is_refused() {
    let zeros = vec![0; 9 << 20];
    let cases = [
        (samples(0, &zeros, &[], &[], &[]), "more records and samples"),
        (optional(8, &[]).repeat(1 << 21), "more records and samples"),
        (required(5, &[&[0; 5][..], &uint(zeros.len()), &zeros].concat()), "fields of its kind"),
        (
            required(6, &[&[0; 3][..], &uint(zeros.len() / 3), &zeros].concat()),
            "fields of its kind",
        ),
    ];
    for (records, expected) in cases {
        let capture = chunk_with_declarations(&records);
        let (message, usage) = allocations::measure(|| error_message(&capture));
        assert!(message.contains(expected), "{message}");
        assert!(usage.peak_bytes < 16 << 20, "{usage:?}");
    }
}

/// Computing the checksum of every frame here would read 400 GB.
#[test]
fn overlapping_frames_are_skipped_in_linear_time() {
    let headers = raw::header(8 << 20, 4, 0).repeat(50_000);
    let capture = [&headers, &vec![0; 8 << 20], CAPTURE].concat();
    let read = dump(&capture).unwrap();
    assert_eq!((read.len(), &read[0]), (3, &json!({"damage": [0, headers.len() + (8 << 20)]})));
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn mangled_records_are_refused_or_safe_to_index(
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&[0, 1, 2, 252, 253, 255][..])]), 1..4),
    ) {
        let first_segment = &CAPTURE[..raw::chunks_of(CAPTURE)[2].0.start];
        let mut records = zstd::bulk::decompress(first_segment, 4096).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut records) = byte;
        }
        let capture = chunk(&records);
        let Some(Ok(Item::Segment(stored))) = Reader::new(capture.as_slice()).next() else {
            panic!("the checksums are valid");
        };
        let (decoded, usage) = allocations::measure(|| stored.decode());
        prop_assert!(usage.peak_bytes < 1 << 16);
        if let Ok(segment) = decoded {
            for series in &segment.series {
                let times_us = &segment.groups[series.group].times_us;
                prop_assert!(times_us.is_sorted());
                prop_assert!(series.points.is_sorted_by(|a, b| a.row < b.row));
                prop_assert!(series.points.iter().all(|point| point.row < times_us.len()));
                prop_assert!(segment.entities.iter().any(|entity| entity.id == series.entity));
            }
        }
    }
}
