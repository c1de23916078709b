//! Chooses how the lines of one chart look.
//!
//! With one run, each line has its own colour. With several, the colour is the run's and the dash
//! pattern tells its lines apart. Only a few patterns can be told apart, so each run starts with
//! only the lines that differ most between the runs, and the reader can show the others.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::analysis::timeline::ChartLine;
use crate::render::chart::{PALETTE, colours};

const MAX_SHOWN_PER_RUN: usize = 3;

#[derive(Serialize)]
pub struct LineStyle {
    colour: &'static str,
    /// The number of the dash pattern, of which 0 is solid.
    pattern: usize,
    is_shown: bool,
}

pub fn run_colour(run: usize) -> &'static str {
    PALETTE[run % PALETTE.len()]
}

/// `runs` has the run of each line.
pub fn line_styles(lines: &[ChartLine], runs: &[usize], run_count: usize) -> Vec<LineStyle> {
    if run_count == 1 {
        let style = |colour| LineStyle { colour, pattern: 0, is_shown: true };
        return colours(lines).into_iter().map(style).collect();
    }
    let spreads = spreads(lines);
    let of_runs = || lines.iter().map(|line| line.key.as_str()).zip(runs.iter().copied());
    let shown_keys = |run| {
        let mut keys: IndexSet<&str> = of_runs().filter(|it| it.1 == run).map(|it| it.0).collect();
        keys.sort_by(|a, b| spreads[b].total_cmp(&spreads[a]));
        keys.truncate(MAX_SHOWN_PER_RUN);
        keys
    };
    let shown = Vec::from_iter((0..run_count).map(shown_keys));
    let (first, rest): (Vec<_>, Vec<_>) =
        of_runs().partition(|&(key, run)| shown[run].contains(key));
    let patterns: IndexSet<&str> = first.into_iter().chain(rest).map(|(key, _)| key).collect();
    let style = |(key, run): (&str, usize)| LineStyle {
        colour: run_colour(run),
        // A run that has to reuse a colour starts at another pattern.
        pattern: patterns.get_index_of(key).unwrap_or(0) + run / PALETTE.len(),
        is_shown: shown[run].contains(key),
    };
    of_runs().map(style).collect()
}

/// For each key, how far apart the runs' means are.
fn spreads(lines: &[ChartLine]) -> IndexMap<&str, f64> {
    let mut ranges = IndexMap::<&str, (f64, f64)>::new();
    for line in lines {
        let (low, high) = ranges.entry(&line.key).or_insert((f64::INFINITY, f64::NEG_INFINITY));
        if let Some(mean) = line.stats().filter(|_| !line.is_limit).map(|stats| stats.mean()) {
            (*low, *high) = (low.min(mean), high.max(mean));
        }
    }
    ranges.into_iter().map(|(key, (low, high))| (key, high - low)).collect()
}
