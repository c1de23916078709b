//! The table of `tacho stats`: one row for each group, with columns named after the keys of its
//! JSON.

use anyhow::Result;

use super::builder::TableBuilder;
use super::table::Table;
use crate::analysis::across_runs::stats::StatsReport;

pub fn table(report: &StatsReport) -> Result<Table> {
    let (mut table, first) = (TableBuilder::of(&report.groups), &report.groups[0]);
    for key in first.by.keys() {
        table = table.text(key, |group| group.by[key].as_ref());
    }
    table = table
        .int("runs", |group| group.counts.runs as i64)
        .int("failed_runs", |group| group.counts.failed_runs as i64)
        .int("incomplete_runs", |group| group.counts.incomplete_runs as i64)
        .int("simulated_runs", |group| group.counts.simulated_runs as i64);
    for key in first.values.keys() {
        let name = |field| format!("{key}.{field}");
        table = table
            .int(&name("count"), |group| group.values[key].count as i64)
            .int(&name("missing"), |group| group.values[key].missing as i64)
            .float(&name("mean"), |group| group.values[key].mean)
            .float(&name("min"), |group| group.values[key].min)
            .float(&name("max"), |group| group.values[key].max)
            .float(&name("p50"), |group| group.values[key].p50)
            .float(&name("p95"), |group| group.values[key].p95)
            .float(&name("stddev"), |group| group.values[key].stddev);
    }
    for phase in first.latency.keys() {
        let name = |field| format!("latency.{phase}.{field}");
        table = table
            .int(&name("count"), |group| group.latency[phase].count as i64)
            .int(&name("unfinished"), |group| group.latency[phase].unfinished as i64)
            .int(&name("missing"), |group| group.latency[phase].missing as i64)
            .float(&name("p50_s"), |group| group.latency[phase].p50_s)
            .float(&name("p95_s"), |group| group.latency[phase].p95_s)
            .float(&name("p99_s"), |group| group.latency[phase].p99_s)
            .float(&name("max_s"), |group| group.latency[phase].max_s);
    }
    table.finish(|group| group.counts.simulated_runs > 0)
}
