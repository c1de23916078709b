//! Finds the metrics and findings that changed between two sets of runs.

use anyhow::{Result, anyhow};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::conditions;
use super::direction::Direction;
use super::functions::function_times;
use super::key::{KeySegment, MetricKey};
use super::noise::MetricComparison;
use super::noise::{MeanDelta, RunStatistics};
use super::optional_data::OptionalData;
use super::runs::{RunSet, RunSetInfo};
use super::totals;
use super::unit::MetricUnit;
use crate::analysis::findings::FindingKind;
use crate::format::units;
use crate::progress::{Progress, Total};

/// Among hundreds of metrics, dozens would exceed their noise by chance. Few exceed twice that.
const NOISE_FACTOR: f64 = 2.0;
/// The minimum change that is reported, with and without an estimate of the noise.
const MIN_CHANGE_PCT: f64 = 2.0;
const MIN_SINGLE_RUN_CHANGE_PCT: f64 = 5.0;
/// The minimum change for a task or memory class, as a share of the tree's CPU time or memory.
const MIN_SHARE_OF_TREE: f64 = 0.01;
/// The minimum change in a thread's blocked time, as a share of the run. Its division into reasons
/// needs a larger one, because that is an estimate from samples.
const MIN_BLOCKED_SHARE: f64 = 0.02;
const MIN_WAIT_REASON_SHARE: f64 = 0.15;
/// The minimum change in context switches or descriptors, as a share of the larger count.
const MIN_COUNT_SHARE: f64 = 0.25;

/// These fields hold timestamps and settings, and are never compared.
const IGNORED_FIELDS: &[&str] =
    &["from_s", "to_s", "first_s", "last_s", "earlier", "start_c", "top_hz", "max_state"];

/// The first row with a matching pattern gives a key's section, or `None` if the key is not
/// compared. A key that matches no row is in [`DiffSection::Totals`].
const SECTIONS: &[(&[&str], Option<DiffSection>)] = &[
    (&["npu_jobs.threads", "phases.*.npu_jobs.threads"], None),
    (&["npu_jobs"], Some(DiffSection::NpuJobs)),
    (&["phases", "markers"], Some(DiffSection::Phases)),
    (&["capture.duration_s"], Some(DiffSection::Totals)),
    // These describe the recording, or are listed by an id that no two runs share.
    (&["capture", "exit", "processes", "findings", "spikes", "recorder"], None),
    (&["threads.*.count", "threads.*.blocked_on.unknown", "programs.*.count"], None),
    // `function_times` compares these.
    (&["functions", "stacks", "profile"], None),
    (&["threads"], Some(DiffSection::Threads)),
    (&["programs"], Some(DiffSection::Programs)),
    (&["memory.classes.*.peak_rss_bytes"], Some(DiffSection::MemoryClasses)),
    (&["memory.classes"], None),
    // These mostly reflect what else the machine was doing.
    (&["system.cores", "system.disks", "system.networks", "system.mean_load_average"], None),
    (&["system", "thermal", "clocks", "cooling", "engines", "sensors"], Some(DiffSection::Machine)),
];

/// The metrics that the text output shows even if they did not change.
pub const HEADLINE_KEYS: &[&str] = &[
    "capture.duration_s",
    "cpu.total_s",
    "memory.peak_rss_bytes",
    "npu_jobs.per_s",
    "npu_jobs.p50_s",
];
/// The board's metrics within a phase, which the text output shows only with `--all`.
pub const PHASE_BOARD_KEYS: &[&str] =
    &["phases.*.thermal", "phases.*.clocks", "phases.*.npu_jobs.cores", "phases.*.npu_jobs.calls"];
/// These NPU metrics rank after the others, because one slow call or more calls can change them
/// manyfold.
const NPU_DETAIL_KEYS: &[&str] = &["npu_jobs.calls", "npu_jobs.max_s", "npu_jobs.sync_s"];

/// The result of `tacho diff`.
#[derive(Serialize)]
pub struct DiffReport {
    pub base: RunSetInfo,
    pub new: RunSetInfo,
    pub warnings: Vec<String>,
    /// The length of window that the totals were scaled to, if they were.
    pub scaled_to_s: Option<f64>,
    /// Metrics are ordered by section. Within a section, changed ones come first, largest first.
    #[serde(rename = "figures")]
    pub metrics: Vec<MetricDiff>,
    /// The findings whose frequency changed most come first.
    pub findings: Vec<FindingDiff>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffSection {
    Totals,
    NpuJobs,
    Phases,
    Functions,
    Threads,
    Programs,
    MemoryClasses,
    Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Changed,
    OnlyNew,
    OnlyBase,
    /// The change is within the run-to-run noise, or most runs lack the metric.
    Noise,
    /// The metric is unchanged, or the change is too small to matter.
    Same,
}

impl ChangeStatus {
    pub fn is_change(self) -> bool {
        !matches!(self, ChangeStatus::Noise | ChangeStatus::Same)
    }
}

#[derive(Serialize)]
pub struct MetricDiff {
    pub key: MetricKey,
    pub section: DiffSection,
    #[serde(rename = "state")]
    pub status: ChangeStatus,
    #[serde(flatten)]
    pub comparison: MetricComparison,
    /// Whether a change is for the better. It is `None` without a change, or if that depends on the
    /// program.
    #[serde(skip)]
    pub direction: Option<Direction>,
    /// The change as a share of the baseline or of the whole tree. Metrics are ranked by it.
    #[serde(skip)]
    weight: f64,
}

#[derive(Serialize)]
pub struct FindingDiff {
    pub kind: &'static str,
    /// How many runs of each side have it.
    pub base_runs: usize,
    pub new_runs: usize,
    /// The text comes from the last run that has the finding.
    pub text: String,
}

impl DiffReport {
    pub fn new(base: &RunSet, new: &RunSet) -> DiffReport {
        DiffReport::compare(base, new, false)
    }

    /// Compares windows that the user chose for each side. Their lengths say nothing about the
    /// program, so they are not compared, and [`totals`] are scaled to the shorter one.
    ///
    /// Fails if a side has nothing in its window.
    pub fn of_windows(mut base: RunSet, mut new: RunSet) -> Result<DiffReport> {
        let length_s = |set: &RunSet| {
            totals::mean_duration_s(set).ok_or_else(|| {
                let run = set.runs.iter().find(|run| run.json.is_null());
                let reason = run.and_then(|run| run.problems().last());
                anyhow!(reason.unwrap_or(format!("{}: the window has no length", set.name)))
            })
        };
        let lengths_s = [length_s(&base)?, length_s(&new)?];
        let target_s = lengths_s[0].min(lengths_s[1]);
        let is_scaled = totals::scale_to(target_s, [&mut base, &mut new]);
        let mut diff = DiffReport::compare(&base, &new, true);
        diff.metrics.retain(|metric| !metric.key.is_under("capture.duration_s"));
        diff.warnings.extend(undetectable_findings(&base, &new));
        diff.warnings.extend(undetectable_findings(&new, &base));
        if is_scaled {
            let ([base, new], target) = (lengths_s.map(units::seconds), units::seconds(target_s));
            let warning = format!(
                "The windows last {base} and {new}, so totals such as CPU time and counts are scaled \
                 to {target}. Means, rates, peaks and percentiles are as measured."
            );
            diff.warnings.insert(0, warning);
            diff.scaled_to_s = Some(target_s);
        }
        Ok(diff)
    }

    fn compare(base: &RunSet, new: &RunSet, are_windows_chosen: bool) -> DiffReport {
        let _progress = Progress::start("Comparing", Total::Unknown);
        let runs = || base.runs.iter().chain(&new.runs);
        // A recording that is on both sides would give its warnings twice.
        let mut warnings: IndexSet<_> = runs()
            .flat_map(|run| run.problems())
            .map(|problem| if problem.ends_with('?') { problem } else { problem + "." })
            .collect();
        warnings.extend(runs().find_map(|run| {
            let reason = run.context.cpu_lower_bound_reason.as_ref()?;
            Some(format!("CPU time in {} is a lower bound: {reason}.", run.name))
        }));
        warnings.extend(runs().find_map(|run| {
            let reason = run.lower_bounds.npu_jobs.as_ref()?;
            Some(format!("The NPU jobs in {} are a lower bound: {reason}.", run.name))
        }));
        warnings.extend(runs().find_map(|run| {
            let reason = run.incomplete_profile_reason.as_ref()?;
            Some(format!("The functions in {} are not compared: {reason}.", run.name))
        }));
        let unrecorded = OptionalData::recorded_on_one_side(base, new);
        warnings.extend(OptionalData::warnings(&unrecorded));
        warnings.extend(conditions::warnings(base, new));
        warnings.extend((runs().count() == 2).then(|| conditions::SINGLE_RUN_WARNING.to_owned()));
        let mut metrics = metrics(base, new, are_windows_chosen);
        metrics.retain(|it| !unrecorded.iter().any(|(data, _)| it.key.is_under_any(data.keys)));
        DiffReport {
            base: base.info(),
            new: new.info(),
            warnings: Vec::from_iter(warnings),
            scaled_to_s: None,
            metrics,
            findings: findings(base, new),
        }
    }
}

/// Warns about each finding of one side that the other could not have had, as in a window that is
/// too short.
fn undetectable_findings(found_in: &RunSet, other: &RunSet) -> Vec<String> {
    let warning = |kind: FindingKind| {
        found_in.runs.iter().find_map(|run| run.finding(kind))?;
        let reasons = other.runs.iter().map(|run| run.not_evaluated.get(&kind));
        let reason = reasons.collect::<Option<Vec<_>>>()?.pop()?;
        Some(format!("{} {reason}, so {} could have gone unnoticed.", other.name, kind.name()))
    };
    FindingKind::ALL.into_iter().filter_map(warning).collect()
}

fn metrics(base: &RunSet, new: &RunSet, are_windows_chosen: bool) -> Vec<MetricDiff> {
    let mut values = IndexMap::<(MetricKey, DiffSection), [Vec<f64>; 2]>::new();
    for (index, set) in [base, new].into_iter().enumerate() {
        for (name, part) in set.runs.iter().filter_map(|run| run.json.as_object()).flatten() {
            MetricKey(vec![KeySegment::Name(name.clone())]).for_each_number(
                part,
                &mut |key, number| {
                    if let Some(section) = section(key) {
                        values.entry((key.clone(), section)).or_default()[index].push(number);
                    }
                },
            );
        }
    }
    let runs = || base.runs.iter().chain(&new.runs);
    let totals = RunTotals {
        duration_s: runs().map(|run| run.context.duration_s).fold(0.0, f64::max),
        cpu_s: runs().filter_map(|run| run.context.cpu_total_s).fold(0.0, f64::max),
        rss_bytes: runs().filter_map(|run| run.context.peak_rss_bytes).fold(0, i64::max) as f64,
    };
    let metric = |((key, section), [before, after]): ((MetricKey, DiffSection), [Vec<f64>; 2])| {
        let is_rare = 2 * before.len() <= base.runs.len() && 2 * after.len() <= new.runs.len();
        let comparison = MetricComparison::new(before, after, MetricUnit::of(&key, runs()));
        let mut metric = MetricDiff::new(key, section, comparison, &totals);
        // A brief task is caught in some runs and missed in others.
        if is_rare && metric.status.is_change() {
            metric.status = ChangeStatus::Noise;
        }
        if are_windows_chosen && metric.differs_by_less_than_one_event() {
            metric.status = ChangeStatus::Same;
        }
        metric
    };
    let mut metrics: Vec<MetricDiff> = values.into_iter().map(metric).collect();
    metrics.extend(function_times(base, new).into_iter().map(|function| {
        let mut metric = metric(((function.key, DiffSection::Functions), function.self_s));
        if !function.exceeds_sampling_noise && metric.status.is_change() {
            metric.status = ChangeStatus::Noise;
        }
        metric
    }));
    for metric in metrics.iter_mut().filter(|metric| metric.status == ChangeStatus::Changed) {
        let direction = |it: MeanDelta| Direction::of(&metric.key, it.change, are_windows_chosen);
        metric.direction = metric.comparison.delta.and_then(direction);
    }
    metrics.sort_by(|a, b| {
        let group = |metric: &MetricDiff| {
            (metric.section, !metric.status.is_change(), metric.key.is_under_any(NPU_DETAIL_KEYS))
        };
        group(a).cmp(&group(b)).then(b.weight.total_cmp(&a.weight))
    });
    metrics
}

fn section(key: &MetricKey) -> Option<DiffSection> {
    if IGNORED_FIELDS.contains(&key.field()) {
        return None;
    }
    let row = SECTIONS.iter().find(|(patterns, _)| key.is_under_any(patterns));
    row.map_or(Some(DiffSection::Totals), |&(_, section)| section)
}

/// The largest totals of any run.
struct RunTotals {
    duration_s: f64,
    cpu_s: f64,
    rss_bytes: f64,
}

impl RunTotals {
    /// For a task, a function or a memory class, returns the amount that its change is a share of,
    /// and the smallest share that matters. `largest` is the larger of its two means.
    fn whole(&self, key: &MetricKey, section: DiffSection, largest: f64) -> Option<(f64, f64)> {
        use DiffSection::*;
        Some(match (section, key.field()) {
            (Totals | NpuJobs | Phases | Machine, _) => return None,
            _ if key.is_wait_reason() => (self.duration_s.max(largest), MIN_WAIT_REASON_SHARE),
            (_, "blocked_s") => (self.duration_s.max(largest), MIN_BLOCKED_SHARE),
            // Counts rank below times that changed by the same share.
            (_, "switches" | "peak_open_files") => (10.0 * largest, MIN_COUNT_SHARE / 10.0),
            (_, "cpu_s" | "self_s") => (self.cpu_s, MIN_SHARE_OF_TREE),
            _ => (self.rss_bytes, MIN_SHARE_OF_TREE),
        })
    }
}

impl MetricDiff {
    fn new(
        key: MetricKey,
        section: DiffSection,
        comparison: MetricComparison,
        totals: &RunTotals,
    ) -> MetricDiff {
        let MetricComparison { base, new, delta, unit } = comparison;
        let mean = |set: Option<RunStatistics>| set.map_or(0.0, |set| set.mean);
        let size = (mean(new) - mean(base)).abs();
        let part_of = totals.whole(&key, section, mean(new).max(mean(base)));
        let (whole, min_share) = part_of.unwrap_or((mean(base).abs(), 0.0));
        let weight = if size == 0.0 { 0.0 } else { size / whole };
        let is_significant = size >= min_significant_change(&key, unit) && weight >= min_share;
        let status = match delta {
            None if part_of.is_some() && !is_significant => ChangeStatus::Same,
            None if base.is_none() => ChangeStatus::OnlyNew,
            None => ChangeStatus::OnlyBase,
            Some(MeanDelta { change_pct, noise, .. }) => {
                let min_pct =
                    if noise.is_some() { MIN_CHANGE_PCT } else { MIN_SINGLE_RUN_CHANGE_PCT };
                if size == 0.0
                    || !is_significant
                    || change_pct.is_some_and(|pct| pct.abs() < min_pct)
                {
                    ChangeStatus::Same
                } else if noise.is_some_and(|noise| size <= NOISE_FACTOR * noise) {
                    ChangeStatus::Noise
                } else {
                    ChangeStatus::Changed
                }
            }
        };
        MetricDiff { key, section, status, comparison, direction: None, weight }
    }

    /// Scaling makes fractions of counts. Three runs of a phase cannot be told from 3.33, for
    /// example.
    fn differs_by_less_than_one_event(&self) -> bool {
        let MetricComparison { base: Some(base), new: Some(new), unit, .. } = self.comparison
        else {
            return false;
        };
        let is_count = unit == MetricUnit::Unitless && totals::is_total(&self.key);
        is_count && base.mean.min(new.mean) > 0.0 && (new.mean - base.mean).abs() < 1.0
    }
}

/// Returns the smallest absolute change that is meaningful, however large it is as a percentage.
pub fn min_significant_change(key: &MetricKey, unit: MetricUnit) -> f64 {
    let is_latency = !key.field().contains("cpu")
        && (key.is_under("phases") || key.is_under("npu_jobs") && is_percentile(key.field()));
    match unit {
        MetricUnit::Seconds if is_latency => 1e-5,
        MetricUnit::Seconds => 0.01,
        MetricUnit::Bytes => 256.0 * 1024.0,
        MetricUnit::BytesPerSecond => 1024.0,
        MetricUnit::Percent | MetricUnit::Celsius => 2.0,
        MetricUnit::Fraction => 0.02,
        MetricUnit::Unitless if key.field().ends_with("faults") => 10.0,
        MetricUnit::Unitless if key.field() == "peak_open_files" => 10.0,
        MetricUnit::Unitless if key.field() == "switches" => 100.0,
        _ => 0.0,
    }
}

fn is_percentile(field: &str) -> bool {
    ["p50_s", "p95_s", "p99_s", "max_s"].contains(&field)
}

fn findings(base: &RunSet, new: &RunSet) -> Vec<FindingDiff> {
    let runs = base.runs.iter().chain(&new.runs);
    let texts: IndexMap<FindingKind, &str> = runs
        .flat_map(|run| &run.context.findings)
        .map(|finding| (finding.kind, finding.text.as_str()))
        .collect();
    let finding = |(kind, text): (FindingKind, &str)| {
        let [base_runs, new_runs] = [base, new]
            .map(|set| set.runs.iter().filter(|run| run.finding(kind).is_some()).count());
        FindingDiff { kind: kind.name(), base_runs, new_runs, text: text.to_owned() }
    };
    let mut findings: Vec<FindingDiff> = texts.into_iter().map(finding).collect();
    findings.sort_by_key(|finding| {
        std::cmp::Reverse(
            (finding.new_runs * base.runs.len()).abs_diff(finding.base_runs * new.runs.len()),
        )
    });
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::known_keys::assert_known;

    #[test]
    fn the_tables_name_only_keys_that_exist() {
        assert_known(&[HEADLINE_KEYS, PHASE_BOARD_KEYS, NPU_DETAIL_KEYS].concat(), IGNORED_FIELDS);
        SECTIONS.iter().for_each(|(patterns, _)| assert_known(patterns, &[]));
    }
}
