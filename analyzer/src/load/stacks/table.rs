//! Call stacks with readable names. Each is stored once, as its caller's stack and one more frame.

use std::iter::successors;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FunctionKind {
    Native,
    Python,
    /// An address in no symbol, or in memory that belongs to no file.
    Unnamed,
    Kernel,
    /// A leaf that says what a thread was waiting for.
    Wait,
    /// An outer frame that only groups stacks: a process, a thread, or the truncated stacks.
    Group,
}

/// A function, or a frame that stands in for one, such as `[kernel]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: Arc<str>,
    /// The path of the binary or the Python file. It is empty if there is none.
    pub module: Arc<str>,
    pub kind: FunctionKind,
}

impl Function {
    /// A frame that belongs to no module.
    pub fn synthetic(name: &str, kind: FunctionKind) -> Self {
        Function { name: name.into(), module: "".into(), kind }
    }

    pub fn kernel() -> Self {
        Function::synthetic("[kernel]", FunctionKind::Kernel)
    }

    /// The outermost frame of a stack whose real outer frames are not known.
    pub fn truncated() -> Self {
        Function::synthetic("[truncated]", FunctionKind::Group)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(u32);

/// A stack's id is always higher than its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

impl StackId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// Only Python frames have lines.
    pub line: Option<u32>,
}

/// Interned functions and stacks.
#[derive(Clone, Debug, Default)]
pub struct StackTable {
    functions: IndexSet<Function>,
    stacks: IndexSet<(Option<StackId>, Frame), FxBuildHasher>,
}

impl StackTable {
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// The stack without its innermost frame, unless that is its only one.
    pub fn caller(&self, stack: StackId) -> Option<StackId> {
        self.stacks[stack.index()].0
    }

    /// The innermost frame of a stack.
    pub fn leaf(&self, stack: StackId) -> Frame {
        self.stacks[stack.index()].1
    }

    /// The frames of a stack, innermost first.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        successors(Some(stack), |&stack| self.caller(stack)).map(|stack| self.leaf(stack))
    }

    /// Every stack, with callers before their callees.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = StackId> + ExactSizeIterator + use<> {
        (0..self.stacks.len() as u32).map(StackId)
    }

    pub fn intern(&mut self, function: Function) -> FunctionId {
        FunctionId(self.functions.insert_full(function).0 as u32)
    }

    /// Returns the stack in which `caller` called `frame`.
    pub fn push(&mut self, caller: Option<StackId>, frame: Frame) -> StackId {
        StackId(self.stacks.insert_full((caller, frame)).0 as u32)
    }

    /// Like [`push`](Self::push), for a frame that has no line.
    pub fn push_function(&mut self, caller: Option<StackId>, function: Function) -> StackId {
        let function = self.intern(function);
        self.push(caller, Frame { function, line: None })
    }
}
