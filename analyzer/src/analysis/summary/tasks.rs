//! The process tree: its totals, and each process and thread.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::figures::{peak_rss, tidy, tree_peak_rss, whole};
use crate::analysis::growth;
use crate::analysis::lower_bounds::LowerBounds;
use crate::analysis::memory::{self, Course};
use crate::load::{AttributeText, Entity, Recording, seconds};

#[derive(Debug, Default, Serialize)]
pub struct CpuSummary {
    pub total_s: Option<f64>,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    pub mean_pct: Option<f64>,
    pub wait_s: Option<f64>,
    pub unseen_s: Option<f64>,
    pub lower_bound: bool,
    pub lower_bound_reason: Option<String>,
}

impl CpuSummary {
    pub fn new(recording: &Recording) -> Self {
        let Some(tree) = recording.entity(entity::TREE) else { return CpuSummary::default() };
        let time = &recording.cpu_time;
        let total =
            (tree.total(metric::CPU).is_some() || time.total > 0.0).then(|| tidy(time.total));
        let user = total.map(|total| user_s(total, tree, recording));
        let duration = seconds(recording.window.length());
        // A single sample gives no rate.
        let is_once =
            recording.events("end").any(|end| end.attributes.bytes("reason") == Some(b"once"));
        let has_rate = duration > 0.0 && !is_once;
        let lower_bound_reason = LowerBounds::new(recording).cpu;
        CpuSummary {
            total_s: total,
            user_s: user,
            system_s: total.zip(user).map(|(total, user)| tidy(total - user)),
            mean_pct: total.filter(|_| has_rate).map(|total| tidy(100.0 * total / duration)),
            wait_s: tree.total(metric::WAIT).map(tidy),
            unseen_s: total.map(|_| tidy(time.unseen)),
            lower_bound: lower_bound_reason.is_some(),
            lower_bound_reason,
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct MemorySummary {
    pub peak_rss_bytes: Option<i64>,
    pub peak_pss_bytes: Option<i64>,
    pub peak_swap_bytes: Option<i64>,
    pub growth_bytes_per_s: Option<i64>,
    pub minor_faults: Option<i64>,
    pub major_faults: Option<i64>,
    pub classes: IndexMap<&'static str, Course>,
}

impl MemorySummary {
    pub fn new(recording: &Recording) -> Self {
        let Some(tree) = recording.entity(entity::TREE) else { return MemorySummary::default() };
        let swap = tree.stats(metric::SWAP);
        // The sums over a tree that no sample caught alive are zero, whatever it used.
        let was_sampled = [tree.stats(metric::RSS), swap].iter().flatten().any(|sum| sum.max > 0.0);
        MemorySummary {
            peak_rss_bytes: tree_peak_rss(recording).map(whole),
            peak_pss_bytes: memory::peak(recording).map(|peak| whole(peak.stats.max)),
            peak_swap_bytes: swap.filter(|_| was_sampled).map(|swap| whole(swap.max)),
            growth_bytes_per_s: (tree.track(metric::RSS).filter(|_| was_sampled))
                .and_then(growth::per_s)
                .map(whole),
            minor_faults: tree.total(metric::MINOR_FAULTS).map(whole),
            major_faults: tree.total(metric::MAJOR_FAULTS).map(whole),
            classes: memory::courses(recording),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct IoSummary {
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
}

impl IoSummary {
    pub fn new(recording: &Recording) -> Self {
        let total = |metric| recording.entity(entity::TREE)?.total(metric).map(whole);
        IoSummary { read_bytes: total(metric::READ), write_bytes: total(metric::WRITE) }
    }
}

#[derive(Debug, Serialize)]
pub struct ProcessSummary {
    #[serde(skip)]
    pub id: EntityId,
    pub pid: Option<i64>,
    pub name: String,
    pub command: Option<Vec<String>>,
    pub root: bool,
    pub from_s: f64,
    pub to_s: f64,
    /// Whether it was still there when the window ended.
    pub running: bool,
    pub cpu_s: Option<f64>,
    pub user_s: Option<f64>,
    pub system_s: Option<f64>,
    pub peak_rss_bytes: Option<i64>,
    pub minor_faults: Option<i64>,
    pub major_faults: Option<i64>,
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
    /// What threads used after their last sample, or without ever being sampled.
    pub exited_threads_cpu_s: Option<f64>,
    /// Busiest first.
    pub threads: Vec<ThreadSummary>,
}

#[derive(Debug, Serialize)]
pub struct ThreadSummary {
    #[serde(skip)]
    pub id: EntityId,
    pub tid: Option<i64>,
    pub name: String,
    pub from_s: f64,
    pub to_s: f64,
    pub cpu_s: Option<f64>,
    pub wait_s: Option<f64>,
}

pub fn processes(recording: &Recording) -> Vec<ProcessSummary> {
    let threads = recording.children(entity::THREAD);
    let end = recording.window.bounds().to;
    let process = |process: &Entity| {
        let own_threads = threads.get(&process.id).into_iter().flatten();
        let mut threads: Vec<ThreadSummary> =
            own_threads.map(|thread| ThreadSummary::new(thread)).collect();
        busiest_first(&mut threads, |thread| thread.cpu_s);
        let in_threads: f64 = threads.iter().filter_map(|thread| thread.cpu_s).sum();
        let cpu = process.total(metric::CPU).map(tidy);
        let user = cpu.map(|cpu| user_s(cpu, process, recording));
        let count = |metric| process.total(metric).map(whole);
        ProcessSummary {
            id: process.id,
            pid: process.attributes.int("pid"),
            name: process.name(),
            command: process.attributes.list("cmdline"),
            root: process.is_root(),
            from_s: seconds(process.lifetime.from),
            to_s: seconds(process.lifetime.to),
            running: !process.ended && process.lifetime.to == end,
            cpu_s: cpu,
            user_s: user,
            system_s: cpu.zip(user).map(|(cpu, user)| tidy(cpu - user)),
            peak_rss_bytes: peak_rss(process).map(whole),
            minor_faults: count(metric::MINOR_FAULTS),
            major_faults: count(metric::MAJOR_FAULTS),
            read_bytes: count(metric::READ),
            write_bytes: count(metric::WRITE),
            exited_threads_cpu_s: (cpu.filter(|_| !threads.is_empty()))
                .map(|cpu| tidy((cpu - in_threads).max(0.0))),
            threads,
        }
    };
    let mut processes: Vec<ProcessSummary> =
        recording.entities_of(entity::PROCESS).map(process).collect();
    busiest_first(&mut processes, |process| process.cpu_s);
    processes
}

impl ThreadSummary {
    fn new(thread: &Entity) -> Self {
        ThreadSummary {
            id: thread.id,
            tid: thread.attributes.int("tid"),
            name: thread.name(),
            from_s: seconds(thread.lifetime.from),
            to_s: seconds(thread.lifetime.to),
            cpu_s: thread.total(metric::CPU).map(tidy),
            wait_s: thread.total(metric::WAIT).map(tidy),
        }
    }
}

fn user_s(cpu_s: f64, task: &Entity, recording: &Recording) -> f64 {
    tidy((cpu_s - recording.cpu_time.system(task)).max(0.0))
}

pub fn busiest_first<T>(tasks: &mut [T], cpu_s: impl Fn(&T) -> Option<f64>) {
    tasks.sort_by(|a, b| cpu_s(b).unwrap_or(-1.0).total_cmp(&cpu_s(a).unwrap_or(-1.0)));
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct TaskGroup {
    pub count: usize,
    pub cpu_s: Option<f64>,
    /// The largest among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_rss_bytes: Option<i64>,
    /// Only a group of one process has it.
    #[serde(skip)]
    pub pid: Option<i64>,
}

impl TaskGroup {
    pub fn join(self, other: TaskGroup) -> TaskGroup {
        TaskGroup {
            count: self.count + other.count,
            cpu_s: self.cpu_s.into_iter().chain(other.cpu_s).reduce(|a, b| tidy(a + b)),
            peak_rss_bytes: self.peak_rss_bytes.max(other.peak_rss_bytes),
            pid: None,
        }
    }
}

pub fn processes_by_name(processes: &[ProcessSummary]) -> IndexMap<&str, TaskGroup> {
    by_name(processes.iter().map(
        |&ProcessSummary { ref name, pid, cpu_s, peak_rss_bytes, .. }| {
            (name.as_str(), TaskGroup { count: 1, cpu_s, peak_rss_bytes, pid })
        },
    ))
}

pub fn threads_by_name(processes: &[ProcessSummary]) -> IndexMap<&str, TaskGroup> {
    let alone = |thread: &ThreadSummary| TaskGroup {
        count: 1,
        cpu_s: thread.cpu_s,
        ..TaskGroup::default()
    };
    let threads = processes.iter().flat_map(|process| &process.threads);
    by_name(threads.map(|thread| (thread.name.as_str(), alone(thread))))
}

fn by_name<'a>(tasks: impl Iterator<Item = (&'a str, TaskGroup)>) -> IndexMap<&'a str, TaskGroup> {
    let mut groups = IndexMap::<&str, TaskGroup>::new();
    for (name, task) in tasks {
        groups.entry(name).and_modify(|group| *group = group.join(task)).or_insert(task);
    }
    groups
}
