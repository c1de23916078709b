//! The title, the table column and the unit of each metric on the index page.

use crate::analysis::across_runs::trends::TrendMetric;
use crate::analysis::compare::unit::MetricUnit::{self, *};
use crate::format::text::{fit, printable};
use crate::render::compare::format_value;

const MAX_NAME_COLUMNS: usize = 24;

pub struct MetricStyle<'a> {
    pub title: String,
    /// The heading of its column in the table of runs. Neighbouring metrics may share one.
    pub column: &'static str,
    /// The word that tells it from the other metrics in that column.
    name: &'a str,
    pub unit: MetricUnit,
}

impl<'a> MetricStyle<'a> {
    pub fn of(metric: TrendMetric<'a>) -> Self {
        let style = |title: &str, column, name, unit| MetricStyle {
            title: printable(title),
            column,
            name,
            unit,
        };
        let alone = |title, unit| style(title, title, "", unit);
        match metric {
            TrendMetric::Throughput(count) => {
                style(&format!("Throughput of {count}"), "Throughput", count, PerSecond)
            }
            TrendMetric::Latency(phase) => {
                style(&format!("p95 latency of {phase}"), "p95 latency", phase, Seconds)
            }
            TrendMetric::NpuJobRate => style("NPU job rate", "NPU jobs", "", PerSecond),
            TrendMetric::NpuJobBusyTime => style("NPU time per job", "NPU jobs", "busy", Seconds),
            TrendMetric::NpuJobQueuedTime => {
                style("NPU queueing per job", "NPU jobs", "queued", Seconds)
            }
            TrendMetric::Duration => alone("Duration", Seconds),
            TrendMetric::CpuTime => alone("CPU time", Seconds),
            TrendMetric::PeakRss => alone("Peak RSS", Bytes),
            TrendMetric::NpuLoad => alone("NPU load", Percent),
            TrendMetric::PeakTemperature => alone("Peak temperature", Celsius),
        }
    }

    pub fn show(&self, value: f64) -> String {
        format_value(value, self.unit)
    }

    pub fn in_table(&self, value: f64) -> String {
        match self.name {
            "" => self.show(value),
            name => format!("{} {}", fit(name, MAX_NAME_COLUMNS), self.show(value)),
        }
    }
}
