//! Finds the newest of the recordings in a folder.
//!
//! Dates decide, except among numbered files. A board can boot with a wrong date, so the recorder
//! numbers its files to give them an order that does not depend on the date.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;

use super::capture::Capture;

/// A set of files that their numbers put in order. A number in a name is often a setting, as in
/// `batch16` or `int8`, so it gives an order only in the recorder's own names, or among zero-padded
/// numbers of the same width.
#[derive(PartialEq, Eq, Hash)]
enum FileSequence<'a> {
    Recorder(&'a [u8]),
    Padded(&'a [u8], usize),
    File(&'a Path),
}

/// The index of the newest recording. If several are equally new, this is the last of them.
pub fn newest<'a>(captures: impl IntoIterator<Item = &'a Capture>) -> Option<usize> {
    let captures: Vec<_> = captures.into_iter().collect();
    let names: Vec<_> = captures.iter().map(|it| split_digits(it.last_file())).collect();
    let padded: HashSet<_> = (names.iter().filter(|(_, digits)| matches!(digits, [b'0', _, ..])))
        .map(|&(prefix, digits)| (prefix, digits.len()))
        .collect();
    let mut last_of_sequence = IndexMap::new();
    for (index, (capture, (prefix, digits))) in captures.into_iter().zip(names).enumerate() {
        // Any other file is a sequence by itself, with its recordings in the order they are stored.
        let sequence = match (prefix, digits.len()) {
            (b"run-", 3..) | (b"flight-", 8..) => FileSequence::Recorder(prefix),
            (_, width) if padded.contains(&(prefix, width)) => FileSequence::Padded(prefix, width),
            _ => FileSequence::File(capture.last_file()),
        };
        let number = str::from_utf8(digits).ok().and_then(|it| it.parse::<u128>().ok());
        let last = last_of_sequence.entry(sequence).or_insert((number, index, capture));
        if number >= last.0 {
            *last = (number, index, capture);
        }
    }
    let newest =
        last_of_sequence.into_values().max_by(|a, b| by_start(a.2, b.2).then(a.1.cmp(&b.1)));
    newest.map(|(_, index, _)| index)
}

/// `run-012.tacho` gives `run-` and `012`.
fn split_digits(file: &Path) -> (&[u8], &[u8]) {
    let stem = file.file_stem().unwrap_or_default().as_encoded_bytes();
    let digits = stem.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    stem.split_at(stem.len() - digits)
}

fn by_start(a: &Capture, b: &Capture) -> Ordering {
    let by_date = a.start_wall_us.cmp(&b.start_wall_us);
    match (a.metadata.bytes("boot_id"), b.metadata.bytes("boot_id")) {
        // Within one boot, the monotonic clock is right even if the date was changed.
        (Some(a_boot), Some(b_boot)) if a_boot == b_boot => {
            a.start_us.cmp(&b.start_us).then(by_date)
        }
        _ => by_date,
    }
}
