//! The histogram of a heap at one moment, by type and by size, and its comparison with a baseline.
//! Every file format is read into these types.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

/// The size of a 48-bit address space. Parsers reject a larger heap, so no sum of bytes overflows.
pub const MAX_HEAP_BYTES: u64 = 1 << 48;

#[derive(Clone, Default, Serialize)]
pub struct HeapHistogram {
    /// massif does not record the number of objects, nor `sizes` or each row's `count`.
    pub objects: Option<u64>,
    pub total_bytes: u64,
    /// One row for each type or allocation site, largest first.
    pub types: Vec<HeapHistogramRow>,
    pub sizes: Option<Vec<ObjectSizeClass>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<MassifSnapshotInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<HeapGrowth>,
}

/// The totals of one PyPy type, which has an `index`, or of one allocation site, which may have a
/// `location`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct HeapHistogramRow {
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

/// The totals of the objects that are larger than half of `up_to_bytes` and no larger than
/// `up_to_bytes`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectSizeClass {
    pub up_to_bytes: u64,
    pub count: u64,
    pub bytes: u64,
}

/// Identifies the massif snapshot that a histogram shows.
#[derive(Clone, Serialize)]
pub struct MassifSnapshotInfo {
    pub number: u64,
    /// The allocator's headers and padding, which the histogram does not include.
    pub overhead_bytes: u64,
    /// The snapshot that the allocation sites come from: this one if it has a tree, or else the
    /// latest earlier one with a tree.
    pub sites_from: Option<u64>,
}

impl HeapHistogram {
    /// Builds the histogram of a file that records every object.
    pub fn from_counts(
        types: impl IntoIterator<Item = HeapHistogramRow>,
        sizes: &SizeClassCounter,
    ) -> Self {
        HeapHistogram {
            objects: Some(sizes.0.iter().map(|class| class.count).sum()),
            total_bytes: sizes.0.iter().map(|class| class.bytes).sum(),
            types: largest_first(types),
            sizes: Some(sizes.classes()),
            ..HeapHistogram::default()
        }
    }
}

pub fn largest_first(rows: impl IntoIterator<Item = HeapHistogramRow>) -> Vec<HeapHistogramRow> {
    let mut rows: Vec<HeapHistogramRow> = rows.into_iter().collect();
    rows.sort_by_key(|row| Reverse(row.bytes));
    rows
}

#[derive(Clone, Copy, Default)]
pub struct CountAndBytes {
    pub count: u64,
    pub bytes: u64,
}

impl CountAndBytes {
    pub fn add(&mut self, count: u64, bytes_each: u64) {
        self.count += count;
        self.bytes += count * bytes_each;
    }
}

/// Counts objects by size, with one bucket for each power of two.
pub struct SizeClassCounter([CountAndBytes; 65]);

impl Default for SizeClassCounter {
    fn default() -> Self {
        SizeClassCounter([CountAndBytes::default(); 65])
    }
}

impl SizeClassCounter {
    pub fn add(&mut self, count: u64, bytes_each: u64) {
        let power = u64::BITS - bytes_each.saturating_sub(1).leading_zeros();
        self.0[power as usize].add(count, bytes_each);
    }

    /// Returns the size classes from the smallest in use to the largest, including empty ones.
    fn classes(&self) -> Vec<ObjectSizeClass> {
        let end = self.0.iter().rposition(|class| class.count > 0).map_or(0, |last| last + 1);
        (self.0[..end].iter().enumerate())
            .skip_while(|(_, class)| class.count == 0)
            .map(|(power, &CountAndBytes { count, bytes })| ObjectSizeClass {
                up_to_bytes: 1 << power,
                count,
                bytes,
            })
            .collect()
    }
}

/// How the rows of two histograms are paired for comparison.
#[derive(Clone, Copy, PartialEq)]
pub enum MatchRowsBy {
    Index,
    /// Used for allocation sites and for types from different builds, because line numbers and type
    /// indexes change between builds.
    Name,
}

/// The difference between a histogram and that of a baseline.
#[derive(Clone, Serialize)]
pub struct HeapGrowth {
    pub baseline_objects: Option<u64>,
    pub baseline_bytes: u64,
    pub count_change: Option<i64>,
    pub bytes_change: i64,
    /// The rows that changed, from the largest growth to the largest shrinkage.
    pub types: Vec<HeapRowChange>,
}

#[derive(Clone, Default, Serialize)]
pub struct HeapRowChange {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    pub baseline_bytes: u64,
    pub bytes: u64,
    pub count_change: Option<i64>,
    pub bytes_change: i64,
}

impl HeapGrowth {
    pub fn between(
        baseline: &HeapHistogram,
        current: &HeapHistogram,
        match_by: MatchRowsBy,
    ) -> Self {
        let mut changes: IndexMap<(Option<u32>, &str), HeapRowChange> = IndexMap::new();
        for (histogram, is_baseline) in [(current, false), (baseline, true)] {
            for row in &histogram.types {
                let index = row.index.filter(|_| match_by == MatchRowsBy::Index);
                let unchanged =
                    || HeapRowChange { name: row.name.clone(), index, ..HeapRowChange::default() };
                changes.entry((index, &row.name)).or_insert_with(unchanged).add(row, is_baseline);
            }
        }
        let mut types: Vec<HeapRowChange> = (changes.into_values())
            .filter(|change| change.bytes_change != 0 || change.count_change.unwrap_or(0) != 0)
            .collect();
        types.sort_by_key(|change| Reverse(change.bytes_change));
        HeapGrowth {
            baseline_objects: baseline.objects,
            baseline_bytes: baseline.total_bytes,
            count_change: current.objects.zip(baseline.objects).map(|(a, b)| a as i64 - b as i64),
            bytes_change: current.total_bytes as i64 - baseline.total_bytes as i64,
            types,
        }
    }
}

impl HeapRowChange {
    fn add(&mut self, row: &HeapHistogramRow, is_baseline: bool) {
        let (bytes, sign) =
            if is_baseline { (&mut self.baseline_bytes, -1) } else { (&mut self.bytes, 1) };
        *bytes += row.bytes;
        self.bytes_change += sign * row.bytes as i64;
        if let Some(count) = row.count {
            *self.count_change.get_or_insert(0) += sign * count as i64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_includes_its_upper_bound() {
        let mut sizes = SizeClassCounter::default();
        for bytes in [9, 16, 17, 128] {
            sizes.add(2, bytes);
        }
        let classes: Vec<_> =
            sizes.classes().iter().map(|c| (c.up_to_bytes, c.count, c.bytes)).collect();
        assert_eq!(classes, [(16, 4, 50), (32, 2, 34), (64, 0, 0), (128, 2, 256)]);
    }
}
