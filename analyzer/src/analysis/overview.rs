//! Flattens a summary into one table row, which has the same fields whatever was recorded.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::derived::round_decimals;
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

/// Reads the value of one field from a summary.
type FieldReader = fn(&Summary) -> Value;

use ColumnType::{Flag, Float, Int, Json, Text};

/// Tables written by different releases are read together, so add fields but never change one.
pub const FIELDS: &[(&str, ColumnType, FieldReader)] = &[
    ("capture", Text, |s| json!(s.capture.name)),
    ("recording_id", Text, |s| json!(s.capture.recording_id)),
    ("started_at", Text, |s| json!(s.capture.started_at)),
    ("mode", Text, |s| json!(s.capture.mode)),
    ("command", Json, |s| json!(s.capture.command)),
    ("tags", Json, |s| json!(s.capture.tags)),
    ("duration_s", Float, |s| json!(s.capture.duration_s)),
    ("samples", Int, |s| json!(s.capture.samples)),
    ("missed_samples", Int, |s| json!(s.capture.missed_samples)),
    ("complete", Flag, |s| json!(s.capture.complete)),
    ("host_name", Text, |s| json!(s.host.name)),
    ("host_board", Text, |s| json!(s.host.board)),
    ("host_kernel", Text, |s| json!(s.host.kernel)),
    ("host_governors", Json, |s| json!(s.host.governors)),
    ("exit_code", Int, |s| json!(s.exit.as_ref().and_then(|exit| exit.code))),
    ("exit_signal", Int, |s| json!(s.exit.as_ref().and_then(|exit| exit.signal))),
    ("cpu_total_s", Float, |s| json!(s.cpu.total_s)),
    ("cpu_user_s", Float, |s| json!(s.cpu.user_s)),
    ("cpu_system_s", Float, |s| json!(s.cpu.system_s)),
    ("cpu_mean_pct", Float, |s| json!(s.cpu.mean_pct)),
    ("cpu_wait_s", Float, |s| json!(s.cpu.wait_s)),
    ("cpu_unseen_s", Float, |s| json!(s.cpu.unseen_s)),
    ("memory_peak_rss_bytes", Int, |s| json!(s.memory.peak_rss_bytes)),
    ("memory_peak_pss_bytes", Int, |s| json!(s.memory.peak_pss_bytes)),
    ("memory_peak_swap_bytes", Int, |s| json!(s.memory.peak_swap_bytes)),
    ("memory_growth_bytes_per_s", Int, |s| json!(s.memory.growth_bytes_per_s)),
    ("memory_minor_faults", Int, |s| json!(s.memory.minor_faults)),
    ("memory_major_faults", Int, |s| json!(s.memory.major_faults)),
    ("io_read_bytes", Int, |s| json!(s.io.read_bytes)),
    ("io_write_bytes", Int, |s| json!(s.io.write_bytes)),
    ("system_mean_pct", Float, |s| json!(s.system.mean_pct)),
    ("system_min_available_bytes", Int, |s| json!(s.system.min_available_bytes)),
    ("npu_mean_pct", Float, |s| json!(npu_mean(s))),
    ("npu_idle_fraction", Float, |s| json!(s.board.npu.as_ref().and_then(|npu| npu.idle_fraction))),
    ("thermal_peak_c", Float, |s| json!(peak_temperature(s))),
    ("recorder_cpu_s", Float, |s| json!(s.recorder.cpu_s)),
    ("findings", Json, finding_kinds),
    ("simulated", Flag, |s| json!(s.capture.simulated)),
];

fn npu_mean(summary: &Summary) -> Option<f64> {
    let cores = &summary.board.npu.as_ref()?.cores;
    let loads: Vec<f64> = cores.iter().filter_map(|core| core.load.mean_pct).collect();
    (!loads.is_empty()).then(|| round_decimals(loads.iter().sum::<f64>() / loads.len() as f64))
}

fn peak_temperature(summary: &Summary) -> Option<f64> {
    summary.board.thermal.values().filter_map(|zone| zone.peak_c).reduce(f64::max)
}

fn finding_kinds(summary: &Summary) -> Value {
    let kinds: IndexSet<&str> =
        summary.findings.iter().map(|finding| finding.kind.name()).collect();
    kinds.into_iter().collect()
}

/// One run as a table row: the known values of [`FIELDS`], by name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RunOverview(Map<String, Value>);

impl RunOverview {
    pub fn new(summary: &Summary) -> Self {
        let field = |&(name, _, read): &(&str, ColumnType, FieldReader)| {
            let value = read(summary);
            (!value.is_null()).then(|| (name.to_owned(), value))
        };
        RunOverview(FIELDS.iter().filter_map(field).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        debug_assert!(FIELDS.iter().any(|field| field.0 == name), "{name} is not a field");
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

    /// Whether the command was killed by a signal or exited with a nonzero status.
    pub fn failed(&self) -> bool {
        self.get("exit_signal").is_some()
            || self.number("exit_code").is_some_and(|code| code != 0.0)
    }
}
