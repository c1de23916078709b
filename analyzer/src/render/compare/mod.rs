//! Comparisons and verdicts, as pages and as JUnit XML.

pub mod check;
pub mod diff;
pub mod junit;

use super::page::{Block, SIMULATED};
use crate::analysis::compare::measure::Measure;
use crate::analysis::compare::noise::Shift;
use crate::analysis::compare::runs::About;
use crate::format::units;

fn amount(value: f64, measure: Measure) -> String {
    let with = |unit: &str| match value.abs() {
        size if size > 0.0 && size < 0.9995 => format!("{} m{unit}", units::figures(value * 1e3)),
        _ => format!("{} {unit}", units::figures(value)),
    };
    match measure {
        Measure::Seconds => units::seconds(value),
        Measure::Bytes => units::bytes(value),
        Measure::BytesPerSecond => units::bytes(value) + "/s",
        Measure::PerSecond => nonzero_figures(value) + "/s",
        Measure::Hertz if value < 0.0 => format!("-{}", units::hertz(-value)),
        Measure::Hertz => units::hertz(value),
        Measure::Celsius => units::celsius(value),
        Measure::Percent if value != 0.0 && value.abs() < 0.05 => first_digit(value) + "%",
        Measure::Percent => units::percent(value),
        Measure::Joules => with("J"),
        Measure::Watts => with("W"),
        Measure::Volts => with("V"),
        Measure::Amperes => with("A"),
        Measure::Plain if value.fract() == 0.0 => value.to_string(),
        Measure::Fraction | Measure::Plain => nonzero_figures(value),
    }
}

/// A baseline that is rounded to zero would make nonsense of the percentage beside it.
fn nonzero_figures(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.005 { first_digit(value) } else { units::figures(value) }
}

/// A small number, rounded to its first significant digit or to six decimals.
fn first_digit(value: f64) -> String {
    let decimals = (-value.abs().log10().floor()).min(6.0) as usize;
    format!("{value:.decimals$}")
}

/// The difference between two percentages is in points, or it would pass for a relative change.
fn difference(value: f64, measure: Measure) -> String {
    match measure {
        Measure::Percent => amount(value, measure).replace('%', " points"),
        _ => amount(value, measure),
    }
}

/// The change and its noise: as percentages of the baseline if wanted, and if it is not zero.
fn change_and_noise(shift: &Shift, measure: Measure, as_percent: bool) -> (String, Option<String>) {
    match shift.change_pct.filter(|_| as_percent) {
        Some(percent) => {
            (format!("{percent:+.1}%"), shift.noise_pct.map(|it| format!("±{it:.1}%")))
        }
        None => {
            let sign = if shift.change < 0.0 { "" } else { "+" };
            let noise = shift.noise.map(|noise| format!("±{}", difference(noise, measure)));
            (format!("{sign}{}", difference(shift.change, measure)), noise)
        }
    }
}

fn side(about: &About) -> String {
    match about.captures.len() {
        1 => about.name.clone(),
        runs => format!("{} ({runs} runs)", about.name),
    }
}

fn cautions(is_simulated: bool, warnings: &[String]) -> Vec<String> {
    is_simulated.then(|| SIMULATED.to_owned()).into_iter().chain(warnings.to_vec()).collect()
}

fn caution_blocks(cautions: Vec<String>) -> Vec<Block> {
    const SHOWN: usize = 12;
    let more = (cautions.len() > SHOWN)
        .then(|| format!("The JSON has {} more warnings.", cautions.len() - SHOWN));
    cautions.into_iter().take(SHOWN).chain(more).map(Block::Caution).collect()
}
