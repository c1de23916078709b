//! Says where the time went, from the sampled stacks of a recording.
//!
//! Sampled times are never scaled. The CPU time that the samples do not account for is reported as
//! unsampled, and the part of it that is known to be the kernel's also gets a `[kernel]` row.

mod call_tree;
mod comparison;
mod functions;
mod grouping;
mod lock_holders;
mod over_time;
mod places;
mod scope;
mod wait_sites;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::metric;
use tachograph_schema::stacks::{SOURCE_NATIVE_STACKS, SOURCE_PYTHON_STACKS, SOURCE_STACKS};

pub use self::call_tree::{CallNode, CallTree, CallTreeBuilder};
pub use self::comparison::{FunctionChange, TimeChange, compare_functions, compare_trees};
pub use self::functions::FunctionTime;
pub use self::grouping::Grouping;
use self::grouping::add_stacks;
pub use self::over_time::CallTreeOverTime;
pub use self::scope::{Scope, TaskFilter};
pub use self::wait_sites::WaitSite;
use super::derived::round_decimals;
use super::missing_sources::{self, MissingSource};
use crate::load::{
    Activity, Function, Recording, SampledTime, StackTotal, Stacks, Window, micros, seconds,
};

/// Start-up and brief threads leave some time unsampled in any run. Less is tolerated if something is
/// known to have gone wrong.
const MAX_UNSAMPLED_SHARE: f64 = 0.5;
const MAX_UNSAMPLED_SHARE_AFTER_FAULT: f64 = 0.1;
const MIN_UNSAMPLED_S: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub struct ProfileOptions {
    /// Tell the lines of a Python function apart.
    pub by_line: bool,
    pub grouping: Grouping,
}

/// What `tacho profile --format json` prints.
#[derive(Debug, Serialize)]
pub struct Profile {
    pub samples: u64,
    pub lost_samples: u64,
    /// How many samples lack their outer frames.
    pub truncated_samples: u64,
    pub duration_s: f64,
    /// The CPU time of the selected tasks, by the kernel's counters.
    pub cpu_s: Option<f64>,
    /// The CPU time that the samples stand for.
    pub sampled_s: f64,
    /// `cpu_s` less `sampled_s`, or 0 if the samples happen to add up to more.
    pub unsampled_s: Option<f64>,
    /// The part of `unsampled_s` that is in the `[kernel]` row.
    pub unsampled_kernel_s: f64,
    pub simulated: bool,
    pub functions: Vec<FunctionTime>,
    /// The threads, with the most sampled CPU time first.
    pub threads: Vec<ThreadTime>,
    /// This is empty unless blocked threads were loaded.
    pub waits: Vec<WaitSite>,
    pub missing: Vec<MissingSource>,
    #[serde(skip)]
    pub tree: CallTree,
}

/// The sampled time of one thread. Only Python threads are sampled while they are not running.
#[derive(Debug, Serialize)]
pub struct ThreadTime {
    pub pid: i32,
    pub tid: Option<i32>,
    pub name: String,
    pub samples: u64,
    pub running_s: f64,
    pub runnable_s: Option<f64>,
    pub blocked_s: Option<f64>,
}

impl Profile {
    /// The profile of all tasks by function, or `None` if the recording has no stacks.
    pub fn of_recording(recording: &Recording) -> Option<Self> {
        let stacks = recording.stacks.as_ref().filter(|stacks| stacks.were_sampled())?;
        Some(Profile::new(&Scope::everything(recording, stacks), ProfileOptions::default()))
    }

    /// The CPU time that shares are of. By chance, the samples may add up to more than was used.
    pub fn whole_s(&self) -> f64 {
        (self.sampled_s + self.unsampled_s.unwrap_or(0.0)).max(f64::MIN_POSITIVE)
    }

    /// Explains why the functions may have had much more time than their samples show.
    pub fn incomplete_reason(&self) -> Option<String> {
        let unexplained_s = self.unsampled_s? - self.unsampled_kernel_s;
        let lost =
            (self.lost_samples > 0).then(|| format!("{} samples were lost", self.lost_samples));
        let cause = self.missing.first().map(|missing| missing.reason.clone()).or(lost);
        let tolerated =
            if cause.is_some() { MAX_UNSAMPLED_SHARE_AFTER_FAULT } else { MAX_UNSAMPLED_SHARE };
        let share = unexplained_s / self.whole_s();
        (share > tolerated && unexplained_s > MIN_UNSAMPLED_S).then(|| {
            let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            format!("{:.0}% of the CPU time was not sampled{cause}", 100.0 * share)
        })
    }

    pub fn new(scope: &Scope, options: ProfileOptions) -> Self {
        let &Scope { recording, stacks, .. } = scope;
        let totals = without_steps(stacks.totals.iter().filter(|it| scope.includes(it.thread)));
        let running = totals.iter().filter(|total| total.activity.is_running());
        let sampled_s = seconds(running.map(|total| total.time.time).sum());
        let unsampled_s = scope.cpu.map(|cpu| round_decimals((cpu.total - sampled_s).max(0.0)));
        let unsampled_kernel_s =
            round_decimals(unsampled_kernel_s(scope, &totals).min(unsampled_s.unwrap_or(0.0)));

        let mut tree = CallTreeBuilder::new(&stacks.table, options.by_line);
        add_stacks(&mut tree, scope, &totals, options.grouping);
        let kernel = tree.synthetic(None, Function::kernel());
        tree.add(kernel, SampledTime { time: micros(unsampled_kernel_s), samples: 0 });
        let tree = tree.finish();

        let truncated = tree.nodes.iter().filter(|node| node.function == Function::truncated());
        Profile {
            samples: tree.total.samples,
            lost_samples: stacks.lost_samples,
            truncated_samples: truncated.map(|node| node.total.samples).sum(),
            duration_s: seconds(recording.window.length()),
            cpu_s: scope.cpu.map(|cpu| round_decimals(cpu.total)),
            sampled_s,
            unsampled_s,
            unsampled_kernel_s,
            simulated: recording.is_simulated(),
            functions: rank_with_lines(&tree, stacks, &totals),
            threads: thread_times(scope, &totals),
            waits: wait_sites::wait_sites(scope, &totals),
            missing: missing_stacks(recording),
            tree,
        }
    }
}

/// The functions that ran in a part of the recording, in one thread or process or in all of them,
/// with the most self time first. There is no row for unsampled time.
pub fn top_functions(stacks: &Stacks, time: &Window, task: Option<EntityId>) -> Vec<FunctionTime> {
    let is_included = |total: &&StackTotal| {
        let (step, thread) = (stacks.steps[total.step], &stacks.threads[total.thread]);
        2 * time.overlap(step) > step.length().min(time.length())
            && (task.is_none() || [thread.thread, thread.process].contains(&task))
    };
    let totals = without_steps(stacks.totals.iter().filter(is_included));
    let mut tree = CallTreeBuilder::new(&stacks.table, false);
    for total in &totals {
        let node = tree.copy(None, total.stack);
        tree.add(node, total.time);
    }
    rank_with_lines(&tree.finish(), stacks, &totals)
}

/// The reasons why stacks, or some of them, were not sampled.
pub fn missing_stacks(recording: &Recording) -> Vec<MissingSource> {
    let sources = [SOURCE_STACKS, SOURCE_NATIVE_STACKS, SOURCE_PYTHON_STACKS];
    let mut missing = missing_sources::unreadable(recording);
    // A source may be followed by a colon and the process or file that it concerns.
    missing
        .retain(|it| it.source.split(':').next().is_some_and(|source| sources.contains(&source)));
    missing
}

fn without_steps<'a>(totals: impl Iterator<Item = &'a StackTotal>) -> Vec<StackTotal> {
    let mut merged = IndexMap::new();
    for total in totals {
        let empty = StackTotal { step: 0, time: SampledTime::default(), ..*total };
        merged.entry((total.thread, total.stack, total.activity)).or_insert(empty).time +=
            total.time;
    }
    merged.into_values().collect()
}

/// The most CPU time that can be missing because native samples skip the kernel. It is no more than
/// the system time, whatever else went wrong. Python samples include their threads' system time.
fn unsampled_kernel_s(scope: &Scope, totals: &[StackTotal]) -> f64 {
    let settings = scope.stacks.settings;
    let Some(cpu) = scope.cpu.filter(|_| settings.native_hz > 0 && !settings.samples_kernel) else {
        return 0.0;
    };
    // The task of a Python thread without a tid is its whole process.
    let task = |total: &StackTotal| {
        let thread = &scope.stacks.threads[total.thread];
        if thread.tid > 0 { thread.thread } else { thread.process }
    };
    let python = totals.iter().filter(|total| total.activity != Activity::Native);
    let python_tasks: BTreeSet<_> = python.filter_map(task).collect();
    let python_cpu_s: f64 =
        python_tasks.iter().filter_map(|&it| scope.entity(Some(it))?.total(metric::CPU)).sum();
    let native = totals.iter().filter(|total| {
        let thread = &scope.stacks.threads[total.thread];
        let mut tasks = thread.thread.into_iter().chain(thread.process);
        total.activity == Activity::Native && !tasks.any(|it| python_tasks.contains(&it))
    });
    let native_sampled_s = seconds(native.map(|total| total.time.time).sum());
    (cpu.total - python_cpu_s - native_sampled_s).min(cpu.system).max(0.0)
}

/// Ranks the functions of a tree, and gives each the line that has the most of its self time.
fn rank_with_lines(tree: &CallTree, stacks: &Stacks, totals: &[StackTotal]) -> Vec<FunctionTime> {
    let mut lines = HashMap::<&Function, BTreeMap<u32, SampledTime>>::new();
    for total in totals.iter().filter(|total| total.activity.is_running()) {
        let leaf = stacks.table.leaf(total.stack);
        if let Some(line) = leaf.line {
            let function = stacks.table.function(leaf.function);
            *lines.entry(function).or_default().entry(line).or_default() += total.time;
        }
    }
    let hottest_line = |function: &Function| {
        let hottest = lines.get(function)?.iter().min_by_key(|(_, time)| Reverse(time.time));
        hottest.map(|(&line, _)| line)
    };
    functions::rank(tree, hottest_line)
}

fn thread_times(scope: &Scope, totals: &[StackTotal]) -> Vec<ThreadTime> {
    let mut by_thread = BTreeMap::<usize, Vec<&StackTotal>>::new();
    totals.iter().for_each(|total| by_thread.entry(total.thread).or_default().push(total));
    let thread_time = |(index, totals): (usize, Vec<&StackTotal>)| {
        let thread = &scope.stacks.threads[index];
        let time_s = |matches: fn(Activity) -> bool| {
            seconds(totals.iter().filter(|it| matches(it.activity)).map(|it| it.time.time).sum())
        };
        let has_wall_time =
            scope.stacks.has_wall_time && totals.iter().any(|it| it.activity != Activity::Native);
        ThreadTime {
            pid: thread.pid,
            tid: Some(thread.tid).filter(|&tid| tid > 0),
            name: scope.thread_name(thread),
            samples: totals.iter().map(|total| total.time.samples).sum(),
            running_s: time_s(Activity::is_running),
            runnable_s: has_wall_time.then(|| time_s(|it| it == Activity::Runnable)),
            blocked_s: has_wall_time.then(|| time_s(|it| matches!(it, Activity::Blocked(_)))),
        }
    };
    let mut threads: Vec<ThreadTime> = by_thread.into_iter().map(thread_time).collect();
    threads.sort_by(|a, b| b.running_s.total_cmp(&a.running_s));
    threads
}
