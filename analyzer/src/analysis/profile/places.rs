//! Finds the line of a program that a Python stack belongs to.

use crate::load::{Frame, FunctionId, StackId, StackTable};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// The innermost frame outside the standard library, or else the innermost frame of all.
    pub frame: Frame,
    /// The function of the standard library that it called.
    pub call: Option<FunctionId>,
}

impl Place {
    pub fn of(table: &StackTable, stack: StackId) -> Self {
        let mut call = None;
        for frame in table.frames(stack) {
            let module = &table.function(frame.function).module;
            if !module.is_empty() && !is_standard_library(module) {
                return Place { frame, call };
            }
            call = Some(frame.function);
        }
        Place { frame: table.leaf(stack), call: None }
    }
}

fn is_standard_library(path: &str) -> bool {
    let is_under_python = path.contains("/lib/python3") || path.contains("/lib64/python3");
    path.starts_with("<frozen ") || (is_under_python && !path.contains("-packages/"))
}
