//! Renders the probe's report as text.

use tachograph_schema::catalogue::{metric, unit};

use super::report::ProbeReport;
use crate::messages::escape_controls;
use crate::sources::sensor::{SensorValue, SourceStatus};

/// Values wrap after this many characters.
const VALUES_WIDTH: usize = 64;

pub fn render(report: &ProbeReport) -> String {
    let mut rows = vec![heading("host")];
    rows.extend(
        report.host.iter().map(|(name, text)| row(name, text.as_deref().unwrap_or("unknown"))),
    );
    rows.push(row("root", if report.root { "yes" } else { "no" }));
    if report.simulated {
        rows.push(row("simulated", "yes: these values are not from this machine's kernel"));
    }
    for (section, statuses) in &report.sections {
        rows.push(heading(section));
        for status in statuses {
            for (number, line) in describe(status).iter().enumerate() {
                rows.push(row(if number == 0 { &status.source } else { "" }, line));
            }
        }
    }
    rows.push(heading("CPU time of a sample"));
    rows.push(row("system and board", &format!("{} µs", report.system_cost_us)));
    rows.extend(
        report.tasks_cost_us.map(|cost_us| row("one small process", &format!("{cost_us} µs"))),
    );

    let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
    let line = |(label, text): &(String, String)| {
        format!("{label:width$}  {text}").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect::<String>().trim_start().to_owned()
}

fn heading(title: &str) -> (String, String) {
    (format!("\n{title}"), String::new())
}

fn row(label: &str, text: &str) -> (String, String) {
    (format!("  {}", escape_controls(label)), escape_controls(text))
}

fn describe(status: &SourceStatus) -> Vec<String> {
    let mut lines = match &status.values[..] {
        [] if status.missing.is_none() => vec!["available".to_owned()],
        [only] if status.source.contains(&only.name) || only.name == "system" => {
            vec![quantity(only)]
        }
        values => wrap(values.iter().map(|value| format!("{} {}", label(value), quantity(value)))),
    };
    lines.extend(status.missing.iter().map(|reason| format!("MISSING: {reason}")));
    lines.extend(status.note.map(str::to_owned));
    lines
}

fn label(value: &SensorValue) -> String {
    let is_implied = |name| name == metric::LOAD.name() || name == metric::VALUE.name();
    match (value.name.as_str(), value.metric.name()) {
        ("system", metric) => metric.replace('_', " "),
        (name, metric) if is_implied(metric) => name.to_owned(),
        (name, metric) => format!("{name} {metric}"),
    }
}

fn wrap(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < VALUES_WIDTH => *line += &format!(", {item}"),
            _ => lines.push(item),
        }
    }
    lines
}

/// Formats a value with integer arithmetic, because formatting floats would make the binary larger.
fn quantity(value: &SensorValue) -> String {
    let (divisor, decimals, unit) = match value.metric.unit() {
        unit::US => (1_000_000, 2, " s"),
        unit::MS => (1000, 2, " s"),
        unit::BYTES => (1 << 20, 1, " MiB"),
        unit::KIB => (1 << 10, 1, " MiB"),
        unit::HZ => (1_000_000, 0, " MHz"),
        unit::KHZ => (1000, 0, " MHz"),
        unit::MILLICELSIUS => (1000, 1, " °C"),
        unit::PERCENT => (1, 0, "%"),
        unit::CENTIPERCENT => (100, 2, "%"),
        unit::MICROWATTS => (1_000_000, 2, " W"),
        unit::MILLIVOLTS => (1000, 2, " V"),
        unit::MICROVOLTS => (1000, 2, " mV"),
        unit::MILLIAMPS => (1000, 2, " A"),
        unit::HUNDREDTHS => (100, 2, ""),
        unit::COUNT => (1, 0, ""),
        other => return format!("{} {}", value.value, other.name()),
    };
    let (size, scale) = (value.value.unsigned_abs(), 10_u64.pow(decimals));
    let rounded = (size.saturating_mul(scale)).saturating_add(divisor / 2) / divisor;
    let sign = if value.value < 0 { "-" } else { "" };
    match decimals as usize {
        0 => format!("{sign}{rounded}{unit}"),
        width => format!("{sign}{}.{:0width$}{unit}", rounded / scale, rounded % scale),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_rounded_in_familiar_units() {
        let show = |(value, unit)| {
            quantity(&SensorValue {
                name: String::new(),
                metric: metric::VALUE.with_unit(unit),
                value,
            })
        };
        let stored = [
            (-460, unit::MILLICELSIUS),
            (786_531_991, unit::HZ),
            (105, unit::HUNDREDTHS),
            (9, unit::RPM),
        ];
        assert_eq!(stored.map(show), ["-0.5 °C", "787 MHz", "1.05", "9 rpm"]);
    }
}
