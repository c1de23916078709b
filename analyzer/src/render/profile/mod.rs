//! Writes a profile as text, as a flame graph or as folded stacks.

mod call_paths;
pub mod flame_graph;
pub mod folded;
pub mod text;
mod waits;

use crate::analysis::profile::CallNode;
use crate::format::source::{file_name, with_line};
use crate::format::text::printable;
use crate::format::units;
use crate::load::FunctionKind;

/// A frame's name, with its line if the tree is by line.
fn frame_name(node: &CallNode) -> String {
    with_line(printable(&node.function.name), node.line)
}

/// A frame's name and place, such as `normalize (pipeline.py:31)`.
fn frame_label(node: &CallNode) -> String {
    let function = &node.function;
    printable(&match function.kind {
        FunctionKind::Native | FunctionKind::Python => {
            let place = with_line(file_name(&function.module).to_owned(), node.line);
            format!("{} ({place})", function.name)
        }
        _ => function.name.to_string(),
    })
}

fn signed_seconds(seconds: f64) -> String {
    format!("{}{}", if seconds > 0.0 { "+" } else { "" }, units::seconds(seconds))
}
