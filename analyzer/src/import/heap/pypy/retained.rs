//! What objects keep alive. An object retains itself and all that is reached only through it.

use std::cmp::Reverse;
use std::iter::{once, successors};

use serde::Serialize;

use super::Instance;
use super::dominators::{DominatorTree, Rank};
use super::graph::{Edges, Graph, Node, TOP};

const HOLDERS: usize = 10;
/// A longer path loses its middle.
const PATH_STEPS: usize = 16;
/// A longer run of wrappers is a linked list, whose head says more than any later link.
const MAX_WRAPPERS: usize = 16;

pub struct Retained {
    /// By type index: the bytes that some object of the type retains, each counted once.
    pub by_type: Vec<u64>,
    /// Largest first.
    pub holders: Vec<Holder>,
}

#[derive(Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub object: Instance,
    pub retained_bytes: u64,
    /// A shortest chain of references, from a root to the holder itself.
    pub path: Vec<Instance>,
    /// How many steps are left out of the middle of `path`.
    pub omitted_steps: usize,
}

impl Holder {
    pub fn instances_mut(&mut self) -> impl Iterator<Item = &mut Instance> {
        once(&mut self.object).chain(&mut self.path)
    }
}

impl Retained {
    pub fn of(graph: &Graph) -> Self {
        let tree = Tree::of(graph);
        let previous = graph.references.shortest_paths();
        let holder = |rank: usize| {
            let node = tree.nodes[rank];
            let mut path: Vec<Node> = successors(Some(node), |&at| Some(previous[at as usize]))
                .take_while(|&at| at != TOP)
                .collect();
            path.reverse();
            let omitted_steps = path.len().saturating_sub(PATH_STEPS);
            if omitted_steps > 0 {
                path.drain(PATH_STEPS / 2..PATH_STEPS / 2 + omitted_steps);
            }
            let instance = |node: Node| Instance::from(graph.objects[node as usize]);
            Holder {
                object: instance(node),
                retained_bytes: tree.retained[rank],
                path: path.into_iter().map(instance).collect(),
                omitted_steps,
            }
        };
        Retained {
            by_type: tree.by_type(graph),
            holders: tree.holders().into_iter().map(holder).collect(),
        }
    }
}

/// The dominator tree with its weights, indexed by rank.
struct Tree {
    nodes: Vec<Node>,
    parents: Vec<Rank>,
    children: Edges,
    retained: Vec<u64>,
}

impl Tree {
    fn of(graph: &Graph) -> Self {
        let DominatorTree { nodes, parents } = DominatorTree::of(&graph.references);
        let mut retained: Vec<u64> =
            nodes.iter().map(|&node| graph.objects[node as usize].bytes).collect();
        for rank in (1..nodes.len()).rev() {
            retained[parents[rank] as usize] += retained[rank];
        }
        let children = Edges::from_pairs(nodes.len(), parents.iter().copied().zip(0..).skip(1));
        Tree { nodes, parents, children, retained }
    }

    /// Adds up the objects that no other object of their type dominates.
    fn by_type(&self, graph: &Graph) -> Vec<u64> {
        enum Step {
            Enter(Rank),
            LeaveType(u32),
        }
        let types = graph.objects.iter().map(|object| object.type_index as usize + 1).max();
        let mut by_type = vec![0; types.unwrap_or(0)];
        let mut inside = vec![false; by_type.len()];
        let enter_children = |rank| self.children.of(rank).iter().copied().map(Step::Enter);
        let mut steps: Vec<Step> = enter_children(0).collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::LeaveType(index) => inside[index as usize] = false,
                Step::Enter(rank) => {
                    let index = graph.objects[self.nodes[rank as usize] as usize].type_index;
                    if !std::mem::replace(&mut inside[index as usize], true) {
                        by_type[index as usize] += self.retained[rank as usize];
                        steps.push(Step::LeaveType(index));
                    }
                    steps.extend(enter_children(rank));
                }
            }
        }
        by_type
    }

    /// The largest retainers would be one big container and the objects wrapped around it. So a
    /// run of wrappers counts once, as its innermost object: where the memory fans out.
    fn holders(&self) -> Vec<usize> {
        let holds_most_of =
            |inner: usize, outer: usize| self.retained[inner] * 10 > self.retained[outer] * 9;
        let innermost = |outermost: usize| {
            let wrapped = |&rank: &usize| {
                let mut children = self.children.of(rank as Rank).iter().map(|&c| c as usize);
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
        if holders.len() > HOLDERS {
            holders.select_nth_unstable_by_key(HOLDERS, largest_first);
            holders.truncate(HOLDERS);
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

    use super::super::records::Object;
    use super::*;

    /// Objects are `(type, bytes)`, and are numbered from 1, which is their address too.
    fn graph(objects: &[(u32, u64)], edges: &[Edge]) -> Graph {
        let objects: Vec<Object> = (0..)
            .zip(once(&(0, 0)).chain(objects))
            .map(|(address, &(type_index, bytes))| Object { address, type_index, bytes })
            .collect();
        Graph { references: Edges::from_pairs(objects.len(), edges.iter().copied()), objects }
    }

    fn reached(edges: &[Edge], without: Option<Node>) -> BTreeSet<Node> {
        let mut reached = BTreeSet::from([TOP]);
        while let Some(&(_, to)) = (edges.iter()).find(|(from, to)| {
            reached.contains(from) && !reached.contains(to) && Some(*to) != without
        }) {
            reached.insert(to);
        }
        reached
    }

    type Edge = (Node, Node);

    /// Half of the edges lead a short way on, which makes deep trees.
    fn random_heap() -> impl Strategy<Value = (Vec<(u32, u64)>, Vec<Edge>)> {
        (1..24 as Node).prop_flat_map(|n| {
            let far = (0..=n, 1..=n);
            let near = (0..n, 1..3 as Node).prop_map(move |(from, by)| (from, n.min(from + by)));
            let edges = vec(prop_oneof![far, near], n as usize..3 * n as usize);
            (vec((0..4u32, 1..1000u64), n as usize), edges).prop_map(|(objects, mut edges)| {
                edges.push((TOP, 1));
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
            let bytes = |nodes: BTreeSet<Node>| -> u64 {
                nodes.iter().map(|&node| graph.objects[node as usize].bytes).sum()
            };

            let tree = Tree::of(&graph);
            prop_assert_eq!(&tree.nodes.iter().copied().collect::<BTreeSet<_>>(), &alive);
            for (&node, &retained) in tree.nodes.iter().zip(&tree.retained).skip(1) {
                prop_assert_eq!(retained, bytes(freed_by(node)));
            }

            let Retained { by_type, holders } = Retained::of(&graph);
            for (index, retained) in (0..).zip(by_type) {
                let of_type = (1..).zip(&objects).filter(|(_, object)| object.0 == index);
                let freed = of_type.flat_map(|(node, _)| freed_by(node)).collect();
                prop_assert_eq!(retained, bytes(freed));
            }
            for holder in holders {
                let node = |step: &Instance| Node::from_str_radix(&step.address[2..], 16).unwrap();
                prop_assert_eq!(holder.retained_bytes, bytes(freed_by(node(&holder.object))));
                let path: Vec<Node> = once(TOP).chain(holder.path.iter().map(node)).collect();
                let breaks = path.windows(2).filter(|pair| !edges.contains(&(pair[0], pair[1])));
                prop_assert_eq!(breaks.count(), holder.omitted_steps.min(1));
                prop_assert_eq!(path.last(), Some(&node(&holder.object)));
            }
        }
    }

    #[test]
    fn a_container_stands_for_its_wrappers() {
        let objects = [(1, 8), (2, 8), (3, 32), (4, 500), (4, 400)];
        let edges = [(0, 1), (1, 2), (2, 3), (3, 4), (3, 5)];
        let holders = Retained::of(&graph(&objects, &edges)).holders;
        let found: Vec<_> = holders.iter().map(|h| (h.retained_bytes, h.path.len())).collect();
        assert_eq!(found, [(932, 3), (500, 4), (400, 4)]);
    }

    #[test]
    fn a_long_doubly_linked_list_is_held_by_its_head() {
        const LINKS: Node = 100_000;
        let mut objects = vec![(1, 100); LINKS as usize];
        objects.push((2, 10_000));
        let mut edges: Vec<_> = (1..=LINKS).flat_map(|n| [(n, n + 1), (n + 1, n)]).collect();
        edges.extend([(TOP, 1), (LINKS + 1, LINKS + 2), (LINKS + 1, LINKS + 3)]);
        objects.extend([(3, 5000), (3, 4000)]);
        let Retained { by_type, holders } = Retained::of(&graph(&objects, &edges));
        assert_eq!(by_type, [0, 10_019_000, 19_000, 9000]);
        let found: Vec<_> =
            holders.iter().map(|h| (h.retained_bytes, h.path.len(), h.omitted_steps)).collect();
        assert_eq!(found, [(10_019_000, 1, 0), (5000, 16, 99_986), (4000, 16, 99_986)]);
    }
}
