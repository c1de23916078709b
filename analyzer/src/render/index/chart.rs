//! Lays out one trend chart, in the units of the template's view box.

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::metric::MetricStyle;
use crate::analysis::across_runs::slowdowns::Slowdown;
use crate::analysis::across_runs::trends::{TrendPoint, Trends};
use crate::analysis::compare::unit::MetricUnit;
use crate::format::text::{fit, printable};
use crate::format::units::counted;
use crate::render::chart::round_step;

// The view box is about as wide as a phone, so that its text keeps its size there.
const WIDTH: f64 = 340.0;
const RIGHT: f64 = WIDTH - 8.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 140.0;
/// The width of a digit in a wide font, and the space around a label.
const CHARACTER_WIDTH: f64 = 7.2;
const LABEL_GAP: f64 = 10.0;
const MAX_LABEL_COLUMNS: usize = 12;

#[derive(Serialize)]
pub struct TrendChart {
    id: String,
    title: String,
    /// Describes the largest slowdown.
    slowdown: Option<String>,
    /// The x at which the plot area starts.
    left: f64,
    /// The y and the label of each horizontal grid line.
    grid_lines: Vec<(f64, String)>,
    /// The x of each tick below the chart, and the x and the text of its label.
    labels: Vec<(f64, f64, String)>,
    lines: Vec<TrendLine>,
}

#[derive(Default, Serialize)]
struct TrendLine {
    /// The SVG paths through the points, and of the ranges.
    path: String,
    ranges: String,
    dots: Vec<Dot>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    description: String,
    /// The id of the run that it links to.
    run: String,
    is_slowdown: bool,
    is_largest_slowdown: bool,
}

pub fn id(trend: usize, metric: usize) -> String {
    format!("chart-{trend}-{metric}")
}

pub fn describe_change(Slowdown { before, after, .. }: &Slowdown) -> String {
    let percent = 100.0 * (after.value / before.value - 1.0);
    format!("{:.0}% {}", percent.abs(), if percent < 0.0 { "lower" } else { "higher" })
}

impl TrendChart {
    /// `slowdowns` are this chart's, with the largest first. Returns `None` if it has no points.
    pub fn new<'a>(
        trends: &Trends,
        trend_index: usize,
        metric: usize,
        slowdowns: &[&Slowdown],
        run_id: impl Fn(usize) -> &'a String,
    ) -> Option<Self> {
        let (trend, style) = (&trends.trends[trend_index], MetricStyle::of(trends.metrics[metric]));
        let points = &trend.points[metric];
        // The axis includes zero, so that noise does not look like a trend.
        let highest = points.iter().map(|point| point.max).reduce(f64::max)?.max(0.0);
        let lowest = points.iter().map(|point| point.min).fold(0.0, f64::min);
        let step = grid_step((highest - lowest) / 4.0, style.unit);
        let (low, high) = ((lowest / step).floor(), (highest / step).ceil().max(1.0));
        let y = |value: f64| {
            round_to_tenths(BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low))
        };
        let levels = (low as i64..=high as i64).map(|level| level as f64 * step);
        let grid_lines = Vec::from_iter(levels.map(|value| (y(value), style.show(value))));

        let left = round_to_tenths(widest(grid_lines.iter().map(|(_, label)| label)) + LABEL_GAP);
        let step_width = (RIGHT - left) / trend.steps.len() as f64;
        let x = |step: usize| round_to_tenths(left + step_width * (step as f64 + 0.5));

        let mut lines = Vec::from_iter(trend.lines.iter().map(|_| TrendLine::default()));
        for point @ &TrendPoint { step, value, min, max, run_count, .. } in points {
            let (line, x) = (&mut lines[point.line], x(step));
            line.path +=
                &format!("{}{x} {}", if line.path.is_empty() { 'M' } else { 'L' }, y(value));
            let mut description = match trend.lines.as_slice() {
                [_] => format!("{}: {}", trend.steps[step], style.show(value)),
                names => {
                    format!("{}, {}: {}", trend.steps[step], names[point.line], style.show(value))
                }
            };
            if run_count > 1 {
                line.ranges += &format!("M{x} {}V{}", y(min), y(max));
                let runs = counted(run_count, "run", "runs");
                description += &format!(" ({runs}, {} to {})", style.show(min), style.show(max));
            }
            let slowdown = slowdowns.iter().find(|slowdown| slowdown.after == *point);
            description.extend(slowdown.map(|slowdown| format!(", {}", describe_change(slowdown))));
            line.dots.push(Dot {
                x,
                y: y(value),
                description: printable(&description),
                run: run_id(point.nearest_run).clone(),
                is_slowdown: slowdown.is_some(),
                is_largest_slowdown: slowdowns.first().is_some_and(|it| it.after == *point),
            });
        }

        let names = Vec::from_iter(trend.steps.iter().map(|name| fit(name, MAX_LABEL_COLUMNS)));
        let width = widest(names.iter());
        // The last label may have to move left to fit, so the others leave room for that.
        let overhang = (x(names.len() - 1) + width / 2.0 - WIDTH).max(0.0);
        let stride = ((width + overhang + LABEL_GAP) / step_width).ceil().max(1.0) as usize;
        let label = |step: usize| {
            let center = round_to_tenths(x(step).min(WIDTH - width / 2.0).max(width / 2.0));
            (x(step), center, names[step].clone())
        };
        let caption =
            |it: &&Slowdown| format!("{} at {}", describe_change(it), names[it.after.step]);
        Some(TrendChart {
            id: id(trend_index, metric),
            title: style.title,
            slowdown: slowdowns.first().map(caption),
            left,
            grid_lines,
            labels: (0..names.len()).rev().step_by(stride).map(label).collect(),
            lines,
        })
    }
}

fn widest<'a>(labels: impl Iterator<Item = &'a String>) -> f64 {
    labels.map(|label| label.width()).max().unwrap_or(0) as f64 * CHARACTER_WIDTH
}

/// Rounds a grid interval up to a number that is round in this unit.
fn grid_step(min_step: f64, unit: MetricUnit) -> f64 {
    if min_step <= 0.0 {
        return 1.0;
    }
    if unit == MetricUnit::Bytes {
        return min_step.log2().ceil().exp2().max(1.0);
    }
    round_step(min_step)
}

fn round_to_tenths(position: f64) -> f64 {
    (position * 10.0).round() / 10.0
}
