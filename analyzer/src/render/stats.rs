//! Renders the result of `tacho stats` as text or Markdown, with a table for each value and phase.

use super::compare::format_value;
use super::page::{Block, Page, SIMULATED};
use super::style::{Style, Styling};
use super::table::{Align, Table};
use crate::analysis::across_runs::stats::{GroupStats, RunCounts, StatsReport, ValueColumn};
use crate::format::text::{self, printable, wrap};
use crate::format::units::{self, counted, known};

/// The label of the runs that lack a key.
const NO_LABEL: &str = "(none)";
const MAX_LISTED_PHASES: usize = 8;

pub fn text(report: &StatsReport, columns: usize, styling: Styling) -> String {
    let section = |(title, table): (String, Table)| {
        let title = styling.apply(Style::Heading, &printable(&title));
        format!("\n{title}\n{}", table.to_styled_text(styling))
    };
    let hint = phase_hint(report).map(|hint| format!("\n{}", wrap("", &hint, columns)));
    let sections: String = sections(report).map(section).chain(hint).collect();
    heading(report).to_styled_text(columns, styling) + &sections
}

pub fn markdown(report: &StatsReport) -> String {
    let section = |(title, table): (String, Table)| {
        format!("\n**{}**\n\n{}", text::markdown(&title), table.to_markdown())
    };
    heading(report).to_markdown() + &sections(report).map(section).collect::<String>()
}

fn heading(report: &StatsReport) -> Page {
    let mut title = counted(report.totals.runs, "run", "runs");
    let keys = Vec::from_iter(report.groups[0].by.keys().map(String::as_str));
    if !keys.is_empty() {
        let groups = counted(report.groups.len(), "group", "groups");
        title += &format!(" in {groups}, by {}", keys.join(" and "));
    }
    let simulated = match report.totals.simulated_runs {
        0 => None,
        all if all == report.totals.runs => Some(SIMULATED.to_owned()),
        some => Some(format!(
            "SIMULATED: {} not from a real board.",
            counted(some, "run is", "runs are")
        )),
    };
    let warnings = simulated.into_iter().chain(report.warnings.iter().cloned());
    Page { title, blocks: warnings.map(Block::Warning).collect() }
}

fn sections(report: &StatsReport) -> impl Iterator<Item = (String, Table)> {
    let values = report.columns.iter().map(|column| value_table(report, column));
    values.chain(report.groups[0].latency.keys().map(|phase| latency_table(report, phase)))
}

fn value_table(report: &StatsReport, column: &ValueColumn) -> (String, Table) {
    let key = column.key.to_string();
    let table = table(report, ["Missing", "Mean", "Stddev", "Min", "p50", "p95", "Max"], |group| {
        let it = &group.values[&key];
        let show = |value| known(value, |value| format_value(value, column.unit));
        let [mean, stddev, min, p50, p95, max] =
            [it.mean, it.stddev, it.min, it.p50, it.p95, it.max].map(show);
        [unless_zero(it.missing), mean, stddev, min, p50, p95, max]
    });
    (key, table)
}

fn latency_table(report: &StatsReport, phase: &str) -> (String, Table) {
    let headings = ["Missing", "Count", "Unfinished", "p50", "p95", "p99", "Max"];
    let table = table(report, headings, |group| {
        let it = &group.latency[phase];
        let [p50, p95, p99, max] =
            [it.p50_s, it.p95_s, it.p99_s, it.max_s].map(|length| known(length, units::seconds));
        let count = units::count(it.count as u64);
        [unless_zero(it.missing), count, unless_zero(it.unfinished), p50, p95, p99, max]
    });
    (format!("Latency of {phase}, pooled"), table)
}

/// Makes a table with a row for each group: its labels, its number of runs, `cells` and its notes.
fn table<const N: usize>(
    report: &StatsReport,
    headings: [&str; N],
    cells: impl Fn(&GroupStats) -> [String; N],
) -> Table {
    let keys = report.groups[0].by.keys().map(|key| (key.as_str(), Align::Left));
    let numbers = ["Runs"].into_iter().chain(headings).map(|heading| (heading, Align::Right));
    let mut table = Table::new(keys.chain(numbers).chain([("Notes", Align::Left)]));
    for group in &report.groups {
        let labels = group.by.values().map(|label| match label.as_deref() {
            None => NO_LABEL.to_owned(),
            Some(label @ ("" | NO_LABEL)) => format!("\"{label}\""),
            Some(label) => label.to_owned(),
        });
        let (runs, notes) = (units::count(group.counts.runs as u64), notes(report, &group.counts));
        table.row(labels.chain([runs]).chain(cells(group)).chain([notes]));
    }
    table.without_empty_columns()
}

fn notes(report: &StatsReport, counts: &RunCounts) -> String {
    // If every run is simulated, the heading says so.
    let is_mixed = report.totals.simulated_runs < report.totals.runs;
    let notes = [
        (counts.failed_runs, "failed"),
        (counts.incomplete_runs, "incomplete"),
        (if is_mixed { counts.simulated_runs } else { 0 }, "simulated"),
    ];
    let notes = notes.into_iter().filter(|&(count, _)| count > 0);
    Vec::from_iter(notes.map(|(count, kind)| counted(count, kind, kind))).join(", ")
}

/// An empty cell lets a column be left out if it is zero in every row.
fn unless_zero(count: usize) -> String {
    if count == 0 { String::new() } else { units::count(count as u64) }
}

fn phase_hint(report: &StatsReport) -> Option<String> {
    let phases = &report.available_phases;
    let listed = phases[..phases.len().min(MAX_LISTED_PHASES)].join(", ");
    let more = if phases.len() > MAX_LISTED_PHASES { " and more" } else { "" };
    (!phases.is_empty()).then(|| {
        format!("For the latency of a phase, add --latency PHASE. The runs have {listed}{more}.")
    })
}
