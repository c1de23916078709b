//! Computes how runs' metrics change from one value of a tag to the next, or from day to day.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::overview::RunOverview;
use crate::load::Unit;

/// A chart shows only the latest values of its tag, and the lines with the most runs.
const MAX_STEPS: usize = 120;
const MAX_LINES: usize = 6;
const MAX_TAGS: usize = 20;

/// The title, overview field and unit of each chart.
pub const TREND_METRICS: [(&str, &str, Unit); 5] = [
    ("Duration", "duration_s", Unit::Seconds),
    ("CPU time", "cpu_total_s", Unit::Seconds),
    ("Peak RSS", "memory_peak_rss_bytes", Unit::Bytes),
    ("NPU load", "npu_mean_pct", Unit::Percent),
    ("Peak heat", "thermal_peak_c", Unit::Celsius),
];

/// Runs grouped for a chart: by a tag's value along the x axis, and by line.
pub struct GroupedRuns<'a> {
    /// The tag on the x axis, or `None` if the axis shows days.
    pub tag: Option<&'a str>,
    /// The tag's values, in the order of their first runs.
    pub steps: Vec<&'a str>,
    pub lines: Vec<String>,
    pub steps_left_out: usize,
    pub lines_left_out: usize,
    /// The runs, indexed by line and then by step.
    runs: Vec<Vec<Vec<&'a RunOverview>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub runs: usize,
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

/// Whether a run belongs in a trend. One that crashed or was cut short would look like a speed-up.
pub fn is_valid_run(run: &RunOverview) -> bool {
    run.is("complete") && !run.failed()
}

/// A trend for each tag, those with the most values first, and one by day. `runs` are in order
/// of time. Each value of the tag `group_by`, or else each board, has a line of its own.
pub fn trends<'a>(runs: &[&'a RunOverview], group_by: Option<&str>) -> Vec<GroupedRuns<'a>> {
    let runs: Vec<&RunOverview> = runs.iter().copied().filter(|run| is_valid_run(run)).collect();
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (tag, value) in runs.iter().flat_map(|run| run.tags()) {
        values.entry(tag).or_default().insert(value);
    }
    let mut tags = Vec::from_iter(values);
    tags.sort_by_key(|(_, values)| std::cmp::Reverse(values.len()));
    let tags = tags.into_iter().take(MAX_TAGS).map(|(tag, _)| Some(tag)).chain([None]);
    let trends = tags.map(|tag| GroupedRuns::new(&runs, tag, group_by));
    trends.filter(|trend| !trend.steps.is_empty()).collect()
}

impl<'a> GroupedRuns<'a> {
    fn new(runs: &[&'a RunOverview], tag: Option<&'a str>, group_by: Option<&str>) -> Self {
        let step_of = |run: &'a RunOverview| match tag {
            Some(tag) => run.tag(tag),
            None => run.text("started_at")?.split('T').next(),
        };
        let mut steps = IndexMap::<&str, Vec<&RunOverview>>::new();
        for (step, run) in runs.iter().filter_map(|&run| Some((step_of(run)?, run))) {
            steps.entry(step).or_default().push(run);
        }
        // Build numbers and thread counts have an order of their own.
        if steps.keys().all(|step| step.parse::<u64>().is_ok()) {
            steps.sort_by_cached_key(|step, _| step.parse::<u64>().ok());
        }
        let steps_left_out = steps.len().saturating_sub(MAX_STEPS);
        let steps = steps.split_off(steps_left_out);

        let mut lines = BTreeMap::<String, Vec<Vec<&RunOverview>>>::new();
        for (step, runs) in steps.values().enumerate() {
            for &run in runs {
                let line = lines.entry(line_of(run, group_by));
                line.or_insert_with(|| vec![Vec::new(); steps.len()])[step].push(run);
            }
        }
        let mut lines = Vec::from_iter(lines);
        let lines_left_out = lines.len().saturating_sub(MAX_LINES);
        lines.sort_by_cached_key(|(_, runs)| std::cmp::Reverse(runs.iter().flatten().count()));
        lines.truncate(MAX_LINES);
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        let (lines, runs) = lines.into_iter().unzip();
        GroupedRuns {
            tag,
            steps: steps.into_keys().collect(),
            lines,
            steps_left_out,
            lines_left_out,
            runs,
        }
    }

    /// The range of one field's values, indexed by line and then by step.
    pub fn spreads(&self, field: &str) -> Vec<Vec<Option<ValueRange>>> {
        let at_step = |runs: &Vec<&RunOverview>| {
            ValueRange::new(runs.iter().filter_map(|run| run.number(field)).collect())
        };
        self.runs.iter().map(|line| line.iter().map(at_step).collect()).collect()
    }
}

/// Simulated runs never share a line with real ones.
fn line_of(run: &RunOverview, group_by: Option<&str>) -> String {
    let name = match group_by {
        Some(tag) => run.tag(tag).map_or(format!("no {tag}"), |value| format!("{tag}={value}")),
        None => run.text("host_board").unwrap_or("unknown board").to_owned(),
    };
    if run.is("simulated") { name + " (simulated)" } else { name }
}

impl ValueRange {
    fn new(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (&min, &max, runs) = (values.first()?, values.last()?, values.len());
        Some(ValueRange {
            runs,
            min,
            median: values[(runs - 1) / 2].midpoint(values[runs / 2]),
            max,
        })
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
        let runs = runs.map(run);
        let trend = &trends(&runs.each_ref(), None)[0];
        assert_eq!(trend.steps, ["9", "10"]);
        assert_eq!(trend.lines, ["a", "b"]);
        let spread = |runs, min, median, max| Some(ValueRange { runs, min, median, max });
        assert_eq!(
            trend.spreads("cpu_total_s"),
            [[None, spread(2, 1.0, 2.5, 4.0)], [spread(1, 7.0, 7.0, 7.0), None]]
        );
    }
}
