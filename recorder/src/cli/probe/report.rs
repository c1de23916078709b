//! The probe's results, and their JSON form.

use serde_json::{Map, Value, json};

use crate::sources::sensor::SourceStatus;

pub struct ProbeReport {
    /// Facts about the machine, under the names that they have in a capture's metadata.
    pub host: Vec<(&'static str, Option<String>)>,
    pub simulated: bool,
    pub root: bool,
    pub sections: [(&'static str, Vec<SourceStatus>); 5],
    /// The CPU time of one sample of the system and the board.
    pub system_cost_us: i64,
    /// The CPU time of one sample of a small process.
    pub tasks_cost_us: Option<i64>,
}

/// Renders the report for a bug report. Values are in the units that a capture stores.
pub fn render_json(report: &ProbeReport) -> String {
    let host: Map<_, _> =
        report.host.iter().map(|(name, text)| ((*name).to_owned(), json!(text))).collect();
    let sections = report.sections.iter();
    let sources =
        sections.flat_map(|(section, all)| all.iter().map(|status| source(section, status)));
    let report = json!({
        "host": host,
        "simulated": report.simulated,
        "root": report.root,
        "sources": sources.collect::<Vec<_>>(),
        "cost": { "system_sample_us": report.system_cost_us, "tasks_sample_us": report.tasks_cost_us },
    });
    format!("{report:#}\n")
}

fn source(section: &str, status: &SourceStatus) -> Value {
    let values = status.values.iter().map(|each| {
        json!({ "name": each.name, "metric": each.metric.name(), "value": each.value, "unit": each.metric.unit().name() })
    });
    json!({
        "section": section,
        "source": status.source,
        "path": status.path.as_ref().map(|path| path.to_string_lossy()),
        "values": values.collect::<Vec<_>>(),
        "missing": status.missing,
        "note": status.note,
    })
}
