//! The index page of a batch: trends, then every run. It has no script and loads nothing.

mod chart;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};

use self::chart::Chart;
use crate::analysis::overview::RunOverview;
use crate::analysis::trends::{self, TREND_METRICS, Trend};
use crate::format::text::printable;
use crate::format::units::{self, UNKNOWN, counted};

const TEMPLATE: &str = include_str!("../../../web/index.html");
/// Tells this page from one of the user's own.
pub const SIGNATURE: &str = r#"<meta name="generator" content="tacho batch">"#;
/// Browsers grow slow on longer tables.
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
    /// Relative to the output folder.
    pub path: String,
}

#[derive(Serialize)]
struct Section {
    title: String,
    lines: Vec<String>,
    left_out: Vec<String>,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Row<'a> {
    capture: String,
    started: String,
    host: String,
    tags: Vec<String>,
    figures: Vec<String>,
    simulated: bool,
    troubles: Vec<String>,
    findings: Vec<&'a str>,
    links: &'a [OutputLink],
}

/// `runs` are in order of time, and `trends` are theirs.
pub fn page(runs: &[&IndexedRun], trends: &[Trend], faults: &[&String]) -> Result<String> {
    let count = |is: fn(&RunOverview) -> bool| runs.iter().filter(|run| is(&run.overview)).count();
    let page = context! {
        runs => counted(runs.len(), "run", "runs"),
        simulated => count(|run| run.is("simulated")),
        unsound => count(|run| !trends::is_valid_run(run)),
        faults => Vec::from_iter(faults.iter().map(|fault| printable(fault))),
        sections => Vec::from_iter(trends.iter().map(Section::new)),
        measures => TREND_METRICS.map(|(title, ..)| title),
        rows => Vec::from_iter(runs.iter().rev().take(MAX_ROWS).copied().map(Row::new)),
        unlisted => runs.len().saturating_sub(MAX_ROWS),
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // The name's ending is what has every value escaped.
    Ok(templates.render_named_str("index.html", TEMPLATE, page)?)
}

impl Section {
    fn new(trend: &Trend) -> Self {
        let left_out = [
            (trend.steps_left_out, "earlier value", "earlier values"),
            (trend.lines_left_out, "line with fewer runs", "lines with fewer runs"),
        ];
        let left_out = left_out.into_iter().filter(|&(count, ..)| count > 0);
        Section {
            title: trend.tag.map_or("By day (UTC)".into(), |tag| format!("By {}", printable(tag))),
            lines: trend.lines.iter().map(|line| printable(line)).collect(),
            left_out: left_out.map(|(count, one, many)| counted(count, one, many)).collect(),
            charts: TREND_METRICS.iter().filter_map(|measure| Chart::new(trend, measure)).collect(),
        }
    }
}

impl<'a> Row<'a> {
    fn new(IndexedRun { overview: run, links }: &'a IndexedRun) -> Self {
        let text = |text: Option<&str>| printable(text.unwrap_or(UNKNOWN));
        let figure = |(_, field, unit): &(_, &str, _)| {
            units::known(run.number(field), |value| units::quantity(value, unit))
        };
        let troubles = [
            (!run.is("complete")).then(|| "incomplete".to_owned()),
            run.number("exit_signal").map(|signal| units::signal(signal as i64)),
            run.number("exit_code").filter(|&code| code != 0.0).map(|code| format!("exit {code}")),
        ];
        Row {
            capture: text(run.text("capture")),
            started: text(run.text("started_at")).replace('T', " ").replace('Z', ""),
            host: text(run.text("host_name")),
            tags: run.tags().map(|(key, value)| printable(&format!("{key}={value}"))).collect(),
            figures: TREND_METRICS.iter().map(figure).collect(),
            simulated: run.is("simulated"),
            troubles: troubles.into_iter().flatten().collect(),
            findings: run.findings().collect(),
            links,
        }
    }
}
