//! Builds a block in which each module, function name, frame and stack is stored once.

use std::collections::HashMap;
use std::hash::Hash;

use super::{
    Frame, FrameKind, LostSamples, MAX_NAME_BYTES, MAX_STACK_DEPTH, Module, PythonThreadName,
    Stack, StackBlock, StackSample,
};
use crate::wire::clamp_time;

/// A block of this size should be sent without waiting.
const FULL_BLOCK_BYTES: usize = 256 << 10;
/// No entry of a block takes more than this when it is encoded, apart from its names.
pub(super) const MAX_ENTRY_BYTES: usize = 32;

/// Builds a [`StackBlock`]. The indexes that it returns are valid until [`take`](Self::take).
/// Names are cut to [`MAX_NAME_BYTES`].
#[derive(Default)]
pub struct StackBlockBuilder {
    pub(super) block: StackBlock,
    /// The key is the path, the build id and the length of the path.
    modules: HashMap<Box<[u8]>, u32>,
    module_key: Vec<u8>,
    functions: HashMap<Box<[u8]>, u32>,
    frames: HashMap<Frame, u32>,
    stacks: HashMap<Stack, u32>,
    thread_names: HashMap<(i32, i32), Box<[u8]>>,
    /// An upper bound on the encoded size of everything that has been added.
    pub(super) max_bytes: usize,
}

impl StackBlockBuilder {
    /// Returns the index of a module.
    pub fn module(&mut self, path: &[u8], build_id: &[u8]) -> u32 {
        let (path, build_id) = (cut(path), cut(build_id));
        self.module_key.clear();
        for part in [path, build_id, &path.len().to_le_bytes()] {
            self.module_key.extend_from_slice(part);
        }
        if let Some(&index) = self.modules.get(self.module_key.as_slice()) {
            return index;
        }
        let index = self.block.modules.len() as u32;
        self.modules.insert(self.module_key.as_slice().into(), index);
        self.block.modules.push(Module { path: path.into(), build_id: build_id.into() });
        self.max_bytes += MAX_ENTRY_BYTES + path.len() + build_id.len();
        index
    }

    /// Returns the index of a function name.
    pub fn function(&mut self, name: &[u8]) -> u32 {
        let name = cut(name);
        if let Some(&index) = self.functions.get(name) {
            return index;
        }
        let index = self.block.functions.len() as u32;
        self.functions.insert(name.into(), index);
        self.block.functions.push(name.into());
        self.max_bytes += MAX_ENTRY_BYTES + name.len();
        index
    }

    /// Returns the index of a frame, whose module and function must come from this builder.
    pub fn frame(&mut self, frame: Frame) -> u32 {
        intern(frame, &mut self.frames, &mut self.block.frames, &mut self.max_bytes)
    }

    /// Returns the index of a frame that has no module, function or location.
    pub fn special_frame(&mut self, kind: FrameKind) -> u32 {
        let (module, function) = (self.module(b"", b""), self.function(b""));
        self.frame(Frame { kind, module, function, location: 0 })
    }

    /// Returns the index of the stack with these frames, which are given from the innermost to the
    /// outermost. A stack that is incomplete, empty or too deep gets a [`FrameKind::Truncated`]
    /// frame as its outermost.
    pub fn stack(&mut self, mut frames: &[u32], is_complete: bool) -> u32 {
        let outermost = match frames.split_last() {
            Some((&outermost, inner)) if is_complete && frames.len() <= MAX_STACK_DEPTH => {
                frames = inner;
                outermost
            }
            _ => self.special_frame(FrameKind::Truncated),
        };
        let root = self.intern_stack(Stack { parent: None, frame: outermost });
        let inner = frames.iter().take(MAX_STACK_DEPTH - 1).rev();
        inner.fold(root, |parent, &frame| self.intern_stack(Stack { parent: Some(parent), frame }))
    }

    /// Adds a sample, whose stack must come from this builder.
    pub fn sample(&mut self, sample: StackSample) {
        self.block.samples.push(StackSample { time_us: clamp_time(sample.time_us), ..sample });
        self.max_bytes += MAX_ENTRY_BYTES;
    }

    /// Names a Python thread. Call this with each of its samples: a repeated name is not stored.
    pub fn thread_name(&mut self, pid: i32, tid: i32, name: &[u8]) {
        let name = cut(name);
        if self.thread_names.get(&(pid, tid)).is_none_or(|known| **known != *name) {
            self.thread_names.insert((pid, tid), name.into());
            self.block.thread_names.push(PythonThreadName { pid, tid, name: name.into() });
            self.max_bytes += MAX_ENTRY_BYTES + name.len();
        }
    }

    /// Counts samples that were lost.
    pub fn lost(&mut self, lost: LostSamples) {
        self.block.losses.push(LostSamples { time_us: clamp_time(lost.time_us), ..lost });
        self.max_bytes += MAX_ENTRY_BYTES;
    }

    /// Adds everything in another block, whose indexes must be valid.
    pub fn append(&mut self, other: &StackBlock) {
        let modules =
            Vec::from_iter(other.modules.iter().map(|it| self.module(&it.path, &it.build_id)));
        let functions = Vec::from_iter(other.functions.iter().map(|name| self.function(name)));
        let frames = Vec::from_iter(other.frames.iter().map(|&frame| {
            let (module, function) = (frame.module as usize, frame.function as usize);
            self.frame(Frame { module: modules[module], function: functions[function], ..frame })
        }));
        let mut stacks = Vec::with_capacity(other.stacks.len());
        for stack in &other.stacks {
            let parent = stack.parent.map(|parent| stacks[parent as usize]);
            stacks.push(self.intern_stack(Stack { parent, frame: frames[stack.frame as usize] }));
        }
        for &sample in &other.samples {
            self.sample(StackSample { stack: stacks[sample.stack as usize], ..sample });
        }
        other.thread_names.iter().for_each(|it| self.thread_name(it.pid, it.tid, &it.name));
        other.losses.iter().for_each(|&lost| self.lost(lost));
    }

    /// Whether the block has grown so large that it should be sent now.
    pub fn is_full(&self) -> bool {
        self.max_bytes >= FULL_BLOCK_BYTES
    }

    /// Returns the block, and starts an empty one.
    pub fn take(&mut self) -> StackBlock {
        self.modules.clear();
        self.functions.clear();
        self.frames.clear();
        self.stacks.clear();
        self.thread_names.clear();
        self.max_bytes = 0;
        std::mem::take(&mut self.block)
    }

    fn intern_stack(&mut self, stack: Stack) -> u32 {
        intern(stack, &mut self.stacks, &mut self.block.stacks, &mut self.max_bytes)
    }
}

fn intern<T: Copy + Eq + Hash>(
    entry: T,
    indexes: &mut HashMap<T, u32>,
    table: &mut Vec<T>,
    max_bytes: &mut usize,
) -> u32 {
    *indexes.entry(entry).or_insert_with(|| {
        *max_bytes += MAX_ENTRY_BYTES;
        table.push(entry);
        table.len() as u32 - 1
    })
}

fn cut(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_BYTES)]
}
