//! Headings and labels that the text output and the plot share.

use crate::format::text::shorten;
use crate::format::units::{count, size};
use crate::import::heap::histogram::{HeapHistogram, HeapHistogramRow};
use crate::import::heap::native::{NativeHeapProfile, file_name};
use crate::import::heap::pypy::short_name;

pub const MAX_NAME_COLUMNS: usize = 72;

/// Returns a native profile's two histograms, each with its heading.
pub fn titled_histograms(profile: &NativeHeapProfile) -> [(&'static str, &HeapHistogram); 2] {
    let is_massif = profile.at_exit.snapshot.is_some();
    let end = if is_massif { "Left at the last snapshot" } else { "Left at exit" };
    [("At the peak", &profile.peak), (end, &profile.at_exit)]
}

pub fn total(histogram: &HeapHistogram, noun: &str) -> String {
    amount(histogram.total_bytes, histogram.objects, noun)
}

/// Formats a size and a count, as in `3.07 MiB in 2 blocks`.
pub fn amount(bytes: u64, objects: Option<u64>, noun: &str) -> String {
    let size = size(bytes);
    match objects {
        Some(1) => format!("{size} in 1 {noun}"),
        Some(objects) => format!("{size} in {} {noun}s", count(objects)),
        None => size,
    }
}

pub fn label(row: &HeapHistogramRow) -> String {
    if let Some(index) = row.index {
        return type_label(&row.name, index);
    }
    let name = shorten(&row.name, MAX_NAME_COLUMNS);
    match row.location.as_deref().map(file_name) {
        Some(location) if !name.contains(location) => {
            format!("{name} ({})", shorten(location, MAX_NAME_COLUMNS))
        }
        _ => name,
    }
}

/// Includes the type's index, because different types can have the same name, especially once it is
/// shortened.
pub fn type_label(name: &str, index: u32) -> String {
    format!("{} #{index}", shorten(&short_name(name), MAX_NAME_COLUMNS))
}

/// Formats a size that is a power of two, which needs no decimals.
pub fn size_class(up_to_bytes: u64) -> String {
    size(up_to_bytes).replace(".00 ", " ").replace(".0 ", " ")
}
