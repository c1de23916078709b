//! Holding runs to a budget.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::budget::Budget;
use super::conditions;
use super::key::Key;
use super::limit::{Amount, Bound, Limit};
use super::measure::Measure;
use super::noise::{Shift, Spread};
use super::runs::{About, Run, Side};
use super::verdict::{Judgement, Verdict, against_baseline, cannot_tell, in_every_run};

#[derive(Serialize)]
pub struct Check {
    pub verdict: Verdict,
    pub base: Option<About>,
    pub new: About,
    pub warnings: Vec<String>,
    pub checks: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub evidence: Option<Evidence>,
}

/// The figures behind the verdict on a limit.
#[derive(Serialize)]
pub struct Evidence {
    pub key: Key,
    pub bound: Bound,
    #[serde(flatten)]
    pub amount: Amount,
    pub base: Option<Spread>,
    pub new: Option<Spread>,
    #[serde(flatten)]
    pub shift: Option<Shift>,
    #[serde(skip)]
    pub measure: Measure,
}

impl Outcome {
    fn new(name: impl Into<String>, (verdict, reason): Judgement) -> Outcome {
        Outcome { name: name.into(), verdict, reason, evidence: None }
    }
}

impl Check {
    /// Fails on a limit whose key or unit is wrong.
    pub fn new(budget: &Budget, base: Option<&Side>, new: &Side) -> Result<Check> {
        let base_runs = base.map_or(&[][..], |base| &base.runs);
        let runs: Vec<&Run> = new.runs.iter().chain(base_runs).collect();
        let mut checks = vec![Outcome::new("the run is sound", health(new, Verdict::Fail))];
        // A bad baseline says nothing against the new build.
        let of_base = base.map(|base| health(base, Verdict::CannotTell));
        checks.extend(of_base.map(|health| Outcome::new("the baseline is sound", health)));
        for written in &budget.limits {
            checks.push(apply(written.understand(&runs)?, base_runs, &new.runs));
        }
        checks.extend(budget.forbidden.iter().map(|kind| forbid(kind, &new.runs)));

        let mut warnings = base.map(|base| conditions::warnings(base, new)).unwrap_or_default();
        if base.is_some() && !budget.limits.iter().any(|limit| limit.bound.needs_baseline()) {
            warnings.push("No limit uses the baseline: add --max-increase KEY=P%.".to_owned());
        } else if runs.len() == 2 && base.is_some() {
            warnings.push(conditions::ONE_RUN.to_owned());
        }
        let verdict = checks.iter().map(|check| check.verdict).max().unwrap_or(Verdict::Pass);
        Ok(Check { verdict, base: base.map(Side::about), new: new.about(), warnings, checks })
    }
}

fn health(side: &Side, if_failed: Verdict) -> Judgement {
    const NAMED: usize = 3;
    let (failed, others): (Vec<_>, Vec<_>) =
        side.runs.iter().partition(|run| run.ending.is_failure());
    let mut troubles: Vec<_> =
        failed.iter().chain(&others).flat_map(|run| run.troubles()).collect();
    if troubles.is_empty() {
        return (Verdict::Pass, None);
    }
    if troubles.len() > NAMED {
        let more = troubles.drain(NAMED..).len();
        troubles.push(format!("and {more} more"));
    }
    (if failed.is_empty() { Verdict::CannotTell } else { if_failed }, Some(troubles.join("; ")))
}

fn apply(limit: Limit, base_runs: &[Run], new_runs: &[Run]) -> Outcome {
    let base_runs = if limit.bound.needs_baseline() { base_runs } else { &[] };
    let spread = |runs: &[Run]| Spread::of(runs.iter().filter_map(|run| run.number(&limit.key)));
    let (base, new) = (spread(base_runs), spread(new_runs));
    let shift = base.zip(new).map(|(base, new)| Shift::new(&base, &new));
    let judgement = match limit.amount {
        Amount::Absolute(amount) if !limit.bound.needs_baseline() => {
            in_every_run(&limit, amount, new_runs)
        }
        _ => against_baseline(&limit, base_runs, new_runs, base.zip(new)),
    };
    let Limit { bound, key, measure, amount, written } = limit;
    let outcome = Outcome::new(format!("{} {key}={written}", bound.name()), judgement);
    let evidence = Evidence { key, bound, amount, base, new, shift, measure };
    Outcome { evidence: Some(evidence), ..outcome }
}

fn forbid(kind: &str, runs: &[Run]) -> Outcome {
    let found = runs.iter().find_map(|run| Some(format!("{}: {}", run.name, run.finding(kind)?)));
    let partial = runs.iter().find(|run| run.doubt.is_some());
    let judgement = match (found, partial) {
        (Some(found), _) => (Verdict::Fail, Some(found)),
        (None, Some(run)) => cannot_tell(format!("{} is only part of a run", run.name)),
        (None, None) => (Verdict::Pass, runs.iter().find_map(|run| blind_spot(kind, run))),
    };
    Outcome::new(format!("forbid {kind}"), judgement)
}

/// One budget may serve boards and servers, so a finding about hardware that isn't there passes.
fn blind_spot(kind: &str, run: &Run) -> Option<String> {
    let needs: &[(&str, &str)] = match kind {
        "throttled" => &[("/thermal", "temperatures")],
        "clock_low" => &[("/clocks", "clocks")],
        "cpu_bound" => &[("/npu", "NPU load"), ("/programs", "processes")],
        "npu_one_core" => &[("/npu", "NPU load")],
        "cpu_starved" => &[("/cpu/wait_s", "figure for waiting")],
        "memory_growth" => &[("/memory/growth_bytes_per_s", "readings of the target's memory")],
        "killed" | "little_core" => &[("/programs", "processes")],
        _ => &[],
    };
    let is_empty = |part: &Value| part.is_null() || part.as_object().is_some_and(Map::is_empty);
    let (_, what) =
        needs.iter().find(|(path, _)| run.summary.pointer(path).is_none_or(is_empty))?;
    Some(format!("{} has no {what}, so this could have gone unnoticed", run.name))
}
