//! A verdict for people.

use super::{amount, caution_blocks, change_and_noise, side};
use crate::analysis::compare::check::{Check, Evidence, Outcome};
use crate::analysis::compare::comparison::Comparison;
use crate::analysis::compare::diff::least;
use crate::analysis::compare::limit::Amount;
use crate::analysis::compare::verdict::Verdict;
use crate::format::units;
use crate::render::page::{Block, Page};
use crate::render::table::{Align, Table};

pub fn page(check: &Check) -> Page {
    let mut table = Table::new(["Result", "Check", "Measured"].map(|it| (it, Align::Left)));
    let mut reasons = Vec::new();
    for Outcome { name, judgement, evidence } in &check.checks {
        let verdict = word(judgement.verdict);
        let measured = evidence.as_ref().map(measured).unwrap_or_default();
        table.row([verdict.to_owned(), name.clone(), measured]);
        if let Some(reason) = &judgement.reason {
            reasons.push((verdict.to_owned(), format!("{name}: {reason}")));
        }
    }
    let mut blocks = caution_blocks(cautions(check));
    blocks.push(Block::Table(table));
    blocks.extend((!reasons.is_empty()).then_some(Block::Notes(reasons)));
    Page { title: format!("{}: {}", word(check.verdict).to_uppercase(), subject(check)), blocks }
}

pub(super) fn cautions(check: &Check) -> Vec<String> {
    let is_simulated = check.base.iter().chain([&check.new]).any(|side| side.simulated);
    super::cautions(is_simulated, &check.warnings)
}

pub(super) fn subject(check: &Check) -> String {
    match &check.base {
        Some(base) => format!("{} against {}", side(&check.new), side(base)),
        None => side(&check.new),
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::CannotTell => "CANNOT TELL",
        Verdict::Fail => "FAIL",
    }
}

pub(super) fn measured(evidence: &Evidence) -> String {
    let Comparison { base, new, shift, measure } = evidence.comparison;
    let show = |value| amount(value, measure);
    if !evidence.bound.needs_baseline() {
        return units::known(new, |new| {
            let worst = if evidence.bound.is_upper() { new.max } else { new.min };
            show(worst) + if new.runs > 1 { " at worst" } else { "" }
        });
    }
    let is_negligible = base.is_some_and(|base| base.mean.abs() < least(&evidence.key, measure));
    let [base, new] = [base, new].map(|side| units::known(side, |side| show(side.mean)));
    let Some(shift) = &shift else { return format!("{base} → {new}") };
    let as_percent = matches!(evidence.amount, Amount::Percent(_));
    let moved = |as_percent| match change_and_noise(shift, measure, as_percent) {
        (change, Some(noise)) => format!("{change} {noise}"),
        (change, None) => change,
    };
    // Beside a tiny baseline the percentage says little, but it is what the limit judges.
    if as_percent && is_negligible && shift.change_pct.is_some() {
        format!("{base} → {new}, {} ({})", moved(false), moved(true))
    } else {
        format!("{base} → {new}, {}", moved(as_percent))
    }
}
