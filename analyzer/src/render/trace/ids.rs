//! Ids in a trace. Viewers take one id to be one task for ever, but Linux reuses them.

use std::collections::HashSet;

/// Linux gives out no id as high as this.
const FIRST_MADE_UP: i64 = 10_000_000;

#[derive(Default)]
pub struct Ids {
    taken: HashSet<i64>,
    /// Processes whose own id no thread has yet.
    leaderless: HashSet<i64>,
    made_up: i64,
}

impl Ids {
    /// The real id the first time that it is asked for, and otherwise one that no task can have.
    pub fn process(&mut self, pid: Option<i64>) -> i64 {
        let id = self.claim(pid);
        self.leaderless.insert(id);
        id
    }

    /// A main thread, whose `tid` is its process's `pid`, shares that process's id in the trace.
    pub fn thread(&mut self, tid: Option<i64>, pid: Option<i64>, process: i64) -> i64 {
        if tid == pid && self.leaderless.remove(&process) { process } else { self.claim(tid) }
    }

    fn claim(&mut self, real: Option<i64>) -> i64 {
        let free = real.filter(|id| (1..FIRST_MADE_UP).contains(id) && self.taken.insert(*id));
        free.unwrap_or_else(|| self.made_up())
    }

    pub fn made_up(&mut self) -> i64 {
        self.made_up += 1;
        FIRST_MADE_UP + self.made_up
    }
}
