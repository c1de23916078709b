//! Turns perf records into blocks of stack samples, and reports what is missing from them.

use rustc_hash::FxHashSet;
use tachograph_schema::stacks::protocol::Report;
use tachograph_schema::stacks::{
    FrameKind, LostSamples, SOURCE_NATIVE_STACKS, SampleKind, StackBlockBuilder, StackSample,
    ThreadState,
};

use super::locations::UnreadableModule;
use super::processes::Processes;
use super::unwind::StackUnwinder;
use crate::arch;
use crate::perf::record::{Record, Sample, UserState};

/// Further problems are not reported.
const MAX_PROBLEMS: usize = 32;

#[derive(Default)]
pub struct Collector {
    pub processes: Processes,
    period_us: u32,
    unwinder: StackUnwinder,
    block: StackBlockBuilder,
    block_number: u64,
    /// The indexes of the current sample's frames.
    frames: Vec<u32>,
    /// Whether records have been lost since exited processes were last removed.
    has_lost_records: bool,
    reported_sources: FxHashSet<String>,
    /// The reports that are ready to be sent.
    pub reports: Vec<Report>,
    /// The pid and the time of each exec that has yet to be taken.
    pub execs: Vec<(u32, i64)>,
}

impl Collector {
    pub fn new(period_us: u32) -> Self {
        Collector { period_us, ..Collector::default() }
    }

    pub fn add_record(&mut self, cpu: u32, time_us: i64, record: Record) {
        match record {
            Record::Sample(sample) => self.add_sample(cpu, time_us, &sample),
            Record::Mmap { pid, tid, mapping } => self.processes.on_mmap(pid, tid, &mapping),
            Record::Exec { pid } => {
                self.processes.on_exec(pid);
                self.execs.push((pid, time_us));
            }
            // The events that own the rings also tell of this process's threads.
            Record::Fork { pid, .. } if pid == std::process::id() => {}
            Record::Fork { pid, tid, parent_pid } => self.processes.on_fork(pid, tid, parent_pid),
            Record::Exit { pid, tid } => self.processes.on_exit(pid, tid),
            Record::Lost { count } => {
                let count = count.try_into().unwrap_or(u32::MAX);
                self.block.lost(LostSamples { time_us, kind: SampleKind::Native, count });
                self.processes.on_loss();
                self.has_lost_records = true;
            }
            Record::Throttle => self.report_problem(
                "rate",
                "the kernel takes fewer samples than were asked for; lower the rate of --stacks, \
                 or raise kernel.perf_event_max_sample_rate",
            ),
            Record::Other => {}
        }
        if self.block.is_full() {
            self.finish_block();
        }
    }

    pub fn finish_block(&mut self) {
        self.reports.push(Report::Block(self.block.take()));
        self.block_number += 1;
    }

    pub fn remove_exited(&mut self) {
        self.processes.remove_exited(std::mem::take(&mut self.has_lost_records));
    }

    /// Reports that a part of the native stacks is missing, unless that has been reported before.
    pub fn report_problem(&mut self, part: &str, reason: &str) {
        let source = format!("{SOURCE_NATIVE_STACKS}:{part}");
        if self.reported_sources.len() < MAX_PROBLEMS
            && self.reported_sources.insert(source.clone())
        {
            self.reports.push(Report::Missing { source, reason: reason.to_owned() });
        }
    }

    fn add_sample(&mut self, cpu: u32, time_us: i64, sample: &Sample) {
        let Some(space) = self.processes.on_sample(sample, cpu) else { return };
        let is_complete = match sample.user {
            UserState::Full { registers, stack } => self.unwinder.unwind(space, registers, stack),
            UserState::LeafOnly { pc } => {
                self.unwinder.resolve_leaf(space, pc);
                self.report_problem("callers", LEAF_ONLY_REASON);
                false
            }
            UserState::Unknown => {
                self.unwinder.frames.clear();
                false
            }
        };

        self.frames.clear();
        if sample.in_kernel {
            self.frames.push(self.block.special_frame(FrameKind::Kernel));
        } else if self.unwinder.frames.is_empty() {
            self.frames.push(self.block.special_frame(FrameKind::Unknown));
        }
        self.frames.extend(self.unwinder.frames.iter().map(|frame| match frame {
            Some(location) => location.add_to(&mut self.block, self.block_number),
            None => self.block.special_frame(FrameKind::Unknown),
        }));
        let stack = self.block.stack(&self.frames, is_complete);
        self.block.sample(StackSample {
            time_us,
            pid: sample.pid.cast_signed(),
            tid: sample.tid.cast_signed(),
            stack,
            weight_us: self.period_us,
            kind: SampleKind::Native,
            state: ThreadState::Running,
            holds_gil: false,
        });

        while let Some(UnreadableModule { path, cause }) = self.unwinder.locations.unreadable.pop()
        {
            let reason = format!("the functions in this file have no names, because {cause}");
            self.report_problem(&String::from_utf8_lossy(&path), &reason);
        }
    }
}

const LEAF_ONLY_REASON: &str = if arch::CAN_UNWIND {
    "the stacks of a 32-bit process cannot be unwound, so only the running function is recorded"
} else {
    "tacho-stacks unwinds only when it is built for x86-64 or arm64, so only the running function \
     is recorded"
};
