//! Encodes stacks by column.

use serde_bytes::Bytes;

use super::builder::MAX_ENTRY_BYTES;
use super::{LostSamples, SampleKind, StackBlock, StackBlockBuilder, StackSettings, ThreadState};
use crate::wire::columns::ColumnWriter;
use crate::wire::{MAX_STACK_BYTES, record, stack_flags};

/// Writes the stack records of a capture. Each table entry is written once in a segment.
pub struct SegmentStackEncoder {
    settings: StackSettings,
    /// The segment's tables, and the samples that have not been written yet.
    builder: StackBlockBuilder,
    written: TableLengths,
    /// The builder's `max_bytes` when it was last written.
    written_bytes: usize,
}

/// How many entries of each table earlier records hold.
#[derive(Clone, Copy, Default)]
pub(super) struct TableLengths {
    modules: usize,
    functions: usize,
    frames: usize,
    stacks: usize,
}

impl SegmentStackEncoder {
    pub fn new(settings: StackSettings, out: &mut Vec<u8>) -> Self {
        put_settings(out, settings);
        let (builder, written, written_bytes) = Default::default();
        SegmentStackEncoder { settings, builder, written, written_bytes }
    }

    pub fn set_settings(&mut self, settings: StackSettings, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.settings, settings) != settings {
            put_settings(out, settings);
        }
    }

    pub fn start_segment(&mut self, out: &mut Vec<u8>) {
        *self = Self::new(self.settings, out);
    }

    /// Adds a block. If the segment has no room for it, this counts its samples as lost and returns
    /// false.
    pub fn append(&mut self, block: &StackBlock) -> bool {
        // The other half is left for the records' own fields and for counts of lost samples.
        let has_room = self.builder.max_bytes + max_bytes(block) <= MAX_STACK_BYTES / 2;
        if has_room {
            self.builder.append(block);
        } else {
            block.as_losses().for_each(|lost| self.builder.lost(lost));
        }
        has_room
    }

    /// An upper bound on the size of what has not been written yet.
    pub fn pending_bytes(&self) -> usize {
        self.builder.max_bytes - self.written_bytes
    }

    /// Writes what was added since the last call.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        if self.pending_bytes() == 0 {
            return;
        }
        let block = &mut self.builder.block;
        put_block(out, block, self.written);
        self.written = TableLengths {
            modules: block.modules.len(),
            functions: block.functions.len(),
            frames: block.frames.len(),
            stacks: block.stacks.len(),
        };
        self.written_bytes = self.builder.max_bytes;
        block.samples.clear();
        block.thread_names.clear();
        block.losses.clear();
    }
}

impl StackBlock {
    /// What is lost if this block is dropped: at most one count for each kind of sample.
    pub fn as_losses(&self) -> impl Iterator<Item = LostSamples> {
        [SampleKind::Native, SampleKind::Python].into_iter().filter_map(|kind| {
            let samples = self.samples.iter().map(|it| (it.kind, it.time_us, 1));
            let losses = self.losses.iter().map(|it| (it.kind, it.time_us, it.count));
            let all = samples.chain(losses).filter(|&(of, ..)| of == kind);
            all.map(|(kind, time_us, count)| LostSamples { time_us, kind, count })
                .reduce(|sum, it| LostSamples { count: sum.count.saturating_add(it.count), ..sum })
        })
    }
}

fn max_bytes(block: &StackBlock) -> usize {
    let modules = block.modules.iter().map(|it| it.path.len() + it.build_id.len());
    let functions = block.functions.iter().map(|name| name.len());
    let named = modules.chain(functions).chain(block.thread_names.iter().map(|it| it.name.len()));
    let others = block.frames.len() + block.stacks.len() + block.samples.len() + block.losses.len();
    named.map(|bytes| MAX_ENTRY_BYTES + bytes).sum::<usize>() + MAX_ENTRY_BYTES * others
}

pub(super) fn put_settings(out: &mut Vec<u8>, settings: StackSettings) {
    let StackSettings { native_hz, python_hz, samples_kernel } = settings;
    record::put_optional(out, &record::StackSettings { native_hz, python_hz, samples_kernel });
}

/// Appends a record with the block's samples, and the table entries that are not `written`.
pub(super) fn put_block(out: &mut Vec<u8>, block: &StackBlock, written: TableLengths) {
    let mut columns: [ColumnWriter; record::STACK_COLUMNS] = Default::default();
    let [modules, functions, kinds, frame_modules, frame_functions, locations, rest @ ..] =
        &mut columns;
    let [parents, frames, flags, times, pids, tids, stacks, weights, thread_names, losses] = rest;

    for module in &block.modules[written.modules..] {
        modules.put_name(&module.path);
        modules.put_name(&module.build_id);
    }
    block.functions[written.functions..].iter().for_each(|name| functions.put_name(name));
    for frame in &block.frames[written.frames..] {
        kinds.put(frame.kind as u64);
        frame_modules.put(frame.module.into());
        frame_functions.put_delta(frame.function.into());
        locations.put_delta(frame.location.cast_signed());
    }
    for (index, stack) in (written.stacks as u32..).zip(&block.stacks[written.stacks..]) {
        parents.put(stack.parent.map_or(0, |parent| index - parent).into());
        frames.put_delta(stack.frame.into());
    }
    for sample in &block.samples {
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        flags.bytes.push(
            bit(sample.kind == SampleKind::Python, stack_flags::PYTHON)
                | bit(sample.state == ThreadState::Blocked, stack_flags::BLOCKED)
                | bit(sample.state == ThreadState::Runnable, stack_flags::RUNNABLE)
                | bit(sample.holds_gil, stack_flags::HOLDS_GIL),
        );
        times.put_delta(sample.time_us);
        pids.put_delta(sample.pid.into());
        tids.put_delta(sample.tid.into());
        stacks.put(sample.stack.into());
        weights.put_delta(sample.weight_us.into());
    }
    for thread in &block.thread_names {
        thread_names.put_signed(thread.pid.into());
        thread_names.put_signed(thread.tid.into());
        thread_names.put_name(&thread.name);
    }
    for lost in &block.losses {
        losses.put_signed(lost.time_us);
        losses.put(lost.kind as u64);
        losses.put(lost.count.into());
    }
    let columns = columns.each_ref().map(|column| Bytes::new(&column.bytes));
    record::put_optional(out, &record::Stacks { columns });
}
