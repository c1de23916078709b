//! Divides the time of a process's threads into running, waiting for a core, and each kind of wait.

use super::{ProcessRow, ProcessTable};
use crate::load::WaitReason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadState {
    Running,
    RunQueue,
    /// There is no reason if the capture has no samples of waits.
    Blocked(Option<WaitReason>),
}

/// The time that all the threads of a process spent in one state.
pub struct StateTime {
    pub state: ThreadState,
    pub time_s: f64,
    /// The share of the time in all states.
    pub share_pct: f64,
}

impl ProcessTable {
    /// The states that occurred, longest first. This is empty if blocked time was not recorded.
    pub fn states(&self, process: &ProcessRow) -> Vec<StateTime> {
        let time = &process.time;
        let in_seconds = |pct: Option<f64>| pct.unwrap_or(0.0) / 100.0 * self.duration_s;
        let mut times: Vec<(ThreadState, f64)> = match (&time.blocked_on, time.blocked_pct) {
            (_, None) => return Vec::new(),
            (None, blocked) => vec![(ThreadState::Blocked(None), in_seconds(blocked))],
            (Some(by_reason), _) => by_reason
                .iter()
                .map(|(&it, &time_s)| (ThreadState::Blocked(Some(it)), time_s))
                .collect(),
        };
        times.push((ThreadState::Running, in_seconds(time.cpu_pct)));
        times.push((ThreadState::RunQueue, in_seconds(time.runqueue_pct)));
        times.retain(|&(_, time_s)| time_s > 0.0);
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        let total_s: f64 = times.iter().map(|&(_, time_s)| time_s).sum();
        let with_share =
            |(state, time_s)| StateTime { state, time_s, share_pct: 100.0 * time_s / total_s };
        times.into_iter().map(with_share).collect()
    }
}
