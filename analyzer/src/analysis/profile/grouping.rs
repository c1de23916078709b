//! Places sampled stacks in a call tree, beneath their process and their thread.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::call_tree::CallTreeBuilder;
use super::scope::Scope;
use crate::load::{Function, FunctionKind, StackId, StackTotal};

/// The outermost frames of the call tree.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grouping {
    /// The stacks' own frames.
    #[default]
    None,
    /// The process's label, if there are several.
    Process,
    /// As `Process`, and then the thread's name.
    Thread,
}

/// Adds the totals to a tree, and returns the node of each.
pub fn add_stacks(
    tree: &mut CallTreeBuilder,
    scope: &Scope,
    totals: &[StackTotal],
    grouping: Grouping,
) -> Vec<StackId> {
    let thread = |total: &StackTotal| (total.thread, &scope.stacks.threads[total.thread]);
    let threads: BTreeMap<_, _> = totals.iter().map(thread).collect();
    let labels: BTreeSet<String> = threads.values().map(|it| scope.process_label(it)).collect();
    let mut outer_frames = HashMap::new();
    for (index, thread) in threads {
        let by_process = grouping != Grouping::None && labels.len() > 1;
        let process = by_process.then(|| scope.process_label(thread));
        let thread = (grouping == Grouping::Thread).then(|| scope.thread_name(thread));
        let outer = process.into_iter().chain(thread).fold(None, |outer, name| {
            Some(tree.synthetic(outer, Function::synthetic(&name, FunctionKind::Group)))
        });
        outer_frames.insert(index, outer);
    }
    let add = |total: &StackTotal| {
        let mut node = tree.copy(outer_frames[&total.thread], total.stack);
        if let Some(leaf) = total.activity.wait_frame() {
            node = tree.synthetic(Some(node), leaf);
        }
        tree.add(node, total.time);
        node
    };
    totals.iter().map(add).collect()
}
