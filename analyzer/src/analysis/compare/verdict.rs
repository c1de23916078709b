//! Decides whether runs meet one threshold.

use serde::Serialize;

use super::key::MetricKey;
use super::known_keys;
use super::noise::MetricComparison;
use super::noise::RunStatistics;
use super::runs::ComparedRun;
use super::runs::TargetOutcome;
use super::threshold::{Threshold, ThresholdValue};
use crate::analysis::lower_bounds::LowerBoundReasons;

/// A value this close to its threshold counts as equal to it. In floating point, 1.1 - 1.0 > 0.1.
const RELATIVE_TOLERANCE: f64 = 1e-12;

const TOO_NOISY_MESSAGE: &str = "the noise is larger than the threshold: record more runs or longer ones, \
                                 or raise the threshold";
const ZERO_BASELINE_MESSAGE: &str = "the baseline is zero, so any change exceeds a percentage";

/// The result of a check. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    CannotTell,
    Fail,
}

/// A verdict, with its reason if it needs one.
#[derive(Serialize)]
pub struct ExplainedVerdict {
    pub verdict: Verdict,
    pub reason: Option<String>,
}

impl Verdict {
    pub(super) fn because(self, reason: impl Into<Option<String>>) -> ExplainedVerdict {
        ExplainedVerdict { verdict: self, reason: reason.into() }
    }
}

/// Checks a `--max` or `--min` threshold, which every run must meet.
pub(super) fn check_absolute(
    threshold: &Threshold,
    amount: f64,
    runs: &[ComparedRun],
) -> ExplainedVerdict {
    let is_upper = threshold.kind.is_upper();
    let check_run = |run: &ComparedRun| {
        let Some(value) = run.number(&threshold.key) else {
            return Verdict::CannotTell.because(None);
        };
        let excess = if is_upper { value - amount } else { amount - value };
        let is_violated = excess > RELATIVE_TOLERANCE * amount.abs();
        // Exceeding a maximum and meeting a minimum both stay true if the real value is higher.
        let holds_if_higher = is_violated == is_upper;
        match unreliable_reason(run, &threshold.key, holds_if_higher, is_violated) {
            Some(reason) => Verdict::CannotTell.because(reason),
            None if is_violated => Verdict::Fail.because(None),
            None => Verdict::Pass.because(None),
        }
    };
    let verdicts: Vec<ExplainedVerdict> = runs.iter().map(check_run).collect();
    let mut violations =
        runs.iter().zip(&verdicts).filter(|(_, checked)| checked.verdict == Verdict::Fail);
    if let Some((first, _)) = violations.next() {
        let (count, all) = (violations.count() + 1, runs.len());
        let which = format!("failed in {count} of {all} runs, first in {}", first.name);
        return Verdict::Fail.because((all > 1).then_some(which));
    }
    if let Some(reason) = missing_value_reason(&threshold.key, runs) {
        return Verdict::CannotTell.because(reason);
    }
    let undecided = verdicts.into_iter().find(|checked| checked.verdict != Verdict::Pass);
    undecided.unwrap_or(Verdict::Pass.because(None))
}

/// Checks a `--max-increase` or `--max-decrease` threshold on the change in the mean.
pub(super) fn check_against_baseline(
    threshold: &Threshold,
    base_runs: &[ComparedRun],
    new_runs: &[ComparedRun],
    comparison: &MetricComparison,
) -> ExplainedVerdict {
    let key = &threshold.key;
    let absent =
        missing_value_reason(key, new_runs).or_else(|| missing_value_reason(key, base_runs));
    let (&MetricComparison { base: Some(base), new: Some(new), delta: Some(delta), .. }, None) =
        (comparison, &absent)
    else {
        return Verdict::CannotTell.because(absent);
    };
    let allowed_change = match threshold.value {
        ThresholdValue::Absolute(amount) => amount,
        ThresholdValue::Percent(percent) => percent / 100.0 * base.mean.abs(),
    };
    let is_upper = threshold.kind.is_upper();
    let worsening = if is_upper { delta.change } else { -delta.change };
    let tolerance = RELATIVE_TOLERANCE * base.mean.abs();
    let verdict =
        verdict_for_change(worsening, allowed_change + tolerance, delta.noise.unwrap_or(0.0));

    let is_violated = verdict == Verdict::Fail;
    let holds_if_higher = is_violated == is_upper;
    let new_reason =
        new_runs.iter().find_map(|run| unreliable_reason(run, key, holds_if_higher, is_violated));
    let base_reason = || {
        base_runs.iter().find_map(|run| match run.outcome {
            TargetOutcome::Failed(_) => Some(format!("the target failed in {}", run.name)),
            _ => unreliable_reason(run, key, !holds_if_higher, false),
        })
    };
    if let Some(reason) = new_reason.or_else(base_reason) {
        return Verdict::CannotTell.because(reason);
    }
    verdict.because(match verdict {
        Verdict::CannotTell => Some(TOO_NOISY_MESSAGE.to_owned()),
        Verdict::Fail if base.mean == 0.0 && allowed_change == 0.0 => {
            Some(ZERO_BASELINE_MESSAGE.to_owned())
        }
        _ => outlier_note(&base, &new, allowed_change),
    })
}

/// Mentions the ignored outliers, if they were further from the mean than the allowed change.
fn outlier_note(base: &RunStatistics, new: &RunStatistics, allowed_change: f64) -> Option<String> {
    let [before, after] = [base, new].map(|set| {
        let farthest = (set.max - set.mean).max(set.mean - set.min);
        if farthest > allowed_change { set.outliers } else { 0 }
    });
    (before + after > 0)
        .then(|| format!("outliers ignored: {before} in the baseline, {after} in the new runs"))
}

/// If the noise is within the allowed change, the measured change decides. A failure is then more
/// than noise, and a pass rules out a true change of twice the allowed size. If the noise is
/// larger, the measured change must differ from the allowed change by more than the noise.
fn verdict_for_change(worsening: f64, allowed_change: f64, noise: f64) -> Verdict {
    let excess = worsening - allowed_change;
    if noise > allowed_change && excess.abs() <= noise {
        Verdict::CannotTell
    } else if excess > 0.0 {
        Verdict::Fail
    } else {
        Verdict::Pass
    }
}

/// Explains why a run's value cannot support a verdict, if the real value may differ from it.
fn unreliable_reason(
    run: &ComparedRun,
    key: &MetricKey,
    holds_if_higher: bool,
    is_violated: bool,
) -> Option<String> {
    if run.incomplete_reason.is_some() && !(is_violated && holds_if_higher && is_monotonic(key)) {
        return Some(format!("{} is only part of a run", run.name));
    }
    if !holds_if_higher && run.open_runs_in_marker_cpu(key).is_some_and(|open| open > 0) {
        return Some(format!(
            "the value in {} excludes a run of the phase that never ended",
            run.name
        ));
    }
    let (what, reason) = lower_bound(run, key).filter(|_| !holds_if_higher)?;
    Some(format!("{what} in {} is a lower bound: {reason}", run.name))
}

/// The metrics that each of the [`LowerBoundReasons`] affects. The first list that matches applies.
const TASK_TOTAL_KEYS: &[&str] = &[
    "cpu.wait_s",
    "programs.*.cpu_s",
    "programs.*.count",
    "threads",
    "io",
    "memory.minor_faults",
    "memory.major_faults",
];
const CPU_TIME_KEYS: &[&str] = &["cpu", "phases.*.cpu_s", "phases.*.tree_cpu_s"];
const MEMORY_KEYS: &[&str] = &["memory", "phases.*.peak_rss_bytes", "programs.*.peak_rss_bytes"];
const NPU_TIME_KEYS: &[&str] = &[
    "npu_jobs.busy_s",
    "npu_jobs.queued_s",
    "npu_jobs.cores",
    "phases.*.npu_jobs.busy_s",
    "phases.*.npu_jobs.queued_s",
    "phases.*.npu_jobs.cores",
];
const NPU_JOB_KEYS: &[&str] = &["npu_jobs", "phases.*.npu_jobs"];

/// If a metric may be too low in this run, returns a name for the metric and the reason.
fn lower_bound<'a>(run: &'a ComparedRun, key: &MetricKey) -> Option<(&'static str, &'a str)> {
    // CPU time from markers does not depend on which processes the recorder saw.
    if run.open_runs_in_marker_cpu(key).is_some() {
        return None;
    }
    // The recorded jobs are a sample of all of them.
    if ["p50_s", "p95_s", "p99_s"].contains(&key.field()) {
        return None;
    }
    let LowerBoundReasons { cpu, task_totals, memory, npu_jobs, npu_time } = &run.lower_bounds;
    let groups = [
        (TASK_TOTAL_KEYS, "this metric", task_totals),
        (CPU_TIME_KEYS, "CPU time", cpu),
        (MEMORY_KEYS, "memory", memory),
        (NPU_TIME_KEYS, "this metric", npu_time),
        (NPU_JOB_KEYS, "this metric", npu_jobs),
        (&["profile", "functions"], "sampled time", &run.incomplete_profile_reason),
    ];
    let (_, what, reason) = groups.into_iter().find(|(keys, ..)| key.is_under_any(keys))?;
    Some((what, reason.as_deref()?))
}

const TOTAL_FIELDS: &[&str] = &[
    "count",
    "total",
    "total_s",
    "cpu_s",
    "tree_cpu_s",
    "wait_s",
    "duration_s",
    "wall_s",
    "throttled_s",
    "suspended_s",
    "oom_kills",
    "missed_samples",
];

/// Whether a metric's value for part of a run can never exceed its value for the whole run.
fn is_monotonic(key: &MetricKey) -> bool {
    const PEAK_PREFIXES: [&str; 2] = ["peak_", "max"];
    const TOTAL_SUFFIXES: [&str; 5] =
        ["_faults", "read_bytes", "write_bytes", "received_bytes", "sent_bytes"];
    let field = key.field();
    TOTAL_FIELDS.contains(&field)
        || PEAK_PREFIXES.iter().any(|prefix| field.starts_with(prefix))
        || TOTAL_SUFFIXES.iter().any(|suffix| field.ends_with(suffix))
}

/// Names the first run that has no value for a key.
fn missing_value_reason(key: &MetricKey, runs: &[ComparedRun]) -> Option<String> {
    let run = runs.iter().find(|run| run.number(key).is_none())?;
    let similar =
        known_keys::similar_present_key(key, run).map(|other| format!(", though it has {other}"));
    Some(format!("{} has no value for this key{}", run.name, similar.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::noise::MeanDelta;

    #[test]
    fn the_tables_name_only_keys_that_exist() {
        let patterns =
            [TASK_TOTAL_KEYS, CPU_TIME_KEYS, MEMORY_KEYS, NPU_TIME_KEYS, NPU_JOB_KEYS].concat();
        known_keys::assert_known(&patterns, TOTAL_FIELDS);
    }

    /// Returns the share of each verdict in 2,000 trials of five runs per side at a 10% threshold.
    fn verdict_shares(rise: f64, deviation: f64, outlier_runs: usize) -> [f64; 3] {
        let mut state = 1_u64;
        let mut uniform = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 11) as f64 / (1_u64 << 53) as f64
        };
        let mut set = |cost: f64| {
            RunStatistics::of((0..5).map(|run| {
                let normal = (0..12).map(|_| uniform()).sum::<f64>() - 6.0;
                cost * (deviation * normal).exp() * if run < outlier_runs { 2.0 } else { 1.0 }
            }))
            .unwrap()
        };
        let mut verdict_shares = [0.0; 3];
        for _ in 0..2000 {
            let (base, new) = (set(1.0), set(1.0 + rise));
            let delta = MeanDelta::new(&base, &new);
            let verdict = verdict_for_change(delta.change, 0.1 * base.mean, delta.noise.unwrap());
            verdict_shares[verdict as usize] += 1.0 / 2000.0;
        }
        verdict_shares
    }

    #[test]
    fn ordinary_noise_causes_neither_false_passes_nor_false_failures() {
        for (deviation, outlier_runs) in [(0.04, 0), (0.02, 1)] {
            assert!(verdict_shares(0.0, deviation, outlier_runs)[Verdict::Pass as usize] > 0.99);
            assert!(verdict_shares(0.2, deviation, outlier_runs)[Verdict::Fail as usize] > 0.98);
        }
    }

    #[test]
    fn extreme_noise_gives_no_verdict_rather_than_a_wrong_one() {
        let (same, higher) = (verdict_shares(0.0, 0.3, 0), verdict_shares(0.2, 0.3, 0));
        assert!(same[Verdict::CannotTell as usize] > 0.8);
        assert!(same[Verdict::Fail as usize] < 0.05 && higher[Verdict::Pass as usize] < 0.05);
    }
}
