//! The dominator tree, by the simple form of Lengauer and Tarjan's algorithm.
//!
//! One node dominates another if every path from `TOP` to the other goes through it. The
//! iterative algorithm that graph crates offer takes quadratic time on long chains, which heaps
//! have; this takes O(m log n), and never recurses.

use super::graph::{Edges, NO_NODE, Node, TOP};

/// A node's place in depth-first order. A dominator ranks before the nodes it dominates.
pub type Rank = u32;

/// Only the nodes that can be reached are in it. Both lists are indexed by rank.
pub struct DominatorTree {
    pub nodes: Vec<Node>,
    /// The nearest dominator. `TOP` has rank 0, and is its own.
    pub parents: Vec<Rank>,
}

impl DominatorTree {
    pub fn of(edges: &Edges) -> Self {
        let Search { nodes, ranks, parents: search_parents } = Search::depth_first(edges);
        let reversed = (0..).zip(&nodes).flat_map(|(rank, &node): (Rank, _)| {
            let ranks = &ranks;
            edges.of(node).iter().map(move |&target| (ranks[target as usize], rank))
        });
        let predecessors = Edges::from_pairs(nodes.len(), reversed);
        drop(ranks);

        let mut forest = Forest::new(nodes.len());
        let mut parents = vec![0; nodes.len()];
        // For each rank, a linked list of the ranks whose semidominator it is.
        let mut first_waiting = vec![NO_NODE; nodes.len()];
        let mut next_waiting = vec![NO_NODE; nodes.len()];
        for rank in (1..nodes.len()).rev() {
            for &predecessor in predecessors.of(rank as Rank) {
                let best = forest.best_above(predecessor as usize);
                forest.semi[rank] = forest.semi[rank].min(forest.semi[best]);
            }
            let semi = forest.semi[rank] as usize;
            next_waiting[rank] = std::mem::replace(&mut first_waiting[semi], rank as Rank);

            let above = search_parents[rank];
            forest.ancestor[rank] = above;
            let mut waiting = std::mem::replace(&mut first_waiting[above as usize], NO_NODE);
            while waiting != NO_NODE {
                let best = forest.best_above(waiting as usize);
                parents[waiting as usize] =
                    if forest.semi[best] < above { best as Rank } else { above };
                waiting = next_waiting[waiting as usize];
            }
        }
        // Where the semidominator was not the answer, `parents` names a rank with the same one.
        for rank in 1..nodes.len() {
            if parents[rank] != forest.semi[rank] {
                parents[rank] = parents[parents[rank] as usize];
            }
        }
        DominatorTree { nodes, parents }
    }
}

struct Search {
    /// By rank.
    nodes: Vec<Node>,
    /// By node.
    ranks: Vec<Rank>,
    /// By rank: where the search came from.
    parents: Vec<Rank>,
}

impl Search {
    fn depth_first(edges: &Edges) -> Self {
        let mut search =
            Search { nodes: vec![TOP], ranks: vec![NO_NODE; edges.nodes()], parents: vec![0] };
        search.ranks[TOP as usize] = 0;
        let mut stack = vec![(0, edges.of(TOP).iter())];
        while let Some((parent, targets)) = stack.last_mut() {
            let Some(&node) = targets.find(|&&node| search.ranks[node as usize] == NO_NODE) else {
                stack.pop();
                continue;
            };
            let rank = search.nodes.len() as Rank;
            search.ranks[node as usize] = rank;
            search.nodes.push(node);
            search.parents.push(*parent);
            stack.push((rank, edges.of(node).iter()));
        }
        search
    }
}

/// The part of the search tree that has been processed, with its paths compressed.
struct Forest {
    /// The semidominator: the first rank with a path to this one through later ranks only.
    semi: Vec<Rank>,
    ancestor: Vec<Rank>,
    /// The rank with the least `semi` on the way to `ancestor`.
    best: Vec<Rank>,
    path: Vec<usize>,
}

impl Forest {
    fn new(ranks: usize) -> Self {
        let own: Vec<Rank> = (0..ranks as Rank).collect();
        Forest { semi: own.clone(), ancestor: vec![NO_NODE; ranks], best: own, path: Vec::new() }
    }

    /// The rank with the least `semi` from `rank` up to, but without, the root of its tree.
    fn best_above(&mut self, rank: usize) -> usize {
        let mut top = rank;
        while self.ancestor[top] != NO_NODE && self.ancestor[self.ancestor[top] as usize] != NO_NODE
        {
            self.path.push(top);
            top = self.ancestor[top] as usize;
        }
        while let Some(below) = self.path.pop() {
            if self.semi[self.best[top] as usize] < self.semi[self.best[below] as usize] {
                self.best[below] = self.best[top];
            }
            self.ancestor[below] = self.ancestor[top];
            top = below;
        }
        self.best[rank] as usize
    }
}
