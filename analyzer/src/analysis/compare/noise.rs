//! Telling a change from noise: Welch's comparison of means, without the disturbed runs.
//!
//! One disturbed run would swamp a mean and its variance. Medians and trimmed means ignore it,
//! but waste so much of five good runs that they often give no verdict at all.

use serde::Serialize;

/// At most one run in this many is set aside.
const ONE_IN: usize = 5;
/// A run is disturbed if it lies this many times the range of the others away from them.
const FAR: f64 = 2.0;

/// A figure over the runs of one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub runs: usize,
    pub set_aside: usize,
    /// The mean of the runs that were not set aside.
    pub mean: f64,
    /// These two are of all runs.
    pub min: f64,
    pub max: f64,
    /// The squared standard error of the mean. One run has none.
    #[serde(skip)]
    variance: Option<f64>,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Spread> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (runs, min, max) = (values.len(), *values.first()?, *values.last()?);
        let clusters = values.windows(runs - runs / ONE_IN).map(|it| (it[0], it[it.len() - 1]));
        let (low, high) = clusters.min_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)))?;
        let reach = FAR * (high - low);
        values.retain(|value| (low - reach..=high + reach).contains(value));

        let kept = values.len() as f64;
        // Measuring from one of them keeps equal values exactly equal, and their variance zero.
        let mean = low + values.iter().map(|value| value - low).sum::<f64>() / kept;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (runs > 1).then(|| squares / (kept * (kept - 1.0)));
        Some(Spread { runs, set_aside: runs - values.len(), mean, min, max, variance })
    }

    fn kept(&self) -> f64 {
        (self.runs - self.set_aside) as f64
    }
}

/// How far a figure moved from one side to the other, in its own unit.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shift {
    pub change: f64,
    /// Unknown where the baseline is zero.
    pub change_pct: Option<f64>,
    /// Chance alone adds more than this to `change` one time in twenty, and takes as much away
    /// as often. Unknown with one run a side.
    pub noise: Option<f64>,
    pub noise_pct: Option<f64>,
}

impl Shift {
    pub fn new(base: &Spread, new: &Spread) -> Shift {
        let (change, noise) = (new.mean - base.mean, noise(base, new));
        let share = |amount: f64| (base.mean != 0.0).then(|| 100.0 * amount / base.mean.abs());
        Shift { change, change_pct: share(change), noise, noise_pct: noise.and_then(share) }
    }
}

fn noise(a: &Spread, b: &Spread) -> Option<f64> {
    let (variance, freedom) = match (a.variance, b.variance) {
        (None, None) => return None,
        (Some(of_a), Some(of_b)) => {
            let shares = of_a.powi(2) / (a.kept() - 1.0) + of_b.powi(2) / (b.kept() - 1.0);
            (of_a + of_b, (of_a + of_b).powi(2) / shares)
        }
        // A lone run is taken to vary as much as one run of the other side.
        (Some(variance), None) | (None, Some(variance)) => {
            let kept = a.kept().max(b.kept());
            (variance * (kept + 1.0), kept - 1.0)
        }
    };
    Some(if variance > 0.0 { student_95(freedom) * variance.sqrt() } else { 0.0 })
}

/// The 95th percentile of Student's t. Between whole degrees of freedom it errs high.
fn student_95(freedom: f64) -> f64 {
    const FROM_ONE: [f64; 6] = [6.314, 2.920, 2.353, 2.132, 2.015, 1.943];
    let freedom = freedom.max(1.0);
    match FROM_ONE.get(freedom as usize - 1..) {
        Some([at, next, ..]) => at + (next - at) * freedom.fract(),
        // The first terms of Fisher's expansion about the normal distribution.
        _ => 1.6449 + (1.5238 + (1.4202 + 0.9830 / freedom) / freedom) / freedom,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shift(base: &[f64], new: &[f64]) -> Shift {
        let spread = |values: &[f64]| Spread::of(values.iter().copied()).unwrap();
        Shift::new(&spread(base), &spread(new))
    }

    #[test]
    fn percentiles_agree_with_printed_tables() {
        for (freedom, t) in [(1.0, 6.314), (4.0, 2.132), (6.0, 1.943), (10.0, 1.812), (60.0, 1.671)]
        {
            assert!((student_95(freedom) - t).abs() < 0.001, "{freedom}");
        }
    }

    #[test]
    fn one_disturbed_run_in_five_moves_nothing() {
        // Four runs of each side are left, each 1 from their mean: a variance of 4 / (4 * 3).
        let shift = shift(&[99.0, 99.0, 101.0, 101.0, 500.0], &[3.0, 119.0, 119.0, 121.0, 121.0]);
        assert_eq!(shift.change_pct, Some(20.0));
        assert!((shift.noise.unwrap() - 1.943 * (2.0_f64 / 3.0).sqrt()).abs() < 1e-3);
    }

    #[test]
    fn only_a_rare_and_distant_run_is_set_aside() {
        let set_aside = |values: &[f64]| Spread::of(values.iter().copied()).unwrap().set_aside;
        assert_eq!(set_aside(&[10.0, 10.0, 11.0, 11.0, 13.1]), 1);
        assert_eq!(set_aside(&[10.0, 10.0, 11.0, 11.0, 13.0]), 0);
        assert_eq!(set_aside(&[10.0, 10.0, 11.0, 50.0]), 0);
        assert_eq!(set_aside(&[10.0, 10.0, 11.0, 50.0, 50.0]), 0);
    }

    #[test]
    fn a_lone_run_borrows_the_other_sides_scatter() {
        assert_eq!(shift(&[1.0], &[2.0]).noise, None);
        // The textbook prediction interval: t * s * sqrt(1 + 1/n).
        let noise = shift(&[9.0, 10.0, 11.0], &[12.0]).noise.unwrap();
        assert!((noise - 2.920 * (4.0_f64 / 3.0).sqrt()).abs() < 1e-6);
    }

    #[test]
    fn equal_runs_have_no_noise_and_zero_has_no_percentage() {
        let shift = shift(&[0.0; 3], &[0.1; 7]);
        assert_eq!((shift.change, shift.noise, shift.change_pct), (0.1, Some(0.0), None));
    }
}
