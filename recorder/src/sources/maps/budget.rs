//! Limits the time spent reading `smaps` to a thousandth of the time that passes.
//!
//! The budget is a balance of reading time. It starts at 2 ms, gains 1 ms each second up to 20 ms,
//! and each read is charged its CPU time. A short run would never earn one read of a large process,
//! so an important read may overdraw the balance by an amount that depends on its
//! [`SmapsPriority`]. A routine read may not, so it waits until the overdraft is repaid. For
//! example, a process loads a 2 GiB model in its first second, and reading its `smaps` costs 10 ms.
//! The balance is then 3 ms, but the process is at a new peak, so it is read at once and the
//! balance falls to -7 ms. The next routine read needs a balance of 10 ms, and so comes 17 s later.

/// This much elapsed time earns one microsecond of reading.
const ELAPSED_PER_READ_US: i64 = 1000;
const INITIAL_BALANCE_US: i64 = 2_000;
const MAX_BALANCE_US: i64 = 20_000;
/// A read was blocked on the target's memory-map lock if it took this much longer than sharing a
/// core with `MAX_COMPETING_THREADS` threads would explain. Its whole elapsed time is then charged.
const MIN_BLOCKED_US: i64 = 100_000;
const MAX_COMPETING_THREADS: i64 = 8;
/// The charge is capped, because the recorder itself may have been stopped during a read.
const MAX_CHARGE_US: i64 = 500_000;

/// Why `smaps` should be read, in ascending order of priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SmapsPriority {
    /// Some memory has changed since it was last read.
    Routine,
    /// More than a quarter of the tree's RSS has changed since it was last read.
    LargeChange,
    /// The tree's RSS is a quarter above its highest read, and the tree may exit before it stops
    /// growing.
    Growth,
    /// The tree's RSS is half above its highest read, so the earlier reads say little about it.
    LargeGrowth,
    /// The tree's RSS has settled above its highest read, or the recording is ending.
    Peak,
    /// The tree's RSS has dropped from its highest read, which would otherwise look like a leak.
    Fall,
}

impl SmapsPriority {
    /// A larger process overdraws more on its way to the peak, so it is allowed more at the peak.
    fn overdraft_us(self, expected_us: i64) -> i64 {
        match self {
            SmapsPriority::Routine => 0,
            SmapsPriority::LargeChange => 4_000,
            SmapsPriority::Growth => 12_000,
            SmapsPriority::LargeGrowth => 20_000,
            SmapsPriority::Peak => 20_000 + (2 * expected_us).min(100_000),
            SmapsPriority::Fall => 170_000,
        }
    }
}

pub struct SmapsBudget {
    /// When the balance was, or will be, zero.
    zero_balance_us: i64,
}

impl SmapsBudget {
    pub fn new(now_us: i64) -> Self {
        SmapsBudget { zero_balance_us: now_us - INITIAL_BALANCE_US * ELAPSED_PER_READ_US }
    }

    /// The time left for other reads after a first read that is expected to cost `first_us`, or
    /// `None` if the first read must wait.
    pub fn left_after(&self, first_us: i64, priority: SmapsPriority, now_us: i64) -> Option<i64> {
        let balance_us =
            ((now_us - self.zero_balance_us) / ELAPSED_PER_READ_US).min(MAX_BALANCE_US);
        // No process is too large to be read at its peak, or with a full balance.
        let price_us =
            if priority >= SmapsPriority::Peak { 0 } else { first_us.min(MAX_BALANCE_US) };
        Some(balance_us + priority.overdraft_us(first_us) - price_us)
            .filter(|&left_us| left_us >= 0)
    }

    pub fn charge(&mut self, cpu_us: i64, elapsed_us: i64, now_us: i64) {
        let was_blocked = elapsed_us >= MIN_BLOCKED_US + MAX_COMPETING_THREADS * cpu_us;
        let slow_us = if was_blocked { elapsed_us.min(MAX_CHARGE_US) } else { 0 };
        let zero_balance_us =
            self.zero_balance_us.max(now_us - MAX_BALANCE_US * ELAPSED_PER_READ_US);
        self.zero_balance_us = zero_balance_us + cpu_us.max(slow_us) * ELAPSED_PER_READ_US;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_a_core_costs_nothing_and_waiting_for_the_lock_does() {
        let seconds_until_repaid = |cpu_us, elapsed_us| {
            let mut budget = SmapsBudget::new(0);
            budget.charge(cpu_us, elapsed_us, 0);
            (0..).find(|seconds| {
                budget.left_after(0, SmapsPriority::Routine, seconds * 1_000_000).is_some()
            })
        };
        // The initial balance equals two seconds of earnings.
        assert_eq!(seconds_until_repaid(45_000, 200_000), Some(43));
        assert_eq!(seconds_until_repaid(1_000, 200_000), Some(198));
        assert_eq!(seconds_until_repaid(1_000, 600_000_000), Some(498));
    }
}
