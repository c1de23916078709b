//! Which of the recordings in a folder is the newest.
//!
//! Dates decide, except among files that are numbered: a board can boot with a wrong date, and
//! the recorder numbers its files so that their order does not depend on one.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;

use super::Capture;

/// A number in a name is often a setting, as in `batch16` or `int8`. It gives an order only in the
/// recorder's own names, or among numbers of one width that are padded with zeros.
#[derive(PartialEq, Eq, Hash)]
enum Series<'a> {
    Recorder(&'a [u8]),
    Padded(&'a [u8], usize),
    File(&'a Path),
}

/// The index of the newest. Of recordings that nothing else tells apart, it is the last.
pub fn newest<'a>(captures: impl IntoIterator<Item = &'a Capture>) -> Option<usize> {
    let captures: Vec<_> = captures.into_iter().collect();
    let names: Vec<_> = captures.iter().map(|it| split_digits(it.last_file())).collect();
    let padded: HashSet<_> = (names.iter().filter(|(_, digits)| matches!(digits, [b'0', _, ..])))
        .map(|&(prefix, digits)| (prefix, digits.len()))
        .collect();
    let mut last_of_series = IndexMap::new();
    for (index, (capture, (prefix, digits))) in captures.into_iter().zip(names).enumerate() {
        // Any other file is a series of its own, whose recordings are in the order it holds them.
        let series = match (prefix, digits.len()) {
            (b"run-", 3..) | (b"flight-", 8..) => Series::Recorder(prefix),
            (_, width) if padded.contains(&(prefix, width)) => Series::Padded(prefix, width),
            _ => Series::File(capture.last_file()),
        };
        let number = str::from_utf8(digits).ok().and_then(|it| it.parse::<u128>().ok());
        let last = last_of_series.entry(series).or_insert((number, index, capture));
        if number >= last.0 {
            *last = (number, index, capture);
        }
    }
    let newest = last_of_series.into_values().max_by(|a, b| by_start(a.2, b.2).then(a.1.cmp(&b.1)));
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
        // Within one boot the monotonic clock is right, whatever was done to the date.
        (Some(a_boot), Some(b_boot)) if a_boot == b_boot => {
            a.start_us.cmp(&b.start_us).then(by_date)
        }
        _ => by_date,
    }
}
