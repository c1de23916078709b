//! Decodes stack records. Every index, time, length and depth is checked.

use super::{
    Frame, FrameKind, LostSamples, MAX_NAME_BYTES, MAX_STACK_DEPTH, Module, PythonThreadName,
    SampleKind, Stack, StackBlock, StackSample, StackSettings, ThreadState,
};
use crate::Error;
use crate::wire::columns::{ColumnReader, index, narrow, time};
use crate::wire::record::{self, RawRecord};
use crate::wire::{MAX_STACK_BYTES, stack_flags};

const FRAME_KINDS: [FrameKind; 5] = {
    use FrameKind::*;
    [Native, Python, Kernel, Unknown, Truncated]
};
const SAMPLE_KINDS: [SampleKind; 2] = [SampleKind::Native, SampleKind::Python];

pub fn settings(raw: &RawRecord) -> Result<StackSettings, Error> {
    let record::StackSettings { native_hz, python_hz, samples_kernel } = raw.decode()?;
    Ok(StackSettings { native_hz, python_hz, samples_kernel })
}

/// Joins the stack records of one segment into a block.
#[derive(Default)]
pub struct StackDecoder {
    pub block: StackBlock,
    /// The number of frames in each stack.
    depths: Vec<u16>,
    /// Each entry takes at least a byte, so limiting these limits the memory of the block.
    column_bytes: usize,
}

impl StackDecoder {
    pub fn add(&mut self, raw: &RawRecord) -> Result<(), Error> {
        let record::Stacks { columns } = raw.decode()?;
        self.column_bytes += columns.iter().map(|column| column.len()).sum::<usize>();
        if self.column_bytes > MAX_STACK_BYTES {
            return Err(Error::SegmentTooLarge);
        }
        let mut columns = columns.map(|column| ColumnReader::new(column));
        let [modules, functions, kinds, frame_modules, frame_functions, locations, rest @ ..] =
            &mut columns;
        let [parents, frames, flags, times, pids, tids, stacks, weights, thread_names, losses] =
            rest;
        let block = &mut self.block;

        while modules.has_more() {
            block.modules.push(Module {
                path: modules.name(MAX_NAME_BYTES)?,
                build_id: modules.name(MAX_NAME_BYTES)?,
            });
        }
        while functions.has_more() {
            block.functions.push(functions.name(MAX_NAME_BYTES)?);
        }
        while kinds.has_more() {
            block.frames.push(Frame {
                kind: FRAME_KINDS[index(kinds.number()?, FRAME_KINDS.len())? as usize],
                module: index(frame_modules.number()?, block.modules.len())?,
                function: index(frame_functions.delta()?, block.functions.len())?,
                location: locations.delta()?.cast_unsigned(),
            });
        }
        while parents.has_more() {
            let count = block.stacks.len();
            let distance = index(parents.number()?, count + 1)?;
            let parent = (distance > 0).then(|| count as u32 - distance);
            let depth = parent.map_or(0, |parent| self.depths[parent as usize]) + 1;
            if usize::from(depth) > MAX_STACK_DEPTH {
                return Err(Error::Malformed("a stack is too deep"));
            }
            self.depths.push(depth);
            block.stacks.push(Stack { parent, frame: index(frames.delta()?, block.frames.len())? });
        }
        while let Some(&flags) = flags.bytes.split_off_first() {
            block.samples.push(StackSample {
                time_us: time(times.delta()?)?,
                pid: narrow(pids.delta()?)?,
                tid: narrow(tids.delta()?)?,
                stack: index(stacks.number()?, block.stacks.len())?,
                weight_us: narrow(weights.delta()?)?,
                kind: SAMPLE_KINDS[usize::from(flags & stack_flags::PYTHON != 0)],
                state: match flags & (stack_flags::BLOCKED | stack_flags::RUNNABLE) {
                    0 => ThreadState::Running,
                    stack_flags::RUNNABLE => ThreadState::Runnable,
                    _ => ThreadState::Blocked,
                },
                holds_gil: flags & stack_flags::HOLDS_GIL != 0,
            });
        }
        while thread_names.has_more() {
            let (pid, tid) = (narrow(thread_names.signed()?)?, narrow(thread_names.signed()?)?);
            block.thread_names.push(PythonThreadName {
                pid,
                tid,
                name: thread_names.name(MAX_NAME_BYTES)?,
            });
        }
        while losses.has_more() {
            block.losses.push(LostSamples {
                time_us: time(losses.signed()?)?,
                kind: SAMPLE_KINDS[index(losses.number()?, SAMPLE_KINDS.len())? as usize],
                count: narrow(losses.number()?)?,
            });
        }
        if columns.iter().any(ColumnReader::has_more) {
            return Err(Error::Malformed("a column of stacks has values left over"));
        }
        Ok(())
    }
}
