//! Assigns each trace slice to the lowest free lane, because viewers drop slices that partly
//! overlap.

/// A segment tree whose leaves are the end times of the lanes, and whose other nodes hold the
/// minimum below them. A linear scan would take quadratic time if all slices overlap.
pub struct Lanes {
    /// The root is at 1, and node `n` has the children `2n` and `2n + 1`.
    ends: Vec<i64>,
}

const UNUSED: i64 = i64::MIN;

impl Lanes {
    pub(crate) fn new() -> Self {
        Lanes { ends: vec![UNUSED; 2] }
    }

    /// Returns the lowest lane, counted from 1, that ends strictly before `start`, and extends it
    /// to `end`.
    pub fn take(&mut self, start: i64, end: i64) -> usize {
        if self.ends[1] >= start {
            self.double();
        }
        let first_leaf = self.ends.len() / 2;
        let mut node = 1;
        while node < first_leaf {
            node = 2 * node + usize::from(self.ends[2 * node] >= start);
        }
        let lane = node - first_leaf + 1;
        self.ends[node] = end;
        while node > 1 {
            node /= 2;
            self.refresh(node);
        }
        lane
    }

    fn double(&mut self) {
        let lanes = self.ends.len() / 2;
        self.ends.resize(4 * lanes, UNUSED);
        self.ends.copy_within(lanes..2 * lanes, 2 * lanes);
        (1..2 * lanes).rev().for_each(|node| self.refresh(node));
    }

    fn refresh(&mut self, node: usize) {
        self.ends[node] = self.ends[2 * node].min(self.ends[2 * node + 1]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_tree_agrees_with_a_scan(slices in vec((-9..60i64, 0..20i64), 0..100)) {
            let mut lanes = Lanes::new();
            let mut ends = Vec::new();
            for (start, length) in slices {
                let free = ends.iter().position(|&end| end < start).unwrap_or(ends.len());
                ends.resize(ends.len().max(free + 1), 0);
                ends[free] = start + length;
                prop_assert_eq!(lanes.take(start, start + length), free + 1);
            }
        }
    }
}
