//! One run as comparisons see it: figures by key, findings by kind, and how far to trust them.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::ending::Ending;
use super::key::Key;
use crate::analysis::findings::{Kind, blind_spots};
use crate::analysis::lower_bounds::LowerBounds;
use crate::analysis::summary::{Summary, tasks};
use crate::load::Recording;

pub struct Run {
    pub name: String,
    /// The summary, with `threads` and `programs` added: ids differ between runs, but names last.
    pub summary: Value,
    pub ending: Ending,
    /// Why this may not be all of the run.
    pub doubt: Option<String>,
    /// The findings that it could not have had, and why.
    pub blind_spots: HashMap<Kind, String>,
    pub lower_bounds: LowerBounds,
}

impl Run {
    pub fn new(summary: &Summary, recording: &Recording, ending: Ending) -> Result<Run> {
        let mut json = serde_json::to_value(summary)?;
        json["threads"] = serde_json::to_value(tasks::threads_by_name(&summary.processes))?;
        json["programs"] = serde_json::to_value(tasks::processes_by_name(&summary.processes))?;
        let name = summary.capture.name.clone();
        let doubt = incompleteness(summary).or_else(|| ending.doubt().map(str::to_owned));
        let (blind_spots, lower_bounds) = (blind_spots(recording), LowerBounds::new(recording));
        Ok(Run { name, summary: json, ending, doubt, blind_spots, lower_bounds })
    }

    /// For a run that has nothing in the part asked for. How it ended still counts.
    pub fn without_figures(self, why: &str) -> Run {
        let kept = |part: &str| self.summary[part].clone();
        let mut summary = json!({"capture": {}, "host": kept("host")});
        for field in ["recording_id", "simulated"] {
            summary["capture"][field] = self.summary["capture"][field].clone();
        }
        Run { summary, doubt: Some(format!("it {why}")), ..self }
    }

    pub fn number(&self, key: &Key) -> Option<f64> {
        key.find(&self.summary)?.as_f64()
    }

    /// The kind and the text of each finding.
    pub fn findings(&self) -> impl Iterator<Item = (&str, &str)> {
        let findings = self.summary["findings"].as_array().into_iter().flatten();
        findings.filter_map(|finding| finding["kind"].as_str().zip(finding["text"].as_str()))
    }

    pub fn finding(&self, kind: &str) -> Option<&str> {
        self.findings().find_map(|(found, text)| (found == kind).then_some(text))
    }

    /// Why its CPU time may be short of the truth.
    pub fn cpu_shortfall(&self) -> Option<&str> {
        self.summary["cpu"]["lower_bound_reason"].as_str()
    }

    /// Whether this is a phase's CPU time by `cpu=`, which is not known for an open run.
    pub fn leaves_out_open_runs(&self, key: &Key) -> bool {
        let beside = |field| key.sibling(field).find(&self.summary);
        (key.name(0), key.field()) == ("phases", "cpu_s")
            && beside("cpu_from").is_some_and(|basis| basis == "writer")
            && beside("left_open").is_some_and(|open| open != 0)
    }

    /// What went wrong with it, in a sentence each.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let troubles = self.ending.trouble().into_iter().chain(self.doubt.clone());
        troubles.map(|trouble| format!("{}: {trouble}", self.name))
    }
}

fn incompleteness(summary: &Summary) -> Option<String> {
    let capture = &summary.capture;
    let loss = capture.losses.last().map_or("the rest is in other files", String::as_str);
    (!capture.complete).then(|| format!("the capture is incomplete ({loss})"))
}

/// The runs of one build. Never none.
pub struct Side {
    /// The paths that the user gave.
    pub name: String,
    pub runs: Vec<Run>,
}

/// What results say about a side.
#[derive(Serialize)]
pub struct About {
    pub name: String,
    pub captures: Vec<String>,
    pub simulated: bool,
}

impl Side {
    pub fn about(&self) -> About {
        About {
            name: self.name.clone(),
            captures: self.runs.iter().map(|run| run.name.clone()).collect(),
            simulated: self.runs.iter().any(|run| run.summary["capture"]["simulated"] == true),
        }
    }
}
