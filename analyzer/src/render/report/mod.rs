//! The report: one HTML page that needs nothing else. Its template and scripts are in `web/`.

mod charts;
mod tables;

use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;

use self::charts::{Badge, Charts};
use self::tables::Tables;
use super::chart::PALETTE;
use super::summary;
use crate::analysis::findings::Finding;
use crate::analysis::marker_bands::MarkerBand;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::format::text::{printable, shorten};
use crate::format::units;

macro_rules! asset {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path))
    };
}

/// The steps of all lines of all runs. At three short numbers each, that is under 3 MB.
const ALL_STEPS: usize = 150_000;

/// Takes its runs one at a time, so that only one need be in memory.
pub struct Report {
    count: usize,
    runs: Vec<Run>,
    charts: Charts,
    tables: Tables,
}

#[derive(Serialize)]
struct Run {
    label: String,
    colour: &'static str,
    title: String,
    circumstances: String,
    cautions: Vec<String>,
    findings: Vec<Found>,
    figures: Vec<(String, String)>,
    notes: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Found {
    kind: &'static str,
    from_s: f64,
    to_s: f64,
    when: String,
    text: String,
    advice: String,
}

impl Report {
    /// For this many runs.
    pub fn new(count: usize) -> Self {
        Report { count, runs: Vec::new(), charts: Charts::default(), tables: Tables::new(count) }
    }

    /// How many steps of time a run with these lines can have. A day gets one for each 10 seconds.
    pub fn most_steps(&self, outline: &Timeline) -> usize {
        let lines: usize = outline.panels.iter().map(|panel| panel.lines.len()).sum();
        (ALL_STEPS / self.count / lines.max(1)).clamp(50, 8_640)
    }

    pub fn add(
        &mut self,
        label: &str,
        figures: &Summary,
        timeline: &Timeline,
        bands: &[MarkerBand],
    ) {
        let (label, colour) = (printable(label), PALETTE[self.runs.len() % PALETTE.len()]);
        let badge = (self.count > 1).then_some(Badge { label: &label, colour });
        self.charts.add(badge, timeline, bands);
        self.tables.add(&label, figures);
        let plain = |pairs: Vec<(String, String)>| {
            pairs.iter().map(|(label, text)| (printable(label), printable(text))).collect()
        };
        self.runs.push(Run {
            label,
            colour,
            title: printable(&shorten(&summary::title(figures), 200)),
            circumstances: printable(&summary::circumstances(figures)),
            cautions: summary::cautions(figures).iter().map(|it| printable(it)).collect(),
            findings: figures.findings.iter().map(Found::new).collect(),
            figures: plain(summary::figures(figures, timeline)),
            notes: plain(summary::details(figures, timeline)),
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
            // Without a `<`, no name can end the script element that this stands in.
            data => serde_json::to_string(&self.charts.finish())?.replace('<', "\\u003c"),
            version => env!("CARGO_PKG_VERSION"),
        };
        // The name's ending is what turns escaping on.
        Ok(Environment::new().render_named_str("page.html", asset!("report/page.html"), page)?)
    }
}

impl Found {
    fn new(finding: &Finding) -> Self {
        let [from, to] = [finding.from_s, finding.to_s].map(units::seconds);
        Found {
            kind: finding.kind.name(),
            from_s: finding.from_s,
            to_s: finding.to_s,
            when: if from == to { format!("at {from}") } else { format!("{from} to {to}") },
            text: printable(&finding.text),
            advice: printable(&finding.advice),
        }
    }
}
