//! The summary of the target's NPU jobs, for the whole window or for one phase.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::metric;
use tachograph_schema::npu::CallKind;

use crate::analysis::derived::round_decimals;
use crate::analysis::missing_sources::recorded_npu_jobs;
use crate::load::{
    CoreJobTotals, DurationHistogram, Entity, JobTotals, Micros, Recording, Span, TaskIds,
    ThreadJobTotals, Window, seconds,
};

/// The target's [NPU jobs](npu-jobs.md). `npu_jobs` is null without `--npu-jobs`, or if that could
/// record none. A job counts wholly in the window that contains the middle of its call.
#[derive(Debug, Serialize, JsonSchema)]
pub struct NpuJobSummary {
    /// The number of jobs, including failed ones.
    pub count: u64,
    /// The same, per second.
    pub per_s: Option<f64>,
    /// How many jobs the driver returned an error for.
    pub failed: u64,
    /// How many jobs and other calls were made but not recorded.
    pub lost: u64,
    /// How many jobs have no hardware time, because they failed, were not waited for, or the driver
    /// is old.
    pub untimed: u64,
    /// The hardware time of the other jobs. A job on several cores counts once. Null if every job is
    /// untimed.
    pub busy_s: Option<f64>,
    /// The rest of those jobs' calls: queueing, power-up and wake-up.
    pub queued_s: Option<f64>,
    /// The time in cache flushes.
    pub sync_s: f64,
    /// The median length of a job's whole call. Jobs that were not waited for are left out.
    pub p50_s: Option<f64>,
    /// The 95th percentile.
    pub p95_s: Option<f64>,
    /// The 99th percentile.
    pub p99_s: Option<f64>,
    /// The maximum.
    pub max_s: Option<f64>,
    pub cores: Vec<CoreJobSummary>,
    pub threads: Vec<ThreadJobSummary>,
    /// The lengths of the calls to each function of the runtime, such as `rknn_run`, that was seen.
    #[schemars(extend("propertyNames" = {"enum": runtime_functions().map(CallKind::name).collect::<Vec<_>>()}))]
    pub calls: IndexMap<&'static str, CallSummary>,
}

/// The jobs on one core, and their hardware time, also as a share of the window.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CoreJobSummary {
    pub jobs: u64,
    pub busy_s: Option<f64>,
    pub busy_pct: Option<f64>,
}

/// A thread that submitted jobs, with the most jobs first. Its times run to the end of its last
/// job. They start before its first job by the mean time between its jobs, to include that job's
/// preparation.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ThreadJobSummary {
    pub pid: i32,
    pub tid: i32,
    pub name: Option<String>,
    pub label: Option<String>,
    pub jobs: u64,
    pub failed: u64,
    pub busy_s: Option<f64>,
    pub queued_s: Option<f64>,
    /// The whole length of its jobs' calls, which is known even without hardware times.
    pub call_s: f64,
    /// Its CPU time. Null if it was too brief to be sampled.
    pub cpu_s: Option<f64>,
    /// The time in which it was neither in a job's call nor running, such as waiting for input.
    pub other_s: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CallSummary {
    pub count: u64,
    pub total_s: f64,
    pub p50_s: Option<f64>,
    pub p95_s: Option<f64>,
    pub max_s: Option<f64>,
}

fn runtime_functions() -> impl Iterator<Item = CallKind> {
    CallKind::ALL.into_iter().filter(|kind| !matches!(kind, CallKind::Submit | CallKind::MemSync))
}

impl NpuJobSummary {
    pub fn of_recording(recording: &Recording) -> Option<Self> {
        let jobs = recorded_npu_jobs(recording)?;
        Some(Self::new(recording, &jobs.totals, jobs.core_count, &recording.window))
    }

    /// `totals` are those in `window`.
    pub fn new(
        recording: &Recording,
        totals: &JobTotals,
        core_count: usize,
        window: &Window,
    ) -> Self {
        let (all, duration_s) =
            (&totals.all, Some(seconds(window.length())).filter(|&it| it > 0.0));
        let lengths = totals.calls.get(&CallKind::Submit);
        let [p50_s, p95_s, p99_s] = lengths
            .map(|it| it.percentiles([50, 95, 99]))
            .unwrap_or_default()
            .map(|it| it.map(seconds));
        // Jobs that were not waited for ran on cores that are not known.
        let is_idle_known = totals.nonblocking == 0;
        let core = |&CoreJobTotals { jobs, busy }| {
            let busy_s = busy.or((jobs == 0 && is_idle_known).then_some(0)).map(seconds);
            let share = busy_s.zip(duration_s).map(|(busy_s, duration_s)| busy_s / duration_s);
            CoreJobSummary {
                jobs,
                busy_s,
                busy_pct: share.map(|it| round_decimals(100.0 * it.min(1.0))),
            }
        };
        let thread = |(&ids, totals)| ThreadJobSummary::new(recording, ids, totals, window);
        let mut threads = Vec::from_iter(totals.threads.iter().map(thread));
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.jobs));
        let call = |kind: CallKind| Some((kind.name(), CallSummary::new(totals.calls.get(&kind)?)));
        NpuJobSummary {
            count: all.jobs,
            per_s: duration_s.map(|duration_s| round_decimals(all.jobs as f64 / duration_s)),
            failed: all.failed,
            lost: totals.lost,
            untimed: all.jobs - all.timed_jobs,
            busy_s: if_timed(all, all.busy),
            queued_s: if_timed(all, all.queued),
            sync_s: seconds(totals.calls.get(&CallKind::MemSync).map_or(0, |syncs| syncs.total)),
            p50_s,
            p95_s,
            p99_s,
            max_s: lengths.and_then(|lengths| lengths.max).map(seconds),
            cores: totals.cores[..core_count].iter().map(core).collect(),
            threads,
            calls: runtime_functions().filter_map(call).collect(),
        }
    }
}

fn if_timed(totals: &ThreadJobTotals, time: Micros) -> Option<f64> {
    (totals.timed_jobs > 0 || totals.jobs == 0).then(|| seconds(time))
}

impl ThreadJobSummary {
    fn new(recording: &Recording, ids: TaskIds, totals: &ThreadJobTotals, window: &Window) -> Self {
        let thread = ids.thread.and_then(|thread| recording.entities.get(&thread));
        let span = totals.span.unwrap_or_default();
        let gaps = (window.overlap(span) - totals.in_calls).max(0);
        let mean_gap = gaps / (totals.jobs.cast_signed() - 1).max(1);
        let from =
            (span.from - mean_gap).max(thread.map_or(0, |it| it.lifetime.from.min(span.from)));
        let span = Span::new(from, span.to);
        let cycles = window.within(span);
        let cpu_s = thread.and_then(|it| {
            let cpu = it.track(metric::CPU)?;
            // A track already leaves out the time that is not in the recording's window.
            let is_whole = cycles.length() == recording.window.overlap(span);
            Some(if is_whole { cpu.during(span) } else { cpu.within(&cycles) }?.integral)
        });
        let outside_calls_s = seconds(cycles.length() - totals.in_calls);
        ThreadJobSummary {
            pid: ids.pid,
            tid: ids.tid,
            name: thread.map(Entity::name),
            label: thread.map(Entity::label),
            jobs: totals.jobs,
            failed: totals.failed,
            busy_s: if_timed(totals, totals.busy),
            queued_s: if_timed(totals, totals.queued),
            call_s: seconds(totals.in_calls),
            cpu_s: cpu_s.map(round_decimals),
            other_s: cpu_s.map(|cpu_s| round_decimals((outside_calls_s - cpu_s).max(0.0))),
        }
    }
}

impl CallSummary {
    fn new(lengths: &DurationHistogram) -> Self {
        let [p50_s, p95_s] = lengths.percentiles([50, 95]).map(|length| length.map(seconds));
        let (count, max_s) = (lengths.count, lengths.max.map(seconds));
        CallSummary { count, total_s: seconds(lengths.total), p50_s, p95_s, max_s }
    }
}
