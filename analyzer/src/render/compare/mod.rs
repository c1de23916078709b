//! Renders the results of `diff` and `check` as pages and as JUnit XML.

pub mod check;
pub mod diff;
pub mod junit;

use super::page::{Block, SIMULATED};
use crate::analysis::compare::noise::MeanDelta;
use crate::analysis::compare::runs::RunSetInfo;
use crate::analysis::compare::unit::MetricUnit;
use crate::format::units;

pub(super) fn format_value(value: f64, unit: MetricUnit) -> String {
    let with = |symbol: &str| match value.abs() {
        size if size > 0.0 && size < 0.9995 => {
            format!("{} m{symbol}", units::three_digits(value * 1e3))
        }
        _ => format!("{} {symbol}", units::three_digits(value)),
    };
    match unit {
        MetricUnit::Seconds => units::seconds(value),
        MetricUnit::Bytes => units::bytes(value),
        MetricUnit::BytesPerSecond => units::bytes(value) + "/s",
        MetricUnit::PerSecond => nonzero_number(value) + "/s",
        MetricUnit::Hertz if value < 0.0 => format!("-{}", units::hertz(-value)),
        MetricUnit::Hertz => units::hertz(value),
        MetricUnit::Celsius => units::celsius(value),
        MetricUnit::Percent if value != 0.0 && value.abs() < 0.05 => {
            one_significant_digit(value) + "%"
        }
        MetricUnit::Percent => units::percent(value),
        MetricUnit::Joules => with("J"),
        MetricUnit::Watts => with("W"),
        MetricUnit::Volts => with("V"),
        MetricUnit::Amperes => with("A"),
        MetricUnit::Unitless if value.fract() == 0.0 => value.to_string(),
        MetricUnit::Fraction | MetricUnit::Unitless => nonzero_number(value),
    }
}

/// Never rounds to zero, because a baseline of zero would contradict the percentage beside it.
fn nonzero_number(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.005 {
        one_significant_digit(value)
    } else {
        units::three_digits(value)
    }
}

/// Rounds a small number to its first significant digit, with at most six decimals.
fn one_significant_digit(value: f64) -> String {
    let decimals = (-value.abs().log10().floor()).min(6.0) as usize;
    format!("{value:.decimals$}")
}

/// The difference between two percentages is in points, so that it is not read as relative.
fn format_difference(value: f64, unit: MetricUnit) -> String {
    match unit {
        MetricUnit::Percent => format_value(value, unit).replace('%', " points"),
        _ => format_value(value, unit),
    }
}

/// Formats a change and its noise, as percentages if `as_percent` and the baseline is not zero.
fn change_and_noise(
    delta: &MeanDelta,
    unit: MetricUnit,
    as_percent: bool,
) -> (String, Option<String>) {
    match delta.change_pct.filter(|_| as_percent) {
        Some(percent) => {
            (format!("{percent:+.1}%"), delta.noise_pct.map(|noise| format!("±{noise:.1}%")))
        }
        None => {
            let sign = if delta.change < 0.0 { "" } else { "+" };
            let noise = delta.noise.map(|noise| format!("±{}", format_difference(noise, unit)));
            (format!("{sign}{}", format_difference(delta.change, unit)), noise)
        }
    }
}

fn run_set_label(info: &RunSetInfo) -> String {
    match info.captures.len() {
        1 => info.name.clone(),
        runs => format!("{} ({runs} runs)", info.name),
    }
}

fn warning_lines(is_simulated: bool, warnings: &[String]) -> Vec<String> {
    is_simulated.then(|| SIMULATED.to_owned()).into_iter().chain(warnings.to_vec()).collect()
}

fn warning_blocks(warning_lines: Vec<String>) -> Vec<Block> {
    const MAX_SHOWN_WARNINGS: usize = 12;
    let more = (warning_lines.len() > MAX_SHOWN_WARNINGS).then(|| {
        format!("The JSON has {} more warnings.", warning_lines.len() - MAX_SHOWN_WARNINGS)
    });
    warning_lines.into_iter().take(MAX_SHOWN_WARNINGS).chain(more).map(Block::Warning).collect()
}
