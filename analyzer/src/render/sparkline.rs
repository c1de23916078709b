//! Draws a chart in one line of text.

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A missing value must look different from zero, which is the lowest bar.
const MISSING: char = '·';

/// Draws a bar for each value. `low` and `high` are the values of the lowest and the highest bar.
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
