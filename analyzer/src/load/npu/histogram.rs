//! Counts durations, so that percentiles of millions of calls take little memory.

use rustc_hash::FxHashMap;

use crate::load::window::Micros;

/// A duration keeps this many significant bits. That is exact below 16 ms, and within 0.013% above.
const SIGNIFICANT_BITS: u32 = 14;

#[derive(Clone, Debug, Default)]
pub struct DurationHistogram {
    counts: FxHashMap<Micros, u64>,
    pub count: u64,
    pub total: Micros,
    /// This is exact.
    pub max: Option<Micros>,
}

impl DurationHistogram {
    pub fn add(&mut self, duration: Micros) {
        let dropped_bits =
            (Micros::BITS - duration.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        *self.counts.entry(duration >> dropped_bits << dropped_bits).or_default() += 1;
        self.count += 1;
        self.total = self.total.saturating_add(duration);
        self.max = self.max.max(Some(duration));
    }

    pub fn merge(&mut self, other: DurationHistogram) {
        other
            .counts
            .into_iter()
            .for_each(|(it, count)| *self.counts.entry(it).or_default() += count);
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
    }

    /// Each duration that occurred, and how often, shortest first.
    pub fn sorted(&self) -> Vec<(Micros, u64)> {
        let mut counts = Vec::from_iter(self.counts.iter().map(|(&it, &count)| (it, count)));
        counts.sort_unstable();
        counts
    }

    /// Percentiles by the nearest-rank method.
    pub fn percentiles<const N: usize>(&self, percents: [u64; N]) -> [Option<Micros>; N] {
        let sorted = self.sorted();
        percents.map(|percent| {
            let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
            let reaches_rank = |&&(_, count): &&(Micros, u64)| {
                seen += count;
                seen >= rank
            };
            sorted.iter().find(reaches_rank).map(|&(duration, _)| duration)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_short_calls_and_close_for_long_ones() {
        let (mut short, mut long) = (DurationHistogram::default(), DurationHistogram::default());
        (1..=100).for_each(|step| short.add(step * 163));
        (1..=100).for_each(|step| long.add(step * 1_000_003));
        assert_eq!(short.percentiles([50, 99]), [Some(8150), Some(16_137)]);
        short.merge(long);
        let [Some(p75)] = short.percentiles([75]) else { panic!("there are 200 durations") };
        assert!((49_993_650..=50_000_150).contains(&p75), "{p75}");
        assert_eq!((short.count, short.max), (200, Some(100_000_300)));
        assert_eq!(DurationHistogram::default().percentiles([50]), [None]);
    }
}
