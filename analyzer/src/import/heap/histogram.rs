//! A heap at one moment, by type and by size. Every kind of file is read into this.

use std::cmp::Reverse;

use serde::Serialize;

use super::growth::Growth;
use super::native::massif::Snapshot;

/// All that 48-bit addresses reach. Readers refuse a larger heap, so no sum of bytes overflows.
pub const MAX_HEAP_BYTES: u64 = 1 << 48;

#[derive(Clone, Default, Serialize)]
pub struct Histogram {
    /// Unknown in a massif file, as are `sizes` and each row's `count`.
    pub objects: Option<u64>,
    pub total_bytes: u64,
    /// Largest first.
    pub types: Vec<Row>,
    pub sizes: Option<Vec<SizeClass>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
}

/// A type, which has an `index`, or an allocation site, which may have a `location`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    pub count: Option<u64>,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_bytes: Option<u64>,
}

/// The objects of more than half of `up_to_bytes`, and no more than all of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SizeClass {
    pub up_to_bytes: u64,
    pub count: u64,
    pub bytes: u64,
}

impl Histogram {
    /// The histogram of a file that tells of every object.
    pub fn counted(types: impl IntoIterator<Item = Row>, sizes: &Sizes) -> Self {
        Histogram {
            objects: Some(sizes.0.iter().map(|class| class.count).sum()),
            total_bytes: sizes.0.iter().map(|class| class.bytes).sum(),
            types: largest_first(types),
            sizes: Some(sizes.classes()),
            ..Histogram::default()
        }
    }
}

pub fn largest_first(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows: Vec<Row> = rows.into_iter().collect();
    rows.sort_by_key(|row| Reverse(row.bytes));
    rows
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn add(&mut self, count: u64, bytes_each: u64) {
        self.count += count;
        self.bytes += count * bytes_each;
    }
}

/// A tally for each power of two.
pub struct Sizes([Tally; 65]);

impl Default for Sizes {
    fn default() -> Self {
        Sizes([Tally::default(); 65])
    }
}

impl Sizes {
    pub fn add(&mut self, count: u64, bytes_each: u64) {
        let power = u64::BITS - bytes_each.saturating_sub(1).leading_zeros();
        self.0[power as usize].add(count, bytes_each);
    }

    /// From the smallest class in use to the largest, with the empty ones between.
    fn classes(&self) -> Vec<SizeClass> {
        let end = self.0.iter().rposition(|class| class.count > 0).map_or(0, |last| last + 1);
        (self.0[..end].iter().enumerate())
            .skip_while(|(_, class)| class.count == 0)
            .map(|(power, &Tally { count, bytes })| SizeClass {
                up_to_bytes: 1 << power,
                count,
                bytes,
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_includes_its_upper_bound() {
        let mut sizes = Sizes::default();
        for bytes in [9, 16, 17, 128] {
            sizes.add(2, bytes);
        }
        let classes: Vec<_> =
            sizes.classes().iter().map(|c| (c.up_to_bytes, c.count, c.bytes)).collect();
        assert_eq!(classes, [(16, 4, 50), (32, 2, 34), (64, 0, 0), (128, 2, 256)]);
    }
}
