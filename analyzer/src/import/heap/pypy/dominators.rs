//! Computes the dominator tree with the simple form of the Lengauer-Tarjan algorithm.
//!
//! One node dominates another if every path from `VIRTUAL_ROOT` to the other passes through it. The
//! iterative algorithm in graph crates takes quadratic time on long chains, which are common in
//! heaps. This algorithm takes O(m log n) time and does not recurse.

use super::graph::{AdjacencyList, NO_NODE, NodeIndex, VIRTUAL_ROOT};

/// A node's position in depth-first preorder, called its rank. A dominator has a lower rank than
/// the nodes that it dominates.
pub type PreorderRank = u32;

/// The tree contains only the reachable nodes. Both vectors are indexed by rank.
pub struct DominatorTree {
    pub nodes: Vec<NodeIndex>,
    /// The rank of each node's immediate dominator. The root has rank 0 and is its own parent.
    pub parents: Vec<PreorderRank>,
}

impl DominatorTree {
    pub fn of(edges: &AdjacencyList) -> Self {
        let DepthFirstOrder { nodes, ranks, parents: search_parents } =
            DepthFirstOrder::depth_first(edges);
        let reversed = (0..).zip(&nodes).flat_map(|(rank, &node): (PreorderRank, _)| {
            let ranks = &ranks;
            edges.of(node).iter().map(move |&target| (ranks[target as usize], rank))
        });
        let predecessors = AdjacencyList::from_pairs(nodes.len(), reversed);
        drop(ranks);

        let mut forest = SemidominatorForest::new(nodes.len());
        let mut parents = vec![0; nodes.len()];
        // For each rank, a linked list of the ranks whose semidominator it is.
        let mut bucket_head = vec![NO_NODE; nodes.len()];
        let mut bucket_next = vec![NO_NODE; nodes.len()];
        for rank in (1..nodes.len()).rev() {
            for &predecessor in predecessors.of(rank as PreorderRank) {
                let best = forest.eval(predecessor as usize);
                forest.semi[rank] = forest.semi[rank].min(forest.semi[best]);
            }
            let semi = forest.semi[rank] as usize;
            bucket_next[rank] = std::mem::replace(&mut bucket_head[semi], rank as PreorderRank);

            let parent = search_parents[rank];
            forest.ancestor[rank] = parent;
            let mut member = std::mem::replace(&mut bucket_head[parent as usize], NO_NODE);
            while member != NO_NODE {
                let best = forest.eval(member as usize);
                parents[member as usize] =
                    if forest.semi[best] < parent { best as PreorderRank } else { parent };
                member = bucket_next[member as usize];
            }
        }
        // Where the semidominator is not the immediate dominator, `parents` so far holds a node
        // that has the same immediate dominator.
        for rank in 1..nodes.len() {
            if parents[rank] != forest.semi[rank] {
                parents[rank] = parents[parents[rank] as usize];
            }
        }
        DominatorTree { nodes, parents }
    }
}

struct DepthFirstOrder {
    /// The node at each rank.
    nodes: Vec<NodeIndex>,
    /// The rank of each node.
    ranks: Vec<PreorderRank>,
    /// For each rank, the rank of its parent in the search tree.
    parents: Vec<PreorderRank>,
}

impl DepthFirstOrder {
    fn depth_first(edges: &AdjacencyList) -> Self {
        let mut search = DepthFirstOrder {
            nodes: vec![VIRTUAL_ROOT],
            ranks: vec![NO_NODE; edges.nodes()],
            parents: vec![0],
        };
        search.ranks[VIRTUAL_ROOT as usize] = 0;
        let mut stack = vec![(0, edges.of(VIRTUAL_ROOT).iter())];
        while let Some((parent, targets)) = stack.last_mut() {
            let Some(&node) = targets.find(|&&node| search.ranks[node as usize] == NO_NODE) else {
                stack.pop();
                continue;
            };
            let rank = search.nodes.len() as PreorderRank;
            search.ranks[node as usize] = rank;
            search.nodes.push(node);
            search.parents.push(*parent);
            stack.push((rank, edges.of(node).iter()));
        }
        search
    }
}

/// The part of the search tree that has been processed, with path compression.
struct SemidominatorForest {
    /// Each node's semidominator: the lowest rank that has a path to the node through higher ranks
    /// only.
    semi: Vec<PreorderRank>,
    ancestor: Vec<PreorderRank>,
    /// The rank with the lowest `semi` on the path to `ancestor`.
    best: Vec<PreorderRank>,
    path: Vec<usize>,
}

impl SemidominatorForest {
    fn new(ranks: usize) -> Self {
        let own: Vec<PreorderRank> = (0..ranks as PreorderRank).collect();
        SemidominatorForest {
            semi: own.clone(),
            ancestor: vec![NO_NODE; ranks],
            best: own,
            path: Vec::new(),
        }
    }

    /// Returns the rank with the lowest `semi` on the path from `rank` to the root of its tree,
    /// excluding that root.
    fn eval(&mut self, rank: usize) -> usize {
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
