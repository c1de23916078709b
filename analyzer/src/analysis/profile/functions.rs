//! Ranks functions by the time that was sampled in them.

use std::cmp::Reverse;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::call_tree::CallTree;
use crate::format::source::{file_name, place};
use crate::load::{Function, FunctionKind, SampledTime, seconds};

/// The time that [stack samples](profile.md) found in one function.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FunctionTime {
    /// The function's qualified name. An address in no symbol is `module+0x…`, and time in the
    /// kernel is `[kernel]`.
    pub name: String,
    /// The path of its binary or Python file. It is empty if there is none.
    pub module: String,
    /// For Python, the line that has the most of `self_s`.
    pub line: Option<u32>,
    /// The time in the function itself.
    pub self_s: f64,
    /// The time in the function and in all that it called. Recursion counts once.
    pub total_s: f64,
    /// How many samples `self_s` is estimated from.
    pub samples: u64,
    /// How many samples `total_s` is estimated from.
    pub total_samples: u64,
    #[serde(skip)]
    pub kind: FunctionKind,
}

impl FunctionTime {
    /// The last part of the module's path.
    pub fn file_name(&self) -> &str {
        file_name(&self.module)
    }

    /// Where the function is, such as `pipeline.py:31`. An unnamed function's name already says so.
    pub fn place(&self) -> String {
        if self.kind == FunctionKind::Unnamed {
            String::new()
        } else {
            place(&self.module, self.line)
        }
    }
}

#[derive(Default)]
struct FunctionTotals {
    own: SampledTime,
    total: SampledTime,
    /// How many times the function is among the callers of the node being visited.
    active_calls: usize,
}

/// Lists the functions of a tree, or its lines if it is by line, with the most self time first.
/// `hottest_line` supplies the line of a function that has none in the tree.
pub fn rank(tree: &CallTree, hottest_line: impl Fn(&Function) -> Option<u32>) -> Vec<FunctionTime> {
    let mut functions = IndexMap::<(&Function, Option<u32>), FunctionTotals>::new();
    let mut callers = Vec::new();
    for node in &tree.nodes {
        for returned in callers.drain(node.depth..) {
            let totals: &mut FunctionTotals = &mut functions[returned];
            totals.active_calls -= 1;
        }
        let entry = functions.entry((&node.function, node.line));
        callers.push(entry.index());
        let totals = entry.or_default();
        totals.own += node.own;
        if totals.active_calls == 0 {
            totals.total += node.total;
        }
        totals.active_calls += 1;
    }
    functions.retain(|(function, _), _| function.kind != FunctionKind::Group);
    functions.sort_by_cached_key(|&place, it| (Reverse((it.own.time, it.total.time)), place));
    let row =
        |((function, line), totals): ((&Function, Option<u32>), FunctionTotals)| FunctionTime {
            name: function.name.to_string(),
            module: function.module.to_string(),
            line: line.or_else(|| hottest_line(function)),
            self_s: seconds(totals.own.time),
            total_s: seconds(totals.total.time),
            samples: totals.own.samples,
            total_samples: totals.total.samples,
            kind: function.kind,
        };
    functions.into_iter().map(row).collect()
}
