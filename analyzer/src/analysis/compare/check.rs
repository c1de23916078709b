//! Holding runs to a budget.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;

use super::budget::Budget;
use super::comparison::Comparison;
use super::conditions;
use super::ending::Ending;
use super::key::Key;
use super::limit::{Amount, Bound, Limit};
use super::runs::{About, Run, Side};
use super::verdict::{Judgement, Verdict, against_baseline, in_every_run};
use crate::analysis::findings::Kind;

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
    #[serde(flatten)]
    pub judgement: Judgement,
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
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Outcome {
    fn new(name: impl Into<String>, judgement: Judgement) -> Outcome {
        Outcome { name: name.into(), judgement, evidence: None }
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
        checks.extend(budget.forbidden.iter().map(|&kind| forbid(kind, &new.runs)));

        let mut warnings = base.map(|base| conditions::warnings(base, new)).unwrap_or_default();
        if base.is_some() && !budget.limits.iter().any(|limit| limit.bound.needs_baseline()) {
            warnings.push("No limit uses the baseline: add --max-increase KEY=P%.".to_owned());
        } else if runs.len() == 2 && base.is_some() {
            warnings.push(conditions::ONE_RUN.to_owned());
        }
        let verdict = checks.iter().map(|it| it.judgement.verdict).max().unwrap_or(Verdict::Pass);
        Ok(Check { verdict, base: base.map(Side::about), new: new.about(), warnings, checks })
    }
}

/// Whether the targets ended well, and all that they did was recorded. A crash must never
/// pass, so neither does an end whose status could not be read.
fn health(side: &Side, if_failed: Verdict) -> Judgement {
    const NAMED: usize = 3;
    let of_run = |run: &Run| match (&run.ending, &run.doubt) {
        (Ending::Failed(_), _) => if_failed,
        (Ending::Unknown, _) | (_, Some(_)) => Verdict::CannotTell,
        _ => Verdict::Pass,
    };
    let mut worst_first: Vec<&Run> = side.runs.iter().collect();
    worst_first.sort_by_key(|run| Reverse(of_run(run)));
    let mut troubles: Vec<_> = worst_first.iter().flat_map(|run| run.troubles()).collect();
    if troubles.len() > NAMED {
        let more = troubles.drain(NAMED..).len();
        troubles.push(format!("and {more} more"));
    }
    let verdict = side.runs.iter().map(of_run).max().unwrap_or(Verdict::Pass);
    verdict.because((!troubles.is_empty()).then(|| troubles.join("; ")))
}

fn apply(limit: Limit, base_runs: &[Run], new_runs: &[Run]) -> Outcome {
    let base_runs = if limit.bound.needs_baseline() { base_runs } else { &[] };
    let values = |runs: &[Run]| runs.iter().filter_map(|run| run.number(&limit.key)).collect();
    let comparison = Comparison::new(values(base_runs), values(new_runs), limit.measure);
    let judgement = match limit.amount {
        Amount::Absolute(amount) if !limit.bound.needs_baseline() => {
            in_every_run(&limit, amount, new_runs)
        }
        _ => against_baseline(&limit, base_runs, new_runs, &comparison),
    };
    let Limit { bound, key, amount, written, .. } = limit;
    let name = format!("{} {key}={written}", bound.name());
    Outcome { name, judgement, evidence: Some(Evidence { key, bound, amount, comparison }) }
}

fn forbid(kind: Kind, runs: &[Run]) -> Outcome {
    let found = |run: &Run| Some(format!("{}: {}", run.name, run.finding(kind.name())?));
    let doubt = |run: &Run| match run.ending {
        _ if run.doubt.is_some() => Some(format!("{} is only part of a run", run.name)),
        Ending::Unknown if kind == Kind::Killed => {
            Some(format!("how the target of {} ended is not known", run.name))
        }
        _ => None,
    };
    // One budget may serve boards and servers, and long runs and short, so a rule that had
    // nothing to judge by passes.
    let blind_spot = |run: &Run| {
        let lack = run.blind_spots.get(&kind)?;
        Some(format!("{} {lack}, so this could have gone unnoticed", run.name))
    };
    let judgement = if let Some(found) = runs.iter().find_map(found) {
        Verdict::Fail.because(found)
    } else if let Some(doubt) = runs.iter().find_map(doubt) {
        Verdict::CannotTell.because(doubt)
    } else {
        Verdict::Pass.because(runs.iter().find_map(blind_spot))
    };
    Outcome::new(format!("forbid {}", kind.name()), judgement)
}
