//! Renders the report, which is one self-contained HTML page. Its template and scripts are in
//! `web/`.

macro_rules! asset {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path))
    };
}

mod charts;
mod differences;
mod flame;
mod labels;
mod line_styles;
mod marks;
mod npu_jobs;
mod run_results;
mod scope;
mod script;
mod tables;
mod tasks;
mod values;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;

use self::charts::ChartsBuilder;
use self::differences::DifferencesBuilder;
use self::flame::FlameGraphData;
pub use self::labels::run_labels;
use self::line_styles::run_colour;
use self::marks::Mark;
pub use self::run_results::RunResults;
pub use self::scope::ReportScope;
use self::tables::Tables;
use super::summary;
use crate::analysis::compare::runs::ComparedRun;
use crate::analysis::profile::{CallTreeOverTime, Profile};
use crate::analysis::timeline::{TaskLimits, Timeline};
use crate::format::text::{printable, shorten};
use crate::load::NpuJobs;

/// Distinguishes a generated page from a file of the user's.
pub const SIGNATURE: &str = r#"<meta name="generator" content="tacho report">"#;

/// The maximum number of time steps in all lines of all runs together. With three short numbers for
/// each step, that is under 3 MB.
const MAX_TOTAL_STEPS: usize = 150_000;
/// The maximum number of NPU jobs that are drawn one by one, in all runs together.
const MAX_DRAWN_JOBS: usize = 20_000;
const MAX_TITLE_COLUMNS: usize = 200;

/// Builds the report from one run at a time, so that only one recording has to be in memory.
pub struct ReportBuilder {
    run_count: usize,
    runs: Vec<RunCard>,
    marks: Vec<Mark>,
    differences: DifferencesBuilder,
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
    /// The elapsed time that the report covers.
    window: String,
    tags: Vec<String>,
    warnings: Vec<String>,
    metrics: Vec<(String, String)>,
    notes: Vec<(String, String)>,
    latency_bars: Vec<npu_jobs::LatencyBar>,
    /// This is `None` if the tables that follow the zoom have every process, and likewise for
    /// threads.
    processes_note: Option<String>,
    threads_note: Option<String>,
}

impl ReportBuilder {
    pub fn new(run_count: usize) -> Self {
        ReportBuilder {
            run_count,
            runs: Vec::new(),
            marks: Vec::new(),
            differences: DifferencesBuilder::default(),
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

    pub fn task_limits(&self, timeline: &Timeline) -> TaskLimits {
        tasks::limits(self.run_count, timeline.steps.len())
    }

    pub fn add(&mut self, results: &RunResults) {
        let &RunResults { label, summary: run_summary, timeline, task_usage, .. } = results;
        let (run, prefix, capture) = (self.runs.len(), self.prefix(label), &run_summary.capture);
        self.charts.add(results, &prefix);
        self.tables.add(label, run_summary);
        self.marks.extend(run_summary.findings.iter().map(|it| Mark::of_finding(it, run, &prefix)));
        self.marks.extend(run_summary.spikes.iter().map(|it| Mark::of_spike(it, run, &prefix)));
        let escaped = |pairs: Vec<(String, String)>| {
            pairs.iter().map(|(label, text)| (printable(label), printable(text))).collect()
        };
        let tag = |(key, value)| printable(&shorten(&format!("{key}={value}"), MAX_TITLE_COLUMNS));
        let thread_count = run_summary.processes.iter().map(|it| it.threads.len()).sum();
        self.runs.push(RunCard {
            label: label.to_owned(),
            colour: run_colour(run),
            title: printable(&shorten(&summary::title(run_summary), MAX_TITLE_COLUMNS)),
            subtitle: printable(&summary::subtitle(run_summary)),
            window: marks::when([capture.from_s, capture.to_s]),
            tags: capture.tags.iter().map(tag).collect(),
            warnings: summary::warnings(run_summary).iter().map(|it| printable(it)).collect(),
            metrics: escaped(summary::report_metrics(run_summary, timeline)),
            notes: escaped(summary::report_notes(run_summary, timeline)),
            latency_bars: Vec::new(),
            processes_note: tasks::omission_note(
                &task_usage.processes,
                run_summary.processes.len(),
            ),
            threads_note: tasks::omission_note(&task_usage.threads, thread_count),
        });
    }

    /// Adds the run that was added last to the table of differences.
    pub fn add_comparison(&mut self, run: ComparedRun) {
        self.differences.add(run);
    }

    /// Adds the flame graph of the run that was added last.
    pub fn add_flame_graph(&mut self, profile: &Profile, over_time: &CallTreeOverTime) {
        let run = self.runs.last().filter(|_| self.run_count > 1);
        let label = run.map(|run| run.label.clone()).unwrap_or_default();
        self.flame_graphs.push(FlameGraphData::new(label, profile, over_time, self.run_count));
    }

    /// Adds the NPU jobs of the run that was added last.
    pub fn add_npu_jobs(&mut self, jobs: &NpuJobs) {
        let Some(last) = self.runs.len().checked_sub(1) else { return };
        let prefix = self.prefix(&self.runs[last].label);
        let lanes = npu_jobs::lanes(jobs, &prefix, MAX_DRAWN_JOBS / self.run_count);
        self.charts.job_lanes.extend(lanes);
        self.runs[last].latency_bars = npu_jobs::latency_bars(jobs);
    }

    /// Returns what goes before a name to say which run it belongs to.
    fn prefix(&self, label: &str) -> String {
        if self.run_count > 1 { format!("{label}: ") } else { String::new() }
    }

    /// Returns the warnings that every run has, which the page shows only once.
    fn shared_warnings(&self) -> Vec<&String> {
        let of_first = self.runs.iter().take(1).flat_map(|run| &run.warnings);
        of_first.filter(|it| self.runs.iter().all(|run| run.warnings.contains(it))).collect()
    }

    pub fn into_html(self, scope: &ReportScope) -> Result<String> {
        let title = match self.runs.as_slice() {
            [only] => only.title.clone(),
            runs => format!("{} runs compared", runs.len()),
        };
        let assets = context! {
            style => concat!(asset!("vendor/uplot/uPlot.min.css"), asset!("report/style.css")),
            uplot => asset!("vendor/uplot/uPlot.iife.min.js"),
            uplot_licence => asset!("vendor/uplot/LICENSE"),
            script => script::joined_modules(),
            flame => asset!("report/flame.js"),
        };
        let page = context! {
            title,
            assets,
            filters => Vec::from_iter(scope.filters.iter().map(|(name, value)| (name, printable(value)))),
            index_link => scope.index_link,
            shared_warnings => self.shared_warnings(),
            runs => self.runs,
            marks => self.marks,
            differences => self.differences.finish(),
            tables => self.tables.finish(),
            data => script_json(&self.charts.finish(&self.marks, scope))?,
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
