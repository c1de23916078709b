//! The summary of the process tree: its totals, and each process.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use super::threads::{ThreadSummary, add_known};
use crate::analysis::derived::{peak_rss, round_decimals, round_to_int, tree_peak_rss};
use crate::analysis::growth;
use crate::analysis::lower_bounds::LowerBoundReasons;
use crate::analysis::memory::{self, ClassTrend};
use crate::load::{AttributeText, Entity, MAPPING_CLASSES, Recording, seconds};

/// The CPU time of the process tree.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct CpuSummary {
    /// The time of all tasks, including those that exited. With `--cgroup`, this is the cgroup's
    /// own total.
    pub total_s: Option<f64>,
    /// The user part of the total, which is split in the ratio of the kernel's ticks in each
    /// [segment](format.md).
    pub user_s: Option<f64>,
    /// The rest of the total.
    pub system_s: Option<f64>,
    /// The total divided by the duration. Null with `--once`.
    pub mean_pct: Option<f64>,
    /// The time that threads spent on a run queue, runnable but without a core.
    pub wait_s: Option<f64>,
    /// The total minus every process's `cpu_s`. It belongs to [children that started and exited
    /// between samples](accounting.md).
    pub unseen_s: Option<f64>,
    /// Whether [some CPU time may have been missed](accounting.md#lower-bounds).
    pub lower_bound: bool,
    /// Why it may have been missed.
    pub lower_bound_reason: Option<String>,
}

impl CpuSummary {
    pub fn new(recording: &Recording) -> Self {
        let Some(tree) = recording.entity(entity::TREE) else { return CpuSummary::default() };
        let time = &recording.cpu_time;
        let total = (tree.total(metric::CPU).is_some() || time.total > 0.0)
            .then(|| round_decimals(time.total));
        let user = total.map(|total| user_s(total, tree, recording));
        let duration = seconds(recording.window.length());
        // A single sample gives no rate.
        let is_once =
            recording.events("end").any(|end| end.attributes.bytes("reason") == Some(b"once"));
        let has_rate = duration > 0.0 && !is_once;
        let lower_bound_reason = LowerBoundReasons::new(recording).cpu;
        CpuSummary {
            total_s: total,
            user_s: user,
            system_s: total.zip(user).map(|(total, user)| round_decimals(total - user)),
            mean_pct: total
                .filter(|_| has_rate)
                .map(|total| round_decimals(100.0 * total / duration)),
            wait_s: tree.total(metric::WAIT).map(round_decimals),
            unseen_s: total.map(|_| round_decimals(time.unseen)),
            lower_bound: lower_bound_reason.is_some(),
            lower_bound_reason,
        }
    }
}

/// The process tree's page faults, and its memory use.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct MemorySummary {
    /// The highest sampled sum over the processes, in which a shared page counts once for each
    /// process. If one process's high-water mark rose above that sum during the window, the mark is
    /// used instead. Null if no sample saw a process that held memory.
    pub peak_rss_bytes: Option<i64>,
    /// The highest sum over the readings of [memory maps](memory.md). A shared page counts only
    /// once.
    pub peak_pss_bytes: Option<i64>,
    /// The highest sampled sum over the processes.
    pub peak_swap_bytes: Option<i64>,
    /// The median slope of RSS over the last three quarters of the window.
    pub growth_bytes_per_s: Option<i64>,
    pub minor_faults: Option<i64>,
    pub major_faults: Option<i64>,
    /// The tree's RSS in each class of mapping. `classes` is empty if no maps were read.
    #[schemars(extend("propertyNames" = {"enum": MAPPING_CLASSES}))]
    pub classes: IndexMap<&'static str, ClassTrend>,
}

impl MemorySummary {
    pub fn new(recording: &Recording) -> Self {
        let Some(tree) = recording.entity(entity::TREE) else { return MemorySummary::default() };
        let swap = tree.stats(metric::SWAP);
        // If no sample saw a live process, the sums are zero however much memory was used.
        let was_sampled = [tree.stats(metric::RSS), swap].iter().flatten().any(|sum| sum.max > 0.0);
        MemorySummary {
            peak_rss_bytes: tree_peak_rss(recording).map(round_to_int),
            peak_pss_bytes: memory::peak(recording).map(|peak| round_to_int(peak.stats.max)),
            peak_swap_bytes: swap.filter(|_| was_sampled).map(|swap| round_to_int(swap.max)),
            growth_bytes_per_s: (tree.track(metric::RSS).filter(|_| was_sampled))
                .and_then(growth::per_s)
                .map(round_to_int),
            minor_faults: tree.total(metric::MINOR_FAULTS).map(round_to_int),
            major_faults: tree.total(metric::MAJOR_FAULTS).map(round_to_int),
            classes: memory::class_trends(recording),
        }
    }
}

/// The process tree's reads and writes that reached storage.
#[derive(Debug, Serialize, JsonSchema)]
pub struct IoSummary {
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
}

impl IoSummary {
    pub fn new(recording: &Recording) -> Self {
        let total = |metric| recording.entity(entity::TREE)?.total(metric).map(round_to_int);
        IoSummary { read_bytes: total(metric::READ), write_bytes: total(metric::WRITE) }
    }
}

/// One process. Its usage excludes its children's.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ProcessSummary {
    #[serde(skip)]
    pub id: EntityId,
    pub pid: Option<i64>,
    /// The pid of its parent when it was first seen.
    pub ppid: Option<i64>,
    /// The last name that the process had.
    pub name: String,
    /// The name, followed by [what tells it from others](analysis.md#labels), as in
    /// `python embed.py`.
    pub label: String,
    /// The last arguments that the process had.
    pub command: Option<Vec<String>>,
    /// True for the target itself.
    pub root: bool,
    /// The start of its life within the window.
    pub from_s: f64,
    /// The end of its life within the window.
    pub to_s: f64,
    /// Whether the process outlived the window.
    pub running: bool,
    pub cpu_s: Option<f64>,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    pub peak_rss_bytes: Option<i64>,
    pub minor_faults: Option<i64>,
    pub major_faults: Option<i64>,
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
    /// The most descriptors that it had open at any count. They are counted about once a second.
    pub peak_open_files: Option<i64>,
    /// Its last soft limit on open descriptors.
    pub open_files_limit: Option<i64>,
    /// The most device memory that it held in dma-bufs, which RSS does not include.
    pub peak_dma_buf_bytes: Option<i64>,
    /// The part of `cpu_s` that is in none of its `threads`, because threads used it after their
    /// last sample or were never sampled.
    pub exited_threads_cpu_s: Option<f64>,
    /// Its threads, busiest first.
    pub threads: Vec<ThreadSummary>,
}

pub fn processes(recording: &Recording) -> Vec<ProcessSummary> {
    let threads = recording.children(entity::THREAD);
    let end = recording.window.bounds().to;
    let process = |process: &Entity| {
        let children = threads.get(&process.id).into_iter().flatten();
        let mut threads: Vec<ThreadSummary> =
            children.map(|thread| ThreadSummary::new(thread)).collect();
        busiest_first(&mut threads, |thread| thread.cpu_s);
        let in_threads: f64 = threads.iter().filter_map(|thread| thread.cpu_s).sum();
        let cpu = process.total(metric::CPU).map(round_decimals);
        let user = cpu.map(|cpu| user_s(cpu, process, recording));
        let count = |metric| process.total(metric).map(round_to_int);
        // The first release stored no `ppid`, but did link a process to a recorded parent.
        let recorded_parent = || recording.entities.get(&process.parent?)?.attributes.int("pid");
        ProcessSummary {
            id: process.id,
            pid: process.attributes.int("pid"),
            ppid: process.attributes.int("ppid").or_else(recorded_parent),
            name: process.name(),
            label: process.label(),
            command: process.attributes.list("cmdline"),
            root: process.is_root(),
            from_s: seconds(process.lifetime.from),
            to_s: seconds(process.lifetime.to),
            running: !process.ended && process.lifetime.to == end,
            cpu_s: cpu,
            user_s: user,
            system_s: cpu.zip(user).map(|(cpu, user)| round_decimals(cpu - user)),
            peak_rss_bytes: peak_rss(process).map(round_to_int),
            minor_faults: count(metric::MINOR_FAULTS),
            major_faults: count(metric::MAJOR_FAULTS),
            read_bytes: count(metric::READ),
            write_bytes: count(metric::WRITE),
            peak_open_files: process.stats(metric::OPEN_FILES).map(|it| round_to_int(it.max)),
            open_files_limit: process.last(metric::OPEN_FILES_LIMIT).map(round_to_int),
            peak_dma_buf_bytes: process.stats(metric::DMA_BUF).map(|it| round_to_int(it.max)),
            exited_threads_cpu_s: (cpu.filter(|_| !threads.is_empty()))
                .map(|cpu| round_decimals((cpu - in_threads).max(0.0))),
            threads,
        }
    };
    let mut processes: Vec<ProcessSummary> =
        recording.entities_of(entity::PROCESS).map(process).collect();
    busiest_first(&mut processes, |process| process.cpu_s);
    processes
}

fn user_s(cpu_s: f64, task: &Entity, recording: &Recording) -> f64 {
    round_decimals((cpu_s - recording.cpu_time.system(task)).max(0.0))
}

/// Sorts tasks by descending CPU time. Tasks whose time is unknown come last.
pub fn busiest_first<T>(tasks: &mut [T], cpu_s: impl Fn(&T) -> Option<f64>) {
    tasks.sort_by(|a, b| cpu_s(b).unwrap_or(-1.0).total_cmp(&cpu_s(a).unwrap_or(-1.0)));
}

/// The totals of several processes, such as the hundred compilers of a build.
#[derive(Default, Serialize, JsonSchema)]
pub struct ProcessTotals {
    pub count: usize,
    pub cpu_s: Option<f64>,
    /// The largest peak of any one process.
    pub peak_rss_bytes: Option<i64>,
    /// The largest peak of any one process.
    pub peak_open_files: Option<i64>,
    /// The largest peak of any one process.
    pub peak_dma_buf_bytes: Option<i64>,
}

impl ProcessTotals {
    pub fn of<'a>(processes: impl IntoIterator<Item = &'a ProcessSummary>) -> Self {
        processes.into_iter().fold(ProcessTotals::default(), |totals, process| ProcessTotals {
            count: totals.count + 1,
            cpu_s: add_known(totals.cpu_s, process.cpu_s),
            peak_rss_bytes: totals.peak_rss_bytes.max(process.peak_rss_bytes),
            peak_open_files: totals.peak_open_files.max(process.peak_open_files),
            peak_dma_buf_bytes: totals.peak_dma_buf_bytes.max(process.peak_dma_buf_bytes),
        })
    }
}
