//! Builds the data of the report's timeline, which `web/report/data.js` describes.

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Number, Value};

use super::line_styles::{LineStyle, line_styles, run_colour};
use super::marks::Mark;
use super::npu_jobs::JobLane;
use super::run_results::RunResults;
use super::scope::{ReportScope, capture_argument};
use super::tasks;
use super::values::{is_downsampled, number, short_label};
use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind};
use crate::format::text::printable;
use crate::load::{ClockAnchor, Recording, Span, TrackStats, Unit, seconds};
use crate::render::chart::{Axis, PALETTE, peak};

/// A smaller change in the offset of the wall clock is drift, and is left out.
const MIN_CLOCK_JUMP_S: f64 = 0.5;

#[derive(Default)]
pub struct ChartsBuilder {
    runs: Vec<ChartRun>,
    phases: Vec<PhaseRow>,
    pub job_lanes: Vec<JobLane>,
    /// Runs share a chart if the topic and the unit are the same.
    charts: IndexMap<(PanelKind, Unit), Chart>,
    tasks: Vec<Value>,
}

#[derive(Serialize)]
struct ChartRun {
    label: String,
    colour: &'static str,
    from: f64,
    to: f64,
    step: f64,
    is_downsampled: bool,
    clock: Vec<[f64; 2]>,
    argument: String,
}

struct Chart {
    /// The panel holds the lines of all runs.
    panel: ChartPanel,
    /// The run of each line.
    runs: Vec<usize>,
}

#[derive(Serialize)]
struct PhaseRow {
    label: String,
    colour: &'static str,
    is_shaded: bool,
    spans: Vec<[f64; 2]>,
}

#[derive(Serialize)]
struct LineData<'a> {
    run: usize,
    label: &'a str,
    is_limit: bool,
    #[serde(flatten)]
    style: LineStyle,
    min: Option<Vec<Option<Number>>>,
    max: Option<Vec<Option<Number>>>,
    mean: Vec<Option<Number>>,
}

#[derive(Serialize)]
struct ChartData<'a> {
    title: String,
    topic: PanelKind,
    from_zero: bool,
    min_range: u32,
    lines: Vec<LineData<'a>>,
}

#[derive(Serialize)]
pub struct TimelineData<'a> {
    from: f64,
    to: f64,
    runs: &'a [ChartRun],
    filter_arguments: Vec<String>,
    marks: &'a [Mark],
    phases: &'a [PhaseRow],
    job_lanes: &'a [JobLane],
    charts: Vec<ChartData<'a>>,
    tasks: &'a [Value],
}

impl ChartsBuilder {
    /// `prefix` names the run, if there are several.
    pub fn add(&mut self, results: &RunResults, prefix: &str) {
        let RunResults { label, recording, summary, timeline, bands, task_usage } = results;
        let (run, steps) = (self.runs.len(), &timeline.steps);
        let span = Span::new(steps[0].from, steps[steps.len() - 1].to);
        self.runs.push(ChartRun {
            label: (*label).to_owned(),
            colour: run_colour(run),
            from: seconds(span.from),
            to: seconds(span.to),
            step: seconds(span.length()) / steps.len() as f64,
            is_downsampled: is_downsampled(recording, steps.len()),
            clock: clock_offsets(recording),
            argument: capture_argument(&summary.capture.name),
        });
        self.tasks.push(tasks::to_json(task_usage, recording));
        for (band, &colour) in bands.iter().zip(PALETTE.iter().cycle()) {
            self.phases.push(PhaseRow {
                label: format!("{prefix}{}", short_label(band.name)),
                colour,
                is_shaded: run == 0 && band.should_shade(),
                spans: band.spans.iter().map(|it| [it.from, it.to].map(seconds)).collect(),
            });
        }
        for panel in &timeline.panels {
            let chart = self.charts.entry((panel.topic, panel.unit.clone())).or_insert_with(|| {
                let panel = ChartPanel { lines: Vec::new(), unit: panel.unit.clone(), ..*panel };
                Chart { panel, runs: Vec::new() }
            });
            let relabelled =
                |line: &ChartLine| ChartLine { label: short_label(&line.label), ..line.clone() };
            chart.panel.lines.extend(panel.lines.iter().map(relabelled));
            chart.runs.resize(chart.panel.lines.len(), run);
        }
    }

    pub fn finish<'a>(&'a self, marks: &'a [Mark], scope: &ReportScope) -> TimelineData<'a> {
        let from = self.runs.iter().map(|run| run.from).reduce(f64::min).unwrap_or(0.0);
        let to = self.runs.iter().map(|run| run.to).fold(from + 0.001, f64::max);
        let charts = Vec::from_iter(self.charts.values()).into_par_iter();
        TimelineData {
            from,
            to,
            runs: &self.runs,
            filter_arguments: scope.filter_arguments(),
            marks,
            phases: &self.phases,
            job_lanes: &self.job_lanes,
            charts: charts.map(|it| chart(it, self.runs.len())).collect(),
            tasks: &self.tasks,
        }
    }
}

/// Returns each time at which the wall clock jumped, as it does in a suspend, and the number that
/// must be added to later times to get Unix time.
fn clock_offsets(recording: &Recording) -> Vec<[f64; 2]> {
    let wall_clock = recording.wall_clock();
    let offset = |time| Some([time, wall_clock.unix_us(time)? - time].map(seconds));
    let anchors = ClockAnchor::all(recording);
    let mut offsets = Vec::from_iter(anchors.iter().filter_map(|anchor| offset(anchor.time)));
    offsets.dedup_by(|later, kept| (later[1] - kept[1]).abs() < MIN_CLOCK_JUMP_S);
    offsets
}

fn chart(Chart { panel, runs }: &Chart, run_count: usize) -> ChartData<'_> {
    let axis = Axis::new(panel, peak(&panel.lines));
    let styles = line_styles(&panel.lines, runs, run_count);
    let lines = panel.lines.iter().zip(runs).zip(styles).map(|((line, &run), style)| {
        let values = |of: fn(TrackStats) -> f64| -> Vec<_> {
            line.values.iter().map(|value| number(of((*value)?) / axis.divisor)).collect()
        };
        let mean = values(TrackStats::mean);
        let extreme = |of| Some(values(of)).filter(|extreme| *extreme != mean);
        let (min, max) = (extreme(|it| it.min), extreme(|it| it.max));
        LineData { run, label: &line.label, is_limit: line.is_limit, style, min, max, mean }
    });
    let min_range = match panel.unit {
        Unit::Percent => 100,
        Unit::Celsius => 10,
        _ => 0,
    };
    ChartData {
        title: printable(&axis.title),
        topic: panel.topic,
        from_zero: panel.unit != Unit::Celsius,
        min_range,
        lines: lines.collect(),
    }
}
