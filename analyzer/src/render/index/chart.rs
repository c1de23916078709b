//! Where the marks of a trend's chart go, in the units of the template's view box.

use serde::Serialize;

use crate::analysis::trends::{Trend, ValueRange};
use crate::format::text::{printable, shorten};
use crate::format::units::{self, counted};
use crate::load::Unit;
use crate::render::chart::round_step;

const LEFT: f64 = 68.0;
const RIGHT: f64 = 410.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 160.0;
const MAX_LABELS: usize = 4;

#[derive(Serialize)]
pub struct Chart {
    title: &'static str,
    /// The y of each grid line, and the x of each label below the chart, with their text.
    levels: Vec<(f64, String)>,
    labels: Vec<(f64, String)>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    /// SVG paths: one through the medians, and one of the ranges.
    medians: String,
    ranges: String,
    /// The x, the y and the tooltip of each median.
    dots: Vec<(f64, f64, String)>,
}

impl Chart {
    /// None if no run has this figure.
    pub fn new(trend: &Trend, (title, field, unit): &(&'static str, &str, Unit)) -> Option<Self> {
        let spreads = trend.spreads(field);
        let all = || spreads.iter().flatten().flatten();
        // The axis takes in zero, so that noise does not look like a trend.
        let highest = all().map(|spread| spread.max).reduce(f64::max)?.max(0.0);
        let lowest = all().map(|spread| spread.min).fold(0.0, f64::min);
        let step = level_step((highest - lowest) / 4.0, unit);
        let (low, high) = ((lowest / step).floor(), (highest / step).ceil().max(1.0));
        let y = |value: f64| tenths(BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low));
        let count = trend.steps.len();
        let x = |index: usize| tenths(LEFT + (RIGHT - LEFT) * (index as f64 + 0.5) / count as f64);
        let show = |value| units::quantity(value, unit);

        let line = |(spreads, name): (&Vec<Option<ValueRange>>, &String)| {
            let mut line = Line { medians: String::new(), ranges: String::new(), dots: Vec::new() };
            for (index, spread) in spreads.iter().enumerate() {
                let Some(ValueRange { runs, min, median, max }) = *spread else { continue };
                let x = x(index);
                let pen = if line.medians.is_empty() { 'M' } else { 'L' };
                line.medians += &format!("{pen}{x} {}", y(median));
                let mut tip = format!("{}, {name}: {}", trend.steps[index], show(median));
                if runs > 1 {
                    line.ranges += &format!("M{x} {}V{}", y(min), y(max));
                    let runs = counted(runs, "run", "runs");
                    tip += &format!(" ({runs}, {} to {})", show(min), show(max));
                }
                line.dots.push((x, y(median), printable(&tip)));
            }
            line
        };
        let label = |index: usize| (x(index), shorten(&printable(trend.steps[index]), 12));
        let levels = (low as i64..=high as i64).map(|level| level as f64 * step);
        Some(Chart {
            title,
            levels: levels.map(|value| (y(value), show(value))).collect(),
            labels: (0..count).rev().step_by(count.div_ceil(MAX_LABELS)).map(label).collect(),
            lines: spreads.iter().zip(&trend.lines).map(line).collect(),
        })
    }
}

/// The smallest step, of at least this size, that reads well in the unit.
fn level_step(least: f64, unit: &Unit) -> f64 {
    if least <= 0.0 {
        return 1.0;
    }
    if *unit == Unit::Bytes {
        return least.log2().ceil().exp2().max(1.0);
    }
    round_step(least)
}

fn tenths(position: f64) -> f64 {
    (position * 10.0).round() / 10.0
}
