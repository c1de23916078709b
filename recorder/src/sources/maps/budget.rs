//! How much reading is affordable: a thousandth of the time that passes.
//!
//! A short run would never earn one reading of a large process, so a reading that matters may
//! be had on credit. All debt is paid back before the next reading of less importance.

/// The time that earns a microsecond of reading.
const EARNING_US: i64 = 1000;
const OPENING_US: i64 = 2_000;
const MOST_SAVED_US: i64 = 20_000;
/// A read that took this much longer than sharing a core with so many others would explain was
/// fighting the target for its lock, and costs all that time.
const SLOW_US: i64 = 100_000;
const RIVALS: i64 = 8;
/// The recorder itself may have been stopped during a read.
const MOST_CHARGED_US: i64 = 500_000;

/// Why a reading is wanted, in rising order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Something has changed.
    Drift,
    /// A large part of the tree is not as it was read.
    Shift,
    /// The tree is far above any reading, and may exit before it stops growing.
    Climb,
    /// It has climbed so far that its readings say little about it.
    Surge,
    /// The tree has come to rest above any reading, or the recording ends.
    Peak,
    /// It has come down from its highest reading, which would otherwise pass for a leak.
    Fall,
}

impl Need {
    /// A larger process runs up more debt on its way to the peak, so it may owe more there.
    fn overdraft_us(self, expected_us: i64) -> i64 {
        match self {
            Need::Drift => 0,
            Need::Shift => 4_000,
            Need::Climb => 12_000,
            Need::Surge => 20_000,
            Need::Peak => 20_000 + (2 * expected_us).min(100_000),
            Need::Fall => 170_000,
        }
    }
}

pub struct Budget {
    /// When the balance was, or will be, zero.
    even_us: i64,
}

impl Budget {
    pub fn new(now_us: i64) -> Self {
        Budget { even_us: now_us - OPENING_US * EARNING_US }
    }

    /// What is left for others after a first reading that is expected to cost `first_us`.
    /// `None` if that one must wait.
    pub fn left_after(&self, first_us: i64, need: Need, now_us: i64) -> Option<i64> {
        let balance_us = ((now_us - self.even_us) / EARNING_US).min(MOST_SAVED_US);
        // Nothing is too large to be read at its peak, or with all that can be saved.
        let price_us = if need >= Need::Peak { 0 } else { first_us.min(MOST_SAVED_US) };
        Some(balance_us + need.overdraft_us(first_us) - price_us).filter(|&left_us| left_us >= 0)
    }

    pub fn charge(&mut self, cpu_us: i64, elapsed_us: i64, now_us: i64) {
        let was_blocked = elapsed_us >= SLOW_US + RIVALS * cpu_us;
        let slow_us = if was_blocked { elapsed_us.min(MOST_CHARGED_US) } else { 0 };
        let even_us = self.even_us.max(now_us - MOST_SAVED_US * EARNING_US);
        self.even_us = even_us + cpu_us.max(slow_us) * EARNING_US;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_a_core_costs_nothing_and_waiting_for_the_lock_does() {
        let seconds_until_even = |cpu_us, elapsed_us| {
            let mut budget = Budget::new(0);
            budget.charge(cpu_us, elapsed_us, 0);
            (0..).find(|seconds| budget.left_after(0, Need::Drift, seconds * 1_000_000).is_some())
        };
        // The opening balance is worth two seconds.
        assert_eq!(seconds_until_even(45_000, 200_000), Some(43));
        assert_eq!(seconds_until_even(1_000, 200_000), Some(198));
        assert_eq!(seconds_until_even(1_000, 600_000_000), Some(498));
    }
}
