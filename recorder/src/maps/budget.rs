//! How much reading is affordable: a thousandth of the time that passes.
//!
//! A short run would never earn one reading of a large process, so a reading that matters may
//! be had on credit. All debt is paid back before the next reading of less importance.

/// The time that earns a microsecond of reading.
const EARNING_US: i64 = 1000;
const OPENING_US: i64 = 2_000;
const MOST_SAVED_US: i64 = 20_000;
/// Up to here, time off the CPU is taken for the scheduler's doing. A read that took longer was
/// fighting the target for its lock, and costs all that time.
const SLOW_US: i64 = 100_000;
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
    /// The tree has come to rest above any reading, or the recording ends.
    Peak,
    /// It has come down from its highest reading, which would otherwise pass for a leak.
    Fall,
}

impl Need {
    fn overdraft_us(self) -> i64 {
        match self {
            Need::Drift => 0,
            Need::Shift => 4_000,
            Need::Climb => 12_000,
            Need::Peak => 20_000,
            Need::Fall => 40_000,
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
        Some(balance_us + need.overdraft_us() - price_us).filter(|&left_us| left_us >= 0)
    }

    pub fn charge(&mut self, cpu_us: i64, elapsed_us: i64, now_us: i64) {
        let slow_us = if elapsed_us < SLOW_US { 0 } else { elapsed_us.min(MOST_CHARGED_US) };
        let even_us = self.even_us.max(now_us - MOST_SAVED_US * EARNING_US);
        self.even_us = even_us + cpu_us.max(slow_us) * EARNING_US;
    }
}
