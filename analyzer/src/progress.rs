//! Keeps count of the long steps that are under way, so that another thread can display them.
//!
//! Steps nest: analysing many recordings includes reading each one. Only the outermost step with a
//! known total is reported, so a step need not know whether it is part of a larger one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The unfinished steps, oldest first.
static STEPS: Mutex<Vec<Arc<Counter>>> = Mutex::new(Vec::new());
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// The amount of work in a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    /// A number of things that the user can count too, such as recordings.
    Items(u64),
    /// A number of internal units, such as segments or bytes, of which only the share done matters.
    Units(u64),
    Unknown,
}

/// The state of a step at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Snapshot {
    /// This tells a step from another one with the same label.
    pub id: u64,
    pub label: &'static str,
    pub done: u64,
    pub total: Total,
}

struct Counter {
    id: u64,
    label: &'static str,
    done: AtomicU64,
    total: Total,
}

/// A step that is under way. Dropping it ends the step.
pub struct Progress(Arc<Counter>);

impl Progress {
    /// The label says what is being done, as in "Analysing recordings".
    pub fn start(label: &'static str, total: Total) -> Self {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let counter = Arc::new(Counter { id, label, done: AtomicU64::new(0), total });
        steps().push(Arc::clone(&counter));
        Progress(counter)
    }

    /// Counts more work as done. Any thread may call this.
    pub fn advance(&self, amount: u64) {
        self.0.done.fetch_add(amount, Ordering::Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        steps().retain(|counter| counter.id != self.0.id);
    }
}

/// The oldest step under way that has a known total, or else the oldest of all.
pub fn current() -> Option<Snapshot> {
    let steps = steps();
    steps.iter().find(|counter| counter.total != Total::Unknown).or(steps.first()).map(|counter| {
        Snapshot {
            id: counter.id,
            label: counter.label,
            done: counter.done.load(Ordering::Relaxed),
            total: counter.total,
        }
    })
}

/// Every entry is valid by itself, so a panic in another thread leaves nothing to repair.
fn steps() -> MutexGuard<'static, Vec<Arc<Counter>>> {
    STEPS.lock().unwrap_or_else(PoisonError::into_inner)
}
