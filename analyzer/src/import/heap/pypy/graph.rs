//! The objects of a dump and the references between them, held in memory.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::records::{Object, Visitor};

pub type Node = u32;
/// Stands for the collector: it has no size, and refers to every root.
pub const TOP: Node = 0;
pub const NO_NODE: Node = Node::MAX;

pub struct Graph {
    pub objects: Vec<Object>,
    pub references: Edges,
}

/// The edges of all nodes in one array: those of node `n` lie from `starts[n]` to `starts[n + 1]`.
pub struct Edges {
    starts: Vec<u32>,
    targets: Vec<Node>,
}

impl Edges {
    /// Goes through `pairs` twice, to count and then to fill.
    pub fn from_pairs(nodes: usize, pairs: impl Iterator<Item = (Node, Node)> + Clone) -> Self {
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
        Edges { starts, targets }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, node: Node) -> &[Node] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// For each node, the one before it on a shortest path from `TOP`.
    pub fn shortest_paths(&self) -> Vec<Node> {
        let mut previous = vec![NO_NODE; self.nodes()];
        let mut queue = VecDeque::from([TOP]);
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

/// Holds references as addresses, since most come before the object they lead to.
#[derive(Default)]
pub struct GraphBuilder {
    objects: Vec<Object>,
    starts: Vec<u32>,
    addresses: Vec<u64>,
    /// How many of the first objects are roots.
    roots: usize,
}

impl Visitor for GraphBuilder {
    fn object(&mut self, object: Object) {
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

impl GraphBuilder {
    pub fn finish(self) -> Result<Graph> {
        let GraphBuilder { mut objects, starts, addresses, roots } = self;
        ensure!(
            objects.len() + addresses.len() < NO_NODE as usize,
            "--retained takes at most 4 billion objects and references"
        );
        let directory = Directory::of(&objects)?;
        let mut targets: Vec<Node> = (1..=roots as Node).collect();
        targets.par_extend(addresses.par_iter().map(|&address| directory.node_at(address)));
        if let Some(at) = targets[roots..].iter().position(|&target| target == NO_NODE) {
            bail!("it is cut short or damaged: it has no object at {:#x}", addresses[at]);
        }
        drop((directory, addresses));
        objects.insert(TOP as usize, Object::default());
        let starts = starts.into_iter().map(|start| start + roots as u32);
        let starts = [0].into_iter().chain(starts).chain([targets.len() as u32]).collect();
        Ok(Graph { objects, references: Edges { starts, targets } })
    }
}

/// The nodes, sorted by address. References that are together in a dump mostly lead to objects
/// that are together in memory, so a search stays in the cache, which a hash table would not.
struct Directory(Vec<(u64, Node)>);

impl Directory {
    fn of(objects: &[Object]) -> Result<Self> {
        let mut nodes: Vec<_> = objects.iter().map(|it| it.address).zip(TOP + 1..).collect();
        nodes.par_sort_unstable_by_key(|&(address, _)| address);
        if let Some(twins) = nodes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("it is damaged: two objects have the address {:#x}", twins[0].0);
        }
        Ok(Directory(nodes))
    }

    fn node_at(&self, address: u64) -> Node {
        let found = self.0.binary_search_by_key(&address, |&(known, _)| known);
        found.map_or(NO_NODE, |at| self.0[at].1)
    }
}
