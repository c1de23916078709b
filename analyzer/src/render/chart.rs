//! The axis units, ticks and line colours that all charts share.

use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind};
use crate::format::units::symbol;
use crate::load::Unit;

/// These colours are distinct on light and dark backgrounds, and for most colour-blind readers.
pub const PALETTE: [&str; 8] =
    ["#2b7bd6", "#e8710a", "#16a07a", "#c8549c", "#8a63d2", "#c9a000", "#3bb3d9", "#7d8590"];

/// A value axis, in the unit that suits a panel's values best.
pub struct Axis {
    /// The panel's title, followed by the unit.
    pub title: String,
    /// The number by which a value is divided to get the axis's unit.
    pub divisor: f64,
}

impl Axis {
    /// `peak` is the highest value that the axis must show.
    pub fn new(panel: &ChartPanel, peak: f64) -> Self {
        let (unit, divisor) = match &panel.unit {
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
        Axis { title, divisor }
    }
}

pub fn peak<'a>(lines: impl IntoIterator<Item = &'a ChartLine>) -> f64 {
    lines.into_iter().filter_map(ChartLine::stats).map(|stats| stats.max).fold(0.0, f64::max)
}

/// Returns the colour of each line. A limit has the same colour as the line that it limits.
pub fn colours<'a>(lines: impl IntoIterator<Item = &'a ChartLine>) -> Vec<&'static str> {
    let mut keys = indexmap::IndexSet::new();
    lines.into_iter().map(|line| PALETTE[keys.insert_full(&line.key).0 % PALETTE.len()]).collect()
}

/// Rounds to four significant digits, which is finer than any screen and keeps the data small.
pub fn rounded(value: f64) -> f64 {
    let decimals = (3 - value.abs().max(1e-6).log10().floor() as i32).max(0);
    let scale = 10f64.powi(decimals);
    (value * scale).round() / scale + 0.0
}

/// Formats a tick with an SI prefix, such as `1.5M` or `200µ`. The axis reaches `largest`.
pub fn with_si_prefix(value: f64, largest: f64) -> String {
    const PREFIXES: [&str; 13] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E", "Z", "Y"];
    let thousands = ((largest.log10() / 3.0).floor() as i32).clamp(-4, 8);
    match rounded(value / 1000f64.powi(thousands)) {
        0.0 => "0".to_owned(),
        scaled => format!("{scaled}{}", PREFIXES[(thousands + 4) as usize]),
    }
}

/// Rounds a tick interval up to 1, 2 or 5 times a power of ten.
pub fn round_step(min_step: f64) -> f64 {
    let power = 10f64.powf(min_step.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|it| it * power)
        .find(|&it| it >= min_step)
        .unwrap_or(10.0 * power)
}
