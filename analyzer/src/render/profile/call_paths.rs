//! Shows the main branches of a call tree in a few lines of text.

use unicode_width::UnicodeWidthStr;

use super::frame_name;
use crate::analysis::profile::CallTree;
use crate::format::demangle::abbreviate;
use crate::format::units;
use crate::load::{micros, seconds};
use crate::render::table::{Align, Table};

/// A call with a smaller share of the time than this is left out.
const MIN_SHARE: f64 = 0.05;
const MAX_ROWS: usize = 20;
const MAX_NAME_COLUMNS: usize = 48;
/// The columns that the two figures take.
const FIGURE_COLUMNS: usize = 18;

/// Each row is a chain of calls in which each function passes nearly all its time to the next.
/// `whole_s` is the time that shares are of.
pub fn table(tree: &CallTree, whole_s: f64, columns: usize) -> Table {
    let min_time = micros(MIN_SHARE * whole_s).max(1);
    let nodes = tree.nodes.iter().filter(|node| node.total.time >= min_time).cloned().collect();
    let tree = CallTree { nodes, total: tree.total };
    let time = |index: usize| tree.nodes[index].total.time;
    let smallest_first = |caller| {
        let mut callees: Vec<usize> = tree.callees(caller).collect();
        callees.sort_by_key(|&callee| (time(callee), std::cmp::Reverse(callee)));
        callees
    };

    let mut table =
        Table::new([("Total", Align::Right), ("Time", Align::Right), ("Call path", Align::Left)]);
    // Each pending row has the branch that leads to it, and the indent of the rows beneath it.
    let outermost = smallest_first(None).into_iter();
    let mut pending = Vec::from_iter(outermost.map(|it| (it, String::new(), String::new())));
    while let Some((first, branch, indent)) =
        pending.pop().filter(|_| table.rows().len() < MAX_ROWS)
    {
        let (mut last, mut chain) = (first, vec![frame_name(&tree.nodes[first])]);
        while let [only] = smallest_first(Some(last))[..]
            && time(first) - time(only) < min_time
        {
            chain.push(frame_name(&tree.nodes[only]));
            last = only;
        }
        chain.dedup();
        let room =
            columns.saturating_sub(FIGURE_COLUMNS + branch.width()).max(MAX_NAME_COLUMNS / 2);
        let total_s = seconds(time(last));
        let share = units::percent(100.0 * total_s / whole_s);
        table.row([share, units::seconds(total_s), branch + &end_of_chain(&chain, room)]);
        for (position, callee) in smallest_first(Some(last)).into_iter().enumerate() {
            let (branch, below) = if position == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            pending.push((callee, format!("{indent}{branch}"), format!("{indent}{below}")));
        }
    }
    table
}

/// Joins as many of the innermost names of a chain as fit.
fn end_of_chain(names: &[String], columns: usize) -> String {
    const OMITTED: &str = "… › ";
    let room = columns - OMITTED.width();
    let mut names = names.iter().rev().map(|name| abbreviate(name, MAX_NAME_COLUMNS.min(room)));
    let mut text = names.next().unwrap_or_default();
    for name in names {
        let longer = format!("{name} › {text}");
        if longer.width() > room {
            return format!("{OMITTED}{text}");
        }
        text = longer;
    }
    text
}
