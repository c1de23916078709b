//! Merges stacks that share their callers into a tree, which is what a flame graph draws.

use std::collections::HashMap;

use rustc_hash::FxHashMap;

use crate::load::{Frame, Function, FunctionKind, SampledTime, StackId, StackTable};

/// A function as it was reached through one chain of callers.
#[derive(Clone, Debug, PartialEq)]
pub struct CallNode {
    pub function: Function,
    /// Only a tree by line has lines, and only for Python.
    pub line: Option<u32>,
    /// The node as its builder knew it.
    pub(super) id: Option<StackId>,
    /// How many callers it has.
    pub depth: usize,
    /// The samples in which this was the innermost frame.
    pub own: SampledTime,
    /// `own`, plus the totals of its callees.
    pub total: SampledTime,
}

#[derive(Clone, Debug, Default)]
pub struct CallTree {
    /// Each node is followed by its descendants, and siblings are in order of name.
    pub nodes: Vec<CallNode>,
    pub total: SampledTime,
}

impl CallTree {
    /// A node that stands for the whole tree.
    pub fn root(&self) -> CallNode {
        let function = Function::synthetic("all", FunctionKind::Group);
        let own = SampledTime::default();
        CallNode { function, line: None, id: None, depth: 0, own, total: self.total }
    }

    /// The indexes of the nodes that the node at `index` calls, or for `None` the outermost nodes.
    pub fn callees(&self, index: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, depth) = index.map_or((0, 0), |index| (index + 1, self.nodes[index].depth + 1));
        let descendants =
            (first..self.nodes.len()).take_while(move |&it| self.nodes[it].depth >= depth);
        descendants.filter(move |&it| self.nodes[it].depth == depth)
    }

    /// The least total time that a node needs to be among the largest `count`. The nodes that have
    /// it form a tree, since no callee is larger than its caller.
    pub fn threshold_for(&self, count: usize) -> i64 {
        let mut totals: Vec<i64> = self.nodes.iter().map(|node| node.total.time).collect();
        if totals.len() <= count {
            return 0;
        }
        totals.select_nth_unstable_by(count, |a, b| b.cmp(a)).1.saturating_add(1)
    }
}

/// Builds a [`CallTree`] from the stacks of one table.
pub struct CallTreeBuilder<'a> {
    source: &'a StackTable,
    keeps_lines: bool,
    /// Each stack of this table becomes a node.
    table: StackTable,
    /// The copy that each stack of the source has beneath each outer frame.
    copies: FxHashMap<(Option<StackId>, StackId), StackId>,
    own: FxHashMap<StackId, SampledTime>,
}

impl<'a> CallTreeBuilder<'a> {
    pub fn new(source: &'a StackTable, keeps_lines: bool) -> Self {
        let (table, copies, own) = Default::default();
        CallTreeBuilder { source, keeps_lines, table, copies, own }
    }

    /// Returns the node for a frame that is in no recorded stack, such as a thread's name.
    pub fn synthetic(&mut self, caller: Option<StackId>, function: Function) -> StackId {
        self.table.push_function(caller, function)
    }

    /// Returns the node for a stack of the source, placed beneath `outer`.
    pub fn copy(&mut self, outer: Option<StackId>, stack: StackId) -> StackId {
        let mut uncopied = Vec::new();
        let mut next = Some(stack);
        while let Some(stack) = next.filter(|&it| !self.copies.contains_key(&(outer, it))) {
            uncopied.push(stack);
            next = self.source.caller(stack);
        }
        let mut caller = next.map(|copied| self.copies[&(outer, copied)]).or(outer);
        for &stack in uncopied.iter().rev() {
            let Frame { function, line } = self.source.leaf(stack);
            let function = self.table.intern(self.source.function(function).clone());
            let line = line.filter(|_| self.keeps_lines);
            let copy = self.table.push(caller, Frame { function, line });
            self.copies.insert((outer, stack), copy);
            caller = Some(copy);
        }
        self.copies[&(outer, stack)]
    }

    pub fn add(&mut self, node: StackId, time: SampledTime) {
        *self.own.entry(node).or_default() += time;
    }

    pub fn finish(self) -> CallTree {
        let CallTreeBuilder { table, own, .. } = self;
        let own = |id| own.get(&id).copied().unwrap_or_default();
        let mut tree = CallTree::default();
        let mut totals: Vec<SampledTime> = table.ids().map(own).collect();
        let mut callees = HashMap::<Option<StackId>, Vec<StackId>>::new();
        for id in table.ids().rev() {
            let total = totals[id.index()];
            match table.caller(id) {
                Some(caller) => totals[caller.index()] += total,
                None => tree.total += total,
            }
            if total != SampledTime::default() {
                callees.entry(table.caller(id)).or_default().push(id);
            }
        }

        let place = |&id: &StackId| (table.function(table.leaf(id).function), table.leaf(id).line);
        let mut callees_last_first = |caller, depth| {
            let mut ids = callees.remove(&caller).unwrap_or_default();
            ids.sort_unstable_by_key(place);
            ids.into_iter().rev().map(move |id| (id, depth))
        };
        let mut pending: Vec<(StackId, usize)> = callees_last_first(None, 0).collect();
        while let Some((id, depth)) = pending.pop() {
            let (function, line) = place(&id);
            let (function, total) = (function.clone(), totals[id.index()]);
            tree.nodes.push(CallNode { function, line, id: Some(id), depth, own: own(id), total });
            pending.extend(callees_last_first(Some(id), depth + 1));
        }
        tree
    }
}
