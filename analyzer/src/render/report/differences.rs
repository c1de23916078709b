//! Builds the table of how each run differs from the first, by the rules of `tacho diff`.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::analysis::compare::diff::{DiffReport, DiffSection, HEADLINE_KEYS, MetricDiff};
use crate::analysis::compare::key::MetricKey;
use crate::analysis::compare::runs::{ComparedRun, RunSet};
use crate::format::text::{printable, shorten};
use crate::format::units::{UNKNOWN, known};
use crate::render::compare::diff::{change_text, key_text, select_rows};
use crate::render::compare::format_value;

const MAX_CHANGES_PER_SECTION: usize = 3;
const MAX_KEY_COLUMNS: usize = 60;
const MAX_NOTES: usize = 6;

#[derive(Default)]
pub struct DifferencesBuilder {
    baseline: Option<RunSet>,
    /// The comparison of each later run with the baseline.
    diffs: Vec<DiffReport>,
}

#[derive(Serialize)]
pub struct Differences {
    rows: Vec<DifferenceRow>,
    /// What makes the comparison unfair or uncertain.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct DifferenceRow {
    name: String,
    /// One cell for each run.
    cells: Vec<DifferenceCell>,
}

#[derive(Serialize)]
struct DifferenceCell {
    value: String,
    /// The change from the baseline, if it is large enough to matter.
    change: Option<String>,
}

impl DifferencesBuilder {
    pub fn add(&mut self, run: ComparedRun) {
        let set = RunSet { name: run.name.clone(), runs: vec![run] };
        match &self.baseline {
            Some(baseline) => self.diffs.push(DiffReport::new(baseline, &set)),
            None => self.baseline = Some(set),
        }
    }

    /// Returns `None` unless there are several runs.
    pub fn finish(self) -> Option<Differences> {
        self.diffs.first()?;
        let notes: IndexSet<&String> = self.diffs.iter().flat_map(|diff| &diff.warnings).collect();
        let metrics = self.chosen_metrics().into_iter().map(|metric| self.metric_row(metric));
        Some(Differences {
            rows: self.finding_rows().into_iter().chain(metrics).collect(),
            notes: notes.into_iter().take(MAX_NOTES).map(|note| printable(note)).collect(),
        })
    }

    /// The headline metrics, and the largest changes of each section. The runs take turns.
    fn chosen_metrics(&self) -> Vec<&MetricDiff> {
        let mut sections = BTreeMap::<DiffSection, Vec<(usize, &MetricDiff)>>::new();
        for diff in &self.diffs {
            for metrics in diff.metrics.chunk_by(|a, b| a.section == b.section) {
                let ranked = select_rows(metrics).into_iter().enumerate();
                sections.entry(metrics[0].section).or_default().extend(ranked);
            }
        }
        let mut chosen = Vec::new();
        for mut ranked in sections.into_values() {
            ranked.sort_by_key(|&(rank, _)| rank);
            let distinct: IndexMap<&MetricKey, &MetricDiff> =
                ranked.into_iter().map(|(_, metric)| (&metric.key, metric)).collect();
            let (headlines, changes): (Vec<_>, Vec<_>) =
                distinct.into_values().partition(|metric| metric.key.is_under_any(HEADLINE_KEYS));
            chosen.extend(headlines);
            chosen.extend(changes.into_iter().take(MAX_CHANGES_PER_SECTION));
        }
        chosen
    }

    fn metric_row(&self, chosen: &MetricDiff) -> DifferenceRow {
        let value = |mean| known(mean, |mean| format_value(mean, chosen.comparison.unit));
        let baseline = value(chosen.comparison.base.map(|it| it.mean));
        let later = self.diffs.iter().map(|diff| {
            let metric = diff.metrics.iter().find(|metric| metric.key == chosen.key);
            let changed = metric.filter(|metric| metric.status.is_change());
            DifferenceCell {
                value: value(metric.and_then(|it| Some(it.comparison.new?.mean))),
                change: changed.and_then(change_text).map(|(change, _noise)| change),
            }
        });
        row(&key_text(chosen), baseline, later)
    }

    /// A row for each kind of finding that some runs have and others lack.
    fn finding_rows(&self) -> Vec<DifferenceRow> {
        let findings = self.diffs.iter().flat_map(|diff| &diff.findings);
        let differing = findings.filter(|it| it.base_runs != it.new_runs);
        let in_baseline: IndexMap<&str, bool> =
            differing.map(|finding| (finding.kind, finding.base_runs > 0)).collect();
        let text = |is_found| if is_found { "found" } else { UNKNOWN }.to_owned();
        let finding_row = |(kind, is_in_baseline): (&str, bool)| {
            let later = self.diffs.iter().map(|diff| {
                let is_found = diff.findings.iter().any(|it| it.kind == kind && it.new_runs > 0);
                if is_found == is_in_baseline {
                    return DifferenceCell { value: text(is_found), change: None };
                }
                let change = if is_found { "new" } else { "gone" };
                DifferenceCell { value: String::new(), change: Some(change.to_owned()) }
            });
            row(&format!("Finding: {kind}"), text(is_in_baseline), later)
        };
        in_baseline.into_iter().map(finding_row).collect()
    }
}

fn row(name: &str, baseline: String, later: impl Iterator<Item = DifferenceCell>) -> DifferenceRow {
    let baseline = DifferenceCell { value: baseline, change: None };
    DifferenceRow {
        name: printable(&shorten(name, MAX_KEY_COLUMNS)),
        cells: [baseline].into_iter().chain(later).collect(),
    }
}
