//! The data that `web/report/charts.js` draws.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::marker_bands::MarkerBand;
use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind, Timeline};
use crate::format::text::{printable, shorten};
use crate::load::{Span, TrackStats, Unit, seconds};
use crate::render::chart::{Axis, PALETTE, colours, peak, rounded};

const LABEL_COLUMNS: usize = 40;

#[derive(Default)]
pub struct Charts {
    runs: Vec<Steps>,
    phases: Vec<Phase>,
    /// By topic and unit. Runs share a chart where those are the same.
    charts: IndexMap<(PanelKind, Unit), Chart>,
}

/// What tells a run from the others in a report of several. All of its lines take these.
#[derive(Clone, Copy)]
pub struct Badge<'a> {
    pub label: &'a str,
    pub colour: &'static str,
}

/// The time of a run, and into how many steps it is cut.
struct Steps {
    span: Span,
    count: usize,
}

struct Chart {
    /// With the lines of all runs.
    panel: ChartPanel,
    /// One for each line.
    owners: Vec<Owner>,
}

struct Owner {
    run: usize,
    colour: &'static str,
}

#[derive(Serialize)]
struct Phase {
    label: String,
    colour: &'static str,
    is_shaded: bool,
    spans: Vec<[f64; 2]>,
}

impl Charts {
    pub fn add(&mut self, badge: Option<Badge>, timeline: &Timeline, bands: &[MarkerBand]) {
        let (run, steps) = (self.runs.len(), &timeline.steps);
        let span = Span::new(steps[0].from, steps[steps.len() - 1].to);
        self.runs.push(Steps { span, count: steps.len() });
        let label = |name: &str| {
            let name = printable(&shorten(name, LABEL_COLUMNS));
            match badge {
                Some(badge) => format!("{}: {name}", badge.label),
                None => name,
            }
        };
        let owner = |colour| Owner { run, colour: badge.map_or(colour, |badge| badge.colour) };

        for (band, &colour) in bands.iter().zip(PALETTE.iter().cycle()) {
            self.phases.push(Phase {
                label: label(band.name),
                colour,
                is_shaded: run == 0 && band.should_shade(),
                spans: band.spans.iter().map(|it| [it.from, it.to].map(seconds)).collect(),
            });
        }
        for panel in &timeline.panels {
            let chart = self.charts.entry((panel.topic, panel.unit.clone())).or_insert_with(|| {
                let panel = ChartPanel { lines: Vec::new(), unit: panel.unit.clone(), ..*panel };
                Chart { panel, owners: Vec::new() }
            });
            let relabelled =
                |line: &ChartLine| ChartLine { label: label(&line.label), ..line.clone() };
            chart.panel.lines.extend(panel.lines.iter().map(relabelled));
            chart.owners.extend(colours(&panel.lines).into_iter().map(owner));
        }
    }

    pub fn finish(self) -> Value {
        let from = self.runs.iter().map(|run| run.span.from).min().unwrap_or(0);
        let to = self.runs.iter().map(|run| run.span.to).max().unwrap_or(0).max(from + 1000);
        let run = |Steps { span, count }: &Steps| {
            let step = seconds(span.length()) / *count as f64;
            json!({"from": seconds(span.from), "step": step})
        };
        json!({
            "from": seconds(from),
            "to": seconds(to),
            "runs": Value::from_iter(self.runs.iter().map(run)),
            "phases": self.phases,
            "charts": Value::from_iter(self.charts.values().map(chart)),
        })
    }
}

fn chart(Chart { panel, owners }: &Chart) -> Value {
    let axis = Axis::new(panel, peak(&panel.lines));
    let line = |(line, Owner { run, colour }): (&ChartLine, &Owner)| {
        let values = |of: fn(TrackStats) -> f64| -> Value {
            line.values.iter().map(|value| value.map(|it| number(of(it) / axis.size))).collect()
        };
        let mean = values(TrackStats::mean);
        let extreme = |of| Some(values(of)).filter(|extreme| *extreme != mean);
        json!({
            "run": run, "label": line.label, "colour": colour, "is_limit": line.is_limit,
            "least": extreme(|it| it.min), "most": extreme(|it| it.max), "mean": mean,
        })
    };
    let least_span = match panel.unit {
        Unit::Percent => 100,
        Unit::Celsius => 10,
        _ => 0,
    };
    json!({
        "title": printable(&axis.title),
        "from_zero": panel.unit != Unit::Celsius,
        "least_span": least_span,
        "lines": Value::from_iter(panel.lines.iter().zip(owners).map(line)),
    })
}

/// Without a `.0`, which would be a third of the bytes.
fn number(value: f64) -> Value {
    let value = rounded(value);
    if value == value as i64 as f64 { json!(value as i64) } else { json!(value) }
}
