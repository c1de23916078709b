//! Which of the recordings in a folder is the newest.
//!
//! Dates decide, except among files that are numbered: a board can boot with a wrong date, and
//! the recorder numbers its files so that their order does not depend on one.

use std::cmp::Ordering;
use std::path::Path;

use indexmap::IndexMap;

use super::Capture;

/// The index of the newest. Of recordings that nothing else tells apart, it is the last.
pub fn newest<'a>(captures: impl IntoIterator<Item = &'a Capture>) -> Option<usize> {
    let mut last_of_series = IndexMap::new();
    for (index, capture) in captures.into_iter().enumerate() {
        let (series, number) = split_number(capture.last_file());
        let last = last_of_series.entry(series).or_insert((number, index, capture));
        if number >= last.0 {
            *last = (number, index, capture);
        }
    }
    let newest = last_of_series.into_values().max_by(|a, b| by_start(a.2, b.2).then(a.1.cmp(&b.1)));
    newest.map(|(_, index, _)| index)
}

/// `run-012.tacho` is number 12 of the series `run-`. A file without a number is a series of its
/// own, whose recordings are in the order that it holds them.
fn split_number(file: &Path) -> ((&[u8], bool), Option<u128>) {
    let stem = file.file_stem().unwrap_or_default().as_encoded_bytes();
    let digits = stem.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (prefix, digits) = stem.split_at(stem.len() - digits);
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    ((if number.is_some() { prefix } else { stem }, number.is_some()), number)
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
