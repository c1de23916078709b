//! Computes retained sizes. An object retains itself and every object that is reachable only
//! through it, which is the memory that would be freed if the object were removed.
//!
//! For example, if A refers to B and C, and both refer to D, then B and C each retain only
//! themselves, while A retains all four objects.

use std::cmp::Reverse;
use std::iter::{once, successors};

use serde::Serialize;

use super::dominators::{DominatorTree, PreorderRank};
use super::graph::{AdjacencyList, NodeIndex, ObjectGraph, VIRTUAL_ROOT};
use super::records::ReportedHeapObject;

const MAX_HOLDERS: usize = 10;
/// The middle of a longer reference path is omitted.
const MAX_PATH_STEPS: usize = 16;
/// A longer chain of wrappers is a linked list, whose head is more informative than any later link.
const MAX_WRAPPERS: usize = 16;

pub struct RetainedSizes {
    /// For each type index, the bytes retained by objects of that type. No byte is counted twice.
    pub by_type: Vec<u64>,
    /// The objects that retain the most, largest first.
    pub holders: Vec<MemoryHolder>,
}

/// An object that keeps a large amount of memory alive.
#[derive(Serialize)]
pub struct MemoryHolder {
    #[serde(flatten)]
    pub object: ReportedHeapObject,
    pub retained_bytes: u64,
    /// A shortest chain of references, from a root to the holder itself.
    pub path: Vec<ReportedHeapObject>,
    /// The number of steps that are omitted from the middle of `path`.
    pub omitted_steps: usize,
}

impl MemoryHolder {
    pub fn instances_mut(&mut self) -> impl Iterator<Item = &mut ReportedHeapObject> {
        once(&mut self.object).chain(&mut self.path)
    }
}

impl RetainedSizes {
    pub fn of(graph: &ObjectGraph) -> Self {
        let tree = RetainedSizeTree::of(graph);
        let previous = graph.references.shortest_paths();
        let holder = |rank: usize| {
            let node = tree.nodes[rank];
            let mut path: Vec<NodeIndex> =
                successors(Some(node), |&at| Some(previous[at as usize]))
                    .take_while(|&at| at != VIRTUAL_ROOT)
                    .collect();
            path.reverse();
            let omitted_steps = path.len().saturating_sub(MAX_PATH_STEPS);
            if omitted_steps > 0 {
                path.drain(MAX_PATH_STEPS / 2..MAX_PATH_STEPS / 2 + omitted_steps);
            }
            let instance = |node: NodeIndex| ReportedHeapObject::from(graph.objects[node as usize]);
            MemoryHolder {
                object: instance(node),
                retained_bytes: tree.retained[rank],
                path: path.into_iter().map(instance).collect(),
                omitted_steps,
            }
        };
        RetainedSizes {
            by_type: tree.by_type(graph),
            holders: tree.holders().into_iter().map(holder).collect(),
        }
    }
}

/// The dominator tree with the retained size of each node, indexed by rank.
struct RetainedSizeTree {
    nodes: Vec<NodeIndex>,
    parents: Vec<PreorderRank>,
    children: AdjacencyList,
    retained: Vec<u64>,
}

impl RetainedSizeTree {
    fn of(graph: &ObjectGraph) -> Self {
        let DominatorTree { nodes, parents } = DominatorTree::of(&graph.references);
        let mut retained: Vec<u64> =
            nodes.iter().map(|&node| graph.objects[node as usize].bytes).collect();
        for rank in (1..nodes.len()).rev() {
            retained[parents[rank] as usize] += retained[rank];
        }
        let children =
            AdjacencyList::from_pairs(nodes.len(), parents.iter().copied().zip(0..).skip(1));
        RetainedSizeTree { nodes, parents, children, retained }
    }

    /// For each type, adds up the retained sizes of the objects that no other object of that type
    /// dominates.
    fn by_type(&self, graph: &ObjectGraph) -> Vec<u64> {
        enum TraversalStep {
            Enter(PreorderRank),
            LeaveType(u32),
        }
        let types = graph.objects.iter().map(|object| object.type_index as usize + 1).max();
        let mut by_type = vec![0; types.unwrap_or(0)];
        let mut inside = vec![false; by_type.len()];
        let enter_children =
            |rank| self.children.of(rank).iter().copied().map(TraversalStep::Enter);
        let mut steps: Vec<TraversalStep> = enter_children(0).collect();
        while let Some(step) = steps.pop() {
            match step {
                TraversalStep::LeaveType(index) => inside[index as usize] = false,
                TraversalStep::Enter(rank) => {
                    let index = graph.objects[self.nodes[rank as usize] as usize].type_index;
                    if !std::mem::replace(&mut inside[index as usize], true) {
                        by_type[index as usize] += self.retained[rank as usize];
                        steps.push(TraversalStep::LeaveType(index));
                    }
                    steps.extend(enter_children(rank));
                }
            }
        }
        by_type
    }

    /// Returns the ranks of the largest holders. Sorting by retained size alone would list one
    /// large container and each object that wraps it. A chain of wrappers is therefore listed once,
    /// as its innermost object, where the memory divides among many children.
    fn holders(&self) -> Vec<usize> {
        let holds_most_of =
            |inner: usize, outer: usize| self.retained[inner] * 10 > self.retained[outer] * 9;
        let innermost = |outermost: usize| {
            let wrapped = |&rank: &usize| {
                let mut children =
                    self.children.of(rank as PreorderRank).iter().map(|&c| c as usize);
                children.find(|&child| holds_most_of(child, outermost))
            };
            match successors(Some(outermost), wrapped).take(MAX_WRAPPERS + 1).enumerate().last() {
                Some((wrappers, rank)) if wrappers < MAX_WRAPPERS => rank,
                _ => outermost,
            }
        };
        let mut holders: Vec<usize> = (1..self.nodes.len())
            .filter(|&rank| {
                self.parents[rank] == 0 || !holds_most_of(rank, self.parents[rank] as usize)
            })
            .map(innermost)
            .collect();
        let largest_first = |&rank: &usize| (Reverse(self.retained[rank]), rank);
        if holders.len() > MAX_HOLDERS {
            holders.select_nth_unstable_by_key(MAX_HOLDERS, largest_first);
            holders.truncate(MAX_HOLDERS);
        }
        holders.sort_unstable_by_key(largest_first);
        holders
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::records::PypyObject;
    use super::*;

    /// Each object is `(type, bytes)`. Objects are numbered from 1, and the number is the address.
    fn graph(objects: &[(u32, u64)], edges: &[Edge]) -> ObjectGraph {
        let objects: Vec<PypyObject> = (0..)
            .zip(once(&(0, 0)).chain(objects))
            .map(|(address, &(type_index, bytes))| PypyObject { address, type_index, bytes })
            .collect();
        ObjectGraph {
            references: AdjacencyList::from_pairs(objects.len(), edges.iter().copied()),
            objects,
        }
    }

    fn reached(edges: &[Edge], without: Option<NodeIndex>) -> BTreeSet<NodeIndex> {
        let mut reached = BTreeSet::from([VIRTUAL_ROOT]);
        while let Some(&(_, to)) = (edges.iter()).find(|(from, to)| {
            reached.contains(from) && !reached.contains(to) && Some(*to) != without
        }) {
            reached.insert(to);
        }
        reached
    }

    type Edge = (NodeIndex, NodeIndex);

    /// Half of the edges lead to one of the next two nodes, which produces deep trees.
    fn random_heap() -> impl Strategy<Value = (Vec<(u32, u64)>, Vec<Edge>)> {
        (1..24 as NodeIndex).prop_flat_map(|n| {
            let far = (0..=n, 1..=n);
            let near =
                (0..n, 1..3 as NodeIndex).prop_map(move |(from, by)| (from, n.min(from + by)));
            let edges = vec(prop_oneof![far, near], n as usize..3 * n as usize);
            (vec((0..4u32, 1..1000u64), n as usize), edges).prop_map(|(objects, mut edges)| {
                edges.push((VIRTUAL_ROOT, 1));
                (objects, edges)
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn retained_sizes_are_what_removing_an_object_frees((objects, edges) in random_heap()) {
            let graph = graph(&objects, &edges);
            let alive = reached(&edges, None);
            let freed_by = |node| &alive - &reached(&edges, Some(node));
            let bytes = |nodes: BTreeSet<NodeIndex>| -> u64 {
                nodes.iter().map(|&node| graph.objects[node as usize].bytes).sum()
            };

            let tree = RetainedSizeTree::of(&graph);
            prop_assert_eq!(&tree.nodes.iter().copied().collect::<BTreeSet<_>>(), &alive);
            for (&node, &retained) in tree.nodes.iter().zip(&tree.retained).skip(1) {
                prop_assert_eq!(retained, bytes(freed_by(node)));
            }

            let RetainedSizes { by_type, holders } = RetainedSizes::of(&graph);
            for (index, retained) in (0..).zip(by_type) {
                let of_type = (1..).zip(&objects).filter(|(_, object)| object.0 == index);
                let freed = of_type.flat_map(|(node, _)| freed_by(node)).collect();
                prop_assert_eq!(retained, bytes(freed));
            }
            for holder in holders {
                let node = |step: &ReportedHeapObject| {
                    NodeIndex::from_str_radix(&step.address[2..], 16).unwrap()
                };
                prop_assert_eq!(holder.retained_bytes, bytes(freed_by(node(&holder.object))));
                let path = Vec::from_iter(once(VIRTUAL_ROOT).chain(holder.path.iter().map(node)));
                let breaks = path.windows(2).filter(|pair| !edges.contains(&(pair[0], pair[1])));
                prop_assert_eq!(breaks.count(), holder.omitted_steps.min(1));
                prop_assert_eq!(path.last(), Some(&node(&holder.object)));
            }
        }
    }

    #[test]
    fn a_container_is_listed_instead_of_its_wrappers() {
        let objects = [(1, 8), (2, 8), (3, 32), (4, 500), (4, 400)];
        let edges = [(0, 1), (1, 2), (2, 3), (3, 4), (3, 5)];
        let holders = RetainedSizes::of(&graph(&objects, &edges)).holders;
        let found: Vec<_> = holders.iter().map(|h| (h.retained_bytes, h.path.len())).collect();
        assert_eq!(found, [(932, 3), (500, 4), (400, 4)]);
    }

    #[test]
    fn a_long_doubly_linked_list_is_held_by_its_head() {
        const LINKS: NodeIndex = 100_000;
        let mut objects = vec![(1, 100); LINKS as usize];
        objects.push((2, 10_000));
        let mut edges: Vec<_> = (1..=LINKS).flat_map(|n| [(n, n + 1), (n + 1, n)]).collect();
        edges.extend([(VIRTUAL_ROOT, 1), (LINKS + 1, LINKS + 2), (LINKS + 1, LINKS + 3)]);
        objects.extend([(3, 5000), (3, 4000)]);
        let RetainedSizes { by_type, holders } = RetainedSizes::of(&graph(&objects, &edges));
        assert_eq!(by_type, [0, 10_019_000, 19_000, 9000]);
        let found: Vec<_> =
            holders.iter().map(|h| (h.retained_bytes, h.path.len(), h.omitted_steps)).collect();
        assert_eq!(found, [(10_019_000, 1, 0), (5000, 16, 99_986), (4000, 16, 99_986)]);
    }
}
