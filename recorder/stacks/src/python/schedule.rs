//! Decides when the Python sampler reads, and limits the CPU time that it takes.

use std::hash::{BuildHasher, RandomState};

use rustix::time::{ClockId, clock_gettime};

/// A budget allows this share of one core, written as one part in so many.
const BUDGET_DIVISOR: i64 = 10;
/// A budget saves up to this much CPU time for a burst of work.
const MAX_SAVED_US: i64 = 500_000;

pub fn read_clock_us(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// Divides time into slots of one period, and picks a random moment in each.
///
/// A sample at a fixed offset would always see the same step of a loop that runs at a multiple of
/// the rate. A random offset sees every step, and each sample still stands for exactly one period.
pub struct Schedule {
    period_us: i64,
    random: RandomState,
}

impl Schedule {
    pub fn new(period_us: i64) -> Self {
        Schedule { period_us, random: RandomState::new() }
    }

    /// Returns the moment to sample in the slot after the one that holds `time_us`.
    pub fn next_after(&self, time_us: i64) -> i64 {
        let start_us = self.slot_start_us(time_us) + self.period_us;
        start_us + (self.random.hash_one(start_us) % self.period_us as u64) as i64
    }

    pub fn slot_start_us(&self, time_us: i64) -> i64 {
        time_us - time_us % self.period_us
    }
}

/// Keeps one kind of work within a tenth of a core on average.
pub struct CpuBudget {
    /// The work so far is paid for at this time.
    paid_at_us: i64,
}

impl CpuBudget {
    pub fn new() -> Self {
        CpuBudget { paid_at_us: i64::MIN }
    }

    /// Returns the earliest time at which more work is allowed.
    pub fn available_at_us(&self) -> i64 {
        self.paid_at_us.saturating_sub(MAX_SAVED_US * BUDGET_DIVISOR)
    }

    /// Does `work`, and charges the CPU time that it takes.
    pub fn spend<T>(&mut self, now_us: i64, work: impl FnOnce() -> T) -> T {
        let before_us = read_clock_us(ClockId::ThreadCPUTime);
        let result = work();
        self.charge(now_us, read_clock_us(ClockId::ThreadCPUTime) - before_us);
        result
    }

    fn charge(&mut self, now_us: i64, cpu_us: i64) {
        self.paid_at_us = self.paid_at_us.max(now_us) + cpu_us * BUDGET_DIVISOR;
    }
}

/// A timer whose delay doubles each time that it is used, up to a limit.
pub struct Backoff {
    due_us: i64,
    delay_us: i64,
    max_delay_us: i64,
}

impl Backoff {
    /// The timer is due at once.
    pub fn new(first_delay_us: i64, max_delay_us: i64) -> Self {
        Backoff { due_us: i64::MIN, delay_us: first_delay_us, max_delay_us }
    }

    pub fn due_us(&self) -> i64 {
        self.due_us
    }

    pub fn is_due(&self, now_us: i64) -> bool {
        now_us >= self.due_us
    }

    pub fn postpone(&mut self, now_us: i64) {
        self.due_us = now_us + self.delay_us;
        self.delay_us = (2 * self.delay_us).min(self.max_delay_us);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_cover_a_loop_that_runs_at_the_sampling_rate() {
        let schedule = Schedule::new(40_000);
        let (mut time_us, mut by_quarter) = (0, [0; 4]);
        for slot in 1..=40_000 {
            time_us = schedule.next_after(time_us);
            assert_eq!(time_us / 40_000, slot);
            by_quarter[(time_us % 40_000 / 10_000) as usize] += 1;
        }
        // The standard deviation is 87.
        assert!(by_quarter.iter().all(|count| (9_000..11_000).contains(count)), "{by_quarter:?}");
    }

    #[test]
    fn expensive_work_gets_a_tenth_of_the_time_and_one_burst() {
        let mut budget = CpuBudget::new();
        let (mut now_us, mut spent_us) = (0, 0);
        while now_us < 100_000_000 {
            budget.charge(now_us, 50_000);
            spent_us += 50_000;
            now_us = budget.available_at_us().max(now_us + 50_000);
        }
        assert_eq!(spent_us, 10_000_000 + 500_000);
    }
}
