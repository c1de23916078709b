//! Renders the result of `tacho diff` as a page.

use std::collections::HashSet;

use super::{change_and_noise, format_value, run_set_label, warning_blocks, warning_lines};
use crate::analysis::compare::diff::{
    ChangeStatus, DiffReport, DiffSection, FindingDiff, HEADLINE_KEYS, MetricDiff,
    PHASE_BOARD_KEYS, min_significant_change,
};
use crate::analysis::compare::direction::Direction;
use crate::analysis::compare::key::KeySegment;
use crate::analysis::compare::noise::MetricComparison;
use crate::analysis::compare::unit::MetricUnit;
use crate::format::demangle::abbreviate;
use crate::format::units;
use crate::render::page::{Block, Page};
use crate::render::style::Style;
use crate::render::table::{Align, Table};

/// The maximum number of changes that a section shows without `--all`.
const MAX_ROWS_PER_SECTION: usize = 10;
const MAX_FUNCTION_COLUMNS: usize = 50;

pub fn page(diff: &DiffReport, all: bool) -> Page {
    let is_simulated = diff.base.simulated || diff.new.simulated;
    let mut blocks = warning_blocks(warning_lines(is_simulated, &diff.warnings));
    let has_noise = diff.base.captures.len() + diff.new.captures.len() > 2;
    let mut notes: Vec<_> =
        diff.findings.iter().map(|finding| finding_note(finding, diff)).collect();
    let mut hidden = 0;
    for metrics in diff.metrics.chunk_by(|a, b| a.section == b.section) {
        let shown = if all { metrics.iter().collect() } else { select_rows(metrics) };
        let is_change = |metric: &&MetricDiff| metric.status.is_change();
        hidden += metrics.iter().filter(is_change).count();
        hidden -= shown.iter().copied().filter(is_change).count();
        if !shown.is_empty() {
            blocks.push(Block::Table(table(&shown, has_noise)));
        }
    }
    let changed = diff.metrics.iter().filter(|metric| metric.status.is_change()).count();
    let mut changed_count = format!("{changed} of {} changed", diff.metrics.len());
    if hidden > 0 {
        changed_count += &format!("; --all shows the {hidden} that are not listed");
    }
    notes.push((Style::Plain, "Metrics".to_owned(), changed_count));
    blocks.push(Block::StyledNotes(notes));
    Page {
        title: format!("{} → {}", run_set_label(&diff.base), run_set_label(&diff.new)), blocks
    }
}

/// Picks the headline metrics and the distinct changes among the metrics of one section.
pub fn select_rows(metrics: &[MetricDiff]) -> Vec<&MetricDiff> {
    let mut seen = HashSet::new();
    let mut rows = 0;
    let mut shown = Vec::new();
    // Temperatures and clocks have their own section, and would crowd out a phase's own metrics.
    for metric in metrics.iter().filter(|metric| !metric.key.is_under_any(PHASE_BOARD_KEYS)) {
        let MetricDiff { key, section, comparison: MetricComparison { base, new, .. }, .. } =
            metric;
        let depth = if *section == DiffSection::MemoryClasses { 3 } else { 2 };
        let owner = &key.0[..key.0.len().min(depth)];
        // Metrics of one object that have the same values get one row. For example, the length of
        // a phase that ran once equals all its percentiles, and a new phase is mentioned once.
        let values = base.zip(*new).map(|(base, new)| (base.mean.to_bits(), new.mean.to_bits()));
        let identity = match section {
            // Thermal zones warm up together, so only one of them is shown.
            _ if key.is_under("thermal") => (&key.0[..1], None),
            // A task is listed under its label and under its name.
            DiffSection::Threads | DiffSection::Programs if values.is_some() => (&[][..], values),
            _ => (owner, values),
        };
        let is_distinct_change = metric.status.is_change() && seen.insert(identity);
        rows += usize::from(is_distinct_change);
        if is_distinct_change && rows <= MAX_ROWS_PER_SECTION || key.is_under_any(HEADLINE_KEYS) {
            shown.push(metric);
        }
    }
    shown
}

fn table(metrics: &[&MetricDiff], has_noise: bool) -> Table {
    let heading = match metrics[0].section {
        DiffSection::Totals => "Totals",
        DiffSection::NpuJobs => "NPU jobs",
        DiffSection::Phases => "Phases",
        DiffSection::Functions => "Functions",
        DiffSection::Threads => "Threads",
        DiffSection::Programs => "Programs",
        DiffSection::MemoryClasses => "Memory classes",
        DiffSection::Machine => "Machine",
    };
    let numbers = ["Base", "New", "Change"].into_iter().chain(has_noise.then_some("Noise"));
    let numbers = numbers.map(|heading| (heading, Align::Right));
    let mut table =
        Table::new([(heading, Align::Left)].into_iter().chain(numbers).chain([("", Align::Left)]));
    for metric in metrics {
        let MetricComparison { base, new, unit, .. } = metric.comparison;
        let [base, new] =
            [base, new].map(|set| units::known(set, |set| format_value(set.mean, unit)));
        let (change, noise) = change_text(metric).unwrap_or_default();
        let remark = match metric.status {
            ChangeStatus::Changed => "",
            ChangeStatus::OnlyNew => "only in new",
            ChangeStatus::OnlyBase => "only in base",
            ChangeStatus::Noise => "may be noise",
            ChangeStatus::Same => "about the same",
        };
        let noise = has_noise.then(|| noise.unwrap_or_default());
        let change_style = match metric.direction {
            Some(Direction::Better) => Style::Good,
            Some(Direction::Worse) => Style::Bad,
            None => Style::Plain,
        };
        let plain = |cell| (Style::Plain, cell);
        let cells = [plain(key_text(metric)), plain(base), plain(new), (change_style, change)];
        table.styled_row(
            cells.into_iter().chain(noise.map(plain)).chain([plain(remark.to_owned())]),
        );
    }
    table
}

/// Formats the change and its noise, if both sides have the metric.
pub fn change_text(metric: &MetricDiff) -> Option<(String, Option<String>)> {
    let MetricComparison { base, delta, unit, .. } = metric.comparison;
    // Relative to a baseline near zero, any change would be thousands of percent.
    let is_negligible =
        base.is_some_and(|base| base.mean.abs() < min_significant_change(&metric.key, unit));
    Some(change_and_noise(&delta?, unit, unit != MetricUnit::Celsius && !is_negligible))
}

/// A function's name can be hundreds of characters long. The JSON has all of it.
pub fn key_text(MetricDiff { key, section, .. }: &MetricDiff) -> String {
    let mut key = key.clone();
    if *section == DiffSection::Functions {
        key.0[1] = KeySegment::Name(abbreviate(key.name(1), MAX_FUNCTION_COLUMNS));
    }
    key.to_string()
}

fn finding_note(finding: &FindingDiff, diff: &DiffReport) -> (Style, String, String) {
    let FindingDiff { kind, base_runs, new_runs, text } = finding;
    let (style, label) = match (base_runs, new_runs) {
        (0, _) => (Style::Bad, "New finding"),
        (_, 0) => (Style::Good, "Finding gone"),
        _ => (Style::Warning, "Finding"),
    };
    let how_often = match (diff.base.captures.len(), diff.new.captures.len()) {
        (1, 1) => String::new(),
        (base, new) => format!(" (in {base_runs} of {base} runs → {new_runs} of {new})"),
    };
    (style, label.to_owned(), format!("{kind}{how_often}: {text}"))
}
