//! Discards the departures that are ordinary for a recording.
//!
//! A job that runs every minute departs from the usual level each time, and so do the ups and downs
//! of a build. Neither is what a reader is looking for. A departure is judged by its peers, which
//! are the departures with at least half its excess, so a much larger one still stands out.

use super::departures::Departure;
use crate::load::Micros;

/// It takes this many departures of one program to show that they are periodic.
const MIN_REPEATS: usize = 4;
/// The share of the intervals between them that must be close to their median.
const MIN_REGULAR_SHARE: f64 = 0.75;
/// An interval is close if it is within this share of the median, plus one step.
const PERIOD_TOLERANCE: f64 = 0.1;
/// A departure is noise if it has this many other peers within `CROWD_STEPS` on either side.
const MIN_CROWD: usize = 5;
const CROWD_STEPS: Micros = 300;

/// The indexes of the departures that are neither periodic nor one of a crowd. The departures must
/// be in order, and `labels` has the label of each one's culprit.
pub fn unusual(departures: &[Departure], labels: &[Option<String>], step: Micros) -> Vec<usize> {
    let is_peer = |index: usize, of: usize| departures[index].excess >= departures[of].excess / 2.0;
    let start = |index: usize| departures[index].span.from;
    let is_periodic = |index: usize| {
        let repeats = (0..departures.len()).filter(|&it| is_peer(it, index));
        let starts = Vec::from_iter(repeats.filter(|&it| labels[it] == labels[index]).map(start));
        are_evenly_spaced(&starts, step)
    };
    let irregular = Vec::from_iter((0..departures.len()).filter(|&index| !is_periodic(index)));
    let is_crowded = |index: usize| {
        let is_near = |other: usize| (start(other) - start(index)).abs() / step <= CROWD_STEPS;
        let crowd =
            irregular.iter().filter(|&&it| it != index && is_near(it) && is_peer(it, index));
        crowd.count() >= MIN_CROWD
    };
    irregular.iter().copied().filter(|&index| !is_crowded(index)).collect()
}

fn are_evenly_spaced(starts: &[Micros], step: Micros) -> bool {
    if starts.len() < MIN_REPEATS {
        return false;
    }
    let mut intervals = Vec::from_iter(starts.array_windows().map(|[from, to]| to - from));
    let middle = intervals.len() / 2;
    let period = *intervals.select_nth_unstable(middle).1;
    let tolerance = (PERIOD_TOLERANCE * period as f64) as Micros + step;
    let regular = intervals.iter().filter(|&&interval| (interval - period).abs() <= tolerance);
    regular.count() as f64 >= MIN_REGULAR_SHARE * intervals.len() as f64
}
