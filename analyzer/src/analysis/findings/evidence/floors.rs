//! Tells steady growth from a level that rises and falls, by the minimum, or floor, of each part of
//! the time.

/// Growth is steady if each floor exceeds the previous one by this share of the mean rise.
const MIN_RISE_SHARE: f64 = 0.5;

/// Returns the mean rise from one floor to the next, if the floors rise steadily.
pub fn steady_rise(floors: &[f64]) -> Option<f64> {
    let [first, .., last] = floors else { return None };
    let rise = (last - first) / (floors.len() - 1) as f64;
    let is_steady = floors.array_windows().all(|[a, b]| b - a >= MIN_RISE_SHARE * rise);
    (is_steady && rise > 0.0).then_some(rise)
}
