//! The throughput, latency and NPU jobs of one run, as far as trends chart them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::summary_json::{SummaryJson, key_of};

/// These values have no columns in a [`RunOverview`](crate::analysis::overview::RunOverview),
/// whose table is the same in every release and for every program.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RunPerformance {
    /// The rate of each count.
    pub counts_per_s: IndexMap<String, f64>,
    /// The 95th percentile of each phase that has a complete run.
    pub phases_p95_s: IndexMap<String, f64>,
    pub npu_jobs_per_s: Option<f64>,
    /// The mean hardware time of a job.
    pub npu_job_busy_s: Option<f64>,
    /// The mean of the rest of a job's call.
    pub npu_job_queued_s: Option<f64>,
}

impl RunPerformance {
    pub fn new(summary: &SummaryJson) -> Self {
        #[derive(Deserialize)]
        struct Count {
            per_s: Option<f64>,
        }
        #[derive(Deserialize)]
        struct Phase {
            p95_s: Option<f64>,
        }
        let counts: IndexMap<String, Count> =
            summary.get(&key_of(["markers", "counts"])).unwrap_or_default();
        let phases: IndexMap<String, Phase> = summary.get(&key_of(["phases"])).unwrap_or_default();
        let jobs = |field| summary.get::<f64>(&key_of(["npu_jobs", field]));
        let per_timed_job = |field| {
            let timed = jobs("count")? - jobs("untimed")?;
            jobs(field).filter(|_| timed > 0.0).map(|total_s| total_s / timed)
        };
        RunPerformance {
            counts_per_s: (counts.into_iter())
                .filter_map(|(name, count)| Some((name, count.per_s?)))
                .collect(),
            phases_p95_s: (phases.into_iter())
                .filter_map(|(name, phase)| Some((name, phase.p95_s?)))
                .collect(),
            npu_jobs_per_s: jobs("per_s"),
            npu_job_busy_s: per_timed_job("busy_s"),
            npu_job_queued_s: per_timed_job("queued_s"),
        }
    }
}
