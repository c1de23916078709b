//! Deadlines at regular intervals, and at random times.

/// A timer whose deadlines are whole multiples of an interval after the start of the recording.
/// Lateness therefore never accumulates, and timers whose intervals divide each other share
/// wake-ups.
pub struct IntervalTimer {
    start_us: i64,
    due_us: i64,
    /// Deadlines that passed while an earlier one was still waiting to be served.
    pub missed: i64,
}

impl IntervalTimer {
    /// The first deadline is `start_us` itself.
    pub fn new(start_us: i64) -> Self {
        IntervalTimer { start_us, due_us: start_us, missed: 0 }
    }

    pub fn due_us(&self) -> i64 {
        self.due_us
    }

    /// Returns whether the timer is due. If it is, it advances to the first deadline after
    /// `now_us`.
    pub fn fire_if_due(&mut self, now_us: i64, interval_us: i64) -> bool {
        if now_us < self.due_us {
            return false;
        }
        // However long setting up took, the first sample is not late.
        if self.due_us > self.start_us {
            self.missed += (now_us - self.due_us) / interval_us;
        }
        self.due_us = next_deadline(self.start_us, interval_us, now_us);
        true
    }
}

/// A timer with one deadline in each period, at a uniformly random time within it. Every moment is
/// equally likely to be chosen, and no two deadlines are more than two periods apart.
pub struct JitteredTimer {
    period_us: i64,
    period_start_us: i64,
    due_us: i64,
    /// The state of a linear congruential generator.
    random: u64,
}

impl JitteredTimer {
    pub fn new(start_us: i64, period_us: i64, seed: u64) -> Self {
        let mut timer =
            JitteredTimer { period_us, period_start_us: start_us, due_us: start_us, random: seed };
        timer.choose_deadline();
        timer
    }

    pub fn due_us(&self) -> i64 {
        self.due_us
    }

    /// The start of the period that holds the deadline.
    pub fn period_start_us(&self) -> i64 {
        self.period_start_us
    }

    /// Moves on to the next period if the deadline has passed. Periods that are over are skipped.
    pub fn advance(&mut self, now_us: i64) {
        if now_us >= self.due_us {
            let after_us = self.period_start_us.max(now_us - self.period_us);
            self.period_start_us = next_deadline(self.period_start_us, self.period_us, after_us);
            self.choose_deadline();
        }
    }

    fn choose_deadline(&mut self) {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let offset_us = (i128::from(self.random) * i128::from(self.period_us)) >> 64;
        self.due_us = self.period_start_us.saturating_add(offset_us as i64);
    }
}

/// The first time after `after_us` that is a whole number of intervals from `origin_us`.
pub fn next_deadline(origin_us: i64, interval_us: i64, after_us: i64) -> i64 {
    after_us.saturating_add(interval_us - (after_us - origin_us).rem_euclid(interval_us))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadlines_are_multiples_of_the_interval() {
        assert_eq!(
            [80, 179, 180, 955].map(|after| next_deadline(80, 100, after)),
            [180, 180, 280, 980]
        );
    }

    #[test]
    fn jittered_deadlines_fall_once_in_each_period_and_evenly_within_it() {
        let mut timer = JitteredTimer::new(500, 1000, 1);
        let mut tenths = [0; 10];
        for period in 0..10_000 {
            let since_start = timer.due_us() - 500;
            assert_eq!(since_start / 1000, period);
            tenths[since_start as usize % 1000 / 100] += 1;
            // Even a deadline that is served in the next period does not skip that period.
            timer.advance(timer.due_us() + 300);
        }
        assert!(tenths.iter().all(|count| (900..1100).contains(count)), "{tenths:?}");
        timer.advance(50_000_700);
        assert_eq!(timer.period_start_us(), 50_000_500);
    }

    #[test]
    fn lateness_does_not_accumulate() {
        let mut timer = IntervalTimer::new(5);
        assert!(timer.fire_if_due(5, 100));
        assert!(!timer.fire_if_due(104, 100));
        assert!(timer.fire_if_due(190, 100));
        assert_eq!((timer.due_us(), timer.missed), (205, 0));
    }

    #[test]
    fn a_stall_is_counted_and_not_made_up_for() {
        let mut timer = IntervalTimer::new(0);
        assert!(timer.fire_if_due(250, 100));
        // This sample stands for the deadline at 700. Those from 300 to 600 got none.
        assert!(timer.fire_if_due(730, 100));
        assert!(!timer.fire_if_due(731, 100));
        assert_eq!((timer.due_us(), timer.missed), (800, 4));
    }
}
