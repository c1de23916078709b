//! The verdict on one limit.

use serde::Serialize;

use super::catalogue;
use super::comparison::Comparison;
use super::ending::Ending;
use super::key::Key;
use super::limit::{Amount, Limit};
use super::noise::Spread;
use super::runs::Run;
use crate::analysis::lower_bounds::LowerBounds;

/// A figure this close to its limit, as a share of their size, is at it. 1.1 - 1.0 exceeds 0.1.
const ROUNDING: f64 = 1e-12;

const TOO_NOISY: &str =
    "the noise is larger than the limit: record more runs or longer ones, or widen the limit";
const FROM_ZERO: &str = "the baseline is zero, so any change exceeds a percentage";

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    CannotTell,
    Fail,
}

/// A verdict, and what there is to say about it.
#[derive(Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
}

impl Verdict {
    pub(super) fn because(self, reason: impl Into<Option<String>>) -> Judgement {
        Judgement { verdict: self, reason: reason.into() }
    }
}

pub(super) fn in_every_run(limit: &Limit, amount: f64, runs: &[Run]) -> Judgement {
    let is_upper = limit.bound.is_upper();
    let judge = |run: &Run| {
        let Some(value) = run.number(&limit.key) else { return Verdict::CannotTell.because(None) };
        let excess = if is_upper { value - amount } else { amount - value };
        let is_broken = excess > ROUNDING * amount.abs();
        // A verdict that rests on the figure being high enough survives its being higher.
        let rests_on_high = is_broken == is_upper;
        match objection(run, &limit.key, rests_on_high, is_broken) {
            Some(why) => Verdict::CannotTell.because(why),
            None if is_broken => Verdict::Fail.because(None),
            None => Verdict::Pass.because(None),
        }
    };
    let judgements: Vec<Judgement> = runs.iter().map(judge).collect();
    let mut broken = runs.iter().zip(&judgements).filter(|(_, it)| it.verdict == Verdict::Fail);
    if let Some((first, _)) = broken.next() {
        let (count, all) = (broken.count() + 1, runs.len());
        let which = format!("broken in {count} of {all} runs, first in {}", first.name);
        return Verdict::Fail.because((all > 1).then_some(which));
    }
    if let Some(why) = absence(&limit.key, runs) {
        return Verdict::CannotTell.because(why);
    }
    let doubtful = judgements.into_iter().find(|it| it.verdict != Verdict::Pass);
    doubtful.unwrap_or(Verdict::Pass.because(None))
}

pub(super) fn against_baseline(
    limit: &Limit,
    base_runs: &[Run],
    new_runs: &[Run],
    comparison: &Comparison,
) -> Judgement {
    let key = &limit.key;
    let absent = absence(key, new_runs).or_else(|| absence(key, base_runs));
    let (&Comparison { base: Some(base), new: Some(new), shift: Some(shift), .. }, None) =
        (comparison, &absent)
    else {
        return Verdict::CannotTell.because(absent);
    };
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
        base_runs.iter().find_map(|run| match run.ending {
            Ending::Failed(_) => Some(format!("the target failed in {}", run.name)),
            _ => objection(run, key, !rests_on_high, false),
        })
    };
    if let Some(why) = of_new.or_else(of_base) {
        return Verdict::CannotTell.because(why);
    }
    verdict.because(match verdict {
        Verdict::CannotTell => Some(TOO_NOISY.to_owned()),
        Verdict::Fail if base.mean == 0.0 && allowance == 0.0 => Some(FROM_ZERO.to_owned()),
        _ => disturbance(&base, &new, allowance),
    })
}

/// Points out runs that were set aside, if they were far enough off to matter.
fn disturbance(base: &Spread, new: &Spread, allowance: f64) -> Option<String> {
    let [before, after] = [base, new].map(|side| {
        let farthest = (side.max - side.mean).max(side.mean - side.min);
        if farthest > allowance { side.set_aside } else { 0 }
    });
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
    if !rests_on_high && run.leaves_out_open_runs(key) {
        return Some(format!("in {} it leaves out a run of the phase that never ended", run.name));
    }
    let (what, why) = lower_bound(run, key).filter(|_| !rests_on_high)?;
    Some(format!("{what} in {} is a lower bound: {why}", run.name))
}

/// What a figure is, and why it may be too low in this run, if it may be.
fn lower_bound<'a>(run: &'a Run, key: &Key) -> Option<(&'static str, &'a str)> {
    let LowerBounds { cpu, task_totals, memory } = &run.lower_bounds;
    let is_from_markers =
        || key.sibling("cpu_from").find(&run.summary).is_some_and(|it| it == "writer");
    let (what, why) = match (key.name(0), key.field()) {
        ("phases", "cpu_s") if is_from_markers() => return None,
        ("cpu", "wait_s") | ("programs" | "threads", "cpu_s" | "count") => {
            ("this figure", task_totals)
        }
        ("io", _) | ("memory", "minor_faults" | "major_faults") => ("this figure", task_totals),
        ("cpu", _) | ("phases", "cpu_s" | "tree_cpu_s") => ("CPU time", cpu),
        ("memory", _) | ("phases" | "programs", "peak_rss_bytes") => ("memory", memory),
        _ => return None,
    };
    Some((what, why.as_deref()?))
}

/// Whether the figure of a part of a run is at most that of the whole.
fn only_grows(key: &Key) -> bool {
    const TOTALS: [&str; 12] = [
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
    const PEAKS: [&str; 2] = ["peak_", "max"];
    const FLOWS: [&str; 5] =
        ["_faults", "read_bytes", "write_bytes", "received_bytes", "sent_bytes"];
    let field = key.field();
    TOTALS.contains(&field)
        || PEAKS.iter().any(|start| field.starts_with(start))
        || FLOWS.iter().any(|end| field.ends_with(end))
}

/// Names the first run that has no value for a key.
fn absence(key: &Key, runs: &[Run]) -> Option<String> {
    let run = runs.iter().find(|run| run.number(key).is_none())?;
    let namesake = catalogue::namesake(key, run).map(|other| format!(", though it has {other}"));
    Some(format!("{} has no value for it{}", run.name, namesake.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::noise::Shift;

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
