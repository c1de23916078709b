//! The dumps that PyPy's `gc.dump_rpy_heap` writes.

mod absent;
mod dominators;
mod graph;
mod records;
mod retained;
mod type_table;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Read;

use anyhow::Result;
use serde::Serialize;

use self::graph::GraphBuilder;
use self::records::{Object, Visitor};
pub use self::records::{WordSize, word_size};
pub use self::retained::Holder;
use self::retained::Retained;
pub use self::type_table::{TypeTable, short_name};
use super::histogram::{Histogram, Row, Sizes, Tally};

/// Objects of this size or more are listed one by one, up to `LARGEST_LISTED` of them.
pub const LARGE_OBJECT_BYTES: u64 = 65_536;
const LARGEST_LISTED: usize = 10;

#[derive(Serialize)]
pub struct Dump {
    pub word_bytes: u8,
    #[serde(flatten)]
    pub histogram: Histogram,
    pub references: u64,
    pub large_objects: u64,
    /// Largest first.
    pub largest_objects: Vec<Instance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holders: Option<Vec<Holder>>,
}

/// One object, as it is reported.
#[derive(Serialize)]
pub struct Instance {
    pub name: String,
    pub index: u32,
    /// Text, since JSON readers round large numbers.
    pub address: String,
    pub bytes: u64,
}

impl From<Object> for Instance {
    fn from(object: Object) -> Self {
        Instance {
            name: String::new(),
            index: object.type_index,
            address: format!("{:#x}", object.address),
            bytes: object.bytes,
        }
    }
}

impl Dump {
    /// Types have no names until `name_types`. Only `retained` keeps the objects in memory.
    pub fn read(input: impl Read, word: WordSize, retained: bool) -> Result<Self> {
        if !retained {
            return Ok(records::visit(input, word, Census::default())?.into_dump(word));
        }
        let (census, graph) =
            records::visit(input, word, (Census::default(), GraphBuilder::default()))?;
        let Retained { by_type, holders } = Retained::of(&graph.finish()?);
        let mut dump = census.into_dump(word);
        for row in &mut dump.histogram.types {
            row.retained_bytes = row.index.map(|index| by_type[index as usize]);
        }
        Ok(Dump { holders: Some(holders), ..dump })
    }

    pub fn name_types(&mut self, table: &TypeTable) {
        for row in &mut self.histogram.types {
            row.name = table.name(row.index.unwrap_or_default());
        }
        let held = self.holders.iter_mut().flatten().flat_map(Holder::instances_mut);
        for instance in self.largest_objects.iter_mut().chain(held) {
            instance.name = table.name(instance.index);
        }
    }
}

/// What can be counted as the objects stream past.
#[derive(Default)]
struct Census {
    by_type: Vec<Tally>,
    sizes: Sizes,
    references: u64,
    large_objects: u64,
    largest: BinaryHeap<Reverse<Object>>,
}

impl Visitor for Census {
    #[inline]
    fn object(&mut self, object: Object) {
        let index = object.type_index as usize;
        if index >= self.by_type.len() {
            self.by_type.resize(index + 1, Tally::default());
        }
        self.by_type[index].add(1, object.bytes);
        self.sizes.add(1, object.bytes);
        if object.bytes >= LARGE_OBJECT_BYTES {
            self.large_objects += 1;
            self.largest.push(Reverse(object));
            if self.largest.len() > LARGEST_LISTED {
                self.largest.pop();
            }
        }
    }

    fn reference(&mut self, _: u64) {
        self.references += 1;
    }

    fn end_of_roots(&mut self) {}
}

impl Census {
    fn into_dump(self, word: WordSize) -> Dump {
        let types = (0..).zip(&self.by_type).filter(|(_, tally)| tally.count > 0);
        let rows = types.map(|(index, tally)| Row {
            index: Some(index),
            count: Some(tally.count),
            bytes: tally.bytes,
            ..Row::default()
        });
        let largest = self.largest.into_sorted_vec();
        Dump {
            word_bytes: word as u8,
            histogram: Histogram::counted(rows, &self.sizes),
            references: self.references,
            large_objects: self.large_objects,
            largest_objects: largest.into_iter().map(|Reverse(object)| object.into()).collect(),
            holders: None,
        }
    }
}
