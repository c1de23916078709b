//! Builds the data that `web/report/charts.js` draws.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::npu_jobs::JobLane;
use crate::analysis::marker_bands::MarkerChartBand;
use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind, Timeline};
use crate::format::text::{printable, shorten};
use crate::load::{Span, TrackStats, Unit, seconds};
use crate::render::chart::{Axis, PALETTE, colours, peak, rounded};

const MAX_LABEL_COLUMNS: usize = 40;

#[derive(Default)]
pub struct ChartsBuilder {
    runs: Vec<ChartTimeAxis>,
    phases: Vec<PhaseRow>,
    pub job_lanes: Vec<JobLane>,
    /// Runs share a chart if the topic and the unit are the same.
    charts: IndexMap<(PanelKind, Unit), Chart>,
}

/// The label and colour of a run's lines, in a report that compares several runs.
#[derive(Clone, Copy)]
pub struct RunStyle<'a> {
    pub label: &'a str,
    pub colour: &'static str,
}

/// The time span of a run, and the number of steps that it is divided into.
struct ChartTimeAxis {
    span: Span,
    count: usize,
}

struct Chart {
    /// The panel holds the lines of all runs.
    panel: ChartPanel,
    /// The run and the colour of each line.
    line_styles: Vec<LineStyle>,
}

struct LineStyle {
    run: usize,
    colour: &'static str,
}

#[derive(Serialize)]
struct PhaseRow {
    label: String,
    colour: &'static str,
    is_shaded: bool,
    spans: Vec<[f64; 2]>,
}

impl ChartsBuilder {
    pub fn add(
        &mut self,
        run_style: Option<RunStyle>,
        timeline: &Timeline,
        bands: &[MarkerChartBand],
    ) {
        let (run, steps) = (self.runs.len(), &timeline.steps);
        let span = Span::new(steps[0].from, steps[steps.len() - 1].to);
        self.runs.push(ChartTimeAxis { span, count: steps.len() });
        let label = |name: &str| {
            let name = printable(&shorten(name, MAX_LABEL_COLUMNS));
            match run_style {
                Some(run_style) => format!("{}: {name}", run_style.label),
                None => name,
            }
        };
        let line_style = |colour| LineStyle {
            run,
            colour: run_style.map_or(colour, |run_style| run_style.colour),
        };

        for (band, &colour) in bands.iter().zip(PALETTE.iter().cycle()) {
            self.phases.push(PhaseRow {
                label: label(band.name),
                colour,
                is_shaded: run == 0 && band.should_shade(),
                spans: band.spans.iter().map(|it| [it.from, it.to].map(seconds)).collect(),
            });
        }
        for panel in &timeline.panels {
            let chart = self.charts.entry((panel.topic, panel.unit.clone())).or_insert_with(|| {
                let panel = ChartPanel { lines: Vec::new(), unit: panel.unit.clone(), ..*panel };
                Chart { panel, line_styles: Vec::new() }
            });
            let relabelled =
                |line: &ChartLine| ChartLine { label: label(&line.label), ..line.clone() };
            chart.panel.lines.extend(panel.lines.iter().map(relabelled));
            chart.line_styles.extend(colours(&panel.lines).into_iter().map(line_style));
        }
    }

    pub fn finish(self) -> Value {
        let from = self.runs.iter().map(|run| run.span.from).min().unwrap_or(0);
        let to = self.runs.iter().map(|run| run.span.to).max().unwrap_or(0).max(from + 1000);
        let run = |ChartTimeAxis { span, count }: &ChartTimeAxis| {
            let step = seconds(span.length()) / *count as f64;
            json!({"from": seconds(span.from), "step": step})
        };
        json!({
            "from": seconds(from),
            "to": seconds(to),
            "runs": Value::from_iter(self.runs.iter().map(run)),
            "phases": self.phases,
            "job_lanes": self.job_lanes,
            "charts": Value::from_iter(self.charts.values().map(chart)),
        })
    }
}

fn chart(Chart { panel, line_styles }: &Chart) -> Value {
    let axis = Axis::new(panel, peak(&panel.lines));
    let line = |(line, LineStyle { run, colour }): (&ChartLine, &LineStyle)| {
        let values = |of: fn(TrackStats) -> f64| -> Value {
            line.values.iter().map(|value| value.map(|it| number(of(it) / axis.divisor))).collect()
        };
        let mean = values(TrackStats::mean);
        let extreme = |of| Some(values(of)).filter(|extreme| *extreme != mean);
        json!({
            "run": run, "label": line.label, "colour": colour, "is_limit": line.is_limit,
            "min": extreme(|it| it.min), "max": extreme(|it| it.max), "mean": mean,
        })
    };
    let min_range = match panel.unit {
        Unit::Percent => 100,
        Unit::Celsius => 10,
        _ => 0,
    };
    json!({
        "title": printable(&axis.title),
        "is_cpu": panel.topic == PanelKind::Cpu,
        "from_zero": panel.unit != Unit::Celsius,
        "min_range": min_range,
        "lines": Value::from_iter(panel.lines.iter().zip(line_styles).map(line)),
    })
}

/// Writes an integer without `.0`, which would add half as many bytes again.
fn number(value: f64) -> Value {
    let value = rounded(value);
    if value == value as i64 as f64 { json!(value as i64) } else { json!(value) }
}
