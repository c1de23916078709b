//! Decides which of the process tree's totals may be too low, and why.
//!
//! A process is counted in full if a process of the tree, or the recorder, reaps it. If something
//! else does, it counts only up to its last sample, and not at all if it had none. The recorder
//! cannot know of a process that it never saw, so this looks for evidence among those that it did.

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::npu::SOURCE_NPU_JOBS;

use super::missing_sources::unreadable;
use crate::load::{AttributeText, Entity, Micros, Recording, Span};

/// A process that lives for one interval can appear to live for up to two, and samples come late.
const BRIEF_INTERVALS: Micros = 3;
/// The share of the CPU time that processes may lose after their last samples without a warning.
const TOLERATED_LOSS: f64 = 0.05;
/// A parent's user and system time for its children can each be a tick more than theirs was.
const TICK_ROUNDING_S: f64 = 0.02;
/// The rounding errors in the time that a track covers stay below this.
const ROUNDING: Micros = 1_000;

const HIDDEN: &str = "/proc is mounted with hidepid, so some processes are hidden";

/// For each group of totals, the reason why it is a lower bound, or `None` if it is exact.
#[derive(Debug, Default)]
pub struct LowerBoundReasons {
    /// The tree's CPU time.
    pub cpu: Option<String>,
    /// The other sums over its tasks, such as faults and I/O bytes, which a cgroup does not count.
    pub task_totals: Option<String>,
    /// The tree's memory.
    pub memory: Option<String>,
    /// The counts and sums of its NPU jobs.
    pub npu_jobs: Option<String>,
    /// The hardware time of its NPU jobs.
    pub npu_time: Option<String>,
}

impl LowerBoundReasons {
    pub fn new(recording: &Recording) -> Self {
        let Some(tree) = recording.entity(entity::TREE) else {
            return LowerBoundReasons::default();
        };
        let memory = has_hidden_processes(recording).then(|| HIDDEN.to_owned());
        let task_totals = (tree.attributes.text("lower_bound").or(memory.clone()))
            .or_else(|| missed_processes(recording, tree).map(str::to_owned));
        let cpu = match recording
            .entity(entity::CGROUP)
            .filter(|it| it.track(metric::CPU).is_some())
        {
            Some(cgroup) if is_cpu_read_throughout(cgroup, tree, recording) => None,
            Some(_) => Some(
                "the cgroup's own total could not be read throughout, so brief processes may have \
                 been missed"
                    .to_owned(),
            ),
            None => task_totals.clone(),
        };
        let (npu_jobs, npu_time) = (unrecorded_npu_jobs(recording), untimed_npu_jobs(recording));
        LowerBoundReasons { cpu, task_totals, memory, npu_jobs, npu_time }
    }
}

fn unrecorded_npu_jobs(recording: &Recording) -> Option<String> {
    let lost = recording.npu_jobs.as_ref()?.totals.lost;
    let missing = unreadable(recording).into_iter().find(|it| it.source == SOURCE_NPU_JOBS);
    (lost > 0).then(|| format!("{lost} NPU calls were lost")).or(missing.map(|it| it.reason))
}

fn untimed_npu_jobs(recording: &Recording) -> Option<String> {
    let nonblocking = recording.npu_jobs.as_ref()?.totals.nonblocking;
    let untimed =
        (nonblocking > 0).then(|| "jobs that were not waited for have no time".to_owned());
    unrecorded_npu_jobs(recording).or(untimed)
}

/// Whether the recording is of every process on the machine.
pub fn is_of_all_processes(recording: &Recording) -> bool {
    mode(recording) == b"all"
}

/// The processes that `--process` selects are like a target that was attached to by its pid.
fn mode(recording: &Recording) -> &[u8] {
    if recording.is_filtered() {
        return b"attach";
    }
    recording.metadata.bytes("mode").unwrap_or_default()
}

fn has_hidden_processes(recording: &Recording) -> bool {
    let is_hidden = |it: &Entity| it.attributes.bytes("source") == Some(b"hidden processes");
    // Older recorders did not say so, but every pid namespace has a process 1.
    let lacks_init = || {
        let pids =
            || recording.entities_of(entity::PROCESS).filter_map(|it| it.attributes.int("pid"));
        pids().min().is_some_and(|lowest| lowest > 1)
    };
    recording.entities_of(entity::MISSING).any(is_hidden)
        || is_of_all_processes(recording) && !recording.is_simulated() && lacks_init()
}

/// A cgroup's counter has a hole where the cgroup was removed, even if it was made again at once.
fn is_cpu_read_throughout(cgroup: &Entity, tree: &Entity, recording: &Recording) -> bool {
    let Some(cpu) = cgroup.track(metric::CPU) else { return false };
    let Some((read, stats)) = cpu.span().zip(cpu.stats()) else { return false };
    let end = tree.track(metric::CPU).and_then(|it| it.span()).map_or(read.to, |span| span.to);
    cpu.gaps.is_empty()
        && stats.covered + ROUNDING >= recording.window.overlap(Span::new(read.from, end))
}

fn missed_processes(recording: &Recording, tree: &Entity) -> Option<&'static str> {
    match mode(recording) {
        b"follow" | b"cgroup" if recording.entity(entity::PROCESS).is_none() => {
            return Some("no process was seen, but brief ones may have run between samples");
        }
        b"attach" | b"follow" | b"cgroup" | b"all" => {}
        // The recorder reaps whatever a launched command does not.
        _ => return None,
    }
    if tree.attributes.int("unattributed_orphan").is_some() {
        return Some("a process that may be the target's was orphaned before any sample saw it");
    }
    let tolerated_s = TOLERATED_LOSS * tree.total(metric::CPU).unwrap_or(0.0) + TICK_ROUNDING_S;
    if tree.total(metric::UNIDENTIFIED_CPU).is_some_and(|cpu_s| cpu_s > tolerated_s) {
        return Some(
            "processes too brief to be identified used CPU time, and some may have matched",
        );
    }
    let interval = recording.sample_interval;
    let ended =
        || recording.entities_of(entity::PROCESS).filter(|it| is_reaped_outside(it, recording));
    let is_brief =
        |it: &Entity| it.born.is_some_and(|at| it.lifetime.to - at < BRIEF_INTERVALS * interval);
    if ended().any(is_brief) {
        return Some("some processes were so brief that others may have run between samples");
    }
    // The last two intervals of a process hold one interval of readings, and on average it went
    // on for half an interval more. One whose status is known was read as a zombie, and lost nothing.
    let loss = |process: &Entity| {
        let last = Span::new(process.lifetime.to - 2 * interval, process.lifetime.to);
        let has_status =
            ["exit_code", "signal"].iter().any(|it| process.attributes.int(it).is_some());
        Some(process.track(metric::CPU).filter(|_| !has_status)?.during(last)?.integral / 2.0)
    };
    (ended().filter_map(loss).sum::<f64>() > TOLERATED_LOSS * tree.total(metric::CPU)?)
        .then_some("processes that ended count only up to their last samples")
}

/// Whether a process ended without a parent in the tree, to which its totals would have passed.
fn is_reaped_outside(process: &Entity, recording: &Recording) -> bool {
    let was_orphaned = |parent| {
        let parent = recording.entities.get(&parent);
        parent.is_none_or(|parent| parent.ended && parent.lifetime.to < process.lifetime.to)
    };
    process.ended
        && match (process.parent, is_of_all_processes(recording)) {
            // Whatever adopts an orphan is recorded too. Only a process that entered from another
            // pid namespace, as with `docker exec`, is born without a parent.
            (parent, true) => parent.is_none() && process.born.is_some(),
            (parent, false) => parent.is_none_or(was_orphaned),
        }
}
