//! A curve in one line of text.

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Missing is not zero, so it is not the lowest bar.
const MISSING: char = '·';

/// Bars from `low`, the lowest, to `high`.
pub fn draw(values: impl IntoIterator<Item = Option<f64>>, low: f64, high: f64) -> String {
    let bar = |value: f64| {
        let height = if high > low { (value - low) / (high - low) } else { 0.0 };
        BARS[(height.clamp(0.0, 1.0) * (BARS.len() - 1) as f64).round() as usize]
    };
    values.into_iter().map(|value| value.map_or(MISSING, bar)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_and_missing_look_different() {
        assert_eq!(draw([Some(0.0), None, Some(3.0), Some(9.0)], 0.0, 7.0), "▁·▄█");
    }
}
