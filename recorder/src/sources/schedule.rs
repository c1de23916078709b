//! Deadlines at regular intervals.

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
