//! Picks the samples of one segment that a profile counts.
//!
//! A Python thread is sampled twice, once by each sampler, and only one of the two may count. Its
//! native samples are dropped while it has Python samples, and kept at other times, such as before a
//! shell became Python. Threads that run no Python, such as a library's pool, keep theirs. The
//! choice is made for a whole segment, so it does not depend on the window.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tachograph_schema::stacks::{
    self as stored, SampleKind, SegmentStacks, StackBlock, StackSettings,
};

use super::reasons::reasons_by_stack;
use super::{Activity, StackOptions};
use crate::load::blocked::{WaitReason, WaitsByThread};
use crate::load::capture::Capture;
use crate::load::window::{Micros, Span, Window};

/// A native sample this close to a Python sample of its thread is dropped. The two samplers report
/// separately, so a thread's last moments in one segment may have their Python samples in the next.
const PYTHON_MARGIN: Micros = 500_000;

/// A sample whose stack is an index into its segment's tables.
#[derive(Clone, Copy)]
pub struct LocalSample {
    pub time: Micros,
    pub weight: Micros,
    pub pid: i32,
    pub tid: i32,
    pub stack: u32,
    pub activity: Activity,
}

pub struct SegmentSamples {
    pub settings: StackSettings,
    /// The segment's block, without its samples.
    pub tables: StackBlock,
    pub samples: Vec<LocalSample>,
    pub lost_samples: u64,
}

impl SegmentSamples {
    /// Returns `None` if the segment at `index` is from before stacks were sampled.
    pub fn read(
        capture: &Capture,
        index: usize,
        window: &Window,
        options: StackOptions,
    ) -> Result<Option<Self>> {
        let Some(SegmentStacks { settings, mut block }) = capture.segments[index].stacks()? else {
            return Ok(None);
        };
        let since_start = |time_us: i64| (time_us - capture.start_us).clamp(0, capture.span.to);
        let is_read = |kind| !(options.native && kind == SampleKind::Python);
        block.samples.retain(|sample| is_read(sample.kind));
        block.samples.iter_mut().for_each(|sample| sample.time_us = since_start(sample.time_us));
        if let Some(filter) = &capture.process_filter {
            let middle =
                capture.segments[index].span.from.midpoint(capture.segments[index].span.to);
            block.samples.retain(|sample| filter.includes_pid(sample.pid, sample.time_us));
            block.thread_names.retain(|named| filter.includes_pid(named.pid, middle));
        }

        let python_threads = PythonThreads::new(&block);
        let location = &capture.segments[index];
        let counters =
            (options.wall && !python_threads.sampled.is_empty()).then(|| location.decode());
        let waits = counters.transpose()?.and_then(|it| WaitsByThread::new(&it, location.span));
        let reasons =
            waits.map(|waits| reasons_by_stack(&block.samples, &waits)).unwrap_or_default();
        let pick = |sample: stored::StackSample| {
            let stored::StackSample { time_us: time, pid, tid, stack, .. } = sample;
            let activity = match (sample.kind, sample.state) {
                (SampleKind::Native, _) if python_threads.covers(&sample) => return None,
                (SampleKind::Native, _) => Activity::Native,
                (SampleKind::Python, stored::ThreadState::Running) => Activity::Python,
                _ if !options.wall => return None,
                (_, stored::ThreadState::Runnable) => Activity::Runnable,
                (_, stored::ThreadState::Blocked) => {
                    Activity::Blocked(reasons.get(&stack).copied().unwrap_or(WaitReason::Unknown))
                }
            };
            let weight = weight_within(&sample, activity, settings, window)?;
            Some(LocalSample { time, weight, pid, tid, stack, activity })
        };
        let samples = std::mem::take(&mut block.samples).into_iter().filter_map(pick).collect();
        let lost_samples = (block.losses.iter())
            .filter(|lost| is_read(lost.kind) && window.contains(since_start(lost.time_us)))
            .map(|lost| u64::from(lost.count))
            .sum();
        Ok(Some(SegmentSamples { settings, tables: block, samples, lost_samples }))
    }
}

/// A sample counts in full if its time is in the window. But an idle process is sampled less often
/// and is known to have stayed as it was, so only the part of such a sample in the window counts.
fn weight_within(
    sample: &stored::StackSample,
    activity: Activity,
    settings: StackSettings,
    window: &Window,
) -> Option<Micros> {
    let weight = Micros::from(sample.weight_us);
    let period = 1_000_000 / Micros::from(settings.python_hz.max(1));
    if matches!(activity, Activity::Blocked(_)) && weight > 2 * period {
        Some(window.overlap(period_of(sample))).filter(|&overlap| overlap > 0)
    } else {
        window.contains(sample.time_us).then_some(weight)
    }
}

fn period_of(sample: &stored::StackSample) -> Span {
    Span::new(sample.time_us - Micros::from(sample.weight_us), sample.time_us)
}

/// When each thread of a segment had Python samples.
struct PythonThreads {
    /// The key is a pid and a tid, or `None` for the threads whose tids Python did not give.
    sampled: FxHashMap<(i32, Option<i32>), Window>,
    /// The threads whose native stacks show the interpreter. They stand in for the unknown tids.
    interpreting: FxHashSet<(i32, i32)>,
}

impl PythonThreads {
    fn new(block: &StackBlock) -> Self {
        let mut spans = FxHashMap::<_, Vec<Span>>::default();
        for sample in block.samples.iter().filter(|sample| sample.kind == SampleKind::Python) {
            let Span { from, to } = period_of(sample);
            let key = (sample.pid, Some(sample.tid).filter(|&tid| tid > 0));
            spans.entry(key).or_default().push(Span::new(from - PYTHON_MARGIN, to + PYTHON_MARGIN));
        }
        let has_unknown_tids = spans.keys().any(|(_, tid)| tid.is_none());
        PythonThreads {
            sampled: spans.into_iter().map(|(key, spans)| (key, Window::new(spans))).collect(),
            interpreting: if has_unknown_tids {
                interpreting_threads(block)
            } else {
                FxHashSet::default()
            },
        }
    }

    fn covers(&self, native: &stored::StackSample) -> bool {
        let &stored::StackSample { pid, tid, time_us, .. } = native;
        let is_sampled = |tid| self.sampled.get(&(pid, tid)).is_some_and(|it| it.contains(time_us));
        is_sampled(Some(tid))
            || (is_sampled(None) && (tid == pid || self.interpreting.contains(&(pid, tid))))
    }
}

fn interpreting_threads(block: &StackBlock) -> FxHashSet<(i32, i32)> {
    let mut is_interpreting: Vec<bool> = Vec::with_capacity(block.stacks.len());
    for stack in &block.stacks {
        let name = &block.functions[block.frames[stack.frame as usize].function as usize];
        let in_caller = stack.parent.is_some_and(|parent| is_interpreting[parent as usize]);
        is_interpreting.push(in_caller || name.starts_with(b"_PyEval_EvalFrame"));
    }
    let samples = block.samples.iter().filter(|sample| is_interpreting[sample.stack as usize]);
    samples.map(|sample| (sample.pid, sample.tid)).collect()
}
