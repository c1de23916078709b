//! Holding runs to a budget.

use anyhow::Result;
use serde::Serialize;

use super::budget::Budget;
use super::key::Key;
use super::limit::{Amount, Bound, Limit};
use super::measure::Measure;
use super::noise::{Shift, Spread};
use super::runs::{About, Run, Side};
use super::{catalogue, conditions};

/// A figure this close to its limit, as a share of their size, is at it. 1.1 - 1.0 exceeds 0.1.
const ROUNDING: f64 = 1e-12;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    CannotTell,
    Fail,
}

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

type Judgement = (Verdict, Option<String>);

fn cannot_tell(why: impl Into<String>) -> Judgement {
    (Verdict::CannotTell, Some(why.into()))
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
        side.runs.iter().partition(|run| run.failure.is_some());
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

fn in_every_run(limit: &Limit, amount: f64, runs: &[Run]) -> Judgement {
    let is_upper = limit.bound.is_upper();
    let judge = |run: &Run| {
        let Some(value) = run.number(&limit.key) else { return (Verdict::CannotTell, None) };
        let excess = if is_upper { value - amount } else { amount - value };
        let is_broken = excess > ROUNDING * amount.abs();
        // A verdict that rests on the figure being high enough survives its being higher.
        let rests_on_high = is_broken == is_upper;
        match objection(run, &limit.key, rests_on_high, is_broken) {
            Some(why) => cannot_tell(why),
            None if !is_broken => (Verdict::Pass, None),
            None => (Verdict::Fail, None),
        }
    };
    let judgements: Vec<Judgement> = runs.iter().map(judge).collect();
    let mut broken = runs.iter().zip(&judgements).filter(|(_, it)| it.0 == Verdict::Fail);
    if let Some((first, _)) = broken.next() {
        let (count, all) = (broken.count() + 1, runs.len());
        let which = format!("broken in {count} of {all} runs, first in {}", first.name);
        return (Verdict::Fail, (all > 1).then_some(which));
    }
    let doubtful = || judgements.into_iter().find(|(verdict, _)| *verdict != Verdict::Pass);
    absence(&limit.key, runs).map(cannot_tell).or_else(doubtful).unwrap_or((Verdict::Pass, None))
}

fn against_baseline(
    limit: &Limit,
    base_runs: &[Run],
    new_runs: &[Run],
    sides: Option<(Spread, Spread)>,
) -> Judgement {
    let key = &limit.key;
    let absent = absence(key, new_runs).or_else(|| absence(key, base_runs));
    let (Some((base, new)), None) = (sides, &absent) else {
        return (Verdict::CannotTell, absent);
    };
    let shift = Shift::new(&base, &new);
    let allowance = match limit.amount {
        Amount::Absolute(amount) => amount,
        Amount::Percent(percent) => percent / 100.0 * base.mean.abs(),
    };
    let is_upper = limit.bound.is_upper();
    let worsening = if is_upper { shift.change } else { -shift.change };
    let slack = ROUNDING * base.mean.abs();
    let verdict = weigh(worsening, allowance + slack, shift.noise.unwrap_or(0.0));

    let is_broken = verdict == Verdict::Fail;
    let rests_on_high = is_broken == is_upper;
    let of_new = new_runs.iter().find_map(|run| objection(run, key, rests_on_high, is_broken));
    let of_base = || {
        base_runs.iter().find_map(|run| match run.failure {
            Some(_) => Some(format!("the target failed in {}", run.name)),
            None => objection(run, key, !rests_on_high, false),
        })
    };
    match (of_new.or_else(of_base), verdict) {
        (Some(why), _) => cannot_tell(why),
        (None, Verdict::CannotTell) => cannot_tell(
            "the noise is larger than the limit: record more runs or longer ones, or widen the limit",
        ),
        (None, Verdict::Fail) if base.mean == 0.0 && allowance == 0.0 => {
            (verdict, Some("the baseline is zero, so any change exceeds a percentage".to_owned()))
        }
        (None, _) => (verdict, disturbance(&base, &new)),
    }
}

fn disturbance(base: &Spread, new: &Spread) -> Option<String> {
    let (before, after) = (base.set_aside, new.set_aside);
    (before + after > 0).then(|| {
        format!("runs set aside as far from the rest: {before} of the baseline, {after} new")
    })
}

/// While noise is within the allowance, the measured change decides: then a failure is more than
/// noise, and a pass rules out twice the allowance. Otherwise it must clear the limit by the noise.
fn weigh(worsening: f64, allowance: f64, noise: f64) -> Verdict {
    let excess = worsening - allowance;
    if noise > allowance && excess.abs() <= noise {
        Verdict::CannotTell
    } else if excess > 0.0 {
        Verdict::Fail
    } else {
        Verdict::Pass
    }
}

/// Why a run's figure cannot carry a verdict, if the true figure may be another.
fn objection(run: &Run, key: &Key, rests_on_high: bool, is_broken: bool) -> Option<String> {
    if run.doubt.is_some() && !(is_broken && rests_on_high && only_grows(key)) {
        return Some(format!("{} is only part of a run", run.name));
    }
    let is_tree_cpu =
        key.name(0) == "cpu" || key.name(0) == "phases" && key.field().contains("cpu");
    let why = run.cpu_shortfall().filter(|_| is_tree_cpu && !rests_on_high)?;
    Some(format!("CPU time in {} is a lower bound: {why}", run.name))
}

/// Whether the figure of a part of a run is at most that of the whole.
fn only_grows(key: &Key) -> bool {
    let field = key.field();
    ["peak_", "max"].iter().any(|start| field.starts_with(start))
        || ["total_s", "cpu_s", "duration_s", "read_bytes", "write_bytes"].contains(&field)
}

fn absence(key: &Key, runs: &[Run]) -> Option<String> {
    let run = runs.iter().find(|run| run.number(key).is_none())?;
    let namesake = catalogue::namesake(key, run).map(|other| format!(", though it has {other}"));
    Some(format!("{} has no value for it{}", run.name, namesake.unwrap_or_default()))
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
    let (part, what) = match kind {
        "throttled" => ("thermal", "temperatures"),
        "clock_low" => ("clocks", "clocks"),
        "cpu_bound" | "npu_one_core" => ("npu", "NPU load"),
        _ => return None,
    };
    let is_blind = run.summary[part].as_object().is_none_or(|part| part.is_empty());
    is_blind.then(|| format!("{} has no {what}, so this could not have been found", run.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each verdict comes in 2,000 trials of five runs a side at a 10% limit.
    fn shares(rise: f64, scatter: f64, disturbed_runs: usize) -> [f64; 3] {
        let mut state = 1_u64;
        let mut uniform = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 11) as f64 / (1_u64 << 53) as f64
        };
        let mut side = |cost: f64| {
            Spread::of((0..5).map(|run| {
                let normal = (0..12).map(|_| uniform()).sum::<f64>() - 6.0;
                cost * (scatter * normal).exp() * if run < disturbed_runs { 2.0 } else { 1.0 }
            }))
            .unwrap()
        };
        let mut shares = [0.0; 3];
        for _ in 0..2000 {
            let (base, new) = (side(1.0), side(1.0 + rise));
            let shift = Shift::new(&base, &new);
            let verdict = weigh(shift.change, 0.1 * base.mean, shift.noise.unwrap());
            shares[verdict as usize] += 1.0 / 2000.0;
        }
        shares
    }

    #[test]
    fn ordinary_scatter_neither_hides_a_rise_nor_invents_one() {
        for (scatter, disturbed_runs) in [(0.04, 0), (0.02, 1)] {
            assert!(shares(0.0, scatter, disturbed_runs)[Verdict::Pass as usize] > 0.99);
            assert!(shares(0.2, scatter, disturbed_runs)[Verdict::Fail as usize] > 0.98);
        }
    }

    #[test]
    fn wild_scatter_gives_no_verdict_rather_than_a_wrong_one() {
        let (same, costlier) = (shares(0.0, 0.3, 0), shares(0.2, 0.3, 0));
        assert!(same[Verdict::CannotTell as usize] > 0.8);
        assert!(same[Verdict::Fail as usize] < 0.05 && costlier[Verdict::Pass as usize] < 0.05);
    }
}
