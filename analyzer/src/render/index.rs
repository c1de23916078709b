//! Renders the index page of a batch: the trends, and a table of all runs. The page has no scripts
//! and loads no other files.

use anyhow::Result;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};

use super::chart::round_step;
use crate::analysis::overview::RunOverview;
use crate::analysis::trends::{self, GroupedRuns, TREND_METRICS, ValueRange};
use crate::format::text::{fit, printable};
use crate::format::units::{self, UNKNOWN, counted};
use crate::load::Unit;

const TEMPLATE: &str = include_str!("../../web/index.html");
/// Distinguishes a generated page from a file of the user's.
pub const SIGNATURE: &str = r#"<meta name="generator" content="tacho batch">"#;
/// Browsers become slow with longer tables.
const MAX_ROWS: usize = 2_000;

/// A recording, as the index lists it.
#[derive(Deserialize, Serialize)]
pub struct IndexedRun {
    pub overview: RunOverview,
    pub links: Vec<OutputLink>,
}

/// A link to a trace, a plot or a report.
#[derive(Deserialize, Serialize)]
pub struct OutputLink {
    pub name: String,
    /// The path is relative to the output folder.
    pub path: String,
}

#[derive(Serialize)]
struct TrendSection {
    title: String,
    lines: Vec<String>,
    omitted: Vec<String>,
    charts: Vec<TrendChart>,
}

#[derive(Serialize)]
struct RunRow<'a> {
    capture: String,
    started: String,
    host: String,
    tags: Vec<String>,
    values: Vec<String>,
    simulated: bool,
    problems: Vec<String>,
    findings: Vec<&'a str>,
    links: &'a [OutputLink],
}

/// `runs` must be sorted by time, and `trends` must be computed from them.
pub fn page(runs: &[&IndexedRun], trends: &[GroupedRuns], errors: &[&String]) -> Result<String> {
    let count = |is: fn(&RunOverview) -> bool| runs.iter().filter(|run| is(&run.overview)).count();
    let page = context! {
        runs => counted(runs.len(), "run", "runs"),
        simulated => count(|run| run.is("simulated")),
        excluded => count(|run| !trends::is_valid_run(run)),
        errors => Vec::from_iter(errors.iter().map(|error| printable(error))),
        sections => Vec::from_iter(trends.iter().map(TrendSection::new)),
        measures => TREND_METRICS.map(|(title, ..)| title),
        rows => Vec::from_iter(runs.iter().rev().take(MAX_ROWS).copied().map(RunRow::new)),
        unlisted => runs.len().saturating_sub(MAX_ROWS),
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // The `.html` extension turns on escaping.
    Ok(templates.render_named_str("index.html", TEMPLATE, page)?)
}

impl TrendSection {
    fn new(trend: &GroupedRuns) -> Self {
        let omitted = [
            (trend.steps_left_out, "earlier value", "earlier values"),
            (trend.lines_left_out, "line with fewer runs", "lines with fewer runs"),
        ];
        let omitted = omitted.into_iter().filter(|&(count, ..)| count > 0);
        TrendSection {
            title: trend.tag.map_or("By day (UTC)".into(), |tag| format!("By {}", printable(tag))),
            lines: trend.lines.iter().map(|line| printable(line)).collect(),
            omitted: omitted.map(|(count, one, many)| counted(count, one, many)).collect(),
            charts: TREND_METRICS
                .iter()
                .filter_map(|measure| TrendChart::new(trend, measure))
                .collect(),
        }
    }
}

impl<'a> RunRow<'a> {
    fn new(IndexedRun { overview: run, links }: &'a IndexedRun) -> Self {
        let text = |text: Option<&str>| printable(text.unwrap_or(UNKNOWN));
        let value = |(_, field, unit): &(_, &str, _)| {
            units::known(run.number(field), |value| units::quantity(value, unit))
        };
        let problems = [
            (!run.is("complete")).then(|| "incomplete".to_owned()),
            run.number("exit_signal").map(|signal| units::signal(signal as i64)),
            run.number("exit_code").filter(|&code| code != 0.0).map(|code| format!("exit {code}")),
        ];
        RunRow {
            capture: text(run.text("capture")),
            started: text(run.text("started_at")).replace('T', " ").replace('Z', ""),
            host: text(run.text("host_name")),
            tags: run.tags().map(|(key, value)| printable(&format!("{key}={value}"))).collect(),
            values: TREND_METRICS.iter().map(value).collect(),
            simulated: run.is("simulated"),
            problems: problems.into_iter().flatten().collect(),
            findings: run.findings().collect(),
            links,
        }
    }
}

// The edges of a chart's plot area, in the units of the template's view box.
const LEFT: f64 = 68.0;
const RIGHT: f64 = 410.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 160.0;
const MAX_LABELS: usize = 4;

#[derive(Serialize)]
struct TrendChart {
    title: &'static str,
    /// The y and the label of each horizontal grid line.
    grid_lines: Vec<(f64, String)>,
    /// The x and the text of each label below the chart.
    labels: Vec<(f64, String)>,
    lines: Vec<TrendLine>,
}

#[derive(Serialize)]
struct TrendLine {
    /// The SVG paths through the medians, and of the ranges.
    medians: String,
    ranges: String,
    /// The x, the y and the tooltip of each median.
    dots: Vec<(f64, f64, String)>,
}

impl TrendChart {
    /// Returns `None` if no run has this metric.
    fn new(trend: &GroupedRuns, (title, field, unit): &(&'static str, &str, Unit)) -> Option<Self> {
        let ranges = trend.spreads(field);
        let all = || ranges.iter().flatten().flatten();
        // The axis includes zero, so that noise does not look like a trend.
        let highest = all().map(|range| range.max).reduce(f64::max)?.max(0.0);
        let lowest = all().map(|range| range.min).fold(0.0, f64::min);
        let step = grid_step((highest - lowest) / 4.0, unit);
        let (low, high) = ((lowest / step).floor(), (highest / step).ceil().max(1.0));
        let y = |value: f64| {
            round_to_tenths(BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low))
        };
        let count = trend.steps.len();
        let x = |index: usize| {
            round_to_tenths(LEFT + (RIGHT - LEFT) * (index as f64 + 0.5) / count as f64)
        };
        let show = |value| units::quantity(value, unit);

        let line = |(ranges, name): (&Vec<Option<ValueRange>>, &String)| {
            let mut line =
                TrendLine { medians: String::new(), ranges: String::new(), dots: Vec::new() };
            for (index, range) in ranges.iter().enumerate() {
                let Some(ValueRange { runs, min, median, max }) = *range else { continue };
                let x = x(index);
                let path_command = if line.medians.is_empty() { 'M' } else { 'L' };
                line.medians += &format!("{path_command}{x} {}", y(median));
                let mut tooltip = format!("{}, {name}: {}", trend.steps[index], show(median));
                if runs > 1 {
                    line.ranges += &format!("M{x} {}V{}", y(min), y(max));
                    let runs = counted(runs, "run", "runs");
                    tooltip += &format!(" ({runs}, {} to {})", show(min), show(max));
                }
                line.dots.push((x, y(median), printable(&tooltip)));
            }
            line
        };
        let label = |index: usize| (x(index), fit(trend.steps[index], 12));
        let grid_lines = (low as i64..=high as i64).map(|level| level as f64 * step);
        Some(TrendChart {
            title,
            grid_lines: grid_lines.map(|value| (y(value), show(value))).collect(),
            labels: (0..count).rev().step_by(count.div_ceil(MAX_LABELS)).map(label).collect(),
            lines: ranges.iter().zip(&trend.lines).map(line).collect(),
        })
    }
}

/// Rounds a grid interval up to a number that is round in this unit.
fn grid_step(min_step: f64, unit: &Unit) -> f64 {
    if min_step <= 0.0 {
        return 1.0;
    }
    if *unit == Unit::Bytes {
        return min_step.log2().ceil().exp2().max(1.0);
    }
    round_step(min_step)
}

fn round_to_tenths(position: f64) -> f64 {
    (position * 10.0).round() / 10.0
}
