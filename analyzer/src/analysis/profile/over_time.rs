//! A call tree with the time of its nodes in each step, so that any range of time can be drawn.

use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, CallTreeBuilder};
use super::grouping::{Grouping, add_stacks};
use super::scope::Scope;
use crate::load::{Recording, SampledTime, Span, Stacks};

pub struct CallTreeOverTime {
    pub tree: CallTree,
    pub steps: Vec<Span>,
    /// Each entry is an index into `steps`, an index into the tree's nodes, and some of that node's
    /// self time in that step.
    pub self_times: Vec<(usize, usize, SampledTime)>,
}

impl CallTreeOverTime {
    pub fn new(recording: &Recording, stacks: &Stacks) -> Self {
        let mut tree = CallTreeBuilder::new(&stacks.table, false);
        let scope = Scope::everything(recording, stacks);
        let ids = add_stacks(&mut tree, &scope, &stacks.totals, Grouping::Process);
        let tree = tree.finish();
        let nodes: FxHashMap<_, _> = tree.nodes.iter().map(|node| node.id).zip(0..).collect();
        let self_times = (stacks.totals.iter().zip(ids))
            .filter_map(|(total, id)| Some((total.step, *nodes.get(&Some(id))?, total.time)))
            .collect();
        CallTreeOverTime { tree, steps: stacks.steps.clone(), self_times }
    }
}
