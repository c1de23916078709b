//! The data that `assets/report/charts.js` draws.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::bands::Band;
use crate::analysis::timeline::{Line, Panel, Timeline};
use crate::load::{Span, Stats, Unit, seconds};
use crate::render::chart::{Axis, PALETTE, colours, peak, rounded};
use crate::words::text::{printable, shorten};

const LABEL_COLUMNS: usize = 40;

#[derive(Default)]
pub struct Charts {
    /// The time of each run, and into how many steps it is cut.
    runs: Vec<(Span, usize)>,
    phases: Vec<Phase>,
    /// The lines of all runs, and for each line its run and its colour.
    panels: Vec<(Panel, Vec<(usize, &'static str)>)>,
}

#[derive(Serialize)]
struct Phase {
    label: String,
    colour: &'static str,
    is_shaded: bool,
    spans: Vec<[f64; 2]>,
}

impl Charts {
    /// A run that is among others has a label and a colour, which all of its lines take.
    pub fn add(&mut self, own: Option<(&str, &'static str)>, timeline: &Timeline, bands: &[Band]) {
        let (run, steps) = (self.runs.len(), &timeline.steps);
        self.runs.push((Span::new(steps[0].from, steps[steps.len() - 1].to), steps.len()));
        let label = |name: &str| {
            let name = printable(&shorten(name, LABEL_COLUMNS));
            own.map_or_else(|| name.clone(), |(run, _)| format!("{run}: {name}"))
        };
        let colour = |alone| own.map_or(alone, |(_, colour)| colour);

        for (band, &colour) in bands.iter().zip(PALETTE.iter().cycle()) {
            self.phases.push(Phase {
                label: label(band.name),
                colour,
                is_shaded: run == 0 && band.is_backdrop(),
                spans: band.spans.iter().map(|it| [it.from, it.to].map(seconds)).collect(),
            });
        }
        for panel in &timeline.panels {
            let is_alike = |it: &Panel| (it.topic, &it.unit) == (panel.topic, &panel.unit);
            let at = self.panels.iter().position(|(it, _)| is_alike(it)).unwrap_or_else(|| {
                let empty = Panel { lines: Vec::new(), unit: panel.unit.clone(), ..*panel };
                self.panels.push((empty, Vec::new()));
                self.panels.len() - 1
            });
            let (joint, owners) = &mut self.panels[at];
            let relabelled = |line: &Line| Line { label: label(&line.label), ..line.clone() };
            joint.lines.extend(panel.lines.iter().map(relabelled));
            owners.extend(colours(&panel.lines).into_iter().map(|alone| (run, colour(alone))));
        }
    }

    pub fn finish(self) -> Value {
        let from = self.runs.iter().map(|(span, _)| span.from).min().unwrap_or(0);
        let to = self.runs.iter().map(|(span, _)| span.to).max().unwrap_or(0).max(from + 1000);
        let run = |&(span, steps): &(Span, usize)| json!({"from": seconds(span.from), "step": seconds(span.length()) / steps as f64});
        json!({
            "from": seconds(from),
            "to": seconds(to),
            "runs": Value::from_iter(self.runs.iter().map(run)),
            "phases": self.phases,
            "charts": Value::from_iter(self.panels.iter().map(|(it, owners)| chart(it, owners))),
        })
    }
}

fn chart(panel: &Panel, owners: &[(usize, &str)]) -> Value {
    let axis = Axis::new(panel, peak(&panel.lines));
    let line = |(line, &(run, colour)): (&Line, &(usize, &str))| {
        let values = |of: fn(Stats) -> f64| -> Value {
            line.values.iter().map(|value| value.map(|it| number(of(it) / axis.size))).collect()
        };
        let mean = values(Stats::mean);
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
