//! The summary's text about NPU jobs.

use crate::analysis::summary::Summary;
use crate::analysis::summary::npu_jobs::ThreadJobSummary;
use crate::format::text::fit;
use crate::format::units::{count, counted, known, seconds, three_digits};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const MAX_NAME_COLUMNS: usize = 24;

/// Divides the mean time from one successful job of a thread to its next.
pub fn cycle_table(summary: &Summary, max_rows: usize) -> Table {
    let headings = ["Tid", "Jobs", "CPU", "Queue", "NPU", "Queue + NPU", "Failed jobs", "Other"];
    let mut table =
        Table::new([("Time per job", Left)].into_iter().chain(headings.map(|it| (it, Right))));
    for thread in summary.npu_jobs.iter().flat_map(|jobs| &jobs.threads).take(max_rows) {
        let &ThreadJobSummary { tid, jobs, cpu_s, queued_s, busy_s, call_s, other_s, .. } = thread;
        let succeeded = jobs - thread.failed;
        let mean =
            |time_s: f64| seconds(time_s / if succeeded > 0 { succeeded } else { jobs } as f64);
        let untimed_s = call_s - busy_s.unwrap_or(0.0) - queued_s.unwrap_or(0.0);
        let is_undivided = busy_s.is_none() && succeeded > 0;
        table.row([
            known(thread.label.as_ref(), |label| fit(label, MAX_NAME_COLUMNS)),
            tid.to_string(),
            count(jobs),
            known(cpu_s, mean),
            queued_s.map(mean).unwrap_or_default(),
            busy_s.map(mean).unwrap_or_default(),
            if is_undivided { mean(call_s) } else { String::new() },
            if thread.failed > 0 && !is_undivided {
                mean(untimed_s.max(0.0))
            } else {
                String::new()
            },
            known(other_s, mean),
        ]);
    }
    table.without_empty_columns()
}

/// The number of jobs, their latency, and what is not known of them.
pub fn totals(summary: &Summary) -> Vec<String> {
    let Some(jobs) = &summary.npu_jobs else { return Vec::new() };
    let latency = |name, time_s: Option<f64>| time_s.map(|it| format!("{name} {}", seconds(it)));
    let nonzero = |number: u64, what| (number > 0).then(|| format!("{} {what}", count(number)));
    let rate = jobs.per_s.map(|per_s| format!(" ({}/s)", three_digits(per_s))).unwrap_or_default();
    let parts = [
        Some(counted(jobs.count as usize, "job", "jobs") + &rate),
        latency("p50", jobs.p50_s),
        latency("p95", jobs.p95_s),
        latency("p99", jobs.p99_s),
        latency("max", jobs.max_s),
        nonzero(jobs.failed, "failed"),
        nonzero(jobs.untimed.saturating_sub(jobs.failed), "with no hardware time"),
        nonzero(jobs.lost, "calls lost"),
    ];
    parts.into_iter().flatten().collect()
}

/// The median length of each call to the runtime, and the time in cache flushes.
pub fn calls(summary: &Summary) -> Vec<String> {
    let Some(jobs) = &summary.npu_jobs else { return Vec::new() };
    let medians =
        jobs.calls.iter().map(|(name, call)| format!("{name} {}", known(call.p50_s, seconds)));
    let mut parts = Vec::from_iter(medians);
    parts.first_mut().into_iter().for_each(|first| first.insert_str(0, "medians: "));
    parts.extend(
        (jobs.sync_s > 0.0).then(|| format!("cache flushes {} in all", seconds(jobs.sync_s))),
    );
    parts
}
