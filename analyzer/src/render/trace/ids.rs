//! The ids of processes and threads in a trace.

use std::collections::HashSet;

/// Linux never assigns an id as high as this.
const FIRST_SYNTHETIC_ID: i64 = 10_000_000;

/// Assigns unique ids, because viewers assume that an id is never reused, whereas Linux reuses them.
#[derive(Default)]
pub struct IdAllocator {
    used: HashSet<i64>,
    /// The processes whose id has not been given to a thread yet.
    without_main_thread: HashSet<i64>,
    synthetic_count: i64,
}

impl IdAllocator {
    /// Returns the real pid the first time that it is requested, and afterwards a synthetic one.
    pub fn process(&mut self, pid: Option<i64>) -> i64 {
        let id = self.claim(pid);
        self.without_main_thread.insert(id);
        id
    }

    /// A main thread, whose `tid` is its process's `pid`, shares that process's id in the trace.
    pub fn thread(&mut self, tid: Option<i64>, pid: Option<i64>, process: i64) -> i64 {
        if tid == pid && self.without_main_thread.remove(&process) {
            process
        } else {
            self.claim(tid)
        }
    }

    fn claim(&mut self, real: Option<i64>) -> i64 {
        let free = real.filter(|id| (1..FIRST_SYNTHETIC_ID).contains(id) && self.used.insert(*id));
        free.unwrap_or_else(|| self.synthetic())
    }

    pub fn synthetic(&mut self) -> i64 {
        self.synthetic_count += 1;
        FIRST_SYNTHETIC_ID + self.synthetic_count
    }
}
