//! Finds the steps of a trend at which throughput falls or latency rises sharply.

use super::trends::{TrendMetric, TrendPoint, Trends};

/// A point is a slowdown if it is this many times as slow as the one before it, and the ranges of
/// their runs do not overlap.
const MIN_FACTOR: f64 = 1.25;
/// From this factor on the ranges may overlap, so that one outlier cannot hide a large change.
const LARGE_FACTOR: f64 = 1.5;

pub struct Slowdown {
    /// The positions of the trend and of the metric in their [`Trends`].
    pub trend: usize,
    pub metric: usize,
    pub before: TrendPoint,
    pub after: TrendPoint,
    /// How many times as slow `after` is.
    factor: f64,
}

/// Lists the slowdowns of throughput and then the others, with the largest first.
pub fn find_slowdowns(trends: &Trends) -> Vec<Slowdown> {
    let mut found = Vec::new();
    for (trend, points) in trends.trends.iter().map(|trend| &trend.points).enumerate() {
        for (metric, points) in points.iter().enumerate() {
            for &[before, after] in points.array_windows() {
                let factor = slowdown_factor(trends.metrics[metric], before, after);
                found.extend(factor.map(|factor| Slowdown {
                    trend,
                    metric,
                    before,
                    after,
                    factor,
                }));
            }
        }
    }
    let is_other = |it: &Slowdown| !matches!(trends.metrics[it.metric], TrendMetric::Throughput(_));
    found.sort_by(|a, b| is_other(a).cmp(&is_other(b)).then(b.factor.total_cmp(&a.factor)));
    found
}

fn slowdown_factor(metric: TrendMetric, before: TrendPoint, after: TrendPoint) -> Option<f64> {
    let factor = match metric {
        _ if before.line != after.line || before.value <= 0.0 => return None,
        TrendMetric::Throughput(_) | TrendMetric::NpuJobRate => before.value / after.value,
        TrendMetric::Latency(_) | TrendMetric::NpuJobBusyTime => after.value / before.value,
        _ => return None,
    };
    let are_apart = before.max < after.min || after.max < before.min;
    // If each point is within the range of the other's runs, the difference may well be noise.
    let covers =
        |range: TrendPoint, point: TrendPoint| (range.min..=range.max).contains(&point.value);
    let is_noise = covers(before, after) && covers(after, before);
    let min_factor = if are_apart { MIN_FACTOR } else { LARGE_FACTOR };
    (factor >= min_factor && !is_noise).then_some(factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_change_for_the_worse_on_one_line_is_a_slowdown() {
        let point = |line, [min, value, max]: [f64; 3]| TrendPoint {
            line,
            step: 0,
            value,
            min,
            max,
            run_count: 3,
            nearest_run: 0,
        };
        let (rate, latency) = (TrendMetric::Throughput("frames"), TrendMetric::Latency("decode"));
        let (high, low) = (point(0, [29.0, 30.0, 31.0]), point(0, [14.0, 15.0, 16.0]));
        let (noisy_high, noisy_low) = (point(0, [9.0, 30.0, 31.0]), point(0, [9.0, 15.0, 31.0]));
        for (metric, before, after, factor) in [
            (rate, high, low, Some(2.0)),
            (latency, low, high, Some(2.0)),
            (rate, noisy_high, low, Some(2.0)),
            (rate, high, point(0, [24.0; 3]), Some(1.25)),
            (rate, noisy_high, point(0, [24.0; 3]), None),
            (rate, low, high, None),
            (rate, high, point(0, [25.0; 3]), None),
            (rate, high, point(1, [15.0; 3]), None),
            (rate, noisy_high, noisy_low, None),
            (TrendMetric::Duration, low, high, None),
        ] {
            assert_eq!(slowdown_factor(metric, before, after), factor, "{before:?} {after:?}");
        }
    }
}
