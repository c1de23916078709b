//! Decides when a recording without a target reads /proc/vmstat. That file is among the costliest
//! for the kernel to generate, and its three recorded counters seldom move.
//!
//! Swapping needs swap to be in use, and an OOM kill ends a task. So the file is skipped while no
//! swap is in use and no task starts or ends. A periodic reading catches what these signs miss,
//! such as a victim that its parent does not reap.

const MAX_DELAY_US: i64 = 10_000_000;

/// The state of the system that shows whether the counters may have moved.
#[derive(Clone, Copy, PartialEq)]
pub struct PagingSigns {
    is_swap_used: bool,
    /// A task that ends changes one of these, even if another replaces it.
    tasks: u16,
    forks: i64,
}

impl PagingSigns {
    pub fn read(forks: i64) -> Self {
        let system = rustix::system::sysinfo();
        PagingSigns { is_swap_used: system.freeswap < system.totalswap, tasks: system.procs, forks }
    }
}

#[derive(Default)]
pub struct PagingSchedule {
    /// The signs at the last reading.
    signs: Option<PagingSigns>,
    due_us: i64,
}

impl PagingSchedule {
    /// Returns whether to read the file now, and if so assumes that it is read.
    pub fn fire_if_due(&mut self, signs: PagingSigns, now_us: i64) -> bool {
        let is_due = signs.is_swap_used || self.signs != Some(signs) || now_us >= self.due_us;
        if is_due {
            (self.signs, self.due_us) = (Some(signs), now_us + MAX_DELAY_US);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds from 0 to 24 in which the file is read.
    fn readings(signs_at: impl Fn(i64) -> (bool, u16, i64)) -> Vec<i64> {
        let mut schedule = PagingSchedule::default();
        let is_read = |&second: &i64| {
            let (is_swap_used, tasks, forks) = signs_at(second);
            schedule.fire_if_due(PagingSigns { is_swap_used, tasks, forks }, second * 1_000_000)
        };
        (0..25).filter(is_read).collect()
    }

    #[test]
    fn a_quiet_system_is_read_every_ten_seconds() {
        assert_eq!(readings(|_| (false, 90, 500)), [0, 10, 20]);
    }

    #[test]
    fn a_task_that_ends_causes_a_reading_even_if_it_is_replaced() {
        assert_eq!(readings(|second| (false, 90 - u16::from(second >= 3), 500)), [0, 3, 13, 23]);
        assert_eq!(readings(|second| (false, 90, 500 + i64::from(second >= 3))), [0, 3, 13, 23]);
    }

    #[test]
    fn every_sample_is_read_until_swap_is_free_again() {
        assert_eq!(readings(|second| ((4..7).contains(&second), 90, 500)), [0, 4, 5, 6, 7, 17]);
    }
}
