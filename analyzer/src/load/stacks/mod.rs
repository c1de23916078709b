//! Reads sampled call stacks.
//!
//! A capture may hold millions of samples, so they are never kept one by one. They are either
//! summed into [`Stacks`], which is part of a [`Recording`](super::Recording), or streamed with
//! [`Capture::stack_samples`].

mod names;
mod overlaps;
mod reasons;
mod segment;
mod symbols;
mod table;
mod threads;
mod totals;

use std::iter::Sum;
use std::ops::AddAssign;

use anyhow::Result;
use tachograph_schema::EntityId;
use tachograph_schema::stacks::{PythonThreadName, StackSettings};

use self::names::NameResolver;
use self::overlaps::LockOverlaps;
use self::segment::SegmentSamples;
pub use self::symbols::SymbolFolder;
pub use self::table::{Frame, Function, FunctionId, FunctionKind, StackId, StackTable};
pub use self::threads::SampledThread;
pub(super) use self::totals::load_stacks;
use super::blocked::WaitReason;
use super::capture::Capture;
use super::parallel::fold_in_order;
use super::window::{Micros, Span, Window};

/// Which samples to read. By default those are the samples of running threads, with Python frames
/// where a thread has them and native frames elsewhere.
#[derive(Clone, Copy, Default)]
pub struct StackOptions<'a> {
    /// Read the native frames of Python threads instead.
    pub native: bool,
    /// Read the samples of Python threads that were not running as well.
    pub wall: bool,
    /// Names for the addresses that the device could not name.
    pub symbols: Option<&'a SymbolFolder>,
}

/// The samples of a window, summed by step of time, thread and stack.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    pub settings: StackSettings,
    pub table: StackTable,
    /// The threads that have samples or a Python name.
    pub threads: Vec<SampledThread>,
    /// Equal parts of the window's bounds. There are 256, or fewer if `totals` would be too long.
    pub steps: Vec<Span>,
    pub totals: Vec<StackTotal>,
    /// This is empty unless `has_wall_time`.
    pub lock_overlaps: LockOverlaps<StackId>,
    /// How many samples were due but were not stored, for any process.
    pub lost_samples: u64,
    /// How many of the sampled binaries were found in [`StackOptions::symbols`].
    pub matched_binaries: usize,
    /// Whether the totals include Python threads that were not running.
    pub has_wall_time: bool,
}

impl Stacks {
    /// This is false if stacks were asked for, but the sampler could not work.
    pub fn were_sampled(&self) -> bool {
        self.settings.native_hz > 0 || !self.threads.is_empty()
    }

    pub(super) fn python_names(&self) -> impl Iterator<Item = (EntityId, String)> {
        self.threads.iter().filter_map(|it| it.thread.zip(it.python_name.clone()))
    }
}

/// The time that one thread spent in one stack during one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StackTotal {
    /// An index into [`Stacks::steps`].
    pub step: usize,
    /// An index into [`Stacks::threads`].
    pub thread: usize,
    pub stack: StackId,
    pub activity: Activity,
    pub time: SampledTime,
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    /// It was running, and this is a native sample.
    Native,
    /// It was running, and this is a Python sample.
    Python,
    /// It was ready to run, but had no core.
    Runnable,
    Blocked(WaitReason),
}

impl Activity {
    pub fn is_running(self) -> bool {
        matches!(self, Activity::Native | Activity::Python)
    }

    /// The frame that is shown beneath the stack of a thread that was not running.
    pub fn wait_frame(self) -> Option<Function> {
        let wait = match self {
            Activity::Native | Activity::Python => return None,
            Activity::Runnable => "run queue",
            Activity::Blocked(WaitReason::Unknown) => "blocked",
            Activity::Blocked(reason) => reason.name(),
        };
        Some(Function::synthetic(&format!("[{wait}]"), FunctionKind::Wait))
    }
}

/// An estimate of a time, and the number of samples behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampledTime {
    pub time: Micros,
    pub samples: u64,
}

impl AddAssign for SampledTime {
    fn add_assign(&mut self, other: SampledTime) {
        self.time = self.time.saturating_add(other.time);
        self.samples += other.samples;
    }
}

impl Sum for SampledTime {
    fn sum<I: Iterator<Item = SampledTime>>(times: I) -> Self {
        let mut sum = SampledTime::default();
        times.for_each(|time| sum += time);
        sum
    }
}

/// One sample, whose stack is in the [`StackTable`] that is passed along with it.
#[derive(Clone, Copy, Debug)]
pub struct StackSample {
    pub time: Micros,
    /// The time that the sample stands for.
    pub weight: Micros,
    pub pid: i32,
    /// This is negative if Python did not give the kernel's id.
    pub tid: i32,
    pub stack: StackId,
    pub activity: Activity,
}

impl Capture {
    /// Streams the samples in a window, one segment at a time, with the names of its Python
    /// threads. The samples of a segment are in order of time, but may overlap those of its
    /// neighbours by a second or so. The table only grows, so ids stay valid.
    pub fn stack_samples(
        &self,
        window: &Window,
        options: StackOptions,
        mut visit: impl FnMut(&StackTable, &[StackSample], &[PythonThreadName]) -> Result<()>,
    ) -> Result<()> {
        let mut resolver = NameResolver::new(options.symbols);
        let read = |index| SegmentSamples::read(self, index, window, options);
        let indexes =
            if self.has_stacks { self.segments_with_late_data(window) } else { Vec::new() };
        fold_in_order("Reading stacks", &indexes, read, |segment| {
            let Some(segment) = segment else { return Ok(()) };
            let mut stacks = resolver.for_block(&segment.tables);
            let resolve = |sample: &segment::LocalSample| {
                let &segment::LocalSample { time, weight, pid, tid, activity, stack } = sample;
                Ok(StackSample { time, weight, pid, tid, stack: stacks.resolve(stack)?, activity })
            };
            let mut samples = segment.samples.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            samples.sort_by_key(|sample| sample.time);
            visit(&resolver.table, &samples, &segment.tables.thread_names)
        })
    }
}
