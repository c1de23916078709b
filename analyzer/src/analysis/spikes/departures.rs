//! Finds the short runs of steps whose level is far above the steps around them.
//!
//! # The problem
//!
//! One threshold for a whole recording does not work. Memory drifts, a service gets busier at noon,
//! and one machine's noise is another's incident. A lasting change is not a spike either.
//!
//! # The approach
//!
//! Each step is compared with the two minutes before it and, separately, with the two minutes after
//! it. It is an outlier if it is far above both: beyond Tukey's outer fence, which is three
//! interquartile ranges above the upper quartile, and above the median by the resource's minimum
//! rise. Quartiles hardly move for a spike itself, but they do for noise. After a lasting change or
//! on a ramp, the later side is as high as the step, so the step is no outlier. Each outlier is then
//! extended over the neighbouring steps that are at least halfway to its threshold.
//!
//! # An example
//!
//! A tree uses 0.1 to 0.3 cores, with quartiles of 0.15 and 0.25. The fence is 0.25 + 3 × 0.1 = 0.55,
//! and the median plus the minimum rise is 0.2 + 0.5 = 0.7, so the threshold is 0.7. In the steps
//! 0.2, 0.5, 1.2, 1.2, 0.3, the two at 1.2 are outliers, and the one at 0.5 joins them because it is
//! above 0.45. The departure lasts for 3 s, and its excess is 0.3 + 1 + 1 = 2.3 s of CPU time.

use super::levels::{Levels, Resource};
use crate::load::{Span, seconds};

/// How many steps on each side a step is compared with.
const CONTEXT_STEPS: usize = 120;
/// A rise that lasts for longer is a phase of the workload.
const MAX_STEPS: usize = 60;
/// A departure continues across a dip of this many steps.
const MAX_DIP_STEPS: usize = 2;
/// It takes this many measured steps on each side to know that the level rose and fell again.
const MIN_SURROUNDING_STEPS: usize = 3;
const FENCE_RANGES: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Departure {
    pub span: Span,
    pub peak: f64,
    pub usual: f64,
    /// The integral of the level above `usual`, over time in seconds.
    pub excess: f64,
    /// Whether the level was also measured just before it and just after it.
    pub is_surrounded: bool,
}

/// What the steps on one side of a step say about it.
#[derive(Clone, Copy)]
struct Baseline {
    usual: f64,
    threshold: f64,
}

/// Lists the departures in order. They do not overlap.
pub fn find(levels: &Levels, resource: Resource) -> Vec<Departure> {
    let values = &levels.values;
    let before = trailing_baselines(values.iter().copied(), resource);
    let mut after = trailing_baselines(values.iter().rev().copied(), resource);
    after.reverse();

    let (mut departures, mut next) = (Vec::new(), 0);
    for (index, (before, after)) in before.into_iter().zip(after).enumerate() {
        let Some((before, after)) = before.zip(after).filter(|_| index >= next) else { continue };
        let (usual, threshold) =
            (before.usual.max(after.usual), before.threshold.max(after.threshold));
        if values[index] < Some(threshold) {
            continue;
        }
        let is_raised = |at: usize| values[at] >= Some(usual.midpoint(threshold));
        let first = farthest((next..index).rev(), is_raised).unwrap_or(index);
        let last = farthest(index + 1..values.len(), is_raised).unwrap_or(index);
        next = last + 1;
        if last - first >= MAX_STEPS {
            continue;
        }
        let inside = || values[first..=last].iter().flatten();
        let is_measured = |steps: &mut dyn Iterator<Item = &Option<f64>>| {
            steps.take(CONTEXT_STEPS).flatten().count() >= MIN_SURROUNDING_STEPS
        };
        departures.push(Departure {
            span: levels.span(first, last),
            peak: inside().copied().fold(usual, f64::max),
            usual,
            excess: inside().map(|level| (level - usual).max(0.0) * seconds(levels.step)).sum(),
            is_surrounded: is_measured(&mut values[..first].iter().rev())
                && is_measured(&mut values[next..].iter()),
        });
    }
    departures
}

/// The last of the raised steps that can be reached without crossing a long dip.
fn farthest(
    steps: impl Iterator<Item = usize>,
    is_raised: impl Fn(usize) -> bool,
) -> Option<usize> {
    let (mut farthest, mut dip) = (None, 0);
    for step in steps {
        if is_raised(step) {
            (farthest, dip) = (Some(step), 0);
        } else if dip == MAX_DIP_STEPS {
            break;
        } else {
            dip += 1;
        }
    }
    farthest
}

/// For each step, the baseline of the measured steps among those that come just before it.
fn trailing_baselines(
    values: impl Iterator<Item = Option<f64>> + Clone,
    resource: Resource,
) -> Vec<Option<Baseline>> {
    let leaving = std::iter::repeat_n(None, CONTEXT_STEPS).chain(values.clone());
    let mut sorted: Vec<f64> = Vec::with_capacity(CONTEXT_STEPS + 1);
    let position = |sorted: &[f64], value| sorted.partition_point(|&it| it < value);
    let advance = |(entering, leaving): (Option<f64>, Option<f64>)| {
        let baseline = baseline(&sorted, resource);
        if entering != leaving {
            if let Some(value) = leaving {
                sorted.remove(position(&sorted, value));
            }
            if let Some(value) = entering {
                sorted.insert(position(&sorted, value), value);
            }
        }
        baseline
    };
    values.zip(leaving).map(advance).collect()
}

fn baseline(sorted: &[f64], resource: Resource) -> Option<Baseline> {
    let last = sorted.len().checked_sub(1)?;
    let [lower, usual, upper] = [1, 2, 3].map(|quarters| sorted[last * quarters / 4]);
    let min_rise = resource.min_rise().max(resource.min_relative_rise() * usual);
    let fence = upper + FENCE_RANGES * (upper - lower);
    Some(Baseline { usual, threshold: fence.max(usual + min_rise) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: i64 = 1_000_000;

    fn departures(cores: impl IntoIterator<Item = f64>) -> Vec<Departure> {
        let values = cores.into_iter().map(Some).collect();
        find(&Levels { start: 0, step: S, values }, Resource::Cpu)
    }

    #[test]
    fn the_documented_example_is_one_departure() {
        let usual = || [0.1, 0.15, 0.15, 0.2, 0.2, 0.25, 0.25, 0.3].into_iter().cycle().take(200);
        let found = departures(usual().chain([0.2, 0.5, 1.2, 1.2, 0.3]).chain(usual()));
        let [Departure { span, peak, usual, excess, is_surrounded: true }] = found[..] else {
            panic!("{found:?}");
        };
        assert_eq!((span, peak, usual), (Span::new(201 * S, 204 * S), 1.2, 0.2));
        assert!((excess - 2.3).abs() < 1e-9);
    }

    #[test]
    fn a_dip_of_two_steps_is_bridged_and_one_of_three_is_not() {
        for (raised, expected) in [([50, 53], vec![(50, 54)]), ([50, 54], vec![(50, 51), (54, 55)])]
        {
            let found = departures((0..100).map(|step| f64::from(raised.contains(&step))));
            let spans = found.iter().map(|it| (it.span.from / S, it.span.to / S));
            assert_eq!(Vec::from_iter(spans), expected);
        }
    }

    #[test]
    fn a_lasting_change_a_ramp_and_a_long_plateau_are_not_departures() {
        let shapes: [fn(i32) -> f64; 4] = [
            |step| f64::from(step >= 300),
            |step| f64::from(step < 300),
            |step| f64::from(step) / 10.0,
            |step| f64::from((300..361).contains(&step)),
        ];
        for shape in shapes {
            assert_eq!(departures((0..600).map(shape)), []);
        }
    }
}
