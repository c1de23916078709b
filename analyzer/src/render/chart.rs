//! What all charts agree on: the unit and the ticks of an axis, and the colour of a line.

use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind};
use crate::format::units::symbol;
use crate::load::Unit;

/// Distinct on white and on near-black, and for most who are colour-blind.
pub const PALETTE: [&str; 8] =
    ["#2b7bd6", "#e8710a", "#16a07a", "#c8549c", "#8a63d2", "#c9a000", "#3bb3d9", "#7d8590"];

/// The unit that a panel's values read best in.
pub struct Axis {
    /// The panel's title, and the unit.
    pub title: String,
    /// How many of the panel's own unit make one of it.
    pub size: f64,
}

impl Axis {
    /// `peak` is the highest value that it has to show.
    pub fn new(panel: &ChartPanel, peak: f64) -> Self {
        let (unit, size) = match &panel.unit {
            Unit::Bytes if peak >= 4096.0 * 1_048_576.0 => ("GiB", 1024.0 * 1_048_576.0),
            Unit::Bytes if peak >= 1_048_576.0 => ("MiB", 1_048_576.0),
            Unit::Bytes => ("KiB", 1024.0),
            Unit::Hertz => ("MHz", 1e6),
            unit => (symbol(unit), 1.0),
        };
        let mut title = match (panel.per_second, unit) {
            (true, "") => format!("{}, per s", panel.title),
            (true, unit) => format!("{}, {unit}/s", panel.title),
            (false, "") => panel.title.to_owned(),
            (false, unit) => format!("{}, {unit}", panel.title),
        };
        if panel.topic == PanelKind::Npu {
            title += " (reported 0.5 to 1.5 s late)";
        }
        Axis { title, size }
    }
}

pub fn peak<'a>(lines: impl IntoIterator<Item = &'a ChartLine>) -> f64 {
    lines.into_iter().filter_map(ChartLine::stats).map(|stats| stats.max).fold(0.0, f64::max)
}

/// For each line, its place in the palette. A limit has the colour of what it limits.
pub fn colours<'a>(lines: impl IntoIterator<Item = &'a ChartLine>) -> Vec<&'static str> {
    let mut keys = indexmap::IndexSet::new();
    lines.into_iter().map(|line| PALETTE[keys.insert_full(&line.key).0 % PALETTE.len()]).collect()
}

/// Four figures, which is finer than any screen and keeps the data small.
pub fn rounded(value: f64) -> f64 {
    let decimals = (3 - value.abs().max(1e-6).log10().floor() as i32).max(0);
    let scale = 10f64.powi(decimals);
    (value * scale).round() / scale + 0.0
}

/// A short label for a tick on an axis that reaches `largest`, with an SI prefix: `1.5M`, `200µ`.
pub fn prefixed(value: f64, largest: f64) -> String {
    const PREFIXES: [&str; 13] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E", "Z", "Y"];
    let thousands = ((largest.log10() / 3.0).floor() as i32).clamp(-4, 8);
    match rounded(value / 1000f64.powi(thousands)) {
        0.0 => "0".to_owned(),
        scaled => format!("{scaled}{}", PREFIXES[(thousands + 4) as usize]),
    }
}

/// The least of 1, 2, 5, 10, 20… or their tenths that is no smaller.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|&it| it >= least).unwrap_or(10.0 * power)
}
