//! Decides when to read a thread's `stat`.
//!
//! `schedstat` is read in every sample in which a thread ran. `stat` costs more, and says little
//! about a thread that barely ran, because user and system time move only in ticks. So while a
//! thread runs in every sample, it is put off until the thread has used a few ticks, or for a
//! second. For example, a thread that uses 5% of a core has its `stat` read every 0.8 s, and a busy
//! one in every sample. An exited thread has no files, so what changed in that time is lost if the
//! thread exits. Its CPU time is not affected.

use crate::sources::tasks::context::SampleContext;

const MAX_UNREAD_CPU_NS: i64 = 40_000_000;
const MAX_DELAY_US: i64 = 1_000_000;
/// Nothing is put off until a thread is this old, since a new one is likely to be renamed or to
/// exit.
const YOUNG_US: i64 = 2_000_000;

#[derive(Clone, Copy)]
pub struct StatSchedule {
    /// The thread's CPU time when the file was last read.
    read_at_cpu_ns: i64,
    due_us: i64,
    young_until_us: i64,
}

impl StatSchedule {
    pub fn new(born_us: Option<i64>) -> Self {
        let young_until_us = born_us.map_or(i64::MIN, |us| us.saturating_add(YOUNG_US));
        StatSchedule { read_at_cpu_ns: 0, due_us: i64::MIN, young_until_us }
    }

    /// Whether the thread has run since the file was read. It then needs one more sample, even if
    /// it stays idle.
    pub fn is_behind(&self, cpu_ns: i64) -> bool {
        self.read_at_cpu_ns != cpu_ns
    }

    /// `keeps_running` says whether the thread has run in both this sample and the one before. For
    /// one that runs only now and then, waiting would just move the read to the next sample.
    pub fn is_due(&self, context: &SampleContext, cpu_ns: i64, keeps_running: bool) -> bool {
        let unread_ns = cpu_ns.saturating_sub(self.read_at_cpu_ns);
        let can_wait = keeps_running
            && (0..MAX_UNREAD_CPU_NS).contains(&unread_ns)
            && context.now_us < self.due_us;
        self.is_behind(cpu_ns) && (context.is_full_sample || !can_wait)
    }

    pub fn mark_read(&mut self, now_us: i64, cpu_ns: i64) {
        self.read_at_cpu_ns = cpu_ns;
        self.due_us = now_us + if now_us < self.young_until_us { 0 } else { MAX_DELAY_US };
    }
}
