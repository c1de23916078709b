//! How fast a level grows, once it has warmed up.

use crate::load::{Micros, Span, Track, seconds};

/// The share of the time that is left to loading and warming up.
const WARM_UP: f64 = 0.25;
const STEPS: usize = 48;

/// Units a second: the median of the slopes between pairs of steps (Theil and Sen's estimate),
/// which a spike or the fall at exit does not move.
pub fn per_s(track: &Track) -> Option<f64> {
    let step = |step: Span| Some((seconds(step.from), track.during(step)?.mean()));
    median_slope(warm(track)?.split(STEPS).into_iter().filter_map(step).collect())
}

/// The same for a level that is true only at the rising `times`, and merely held between them.
pub fn per_s_between(track: &Track, times: &[Micros]) -> Option<f64> {
    let warm_from = warm(track)?.from;
    let times = &times[times.partition_point(|&time| time <= warm_from).saturating_sub(1)..];
    let point = |&time: &Micros| Some((seconds(time), track.at(time)?));
    median_slope(times.iter().step_by(times.len() / STEPS + 1).filter_map(point).collect())
}

fn warm(track: &Track) -> Option<Span> {
    let whole = track.span()?;
    let warm_up = (whole.length() as f64 * WARM_UP) as i64;
    Some(Span::new(whole.from + warm_up, whole.to))
}

fn median_slope(points: Vec<(f64, f64)>) -> Option<f64> {
    let mut slopes = Vec::new();
    for (index, (t0, level0)) in points.iter().enumerate() {
        let later = points[index + 1..].iter().filter(|(t1, _)| t1 > t0);
        slopes.extend(later.map(|(t1, level1)| (level1 - level0) / (t1 - t0)));
    }
    let middle = slopes.len().checked_sub(1)? / 2;
    Some(*slopes.select_nth_unstable_by(middle, f64::total_cmp).1)
}
