//! Reads the heap dumps that PyPy's `gc.dump_rpy_heap` writes.

mod dominators;
mod graph;
mod missing_objects;
mod records;
mod retained;
mod type_table;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Read;

use anyhow::Result;
use serde::Serialize;

use self::graph::ObjectGraphBuilder;
use self::records::{PypyObject, PypyRecordVisitor};
pub use self::records::{PypyWordSize, ReportedHeapObject, word_size};
pub use self::retained::MemoryHolder;
use self::retained::RetainedSizes;
pub use self::type_table::{PypyTypeTable, short_name};
use super::histogram::{CountAndBytes, HeapHistogram, HeapHistogramRow, SizeClassCounter};
use crate::progress::{Progress, Total};

/// Objects of at least this size are listed individually, up to `MAX_LISTED_OBJECTS` of them.
pub const LARGE_OBJECT_BYTES: u64 = 65_536;
const MAX_LISTED_OBJECTS: usize = 10;

/// The results for one PyPy heap dump.
#[derive(Serialize)]
pub struct PypyHeapDump {
    pub word_bytes: u8,
    #[serde(flatten)]
    pub histogram: HeapHistogram,
    pub references: u64,
    pub large_objects: u64,
    /// The largest of the large objects, in descending order of size.
    pub largest_objects: Vec<ReportedHeapObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holders: Option<Vec<MemoryHolder>>,
}

impl PypyHeapDump {
    /// The types have no names until `name_types` is called. Objects are kept in memory only if
    /// `retained` is true.
    pub fn read(input: impl Read, word: PypyWordSize, retained: bool) -> Result<Self> {
        if !retained {
            return Ok(records::visit(input, word, PypyObjectCounter::default())?.into_dump(word));
        }
        let (counter, graph) = records::visit(
            input,
            word,
            (PypyObjectCounter::default(), ObjectGraphBuilder::default()),
        )?;
        let _progress = Progress::start("Finding what each object retains", Total::Unknown);
        let RetainedSizes { by_type, holders } = RetainedSizes::of(&graph.finish()?);
        let mut dump = counter.into_dump(word);
        for row in &mut dump.histogram.types {
            row.retained_bytes = row.index.map(|index| by_type[index as usize]);
        }
        Ok(PypyHeapDump { holders: Some(holders), ..dump })
    }

    pub fn name_types(&mut self, table: &PypyTypeTable) {
        for row in &mut self.histogram.types {
            row.name = table.name(row.index.unwrap_or_default());
        }
        let in_paths = self.holders.iter_mut().flatten().flat_map(MemoryHolder::instances_mut);
        for instance in self.largest_objects.iter_mut().chain(in_paths) {
            instance.name = table.name(instance.index);
        }
    }
}

/// The totals that can be collected without keeping the objects in memory.
#[derive(Default)]
struct PypyObjectCounter {
    by_type: Vec<CountAndBytes>,
    sizes: SizeClassCounter,
    references: u64,
    large_objects: u64,
    largest: BinaryHeap<Reverse<PypyObject>>,
}

impl PypyRecordVisitor for PypyObjectCounter {
    #[inline]
    fn object(&mut self, object: PypyObject) {
        let index = object.type_index as usize;
        if index >= self.by_type.len() {
            self.by_type.resize(index + 1, CountAndBytes::default());
        }
        self.by_type[index].add(1, object.bytes);
        self.sizes.add(1, object.bytes);
        if object.bytes >= LARGE_OBJECT_BYTES {
            self.large_objects += 1;
            self.largest.push(Reverse(object));
            if self.largest.len() > MAX_LISTED_OBJECTS {
                self.largest.pop();
            }
        }
    }

    fn reference(&mut self, _: u64) {
        self.references += 1;
    }

    fn end_of_roots(&mut self) {}
}

impl PypyObjectCounter {
    fn into_dump(self, word: PypyWordSize) -> PypyHeapDump {
        let types = (0..).zip(&self.by_type).filter(|(_, totals)| totals.count > 0);
        let rows = types.map(|(index, totals)| HeapHistogramRow {
            index: Some(index),
            count: Some(totals.count),
            bytes: totals.bytes,
            ..HeapHistogramRow::default()
        });
        let largest = self.largest.into_sorted_vec();
        PypyHeapDump {
            word_bytes: word as u8,
            histogram: HeapHistogram::from_counts(rows, &self.sizes),
            references: self.references,
            large_objects: self.large_objects,
            largest_objects: largest.into_iter().map(|Reverse(object)| object.into()).collect(),
            holders: None,
        }
    }
}
