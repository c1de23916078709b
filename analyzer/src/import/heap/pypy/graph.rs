//! The in-memory graph of a dump's objects and the references between them.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::records::{PypyObject, PypyRecordVisitor};

pub type NodeIndex = u32;
/// A virtual node that represents the garbage collector. It has no size, and refers to every root.
pub const VIRTUAL_ROOT: NodeIndex = 0;
pub const NO_NODE: NodeIndex = NodeIndex::MAX;

pub struct ObjectGraph {
    pub objects: Vec<PypyObject>,
    pub references: AdjacencyList,
}

/// The edges of all nodes in one array. The edges of node `n` are at `starts[n]..starts[n + 1]`.
pub struct AdjacencyList {
    starts: Vec<u32>,
    targets: Vec<NodeIndex>,
}

impl AdjacencyList {
    /// Iterates over `pairs` twice: first to count each node's edges, then to store them.
    pub fn from_pairs(
        nodes: usize,
        pairs: impl Iterator<Item = (NodeIndex, NodeIndex)> + Clone,
    ) -> Self {
        let mut starts = vec![0; nodes + 1];
        pairs.clone().for_each(|(from, _)| starts[from as usize] += 1);
        for node in 0..nodes {
            starts[node + 1] += starts[node];
        }
        let mut targets = vec![0; starts[nodes] as usize];
        pairs.for_each(|(from, to)| {
            starts[from as usize] -= 1;
            targets[starts[from as usize] as usize] = to;
        });
        AdjacencyList { starts, targets }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, node: NodeIndex) -> &[NodeIndex] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// Returns each node's predecessor on a shortest path from `VIRTUAL_ROOT`.
    pub fn shortest_paths(&self) -> Vec<NodeIndex> {
        let mut previous = vec![NO_NODE; self.nodes()];
        let mut queue = VecDeque::from([VIRTUAL_ROOT]);
        while let Some(node) = queue.pop_front() {
            for &target in self.of(node) {
                if previous[target as usize] == NO_NODE {
                    previous[target as usize] = node;
                    queue.push_back(target);
                }
            }
        }
        previous
    }
}

/// Collects the graph during parsing. References are kept as addresses until the end, because most
/// of them appear before the object that they refer to.
#[derive(Default)]
pub struct ObjectGraphBuilder {
    objects: Vec<PypyObject>,
    starts: Vec<u32>,
    addresses: Vec<u64>,
    /// The number of roots, which are the first entries of `objects`.
    roots: usize,
}

impl PypyRecordVisitor for ObjectGraphBuilder {
    fn object(&mut self, object: PypyObject) {
        self.objects.push(object);
        self.starts.push(self.addresses.len() as u32);
    }

    fn reference(&mut self, address: u64) {
        self.addresses.push(address);
    }

    fn end_of_roots(&mut self) {
        self.roots = self.objects.len();
    }
}

impl ObjectGraphBuilder {
    pub fn finish(self) -> Result<ObjectGraph> {
        let ObjectGraphBuilder { mut objects, starts, addresses, roots } = self;
        ensure!(
            objects.len() + addresses.len() < NO_NODE as usize,
            "--retained supports at most 4 billion objects and references"
        );
        let by_address = NodesByAddress::of(&objects)?;
        let mut targets: Vec<NodeIndex> = (1..=roots as NodeIndex).collect();
        targets.par_extend(addresses.par_iter().map(|&address| by_address.node_at(address)));
        if let Some(at) = targets[roots..].iter().position(|&target| target == NO_NODE) {
            bail!("the file is cut short or damaged: it has no object at {:#x}", addresses[at]);
        }
        drop((by_address, addresses));
        objects.insert(VIRTUAL_ROOT as usize, PypyObject::default());
        let starts = starts.into_iter().map(|start| start + roots as u32);
        let starts = [0].into_iter().chain(starts).chain([targets.len() as u32]).collect();
        Ok(ObjectGraph { objects, references: AdjacencyList { starts, targets } })
    }
}

/// The nodes sorted by address. Consecutive references in a dump mostly point to objects that are
/// close in memory, so a binary search stays in the CPU cache, whereas a hash table would not.
struct NodesByAddress(Vec<(u64, NodeIndex)>);

impl NodesByAddress {
    fn of(objects: &[PypyObject]) -> Result<Self> {
        let mut nodes: Vec<_> =
            objects.iter().map(|object| object.address).zip(VIRTUAL_ROOT + 1..).collect();
        nodes.par_sort_unstable_by_key(|&(address, _)| address);
        if let Some(duplicates) = nodes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("the file is damaged: two objects have the address {:#x}", duplicates[0].0);
        }
        Ok(NodesByAddress(nodes))
    }

    fn node_at(&self, address: u64) -> NodeIndex {
        let found = self.0.binary_search_by_key(&address, |&(known, _)| known);
        found.map_or(NO_NODE, |at| self.0[at].1)
    }
}
