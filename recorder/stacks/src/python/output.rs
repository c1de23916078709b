//! Holds what the Python sampler's thread has produced until the main thread takes it.

use tachograph_schema::stacks::protocol::Report;
use tachograph_schema::stacks::{
    Frame, FrameKind, LostSamples, SOURCE_PYTHON_STACKS, SampleKind, StackBlockBuilder, StackSample,
};

use super::detect::Problem;

/// With this many reports waiting, further samples are only counted.
const MAX_WAITING_REPORTS: usize = 16;

/// A thread's latest stack.
pub struct PythonStack {
    /// The innermost frame comes first.
    frames: Vec<py_spy::Frame>,
    is_truncated: bool,
    /// The number of the block that last stored this stack, and its index there.
    stored: Option<(u64, u32)>,
}

impl PythonStack {
    pub fn new(mut frames: Vec<py_spy::Frame>, max_depth: usize) -> Self {
        let is_truncated = frames.len() > max_depth;
        frames.truncate(max_depth);
        frames.shrink_to_fit();
        PythonStack { frames, is_truncated, stored: None }
    }
}

#[derive(Default)]
pub struct Output {
    reports: Vec<Report>,
    block: StackBlockBuilder,
    block_number: u64,
    lost: Option<LostSamples>,
    /// The process whose problem is reported. The recorder keeps one reason at a time.
    missing_pid: Option<i32>,
}

impl Output {
    /// Adds a sample, after replacing its `stack` field.
    pub fn add_sample(&mut self, sample: StackSample, stack: &mut PythonStack, name: Option<&str>) {
        if self.block.is_full() {
            if self.reports.len() >= MAX_WAITING_REPORTS {
                return self.add_lost(sample.time_us, 1);
            }
            self.finish_block();
        }
        let index = match stack.stored {
            Some((block_number, index)) if block_number == self.block_number => index,
            _ => self.store(stack),
        };
        stack.stored = Some((self.block_number, index));
        self.block.sample(StackSample { stack: index, ..sample });
        if let Some(name) = name {
            self.block.thread_name(sample.pid, sample.tid, name.as_bytes());
        }
    }

    pub fn add_lost(&mut self, time_us: i64, count: u32) {
        let lost = LostSamples { time_us, kind: SampleKind::Python, count: 0 };
        let lost = self.lost.get_or_insert(lost);
        lost.count = lost.count.saturating_add(count);
    }

    /// Reports that a process has a problem, or no longer has the one that was reported.
    pub fn set_problem(&mut self, pid: i32, problem: Option<Problem>) {
        let source = || SOURCE_PYTHON_STACKS.to_owned();
        match problem {
            Some(problem) if self.missing_pid.is_none() => {
                self.missing_pid = Some(pid);
                self.reports
                    .push(Report::Missing { source: source(), reason: problem.describe(pid) });
            }
            None if self.missing_pid == Some(pid) && self.reports.len() < MAX_WAITING_REPORTS => {
                self.missing_pid = None;
                self.reports.push(Report::Available { source: source() });
            }
            _ => {}
        }
    }

    pub fn take(&mut self) -> Vec<Report> {
        if let Some(lost) = self.lost.take() {
            self.block.lost(lost);
        }
        self.finish_block();
        std::mem::take(&mut self.reports)
    }

    fn finish_block(&mut self) {
        self.block_number += 1;
        let block = self.block.take();
        if !block.samples.is_empty() || !block.losses.is_empty() {
            self.reports.push(Report::Block(block));
        }
    }

    fn store(&mut self, stack: &PythonStack) -> u32 {
        let frames = Vec::from_iter(stack.frames.iter().map(|frame| {
            let module = self.block.module(frame.filename.as_bytes(), b"");
            let function = self.block.function(frame.name.as_bytes());
            let location = frame.line.try_into().unwrap_or(0);
            self.block.frame(Frame { kind: FrameKind::Python, module, function, location })
        }));
        self.block.stack(&frames, !stack.is_truncated)
    }
}
