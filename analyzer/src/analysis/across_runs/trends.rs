//! Computes how runs' metrics change from one value of a tag to the next, or from day to day.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::grouping::{MetricTable, PhaseLengths, PooledLengths, RunGroup};
use super::order::{most_common, sort_steps};
use super::performance::RunPerformance;
use crate::analysis::overview::RunOverview;

/// A chart shows only the latest values of its tag, and the lines with the most runs.
const MAX_STEPS: usize = 120;
const MAX_LINES: usize = 6;
const MAX_TAGS: usize = 20;
/// Only the counts and the phases that the most runs have are charted.
const MAX_NAMES: usize = 8;

#[derive(Clone, Copy)]
pub struct TrendRun<'a> {
    pub overview: &'a RunOverview,
    pub performance: &'a RunPerformance,
}

impl TrendRun<'_> {
    /// Whether the run belongs in a trend. One that crashed or was cut short would look like a
    /// speed-up.
    pub fn is_valid(&self) -> bool {
        self.overview.is("complete") && !self.overview.failed()
    }
}

/// What one chart shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrendMetric<'a> {
    /// The rate of the count with this name.
    Throughput(&'a str),
    /// The 95th percentile of the phase with this name.
    Latency(&'a str),
    NpuJobRate,
    NpuJobBusyTime,
    NpuJobQueuedTime,
    Duration,
    CpuTime,
    PeakRss,
    NpuLoad,
    PeakTemperature,
}

use TrendMetric::*;

impl TrendMetric<'_> {
    pub fn value(self, TrendRun { overview, performance }: TrendRun) -> Option<f64> {
        match self {
            Throughput(count) => performance.counts_per_s.get(count).copied(),
            Latency(phase) => performance.phases_p95_s.get(phase).copied(),
            NpuJobRate => performance.npu_jobs_per_s,
            NpuJobBusyTime => performance.npu_job_busy_s,
            NpuJobQueuedTime => performance.npu_job_queued_s,
            Duration => overview.number("duration_s"),
            CpuTime => overview.number("cpu_total_s"),
            PeakRss => overview.number("memory_peak_rss_bytes"),
            NpuLoad => overview.number("npu_mean_pct"),
            PeakTemperature => overview.number("thermal_peak_c"),
        }
    }
}

/// Everything that the index charts.
pub struct Trends<'a> {
    /// The metrics that any run has.
    pub metrics: Vec<TrendMetric<'a>>,
    pub counts_left_out: usize,
    pub phases_left_out: usize,
    /// A trend for each tag, those with the most values first, and one by day.
    pub trends: Vec<Trend<'a>>,
    /// The number of latency points that are left out, because the lengths of a phase are not
    /// stored.
    pub points_without_lengths: usize,
}

/// Runs grouped for a set of charts: by a tag's value along the x axis, and by line.
pub struct Trend<'a> {
    /// The tag on the x axis, or `None` if the axis shows days.
    pub tag: Option<&'a str>,
    pub steps: IndexSet<&'a str>,
    pub lines: Vec<String>,
    pub steps_left_out: usize,
    pub lines_left_out: usize,
    /// The points of each metric, in order of line and then of step.
    pub points: Vec<Vec<TrendPoint>>,
    /// The line, the step and the runs of each place where a point can be, in the same order.
    groups: Vec<(usize, usize, RunGroup)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrendPoint {
    pub line: usize,
    pub step: usize,
    /// The median of the runs' values. For a latency, it is the percentile of the pooled lengths.
    pub value: f64,
    /// The range of the runs' own values, and their number.
    pub min: f64,
    pub max: f64,
    pub run_count: usize,
    /// The position of the run whose own value is nearest.
    pub nearest_run: usize,
}

impl<'a> Trends<'a> {
    /// `runs` are in order of time. Each value of the tag `group_by`, or else each board, has a
    /// line of its own. `lengths` reads a phase of the run at a position.
    pub fn new(
        runs: &[TrendRun<'a>],
        group_by: Option<&str>,
        lengths: impl Fn(usize, &str) -> Option<PhaseLengths> + Sync,
    ) -> Result<Self> {
        let counts = runs.iter().flat_map(|run| run.performance.counts_per_s.keys());
        let phases = runs.iter().flat_map(|run| run.performance.phases_p95_s.keys());
        let (counts, counts_left_out) = most_common(counts.map(String::as_str), MAX_NAMES);
        let (phases, phases_left_out) = most_common(phases.map(String::as_str), MAX_NAMES);
        let metrics: Vec<TrendMetric> = (counts.into_iter().map(Throughput))
            .chain(phases.into_iter().map(Latency))
            .chain([NpuJobRate, NpuJobBusyTime, NpuJobQueuedTime])
            .chain([Duration, CpuTime, PeakRss, NpuLoad, PeakTemperature])
            .filter(|metric| runs.iter().any(|&run| metric.value(run).is_some()))
            .collect();
        let value = |run: usize, metric: usize| metrics[metric].value(runs[run]);
        let table = MetricTable::new(runs.len(), metrics.len(), value)?;

        let lines = Vec::from_iter(runs.iter().map(|run| line_of(run.overview, group_by)));
        let axes = tags(runs).map(Some).chain([None]);
        let trends = axes.map(|tag| Trend::new(runs, tag, &lines, &table));
        let mut trends = trends.collect::<Result<Vec<_>>>()?;
        trends.retain(|trend| !trend.steps.is_empty());

        let mut points_without_lengths = 0;
        for (index, metric) in metrics.iter().enumerate() {
            let own_value = |run| value(run, index);
            // The lengths of only one phase are in memory at a time.
            let read = |phase| {
                let is_charted = |run: usize| runs[run].is_valid() && own_value(run).is_some();
                let read_run = |run| is_charted(run).then(|| lengths(run, phase)).flatten();
                (0..runs.len()).into_par_iter().map(read_run).collect::<Vec<_>>()
            };
            let lengths = if let Latency(phase) = metric { Some(read(phase)) } else { None };
            for trend in &mut trends {
                points_without_lengths += trend.add_points(index, own_value, lengths.as_deref())?;
            }
        }
        Ok(Trends { metrics, counts_left_out, phases_left_out, trends, points_without_lengths })
    }
}

/// The tags of the valid runs, those with the most values first.
fn tags<'a>(runs: &[TrendRun<'a>]) -> impl Iterator<Item = &'a str> {
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (tag, value) in runs.iter().filter(|run| run.is_valid()).flat_map(|run| run.overview.tags())
    {
        values.entry(tag).or_default().insert(value);
    }
    let mut tags = Vec::from_iter(values);
    tags.sort_by_key(|(_, values)| Reverse(values.len()));
    tags.into_iter().take(MAX_TAGS).map(|(tag, _)| tag)
}

/// Simulated runs never share a line with real ones.
fn line_of(run: &RunOverview, group_by: Option<&str>) -> String {
    let name = match group_by {
        Some(tag) => run.tag(tag).map_or(format!("no {tag}"), |value| format!("{tag}={value}")),
        None => run.text("host_board").unwrap_or("unknown board").to_owned(),
    };
    if run.is("simulated") { name + " (simulated)" } else { name }
}

impl<'a> Trend<'a> {
    /// Groups the runs. `line_names` has the line of each run.
    fn new(
        runs: &[TrendRun<'a>],
        tag: Option<&'a str>,
        line_names: &[String],
        table: &MetricTable,
    ) -> Result<Self> {
        let step_of = |run: usize| match tag {
            Some(tag) => runs[run].overview.tag(tag),
            None => runs[run].overview.text("started_at")?.split('T').next(),
        };
        let line_of = |run: usize| line_names[run].as_str();
        let mut shown = Vec::from_iter((0..runs.len()).filter(|&run| runs[run].is_valid()));

        let mut steps = shown.iter().copied().filter_map(step_of).collect();
        sort_steps(&mut steps);
        let steps_left_out = steps.len().saturating_sub(MAX_STEPS);
        let steps = steps.split_off(steps_left_out);
        shown.retain(|&run| step_of(run).is_some_and(|step| steps.contains(step)));

        let (mut lines, lines_left_out) =
            most_common(shown.iter().copied().map(line_of), MAX_LINES);
        lines.sort();
        shown.retain(|&run| lines.contains(line_of(run)));

        let groups =
            table.group_by(&shown, 2, |run, key| [Some(line_of(run)), step_of(run)][key])?;
        let place = |group: RunGroup| {
            let run = group.runs[0];
            Some((lines.get_index_of(line_of(run))?, steps.get_index_of(step_of(run)?)?, group))
        };
        let mut groups = Vec::from_iter(groups.into_iter().filter_map(place));
        groups.sort_by_key(|&(line, step, _)| (line, step));
        let lines = lines.into_iter().map(str::to_owned).collect();
        Ok(Trend { tag, steps, lines, steps_left_out, lines_left_out, points: Vec::new(), groups })
    }

    /// Adds the points of the next metric. A latency comes with the `lengths` of each run. Returns
    /// the number of points that are left out for lack of those.
    fn add_points(
        &mut self,
        metric: usize,
        own_value: impl Fn(usize) -> Option<f64> + Sync,
        lengths: Option<&[Option<PhaseLengths>]>,
    ) -> Result<usize> {
        let point = |&(line, step, ref group): &(usize, usize, RunGroup)| {
            let Some(spread) = group.spreads[metric] else { return Ok(None) };
            let runs = || group.runs.iter().filter_map(|&run| Some((run, own_value(run)?)));
            let value = match lengths {
                Some(lengths) if spread.count > 1 => {
                    let parts: Option<Vec<_>> =
                        runs().map(|(run, _)| lengths[run].as_ref()).collect();
                    PooledLengths::new(parts.into_iter().flatten()).quantiles_s([0.95])?[0]
                }
                _ => Some(spread.p50),
            };
            Ok(value.and_then(|value| {
                let distance = |&(_, own): &(usize, f64)| (own - value).abs();
                let (nearest_run, _) = runs().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
                let (min, max, run_count) = (spread.min, spread.max, spread.count);
                Some(TrendPoint { line, step, value, min, max, run_count, nearest_run })
            }))
        };
        let points: Vec<_> = self.groups.par_iter().map(point).collect::<Result<_>>()?;
        let points = Vec::from_iter(points.into_iter().flatten());
        let with_values = self.groups.iter().filter(|(.., group)| group.spreads[metric].is_some());
        let left_out = with_values.count() - points.len();
        self.points.push(points);
        Ok(left_out)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_has_the_median_of_each_boards_successful_runs() {
        let run = |(build, board, cpu_s, exit_code)| {
            let fields = json!({
                "tags": {"build": build}, "host_board": board, "cpu_total_s": cpu_s,
                "exit_code": exit_code, "complete": true,
            });
            serde_json::from_value::<RunOverview>(fields).unwrap()
        };
        let runs = [("10", "a", 1, 0), ("10", "a", 4, 0), ("10", "a", 99, 1), ("9", "b", 7, 0)];
        let (runs, performance) = (runs.map(run), &RunPerformance::default());
        let runs = runs.each_ref().map(|overview| TrendRun { overview, performance });
        let Trends { metrics, trends, .. } = Trends::new(&runs, None, |_, _| None).unwrap();
        assert_eq!(metrics, [CpuTime]);
        assert_eq!(Vec::from_iter(trends[0].steps.clone()), ["9", "10"]);
        assert_eq!(trends[0].lines, ["a", "b"]);
        let point = |line, step, run_count, [min, value, max]: [f64; 3], nearest_run| TrendPoint {
            line,
            step,
            value,
            min,
            max,
            run_count,
            nearest_run,
        };
        assert_eq!(
            trends[0].points,
            [[point(0, 1, 2, [1.0, 2.5, 4.0], 0), point(1, 0, 1, [7.0; 3], 3)]]
        );
    }
}
