//! The parts of one run that a request for statistics needs. Only these are kept in memory.

use anyhow::Result;
use serde_json::Value;

use crate::analysis::across_runs::grouping::PhaseLengths;
use crate::analysis::across_runs::summary_json::{SummaryJson, key_of};
use crate::analysis::compare::key::MetricKey;
use crate::analysis::compare::unit::MetricUnit;

/// The values that a request gets if it names none, besides the rate of each count.
const DEFAULT_KEYS: [[&str; 2]; 4] = [
    ["npu_jobs", "per_s"],
    ["capture", "duration_s"],
    ["cpu", "total_s"],
    ["memory", "peak_rss_bytes"],
];

/// The sections of a summary that describe the run itself.
const DESCRIPTION: [&str; 3] = ["capture", "host", "exit"];

/// What to compute. Each list is free of duplicates.
pub struct StatsRequest {
    /// The names of the keys to group by. Their values are the first of each run's labels.
    pub by: Vec<String>,
    pub values: Vec<MetricKey>,
    pub phases: Vec<String>,
}

impl StatsRequest {
    /// Whether the request names nothing to show, and so gets the usual values.
    pub fn is_default(&self) -> bool {
        self.values.is_empty() && self.phases.is_empty()
    }

    /// Whether [`StatsRun::new`] reads this section of a summary.
    pub fn needs_section(&self, name: &str) -> bool {
        let is_default = || name == "markers" || DEFAULT_KEYS.iter().any(|key| key[0] == name);
        DESCRIPTION.contains(&name)
            || self.values.iter().any(|key| key.name(0) == name)
            || (self.is_default() && is_default())
    }
}

/// One recording, as it is read from a capture or from a batch's results.
pub struct RunData {
    pub summary: SummaryJson,
    pub phase_names: Vec<String>,
    /// An earlier release of `tacho batch` stored only the summary, without totals by name.
    pub is_from_earlier_release: bool,
}

pub struct StatsRun {
    pub name: String,
    pub recording_id: String,
    pub started_at: Option<String>,
    /// The launched or attached command, as JSON.
    pub(super) command: Option<String>,
    /// How far into its recording the run's values start.
    pub(super) from_s: f64,
    pub is_complete: bool,
    pub has_failed: bool,
    pub is_simulated: bool,
    pub is_from_earlier_release: bool,
    /// The values of the keys by which runs are grouped and selected.
    pub labels: Vec<Option<String>>,
    pub tag_names: Vec<String>,
    pub phase_names: Vec<String>,
    pub(super) count_names: Vec<String>,
    pub(super) values: Vec<(MetricKey, f64, MetricUnit)>,
    /// One entry for each phase of the request.
    pub(super) phases: Vec<PhaseData>,
}

pub enum PhaseData {
    /// The recording does not have the phase.
    Absent,
    /// The recording has the phase, but only its summary is known.
    NotStored,
    Lengths(PhaseLengths),
}

impl PhaseData {
    pub(super) fn lengths(&self) -> Option<&PhaseLengths> {
        if let PhaseData::Lengths(lengths) = self { Some(lengths) } else { None }
    }
}

impl StatsRun {
    /// `labels` receives the summary's `capture` and `host`. `lengths` reads a phase that the run
    /// has, and returns `None` if its lengths are not stored.
    pub fn new(
        request: &StatsRequest,
        RunData { summary, phase_names, is_from_earlier_release }: RunData,
        labels: impl FnOnce(&Value) -> Vec<Option<String>>,
        mut lengths: impl FnMut(&str) -> Result<Option<PhaseLengths>>,
    ) -> Result<Self> {
        let description = summary.to_value(|section| DESCRIPTION.contains(&section));
        let (capture, exit) = (&description["capture"], &description["exit"]);
        let text = |field: &str| capture[field].as_str().map(str::to_owned);

        let phase = |name: &String| {
            if !phase_names.contains(name) {
                return Ok(PhaseData::Absent);
            }
            Ok(lengths(name)?.map_or(PhaseData::NotStored, PhaseData::Lengths))
        };
        let phases = request.phases.iter().map(phase).collect::<Result<_>>()?;

        let read = |key: MetricKey| {
            let (value, unit) = (summary.get(&key)?, unit_of(&key, &summary));
            Some((key, value, unit))
        };
        let (count_names, values) = if request.is_default() {
            let names = summary.names(&key_of(["markers", "counts"]));
            let values = default_keys(names.iter().map(String::as_str)).filter_map(read).collect();
            (names, values)
        } else {
            let values = request.values.iter().filter_map(|typed| spellings(typed).find_map(read));
            (Vec::new(), values.collect())
        };
        Ok(StatsRun {
            name: text("name").unwrap_or_default(),
            recording_id: text("recording_id").unwrap_or_default(),
            started_at: text("started_at"),
            command: Some(&capture["command"]).filter(|it| !it.is_null()).map(Value::to_string),
            from_s: capture["from_s"].as_f64().unwrap_or(0.0),
            is_complete: capture["complete"] == true,
            has_failed: !exit["signal"].is_null()
                || exit["code"].as_i64().is_some_and(|it| it != 0),
            is_simulated: capture["simulated"] == true,
            is_from_earlier_release,
            labels: labels(&description),
            tag_names: Vec::from_iter(
                capture["tags"].as_object().into_iter().flat_map(|tags| tags.keys().cloned()),
            ),
            phase_names,
            count_names,
            values,
            phases,
        })
    }

    /// Whether the run was recorded completely, and its command did not fail.
    pub fn is_sound(&self) -> bool {
        self.is_complete && !self.has_failed
    }

    pub(super) fn value(&self, key: &MetricKey) -> Option<f64> {
        self.values.iter().find(|(own, ..)| own == key).map(|&(_, value, _)| value)
    }
}

/// The rates of these counts, and the other values that a request gets by default.
pub(super) fn default_keys<'a>(
    counts: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = MetricKey> {
    let rates = counts.into_iter().map(|name| key_of(["markers", "counts", name, "per_s"]));
    rates.chain(DEFAULT_KEYS.map(key_of))
}

/// The key as it was typed, and then as it may have been before a shell removed its quotes.
pub(super) fn spellings(typed: &MetricKey) -> impl Iterator<Item = MetricKey> {
    [typed.clone()].into_iter().chain(typed.with_quotes_restored())
}

/// A sensor's key has no suffix, so its unit comes from the summary.
fn unit_of(key: &MetricKey, summary: &SummaryJson) -> MetricUnit {
    let sensor = key.is_under("sensors").then(|| key_of(["sensors", key.name(1), "unit"]));
    match sensor.and_then(|unit| summary.get::<String>(&unit)) {
        Some(suffix) => MetricUnit::of(&key_of([&suffix]), []),
        None => MetricUnit::of(key, []),
    }
}
