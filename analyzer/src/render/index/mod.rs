//! Renders the index page of a batch: the slowdowns, the trends, and a table of the runs. The page
//! loads no other files, and its script only adds to what works without it.

mod chart;
mod metric;

use std::collections::HashSet;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};

use self::chart::TrendChart;
use self::metric::MetricStyle;
use crate::analysis::across_runs::slowdowns::{Slowdown, find_slowdowns};
use crate::analysis::across_runs::trends::{TrendMetric, TrendRun, Trends};
use crate::format::text::printable;
use crate::format::units::{self, UNKNOWN, counted};

const TEMPLATE: &str = include_str!("../../../web/index/page.html");
const STYLE: &str = include_str!("../../../web/index/style.css");
const SCRIPT: &str = include_str!("../../../web/index/points.js");
/// Distinguishes a generated page from a file of the user's.
pub const SIGNATURE: &str = r#"<meta name="generator" content="tacho batch">"#;
/// Browsers become slow with longer tables. Older runs are listed only if a point links to them.
const MAX_ROWS: usize = 2_000;
const MAX_LISTED_SLOWDOWNS: usize = 5;

/// A recording, as the index lists it.
pub struct IndexedRun<'a> {
    pub id: String,
    pub values: TrendRun<'a>,
    pub links: &'a [OutputLink],
}

/// A link to a trace, a plot or a report.
#[derive(Deserialize, Serialize)]
pub struct OutputLink {
    pub name: String,
    /// The path is relative to the output folder.
    pub path: String,
}

#[derive(Serialize)]
struct SlowdownNote {
    /// The id of the chart that shows it.
    chart: String,
    headline: String,
    details: String,
}

#[derive(Serialize)]
struct TrendSection {
    title: String,
    is_open: bool,
    lines: Vec<String>,
    omitted: Vec<String>,
    charts: Vec<TrendChart>,
}

#[derive(Serialize)]
struct RunRow<'a> {
    id: &'a str,
    capture: String,
    started: String,
    host: String,
    tags: Vec<String>,
    /// The lines of text in each column of values.
    values: Vec<Vec<String>>,
    simulated: bool,
    problems: Vec<String>,
    findings: Vec<&'a str>,
    links: &'a [OutputLink],
}

/// `runs` must be sorted by time, and `trends` must be computed from them.
pub fn page(runs: &[IndexedRun], trends: &Trends, errors: &[&String]) -> Result<String> {
    let count = |is: fn(&TrendRun) -> bool| runs.iter().filter(|run| is(&run.values)).count();
    let slowdowns = find_slowdowns(trends);
    let listed = &slowdowns[..slowdowns.len().min(MAX_LISTED_SLOWDOWNS)];
    let section = |trend: usize| TrendSection {
        is_open: trend == 0 || listed.iter().any(|slowdown| slowdown.trend == trend),
        ..TrendSection::new(trends, trend, runs, &slowdowns)
    };

    let column = |metric: TrendMetric| MetricStyle::of(metric).column;
    let columns = Vec::from_iter(trends.metrics.chunk_by(|&a, &b| column(a) == column(b)));
    let points = trends.trends.iter().flat_map(|trend| trend.points.iter().flatten());
    let linked: HashSet<usize> = points.map(|point| point.nearest_run).collect();
    let rows =
        (0..runs.len()).rev().filter(|run| runs.len() - run <= MAX_ROWS || linked.contains(run));
    let rows = Vec::from_iter(rows.map(|run| RunRow::new(&runs[run], &columns)));

    let page = context! {
        style => STYLE,
        script => SCRIPT,
        runs => counted(runs.len(), "run", "runs"),
        simulated => count(|run| run.overview.is("simulated")),
        excluded => count(|run| !run.is_valid()),
        errors => Vec::from_iter(errors.iter().map(|error| printable(error))),
        slowdowns => Vec::from_iter(listed.iter().map(|it| SlowdownNote::new(trends, it))),
        more_slowdowns => slowdowns.len() - listed.len(),
        omitted => omitted([
            (trends.counts_left_out, "rarer count", "rarer counts"),
            (trends.phases_left_out, "rarer phase", "rarer phases"),
        ]),
        lacks_lengths => trends.points_without_lengths > 0,
        sections => Vec::from_iter((0..trends.trends.len()).map(section)),
        columns => Vec::from_iter(columns.iter().map(|metrics| column(metrics[0]))),
        unlisted => runs.len() - rows.len(),
        rows,
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // The `.html` extension turns on escaping.
    Ok(templates.render_named_str("index.html", TEMPLATE, page)?)
}

/// Describes each number that is not zero, with its singular or plural noun.
fn omitted(counts: [(usize, &str, &str); 2]) -> Vec<String> {
    let counts = counts.into_iter().filter(|&(count, ..)| count > 0);
    counts.map(|(count, one, many)| counted(count, one, many)).collect()
}

impl SlowdownNote {
    fn new(trends: &Trends, slowdown: &Slowdown) -> Self {
        let (trend, Slowdown { before, after, .. }) = (&trends.trends[slowdown.trend], slowdown);
        let style = MetricStyle::of(trends.metrics[slowdown.metric]);
        let place = |step: usize| match trend.tag {
            Some(tag) => format!("at {tag}={}", trend.steps[step]),
            None => format!("on {}", trend.steps[step]),
        };
        let change = chart::describe_change(slowdown);
        SlowdownNote {
            chart: chart::id(slowdown.trend, slowdown.metric),
            headline: printable(&format!("{} is {change} {}", style.title, place(after.step))),
            details: printable(&format!(
                "{} against {} {}, for {}",
                style.show(after.value),
                style.show(before.value),
                place(before.step),
                trend.lines[after.line],
            )),
        }
    }
}

impl TrendSection {
    fn new(trends: &Trends, index: usize, runs: &[IndexedRun], slowdowns: &[Slowdown]) -> Self {
        let trend = &trends.trends[index];
        let chart = |metric: usize| {
            let own = slowdowns.iter().filter(|it| (it.trend, it.metric) == (index, metric));
            TrendChart::new(trends, index, metric, &Vec::from_iter(own), |run| &runs[run].id)
        };
        TrendSection {
            title: trend.tag.map_or("By day (UTC)".into(), |tag| format!("By {}", printable(tag))),
            is_open: false,
            lines: trend.lines.iter().map(|line| printable(line)).collect(),
            omitted: omitted([
                (trend.steps_left_out, "earlier value", "earlier values"),
                (trend.lines_left_out, "line with fewer runs", "lines with fewer runs"),
            ]),
            charts: (0..trends.metrics.len()).filter_map(chart).collect(),
        }
    }
}

impl<'a> RunRow<'a> {
    fn new(IndexedRun { id, values, links }: &'a IndexedRun, columns: &[&[TrendMetric]]) -> Self {
        let run = values.overview;
        let text = |text: Option<&str>| printable(text.unwrap_or(UNKNOWN));
        let line =
            |&metric: &TrendMetric| Some(MetricStyle::of(metric).in_table(metric.value(*values)?));
        let problems = [
            (!run.is("complete")).then(|| "incomplete".to_owned()),
            run.number("exit_signal").map(|signal| units::signal(signal as i64)),
            run.number("exit_code").filter(|&code| code != 0.0).map(|code| format!("exit {code}")),
        ];
        RunRow {
            id,
            capture: text(run.text("capture")),
            started: text(run.text("started_at")).replace('T', " ").replace('Z', ""),
            host: text(run.text("host_name")),
            tags: run.tags().map(|(key, value)| printable(&format!("{key}={value}"))).collect(),
            values: columns
                .iter()
                .map(|metrics| metrics.iter().filter_map(line).collect())
                .collect(),
            simulated: run.is("simulated"),
            problems: problems.into_iter().flatten().collect(),
            findings: run.findings().collect(),
            links,
        }
    }
}
