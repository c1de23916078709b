//! Folded stacks, which other flame graph tools read: on each line a stack's frames, outermost
//! first and separated by semicolons, and then its time in microseconds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::frame_label;
use crate::analysis::profile::CallTree;
use crate::load::Micros;

pub fn write(tree: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    for_each_stack(tree, |stack, time| writeln!(out, "{stack} {time}"))
}

/// Writes two times on each line, the baseline's and then the new one.
pub fn write_comparison(base: &CallTree, new: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let mut stacks = BTreeMap::<String, [Micros; 2]>::new();
    for (side, tree) in [base, new].into_iter().enumerate() {
        for_each_stack(tree, |stack, time| {
            let total = &mut stacks.entry(stack.to_owned()).or_default()[side];
            *total = total.saturating_add(time);
            Ok(())
        })?;
    }
    stacks.iter().try_for_each(|(stack, [base, new])| writeln!(out, "{stack} {base} {new}"))
}

fn for_each_stack(
    tree: &CallTree,
    mut visit: impl FnMut(&str, Micros) -> io::Result<()>,
) -> io::Result<()> {
    let mut stack = String::new();
    // The length of `stack` after each of the current node's callers.
    let mut lengths: Vec<usize> = Vec::new();
    for node in &tree.nodes {
        lengths.truncate(node.depth);
        stack.truncate(lengths.last().copied().unwrap_or(0));
        if node.depth > 0 {
            stack.push(';');
        }
        // The format has no way to escape its separator.
        stack += &frame_label(node).replace(';', ":");
        lengths.push(stack.len());
        if node.own.time > 0 {
            visit(&stack, node.own.time)?;
        }
    }
    Ok(())
}
