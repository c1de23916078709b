//! Renders the result of `tacho check` as a page.

use super::{change_and_noise, format_value, run_set_label, warning_blocks};
use crate::analysis::compare::check::{CheckReport, CheckResult, ThresholdMeasurement};
use crate::analysis::compare::diff::min_significant_change;
use crate::analysis::compare::noise::MetricComparison;
use crate::analysis::compare::threshold::ThresholdValue;
use crate::analysis::compare::verdict::Verdict;
use crate::format::units;
use crate::render::page::{Block, Page};
use crate::render::style::Style;
use crate::render::table::{Align, Table};

pub fn page(check: &CheckReport) -> Page {
    let mut table =
        Table::new(["Result", "Check", "Measured"].map(|heading| (heading, Align::Left)));
    let mut reasons = Vec::new();
    for CheckResult { name, explained, measurement } in &check.checks {
        let (style, verdict) = (verdict_style(explained.verdict), verdict_label(explained.verdict));
        let measured = measurement.as_ref().map(measured).unwrap_or_default();
        let styles = [style, Style::Plain, Style::Plain];
        table.styled_row(styles.into_iter().zip([verdict.to_owned(), name.clone(), measured]));
        if let Some(reason) = &explained.reason {
            reasons.push((style, verdict.to_owned(), format!("{name}: {reason}")));
        }
    }
    let mut blocks = warning_blocks(warning_lines(check));
    blocks.push(Block::Table(table));
    blocks.extend((!reasons.is_empty()).then_some(Block::StyledNotes(reasons)));
    Page {
        title: format!("{}: {}", verdict_label(check.verdict).to_uppercase(), subject(check)),
        blocks,
    }
}

pub(super) fn warning_lines(check: &CheckReport) -> Vec<String> {
    let is_simulated = check.base.iter().chain([&check.new]).any(|set| set.simulated);
    super::warning_lines(is_simulated, &check.warnings)
}

pub(super) fn subject(check: &CheckReport) -> String {
    match &check.base {
        Some(base) => format!("{} against {}", run_set_label(&check.new), run_set_label(base)),
        None => run_set_label(&check.new),
    }
}

pub fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => Style::Good,
        Verdict::CannotTell => Style::Warning,
        Verdict::Fail => Style::Bad,
    }
}

fn verdict_label(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::CannotTell => "CANNOT TELL",
        Verdict::Fail => "FAIL",
    }
}

pub(super) fn measured(measurement: &ThresholdMeasurement) -> String {
    let MetricComparison { base, new, delta, unit } = measurement.comparison;
    let show = |value| format_value(value, unit);
    if !measurement.kind.needs_baseline() {
        return units::known(new, |new| {
            let worst = if measurement.kind.is_upper() { new.max } else { new.min };
            show(worst) + if new.runs > 1 { " at worst" } else { "" }
        });
    }
    let is_negligible =
        base.is_some_and(|base| base.mean.abs() < min_significant_change(&measurement.key, unit));
    let [base, new] = [base, new].map(|set| units::known(set, |set| show(set.mean)));
    let Some(delta) = &delta else { return format!("{base} → {new}") };
    let as_percent = matches!(measurement.value, ThresholdValue::Percent(_));
    let change_text = |as_percent| match change_and_noise(delta, unit, as_percent) {
        (change, Some(noise)) => format!("{change} {noise}"),
        (change, None) => change,
    };
    // A percentage of a tiny baseline says little, but the threshold applies to it, so show both.
    if as_percent && is_negligible && delta.change_pct.is_some() {
        format!("{base} → {new}, {} ({})", change_text(false), change_text(true))
    } else {
        format!("{base} → {new}, {}", change_text(as_percent))
    }
}
