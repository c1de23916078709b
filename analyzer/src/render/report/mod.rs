//! Renders the report, which is one self-contained HTML page. Its template and scripts are in
//! `web/`.

mod charts;
mod tables;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;

use self::charts::{ChartsBuilder, RunStyle};
use self::tables::Tables;
use super::chart::PALETTE;
use super::summary;
use crate::analysis::findings::Finding;
use crate::analysis::marker_bands::MarkerChartBand;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::format::text::{printable, shorten};
use crate::format::units;

macro_rules! asset {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path))
    };
}

/// The maximum number of time steps in all lines of all runs together. With three short numbers for
/// each step, that is under 3 MB.
const MAX_TOTAL_STEPS: usize = 150_000;

/// Builds the report from one run at a time, so that only one recording has to be in memory.
pub struct ReportBuilder {
    run_count: usize,
    runs: Vec<RunCard>,
    charts: ChartsBuilder,
    tables: Tables,
}

#[derive(Serialize)]
struct RunCard {
    label: String,
    colour: &'static str,
    title: String,
    subtitle: String,
    warnings: Vec<String>,
    findings: Vec<FindingCard>,
    metrics: Vec<(String, String)>,
    notes: Vec<(String, String)>,
}

#[derive(Serialize)]
struct FindingCard {
    kind: &'static str,
    from_s: f64,
    to_s: f64,
    when: String,
    text: String,
    advice: String,
}

impl ReportBuilder {
    pub fn new(run_count: usize) -> Self {
        ReportBuilder {
            run_count,
            runs: Vec::new(),
            charts: ChartsBuilder::default(),
            tables: Tables::new(run_count),
        }
    }

    /// Returns the maximum number of time steps for a run with these lines. A day gets at most one
    /// step for every 10 seconds.
    pub fn max_steps(&self, overview: &Timeline) -> usize {
        let lines: usize = overview.panels.iter().map(|panel| panel.lines.len()).sum();
        (MAX_TOTAL_STEPS / self.run_count / lines.max(1)).clamp(50, 8_640)
    }

    pub fn add(
        &mut self,
        label: &str,
        run_summary: &Summary,
        timeline: &Timeline,
        bands: &[MarkerChartBand],
    ) {
        let (label, colour) = (printable(label), PALETTE[self.runs.len() % PALETTE.len()]);
        let style = (self.run_count > 1).then_some(RunStyle { label: &label, colour });
        self.charts.add(style, timeline, bands);
        self.tables.add(&label, run_summary);
        let escaped = |pairs: Vec<(String, String)>| {
            pairs.iter().map(|(label, text)| (printable(label), printable(text))).collect()
        };
        self.runs.push(RunCard {
            label,
            colour,
            title: printable(&shorten(&summary::title(run_summary), 200)),
            subtitle: printable(&summary::subtitle(run_summary)),
            warnings: summary::warnings(run_summary).iter().map(|it| printable(it)).collect(),
            findings: run_summary.findings.iter().map(FindingCard::new).collect(),
            metrics: escaped(summary::report_metrics(run_summary, timeline)),
            notes: escaped(summary::report_notes(run_summary, timeline)),
        });
    }

    pub fn into_html(self) -> Result<String> {
        let title = match self.runs.as_slice() {
            [only] => only.title.clone(),
            runs => format!("{} runs compared", runs.len()),
        };
        let assets = context! {
            style => concat!(asset!("vendor/uplot/uPlot.min.css"), asset!("report/style.css")),
            uplot => asset!("vendor/uplot/uPlot.iife.min.js"),
            uplot_licence => asset!("vendor/uplot/LICENSE"),
            charts => asset!("report/charts.js"),
            tables => asset!("report/tables.js"),
        };
        let page = context! {
            title,
            assets,
            runs => self.runs,
            tables => self.tables.finish(),
            // Escaping `<` prevents a name from closing the script element that holds the data.
            data => serde_json::to_string(&self.charts.finish())?.replace('<', "\\u003c"),
            version => env!("CARGO_PKG_VERSION"),
        };
        // The `.html` extension turns on escaping.
        Ok(Environment::new().render_named_str("page.html", asset!("report/page.html"), page)?)
    }
}

impl FindingCard {
    fn new(finding: &Finding) -> Self {
        let [from, to] = [finding.from_s, finding.to_s].map(units::seconds);
        FindingCard {
            kind: finding.kind.name(),
            from_s: finding.from_s,
            to_s: finding.to_s,
            when: if from == to { format!("at {from}") } else { format!("{from} to {to}") },
            text: printable(&finding.text),
            advice: printable(&finding.advice),
        }
    }
}
