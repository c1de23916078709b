//! One run as comparisons see it: figures by key, findings by kind, and how far to trust them.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::ending::Ending;
use super::key::Key;
use crate::analysis::figures::tidy;
use crate::analysis::summary::Summary;

pub struct Run {
    pub name: String,
    /// The summary, with `threads` and `programs` added: ids differ between runs, but names last.
    pub summary: Value,
    pub ending: Ending,
    /// Why this may not be all of the run.
    pub doubt: Option<String>,
}

impl Run {
    pub fn new(summary: &Summary, ending: Ending) -> Result<Run> {
        let mut json = serde_json::to_value(summary)?;
        let processes = || summary.processes.iter();
        let threads = processes().flat_map(|process| &process.threads);
        json["threads"] = by_name(threads.map(|it| (&it.name, it.cpu_s, None)));
        json["programs"] = by_name(processes().map(|it| (&it.name, it.cpu_s, it.peak_rss_bytes)));
        let name = summary.capture.name.clone();
        let doubt = incompleteness(summary).or_else(|| ending.doubt().map(str::to_owned));
        Ok(Run { name, summary: json, ending, doubt })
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

/// For each name: how many tasks had it, their CPU time together, and the largest peak RSS.
fn by_name<'a>(tasks: impl Iterator<Item = (&'a String, Option<f64>, Option<i64>)>) -> Value {
    let mut named = Map::new();
    for (name, cpu_s, peak_rss_bytes) in tasks {
        let all = named.entry(name).or_insert_with(|| json!({"count": 0, "cpu_s": null}));
        all["count"] = json!(all["count"].as_u64().unwrap_or(0) + 1);
        if let Some(cpu_s) = cpu_s {
            all["cpu_s"] = json!(tidy(all["cpu_s"].as_f64().unwrap_or(0.0) + cpu_s));
        }
        if peak_rss_bytes.is_some() {
            all["peak_rss_bytes"] = json!(all["peak_rss_bytes"].as_i64().max(peak_rss_bytes));
        }
    }
    named.into()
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
