//! Estimates how fast a gauge grows after the program has warmed up.

use crate::load::{Micros, Span, Track, seconds};

/// The share of the time, from the start, that is ignored as warm-up.
const WARM_UP: f64 = 0.25;
const STEPS: usize = 48;

/// The growth in units per second. This is the Theil-Sen estimate, the median of the slopes between
/// pairs of steps, so a spike or the drop at exit does not affect it.
pub fn per_s(track: &Track) -> Option<f64> {
    let step = |step: Span| Some((seconds(step.from), track.during(step)?.mean()));
    median_slope(after_warm_up(track)?.split(STEPS).into_iter().filter_map(step).collect())
}

/// Like [`per_s`], for a gauge that was read only at the sorted `times` and is stale between them.
pub fn per_s_between(track: &Track, times: &[Micros]) -> Option<f64> {
    let warm_from = after_warm_up(track)?.from;
    let times = &times[times.partition_point(|&time| time <= warm_from).saturating_sub(1)..];
    per_s_at(track, times)
}

/// The growth of a gauge between its values at the sorted `times`, with no allowance for warm-up.
pub fn per_s_at(track: &Track, times: &[Micros]) -> Option<f64> {
    let point = |&time: &Micros| Some((seconds(time), track.at(time)?));
    median_slope(times.iter().step_by(times.len() / STEPS + 1).filter_map(point).collect())
}

fn after_warm_up(track: &Track) -> Option<Span> {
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
