//! Renders the report, which is one self-contained HTML page. Its template and scripts are in
//! `web/`.

mod charts;
mod flame;
mod npu_jobs;
mod tables;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;

use self::charts::{ChartsBuilder, RunStyle};
use self::flame::FlameGraphData;
use self::tables::Tables;
use super::chart::PALETTE;
use super::summary;
use crate::analysis::findings::Finding;
use crate::analysis::marker_bands::MarkerChartBand;
use crate::analysis::profile::{CallTreeOverTime, Profile};
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::format::text::{printable, shorten};
use crate::format::units;
use crate::load::NpuJobs;

macro_rules! asset {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path))
    };
}

/// The maximum number of time steps in all lines of all runs together. With three short numbers for
/// each step, that is under 3 MB.
const MAX_TOTAL_STEPS: usize = 150_000;
/// The maximum number of NPU jobs that are drawn one by one, in all runs together.
const MAX_DRAWN_JOBS: usize = 20_000;

/// Builds the report from one run at a time, so that only one recording has to be in memory.
pub struct ReportBuilder {
    run_count: usize,
    runs: Vec<RunCard>,
    charts: ChartsBuilder,
    flame_graphs: Vec<FlameGraphData>,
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
    latency_bars: Vec<npu_jobs::LatencyBar>,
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
            flame_graphs: Vec::new(),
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
            latency_bars: Vec::new(),
        });
    }

    /// Adds the flame graph of the run that was added last.
    pub fn add_flame_graph(&mut self, profile: &Profile, over_time: &CallTreeOverTime) {
        let run = self.runs.last().filter(|_| self.run_count > 1);
        let label = run.map(|run| run.label.clone()).unwrap_or_default();
        self.flame_graphs.push(FlameGraphData::new(label, profile, over_time, self.run_count));
    }

    /// Adds the NPU jobs of the run that was added last.
    pub fn add_npu_jobs(&mut self, jobs: &NpuJobs) {
        let Some(run) = self.runs.last_mut() else { return };
        let prefix = if self.run_count > 1 { format!("{}: ", run.label) } else { String::new() };
        self.charts.job_lanes.extend(npu_jobs::lanes(
            jobs,
            &prefix,
            MAX_DRAWN_JOBS / self.run_count,
        ));
        run.latency_bars = npu_jobs::latency_bars(jobs);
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
            flame => asset!("report/flame.js"),
            tables => asset!("report/tables.js"),
        };
        let page = context! {
            title,
            assets,
            runs => self.runs,
            tables => self.tables.finish(),
            data => script_json(&self.charts.finish())?,
            flame_data => (!self.flame_graphs.is_empty()).then_some(script_json(&self.flame_graphs)?),
            version => env!("CARGO_PKG_VERSION"),
        };
        // The `.html` extension turns on escaping.
        Ok(Environment::new().render_named_str("page.html", asset!("report/page.html"), page)?)
    }
}

/// Escaping `<` prevents a name from closing the script element that holds the data.
fn script_json(data: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(data)?.replace('<', "\\u003c"))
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
