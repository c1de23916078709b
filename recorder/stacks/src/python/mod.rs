//! Samples the stacks of Python processes, without stopping or tracing them.
//!
//! The work is done on a thread of its own, so that neither a slow read of the target's memory nor
//! a panic in the code that parses it holds up the native sampler.

mod detect;
mod interpreter;
mod output;
mod process;
mod schedule;
#[cfg(test)]
mod tests;
mod threads;
mod worker;

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;
use std::{panic, thread};

use rustc_hash::{FxHashMap, FxHashSet};
use tachograph_schema::stacks::protocol::Report;

use self::detect::Problem;
use self::output::Output;

/// A thread that has panicked keeps its memory, so only this many are replaced.
const MAX_RESTARTS: usize = 8;

thread_local! {
    /// This is set on the sampler's threads, for the panic hook.
    static WORKER_STATE: OnceCell<Arc<Shared>> = const { OnceCell::new() };
}

enum Change {
    Started,
    /// The process replaced its program at this time.
    Exec {
        time_us: i64,
    },
    Ended,
}

/// What the main thread shares with one sampling thread.
#[derive(Default)]
struct Shared {
    changes: Mutex<FxHashMap<i32, Change>>,
    has_changes: Condvar,
    output: Mutex<Output>,
    /// The process that the thread is reading.
    current_pid: AtomicI32,
    has_panicked: AtomicBool,
}

impl Shared {
    /// An exec does not replace a start, after which the process is searched anyway.
    fn add_change(&self, pid: i32, change: Change) {
        let mut changes = lock(&self.changes);
        if !matches!((changes.get(&pid), &change), (Some(Change::Started), Change::Exec { .. })) {
            changes.insert(pid, change);
            self.has_changes.notify_one();
        }
    }

    /// Returns the changes as soon as there are any, or none after the timeout.
    fn wait_for_changes(&self, timeout: Duration) -> FxHashMap<i32, Change> {
        let waited =
            self.has_changes.wait_timeout_while(lock(&self.changes), timeout, |it| it.is_empty());
        std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}

/// Every method returns at once. The sampling thread runs until the program exits.
pub struct PythonSampler {
    period_us: i64,
    pids: FxHashSet<i32>,
    shared: Arc<Shared>,
    /// The process that was being read at each panic.
    panic_pids: Vec<i32>,
}

impl PythonSampler {
    pub fn start(rate_hz: u32) -> Self {
        let period_us = (1_000_000 / i64::from(rate_hz.max(1))).max(1);
        let shared = spawn_worker(period_us);
        PythonSampler { period_us, pids: FxHashSet::default(), shared, panic_pids: Vec::new() }
    }

    /// Adds a process, unless it is already known. It need not run Python.
    pub fn add_process(&mut self, pid: i32) {
        if self.pids.insert(pid) {
            self.shared.add_change(pid, Change::Started);
        }
    }

    /// Tells of a process that has called exec. Without this call, the change is noticed later.
    pub fn on_exec(&mut self, pid: i32, time_us: i64) {
        if self.pids.contains(&pid) {
            self.shared.add_change(pid, Change::Exec { time_us });
        }
    }

    pub fn remove_process(&mut self, pid: i32) {
        if self.pids.remove(&pid) {
            self.shared.add_change(pid, Change::Ended);
        }
    }

    /// Returns the blocks and the changes of status since the last call.
    pub fn take(&mut self) -> Vec<Report> {
        let has_panicked = self.shared.has_panicked.load(Ordering::Acquire);
        // The thread may be held up, or may have panicked, while it has the lock.
        let mut reports = self.shared.output.try_lock().map_or(Vec::new(), |mut it| it.take());
        if has_panicked {
            self.restart();
            reports.extend(self.take());
        }
        reports
    }

    /// A process gets a second chance, since a read that is torn once will hardly be torn again.
    fn restart(&mut self) {
        let pid = self.shared.current_pid.load(Ordering::Relaxed);
        let is_repeat = self.panic_pids.contains(&pid);
        self.panic_pids.push(pid);
        let gives_up = self.panic_pids.len() > MAX_RESTARTS;
        self.shared = if gives_up { Arc::default() } else { spawn_worker(self.period_us) };
        if is_repeat || gives_up {
            lock(&self.shared.output).set_problem(pid, Some(Problem::Panicked));
        }
        let is_safe = |pid: &i32| self.panic_pids.iter().filter(|&each| each == pid).count() < 2;
        let pids = self.pids.iter().copied().filter(is_safe);
        pids.for_each(|pid| self.shared.add_change(pid, Change::Started));
    }
}

fn spawn_worker(period_us: i64) -> Arc<Shared> {
    spawn_contained(move |shared| worker::run(shared, period_us))
}

/// Runs `work` on a thread whose panic sets a flag. Release builds abort after the panic hook
/// returns, so the hook keeps that thread from going on.
fn spawn_contained(work: impl FnOnce(&Shared) + Send + 'static) -> Arc<Shared> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            previous(info);
            if let Ok(Some(shared)) = WORKER_STATE.try_with(|state| state.get().cloned()) {
                shared.has_panicked.store(true, Ordering::Release);
                // A thread that stays in the hook would deadlock the test harness, which removes it.
                while cfg!(panic = "abort") {
                    thread::park();
                }
            }
        }));
    });
    let shared = Arc::<Shared>::default();
    let for_thread = Arc::clone(&shared);
    let spawned = thread::Builder::new().name("python".into()).spawn(move || {
        WORKER_STATE.with(|state| work(state.get_or_init(|| for_thread)));
    });
    if spawned.is_err() {
        shared.has_panicked.store(true, Ordering::Release);
    }
    shared
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
