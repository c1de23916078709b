//! What changed between two histograms.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::histogram::{Histogram, Row};

#[derive(Clone, Copy, PartialEq)]
pub enum MatchBy {
    Index,
    /// For sites and for the types of different builds, whose lines and numbers move.
    Name,
}

#[derive(Clone, Serialize)]
pub struct Growth {
    pub baseline_objects: Option<u64>,
    pub baseline_bytes: u64,
    pub count_change: Option<i64>,
    pub bytes_change: i64,
    /// Those that changed, from the one that grew most to the one that shrank most.
    pub types: Vec<Change>,
}

#[derive(Clone, Default, Serialize)]
pub struct Change {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    pub baseline_bytes: u64,
    pub bytes: u64,
    pub count_change: Option<i64>,
    pub bytes_change: i64,
}

impl Growth {
    pub fn between(baseline: &Histogram, now: &Histogram, match_by: MatchBy) -> Self {
        let mut changes: IndexMap<(Option<u32>, &str), Change> = IndexMap::new();
        for (histogram, is_baseline) in [(now, false), (baseline, true)] {
            for row in &histogram.types {
                let index = row.index.filter(|_| match_by == MatchBy::Index);
                let unchanged = || Change { name: row.name.clone(), index, ..Change::default() };
                changes.entry((index, &row.name)).or_insert_with(unchanged).add(row, is_baseline);
            }
        }
        let mut types: Vec<Change> = (changes.into_values())
            .filter(|change| change.bytes_change != 0 || change.count_change.unwrap_or(0) != 0)
            .collect();
        types.sort_by_key(|change| Reverse(change.bytes_change));
        Growth {
            baseline_objects: baseline.objects,
            baseline_bytes: baseline.total_bytes,
            count_change: now.objects.zip(baseline.objects).map(|(a, b)| a as i64 - b as i64),
            bytes_change: now.total_bytes as i64 - baseline.total_bytes as i64,
            types,
        }
    }
}

impl Change {
    fn add(&mut self, row: &Row, is_baseline: bool) {
        let (side, sign) =
            if is_baseline { (&mut self.baseline_bytes, -1) } else { (&mut self.bytes, 1) };
        *side += row.bytes;
        self.bytes_change += sign * row.bytes as i64;
        if let Some(count) = row.count {
            *self.count_change.get_or_insert(0) += sign * count as i64;
        }
    }
}
