//! Distinguishes a change in a metric from run-to-run noise.
//!
//! The change is the difference between the means of the two sides. The noise is the one-sided
//! 95% margin of that difference, by Welch's t-test. One disturbed run would dominate both a mean
//! and its variance, so outliers are removed first: a run is an outlier if its distance from the
//! closest four fifths of the runs is more than twice their range. (A median or a trimmed mean
//! would also resist outliers, but wastes so much of five good runs that it often gives no
//! verdict.) For example, take baseline runs of 99, 99, 101, 101 and 500 s, and new runs of 119,
//! 119, 121 and 121 s. The closest four baseline runs span 2 s, so anything outside 95 to 105 s is
//! an outlier, and the mean is 100 s. The new mean is 120 s. Each mean has a squared standard
//! error of 1/3, and Student's t for 6 degrees of freedom is 1.943, so the noise is
//! 1.943 × √(2/3) = 1.6 s. The result is +20.0% ±1.6%.

use serde::Serialize;

use super::unit::MetricUnit;

/// At most one run in this many is treated as an outlier.
const MIN_RUNS_PER_OUTLIER: usize = 5;
/// The distance from the other runs at which a run is an outlier, as a multiple of their range.
const OUTLIER_DISTANCE: f64 = 2.0;

/// One metric on both sides, as `diff` and `check` report it.
#[derive(Serialize)]
pub struct MetricComparison {
    /// Each side is `None` if none of its runs has the metric.
    pub base: Option<RunStatistics>,
    pub new: Option<RunStatistics>,
    /// The delta is known only if both sides are.
    #[serde(flatten)]
    pub delta: Option<MeanDelta>,
    #[serde(skip)]
    pub unit: MetricUnit,
}

impl MetricComparison {
    /// Takes the metric's value in each run that has one.
    pub fn new(base: Vec<f64>, new: Vec<f64>, unit: MetricUnit) -> Self {
        let (base, new) = (RunStatistics::of(base), RunStatistics::of(new));
        let delta = base.zip(new).map(|(base, new)| MeanDelta::new(&base, &new));
        MetricComparison { base, new, delta, unit }
    }
}

/// The statistics of one metric over the runs of one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RunStatistics {
    pub runs: usize,
    #[serde(rename = "set_aside")]
    pub outliers: usize,
    /// The mean excludes outliers.
    pub mean: f64,
    /// The minimum and maximum include outliers.
    pub min: f64,
    pub max: f64,
    /// The squared standard error of the mean. It is unknown for a single run.
    #[serde(skip)]
    variance: Option<f64>,
}

impl RunStatistics {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<RunStatistics> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (runs, min, max) = (values.len(), *values.first()?, *values.last()?);
        let clusters = values
            .windows(runs - runs / MIN_RUNS_PER_OUTLIER)
            .map(|cluster| (cluster[0], cluster[cluster.len() - 1]));
        let (low, high) = clusters.min_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)))?;
        let max_distance = OUTLIER_DISTANCE * (high - low);
        values.retain(|value| (low - max_distance..=high + max_distance).contains(value));

        let kept = values.len() as f64;
        // Summing offsets from one value keeps equal values exactly equal, and their variance zero.
        let mean = low + values.iter().map(|value| value - low).sum::<f64>() / kept;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (runs > 1).then(|| squares / (kept * (kept - 1.0)));
        Some(RunStatistics { runs, outliers: runs - values.len(), mean, min, max, variance })
    }

    fn kept(&self) -> f64 {
        (self.runs - self.outliers) as f64
    }
}

/// The difference between the means of the two sides, in the metric's unit.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanDelta {
    pub change: f64,
    /// The percentage is unknown if the baseline is zero.
    pub change_pct: Option<f64>,
    /// Chance alone adds more than this to `change` one time in twenty, and subtracts as much
    /// equally often. The noise is unknown with one run on each side.
    pub noise: Option<f64>,
    pub noise_pct: Option<f64>,
}

impl MeanDelta {
    pub fn new(base: &RunStatistics, new: &RunStatistics) -> MeanDelta {
        let (change, noise) = (new.mean - base.mean, noise(base, new));
        let share = |amount: f64| (base.mean != 0.0).then(|| 100.0 * amount / base.mean.abs());
        MeanDelta { change, change_pct: share(change), noise, noise_pct: noise.and_then(share) }
    }
}

fn noise(a: &RunStatistics, b: &RunStatistics) -> Option<f64> {
    let (variance, degrees) = match (a.variance, b.variance) {
        (None, None) => return None,
        (Some(of_a), Some(of_b)) => {
            let shares = of_a.powi(2) / (a.kept() - 1.0) + of_b.powi(2) / (b.kept() - 1.0);
            (of_a + of_b, (of_a + of_b).powi(2) / shares)
        }
        // A single run is assumed to vary as much as one run of the other side.
        (Some(variance), None) | (None, Some(variance)) => {
            let kept = a.kept().max(b.kept());
            (variance * (kept + 1.0), kept - 1.0)
        }
    };
    Some(if variance > 0.0 { student_t_95(degrees) * variance.sqrt() } else { 0.0 })
}

/// Returns the 95th percentile of Student's t-distribution. Between whole degrees of freedom, the
/// result is slightly too high.
fn student_t_95(degrees: f64) -> f64 {
    const TABLE: [f64; 6] = [6.314, 2.920, 2.353, 2.132, 2.015, 1.943];
    let degrees = degrees.max(1.0);
    match TABLE.get(degrees as usize - 1..) {
        Some([at, next, ..]) => at + (next - at) * degrees.fract(),
        // These are the first terms of Fisher's expansion about the normal distribution.
        _ => 1.6449 + (1.5238 + (1.4202 + 0.9830 / degrees) / degrees) / degrees,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(base: &[f64], new: &[f64]) -> MeanDelta {
        let statistics = |values: &[f64]| RunStatistics::of(values.iter().copied()).unwrap();
        MeanDelta::new(&statistics(base), &statistics(new))
    }

    #[test]
    fn percentiles_agree_with_printed_tables() {
        for (degrees, t) in [(1.0, 6.314), (4.0, 2.132), (6.0, 1.943), (10.0, 1.812), (60.0, 1.671)]
        {
            assert!((student_t_95(degrees) - t).abs() < 0.001, "{degrees}");
        }
    }

    #[test]
    fn one_outlier_in_five_runs_is_ignored() {
        // Four runs of each side are left, each 1 from their mean: a variance of 4 / (4 * 3).
        let delta = delta(&[99.0, 99.0, 101.0, 101.0, 500.0], &[3.0, 119.0, 119.0, 121.0, 121.0]);
        assert_eq!(delta.change_pct, Some(20.0));
        assert!((delta.noise.unwrap() - 1.943 * (2.0_f64 / 3.0).sqrt()).abs() < 1e-3);
    }

    #[test]
    fn only_a_rare_and_distant_run_is_an_outlier() {
        let outliers = |values: &[f64]| RunStatistics::of(values.iter().copied()).unwrap().outliers;
        assert_eq!(outliers(&[10.0, 10.0, 11.0, 11.0, 13.1]), 1);
        assert_eq!(outliers(&[10.0, 10.0, 11.0, 11.0, 13.0]), 0);
        assert_eq!(outliers(&[10.0, 10.0, 11.0, 50.0]), 0);
        assert_eq!(outliers(&[10.0, 10.0, 11.0, 50.0, 50.0]), 0);
    }

    #[test]
    fn a_single_run_is_assumed_to_vary_like_the_other_side() {
        assert_eq!(delta(&[1.0], &[2.0]).noise, None);
        // This is the textbook prediction interval: t * s * sqrt(1 + 1/n).
        let noise = delta(&[9.0, 10.0, 11.0], &[12.0]).noise.unwrap();
        assert!((noise - 2.920 * (4.0_f64 / 3.0).sqrt()).abs() < 1e-6);
    }

    #[test]
    fn equal_runs_have_no_noise_and_zero_has_no_percentage() {
        let delta = delta(&[0.0; 3], &[0.1; 7]);
        assert_eq!((delta.change, delta.noise, delta.change_pct), (0.1, Some(0.0), None));
    }
}
