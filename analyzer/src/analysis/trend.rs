//! How fast a level grows, once it has warmed up.

use crate::load::{Span, Track, seconds};

/// The share of the time that is left to loading and warming up.
const WARM_UP: f64 = 0.25;
const STEPS: usize = 48;

/// Units a second: the median of the slopes between pairs of steps (Theil and Sen's estimate),
/// which a spike or the fall at exit does not move.
pub fn growth(track: &Track) -> Option<f64> {
    let (first, last) = (track.pieces().first()?.span, track.pieces().last()?.span);
    let warm_up = ((last.to - first.from) as f64 * WARM_UP) as i64;
    let step = |step: Span| Some((seconds(step.from), track.during(step)?.mean()));
    let steps = Span::new(first.from + warm_up, last.to).split(STEPS);
    let points: Vec<(f64, f64)> = steps.into_iter().filter_map(step).collect();
    let mut slopes = Vec::new();
    for (index, (t0, level0)) in points.iter().enumerate() {
        let later = points[index + 1..].iter().filter(|(t1, _)| t1 > t0);
        slopes.extend(later.map(|(t1, level1)| (level1 - level0) / (t1 - t0)));
    }
    let middle = slopes.len().checked_sub(1)? / 2;
    Some(*slopes.select_nth_unstable_by(middle, f64::total_cmp).1)
}
