//! A run as one flat row, with the same fields whatever was recorded.

use anyhow::Result;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::figures::tidy;
use super::summary::Summary;

#[derive(Clone, Copy)]
pub enum ColumnType {
    Text,
    Int,
    Float,
    Flag,
    /// A list or a map, which tables hold as JSON text.
    Json,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// A JSON pointer into the summary.
    At(&'static str),
    /// One value for what the summary gives by core, by zone or by finding.
    Across(fn(&Summary) -> Value),
}

use ColumnType::{Flag, Float, Int, Json, Text};
use Source::{Across, At};

/// Files of several releases are read together: add fields, and never change one.
pub const FIELDS: &[(&str, ColumnType, Source)] = &[
    ("capture", Text, At("/capture/name")),
    ("recording_id", Text, At("/capture/recording_id")),
    ("started_at", Text, At("/capture/started_at")),
    ("mode", Text, At("/capture/mode")),
    ("command", Json, At("/capture/command")),
    ("tags", Json, At("/capture/tags")),
    ("duration_s", Float, At("/capture/duration_s")),
    ("samples", Int, At("/capture/samples")),
    ("missed_samples", Int, At("/capture/missed_samples")),
    ("complete", Flag, At("/capture/complete")),
    ("host_name", Text, At("/host/name")),
    ("host_board", Text, At("/host/board")),
    ("host_kernel", Text, At("/host/kernel")),
    ("host_governors", Json, At("/host/governors")),
    ("exit_code", Int, At("/exit/code")),
    ("exit_signal", Int, At("/exit/signal")),
    ("cpu_total_s", Float, At("/cpu/total_s")),
    ("cpu_user_s", Float, At("/cpu/user_s")),
    ("cpu_system_s", Float, At("/cpu/system_s")),
    ("cpu_mean_pct", Float, At("/cpu/mean_pct")),
    ("cpu_wait_s", Float, At("/cpu/wait_s")),
    ("cpu_unseen_s", Float, At("/cpu/unseen_s")),
    ("memory_peak_rss_bytes", Int, At("/memory/peak_rss_bytes")),
    ("memory_peak_pss_bytes", Int, At("/memory/peak_pss_bytes")),
    ("memory_peak_swap_bytes", Int, At("/memory/peak_swap_bytes")),
    ("memory_growth_bytes_per_s", Int, At("/memory/growth_bytes_per_s")),
    ("memory_minor_faults", Int, At("/memory/minor_faults")),
    ("memory_major_faults", Int, At("/memory/major_faults")),
    ("io_read_bytes", Int, At("/io/read_bytes")),
    ("io_write_bytes", Int, At("/io/write_bytes")),
    ("system_mean_pct", Float, At("/system/mean_pct")),
    ("system_min_available_bytes", Int, At("/system/min_available_bytes")),
    ("npu_mean_pct", Float, Across(|it| npu_mean(it).into())),
    ("npu_idle_fraction", Float, At("/npu/idle_fraction")),
    ("thermal_peak_c", Float, Across(|it| hottest(it).into())),
    ("recorder_cpu_s", Float, At("/recorder/cpu_s")),
    ("findings", Json, Across(finding_kinds)),
    ("simulated", Flag, At("/capture/simulated")),
];

fn npu_mean(summary: &Summary) -> Option<f64> {
    let cores = &summary.board.npu.as_ref()?.cores;
    let loads: Vec<f64> = cores.iter().filter_map(|core| core.mean_pct).collect();
    (!loads.is_empty()).then(|| tidy(loads.iter().sum::<f64>() / loads.len() as f64))
}

fn hottest(summary: &Summary) -> Option<f64> {
    summary.board.thermal.values().filter_map(|zone| zone.peak_c).reduce(f64::max)
}

fn finding_kinds(summary: &Summary) -> Value {
    let kinds: IndexSet<&str> =
        summary.findings.iter().map(|finding| finding.kind.name()).collect();
    kinds.into_iter().collect()
}

/// The values of `FIELDS` that are known, by name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Overview(Map<String, Value>);

impl Overview {
    pub fn new(summary: &Summary) -> Result<Self> {
        let json = serde_json::to_value(summary)?;
        let field = |&(name, _, source): &(&str, ColumnType, Source)| {
            let value = match source {
                At(pointer) => json.pointer(pointer)?.clone(),
                Across(figure) => figure(summary),
            };
            (!value.is_null()).then(|| (name.to_owned(), value))
        };
        Ok(Overview(FIELDS.iter().filter_map(field).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_f64()
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.get("tags")?.get(key)?.as_str()
    }

    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        let tags = self.get("tags").and_then(Value::as_object).into_iter().flatten();
        tags.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    pub fn findings(&self) -> impl Iterator<Item = &str> {
        self.get("findings")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }

    /// Whether its command was seen to end badly.
    pub fn failed(&self) -> bool {
        self.get("exit_signal").is_some()
            || self.number("exit_code").is_some_and(|code| code != 0.0)
    }
}
