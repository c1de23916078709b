//! Checks runs against the thresholds and forbidden findings of a budget.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;

use super::budget::Budget;
use super::conditions;
use super::key::MetricKey;
use super::noise::MetricComparison;
use super::runs::{ComparedRun, RunSet, RunSetInfo, TargetOutcome};
use super::threshold::{Threshold, ThresholdKind, ThresholdValue};
use super::verdict::{ExplainedVerdict, Verdict, check_absolute, check_against_baseline};
use crate::analysis::findings::FindingKind;

/// The result of `tacho check`.
#[derive(Serialize)]
pub struct CheckReport {
    pub verdict: Verdict,
    pub base: Option<RunSetInfo>,
    pub new: RunSetInfo,
    pub warnings: Vec<String>,
    pub checks: Vec<CheckResult>,
}

/// The result of one check: a threshold, a forbidden finding, or the completion of the runs.
#[derive(Serialize)]
pub struct CheckResult {
    pub name: String,
    #[serde(flatten)]
    pub explained: ExplainedVerdict,
    #[serde(flatten)]
    pub measurement: Option<ThresholdMeasurement>,
}

/// A threshold, and the measured values that its verdict is based on.
#[derive(Serialize)]
pub struct ThresholdMeasurement {
    pub key: MetricKey,
    #[serde(rename = "bound")]
    pub kind: ThresholdKind,
    #[serde(flatten)]
    pub value: ThresholdValue,
    #[serde(flatten)]
    pub comparison: MetricComparison,
}

impl CheckResult {
    fn new(name: impl Into<String>, explained: ExplainedVerdict) -> CheckResult {
        CheckResult { name: name.into(), explained, measurement: None }
    }
}

impl CheckReport {
    /// Returns an error if the key or unit of a threshold is wrong.
    pub fn new(budget: &Budget, base: Option<&RunSet>, new: &RunSet) -> Result<CheckReport> {
        let base_runs = base.map_or(&[][..], |base| &base.runs);
        let runs: Vec<&ComparedRun> = new.runs.iter().chain(base_runs).collect();
        let mut checks =
            vec![CheckResult::new("the run is sound", check_completion(new, Verdict::Fail))];
        // A failed baseline is no evidence against the new build.
        let base_verdict = base.map(|base| check_completion(base, Verdict::CannotTell));
        checks
            .extend(base_verdict.map(|verdict| CheckResult::new("the baseline is sound", verdict)));
        for text in &budget.thresholds {
            checks.push(check_threshold(text.resolve(&runs)?, base_runs, &new.runs));
        }
        let forbid = |&kind| check_forbidden(kind, &new.runs, budget.is_strict);
        checks.extend(budget.forbidden.iter().map(forbid));

        let mut warnings = base.map(|base| conditions::warnings(base, new)).unwrap_or_default();
        if base.is_some()
            && !budget.thresholds.iter().any(|threshold| threshold.kind.needs_baseline())
        {
            warnings.push("No threshold uses the baseline: add --max-increase KEY=P%.".to_owned());
        } else if runs.len() == 2 && base.is_some() {
            warnings.push(conditions::SINGLE_RUN_WARNING.to_owned());
        }
        let verdict =
            checks.iter().map(|check| check.explained.verdict).max().unwrap_or(Verdict::Pass);
        Ok(CheckReport { verdict, base: base.map(RunSet::info), new: new.info(), warnings, checks })
    }
}

/// Checks that every target succeeded and was recorded completely. A crash must never pass, so an
/// exit status that could not be read does not pass either.
fn check_completion(set: &RunSet, if_failed: Verdict) -> ExplainedVerdict {
    const MAX_LISTED_PROBLEMS: usize = 3;
    let run_verdict = |run: &ComparedRun| match (&run.outcome, &run.incomplete_reason) {
        (TargetOutcome::Failed(_), _) => if_failed,
        (TargetOutcome::Unknown, _) | (_, Some(_)) => Verdict::CannotTell,
        _ => Verdict::Pass,
    };
    let mut worst_first: Vec<&ComparedRun> = set.runs.iter().collect();
    worst_first.sort_by_key(|run| Reverse(run_verdict(run)));
    let mut problems: Vec<_> = worst_first.iter().flat_map(|run| run.problems()).collect();
    if problems.len() > MAX_LISTED_PROBLEMS {
        let more = problems.drain(MAX_LISTED_PROBLEMS..).len();
        problems.push(format!("and {more} more"));
    }
    let verdict = set.runs.iter().map(run_verdict).max().unwrap_or(Verdict::Pass);
    verdict.because((!problems.is_empty()).then(|| problems.join("; ")))
}

fn check_threshold(
    threshold: Threshold,
    base_runs: &[ComparedRun],
    new_runs: &[ComparedRun],
) -> CheckResult {
    let base_runs = if threshold.kind.needs_baseline() { base_runs } else { &[] };
    let values =
        |runs: &[ComparedRun]| runs.iter().filter_map(|run| run.number(&threshold.key)).collect();
    let comparison = MetricComparison::new(values(base_runs), values(new_runs), threshold.unit);
    let explained = match threshold.value {
        ThresholdValue::Absolute(value) if !threshold.kind.needs_baseline() => {
            check_absolute(&threshold, value, new_runs)
        }
        _ => check_against_baseline(&threshold, base_runs, new_runs, &comparison),
    };
    let Threshold { kind, key, value, value_text, .. } = threshold;
    let name = format!("{} {key}={value_text}", kind.name());
    CheckResult {
        name,
        explained,
        measurement: Some(ThresholdMeasurement { key, kind, value, comparison }),
    }
}

fn check_forbidden(kind: FindingKind, runs: &[ComparedRun], is_strict: bool) -> CheckResult {
    let found = |run: &ComparedRun| Some(format!("{}: {}", run.name, run.finding(kind)?.text));
    let undecidable = |run: &ComparedRun| match run.outcome {
        _ if run.incomplete_reason.is_some() => Some(format!("{} is only part of a run", run.name)),
        TargetOutcome::Unknown if kind == FindingKind::Killed => {
            Some(format!("how the target of {} ended is not known", run.name))
        }
        _ => None,
    };
    // One budget may serve boards and servers, and long runs and short, so a finding that
    // could not have been detected passes with a note, unless the check is strict.
    let not_evaluated = |run: &ComparedRun| {
        let reason = run.not_evaluated.get(&kind)?;
        Some(format!("{} {reason}, so this could have gone unnoticed", run.name))
    };
    let explained = if let Some(found) = runs.iter().find_map(found) {
        Verdict::Fail.because(found)
    } else if let Some(reason) = runs.iter().find_map(undecidable) {
        Verdict::CannotTell.because(reason)
    } else if let Some(reason) = runs.iter().find_map(not_evaluated) {
        let verdict = if is_strict { Verdict::CannotTell } else { Verdict::Pass };
        verdict.because(reason)
    } else {
        Verdict::Pass.because(None)
    };
    CheckResult::new(format!("forbid {}", kind.name()), explained)
}
