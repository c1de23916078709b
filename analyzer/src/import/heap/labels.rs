//! What the text and the picture both call things.

use super::histogram::{Histogram, Row};
use super::native::{Profile, file_name};
use super::pypy::short_name;
use crate::format::text::shorten;
use crate::format::units::{count, size};

pub const NAME_COLUMNS: usize = 72;

/// A profile's two histograms, each with its heading.
pub fn moments(profile: &Profile) -> [(&'static str, &Histogram); 2] {
    let is_massif = profile.at_exit.snapshot.is_some();
    let end = if is_massif { "Left at the last snapshot" } else { "Left at exit" };
    [("At the peak", &profile.peak), (end, &profile.at_exit)]
}

pub fn total(histogram: &Histogram, noun: &str) -> String {
    amount(histogram.total_bytes, histogram.objects, noun)
}

/// `3.07 MiB in 2 blocks`
pub fn amount(bytes: u64, objects: Option<u64>, noun: &str) -> String {
    let size = size(bytes);
    match objects {
        Some(1) => format!("{size} in 1 {noun}"),
        Some(objects) => format!("{size} in {} {noun}s", count(objects)),
        None => size,
    }
}

pub fn label(row: &Row) -> String {
    if let Some(index) = row.index {
        return type_label(&row.name, index);
    }
    let name = shorten(&row.name, NAME_COLUMNS);
    match row.location.as_deref().map(file_name) {
        Some(place) if !name.contains(place) => {
            format!("{name} ({})", shorten(place, NAME_COLUMNS))
        }
        _ => name,
    }
}

/// Names repeat, all the more when shortened, so the index goes with them.
pub fn type_label(name: &str, index: u32) -> String {
    format!("{} #{index}", shorten(&short_name(name), NAME_COLUMNS))
}

/// A power of two, which needs no decimals.
pub fn size_class(up_to_bytes: u64) -> String {
    size(up_to_bytes).replace(".00 ", " ").replace(".0 ", " ")
}
