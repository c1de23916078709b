//! The keys that describe a run as a whole, such as its tags, and conditions that select runs by
//! them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use crate::analysis::summary::run::HostSummary;
use crate::format::clock::utc_date;
use crate::load::{AttributeText, CaptureReader, ClockAnchor, Span};

/// The text fields of the summary's `host`.
const HOST_FIELDS: [&str; 6] = ["name", "board", "soc", "kernel", "arch", "npu_driver"];

/// A text property of a run, by which runs are selected or grouped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunKey {
    /// `tag.NAME`, or just `NAME`: a value that was given to the recorder's `--tag`.
    Tag(String),
    /// `host.NAME`: a field of the summary's `host`.
    Host(&'static str),
    /// `day`: the date on which the run started, in UTC, as in `2026-03-01`.
    Day,
}

impl RunKey {
    /// Reads the key from the JSON of a run's summary. Returns `None` if the run has no value.
    pub fn value_in_summary(&self, summary: &Value) -> Option<String> {
        let text = match self {
            RunKey::Tag(name) => summary["capture"]["tags"][name].as_str(),
            RunKey::Host(field) => summary["host"][field].as_str(),
            RunKey::Day => summary["capture"]["started_at"].as_str().map(day),
        };
        text.map(str::to_owned)
    }

    /// Reads the value that the summary of a whole capture would have, without analysing the
    /// capture.
    pub fn value_in_capture(&self, capture: &CaptureReader) -> Result<Option<String>> {
        Ok(match self {
            RunKey::Tag(name) => capture.metadata.text(&format!("tag.{name}")),
            RunKey::Host(field) => {
                let end = Span::new(capture.span.to.saturating_sub(1), capture.span.to);
                let host = HostSummary::new(&capture.totals(&end.into(), &[])?);
                serde_json::to_value(host)?[field].as_str().map(str::to_owned)
            }
            RunKey::Day => {
                let started = ClockAnchor::wall_time(&capture.anchors()?, capture.span.from);
                started.and_then(utc_date).map(|date| day(&date).to_owned())
            }
        })
    }
}

/// The date in a timestamp such as `2026-03-01T14:30:05Z`.
fn day(timestamp: &str) -> &str {
    timestamp.split_once('T').map_or(timestamp, |(date, _)| date)
}

impl FromStr for RunKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "day" {
            return Ok(RunKey::Day);
        }
        if let Some(name) = text.strip_prefix("host.") {
            let field = HOST_FIELDS.into_iter().find(|&field| field == name);
            return field.map(RunKey::Host).ok_or_else(|| {
                format!("the keys of the host are host.{}", HOST_FIELDS.join(", host."))
            });
        }
        match text.strip_prefix("tag.").unwrap_or(text) {
            "" => Err("give a tag's name, host.NAME or day".to_owned()),
            name => Ok(RunKey::Tag(name.to_owned())),
        }
    }
}

impl fmt::Display for RunKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RunKey::Tag(name) => write!(f, "tag.{name}"),
            RunKey::Host(field) => write!(f, "host.{field}"),
            RunKey::Day => write!(f, "day"),
        }
    }
}

/// One `KEY=VALUE` of `--where`.
#[derive(Clone, Debug, PartialEq)]
pub struct RunCondition {
    pub key: RunKey,
    pub value: String,
}

impl FromStr for RunCondition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("give KEY=VALUE, such as build=v2")?;
        Ok(RunCondition { key: key.parse()?, value: value.to_owned() })
    }
}

/// Selects the runs that have, for every key of its conditions, one of the values given for that
/// key. Without conditions it selects every run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunFilter(IndexMap<RunKey, BTreeSet<String>>);

impl RunFilter {
    pub fn new(conditions: &[RunCondition]) -> Self {
        let mut filter = RunFilter::default();
        for RunCondition { key, value } in conditions {
            filter.0.entry(key.clone()).or_default().insert(value.clone());
        }
        filter
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &RunKey> {
        self.0.keys()
    }

    /// Keeps the runs that match, in order. `value` reads a key of a run. If none matches, the
    /// error lists the values that the runs do have.
    pub fn select<Run>(
        &self,
        runs: Vec<Run>,
        value: impl Fn(&Run, &RunKey) -> Result<Option<String>>,
    ) -> Result<Vec<Run>> {
        let mut existing = vec![BTreeSet::new(); self.0.len()];
        let mut selected = Vec::new();
        for run in runs {
            let mut matches = true;
            for ((key, wanted), existing) in self.0.iter().zip(&mut existing) {
                let value = value(&run, key)?;
                matches &= value.as_ref().is_some_and(|value| wanted.contains(value));
                existing.extend(value);
            }
            selected.extend(matches.then_some(run));
        }
        if selected.is_empty() && !self.is_empty() {
            let keys = self.0.keys().zip(&existing).map(|(key, values)| describe(key, values));
            anyhow::bail!("no run has {self}: {}", Vec::from_iter(keys).join("; "));
        }
        Ok(selected)
    }
}

fn describe(key: &RunKey, values: &BTreeSet<String>) -> String {
    const MAX_LISTED: usize = 20;
    let listed = Vec::from_iter(values.iter().take(MAX_LISTED).map(String::as_str)).join(", ");
    match values.len() {
        0 => format!("none of them has a value for {key}"),
        1 => format!("the only value of {key} is {listed}"),
        2..=MAX_LISTED => format!("the values of {key} are {listed}"),
        count => format!("the values of {key} are {listed} and {} more", count - MAX_LISTED),
    }
}

impl fmt::Display for RunFilter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let conditions = self.0.iter().map(|(key, values)| {
            format!("{key}={}", Vec::from_iter(values.iter().map(String::as_str)).join(" or "))
        });
        f.write_str(&Vec::from_iter(conditions).join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn select(conditions: &[&str]) -> Result<Vec<i64>> {
        let run = |id, tags, board| {
            let capture = json!({"tags": tags, "started_at": format!("2026-03-0{id}T23:59:59Z")});
            json!({"id": id, "capture": capture, "host": {"board": board}})
        };
        let runs = vec![
            run(1, json!({"build": "a", "day": "x=y"}), json!("rock")),
            run(2, json!({"build": "b"}), json!("pi")),
            run(3, json!({}), json!(null)),
        ];
        let conditions = Vec::from_iter(conditions.iter().map(|text| text.parse().unwrap()));
        let filter = RunFilter::new(&conditions);
        let selected = filter.select(runs, |run, key| Ok(key.value_in_summary(run)))?;
        Ok(selected.iter().map(|run| run["id"].as_i64().unwrap()).collect())
    }

    #[test]
    fn a_run_needs_every_key_and_any_of_its_values() {
        assert_eq!(select(&[]).unwrap(), [1, 2, 3]);
        assert_eq!(select(&["build=a", "tag.build=b"]).unwrap(), [1, 2]);
        assert_eq!(select(&["build=a", "build=b", "host.board=pi"]).unwrap(), [2]);
        assert_eq!(select(&["day=2026-03-03"]).unwrap(), [3]);
        assert_eq!(select(&["tag.day=x=y"]).unwrap(), [1]);
    }

    #[test]
    fn an_empty_selection_lists_the_values_that_exist() {
        assert_eq!(
            select(&["build=c", "model="]).unwrap_err().to_string(),
            "no run has tag.build=c and tag.model=: the values of tag.build are a, b; \
             none of them has a value for tag.model"
        );
    }

    #[test]
    fn malformed_conditions_are_rejected() {
        for text in ["build", "=a", "tag.=a", "host.colour=red", "host.governors=x"] {
            assert!(text.parse::<RunCondition>().is_err(), "{text}");
        }
    }
}
