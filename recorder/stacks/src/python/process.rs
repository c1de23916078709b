//! Takes the samples of one process whose interpreter has been found.
//!
//! A thread's stack can change only while the thread runs. So a process in which no thread has run
//! is not read at all, and one in which only the GIL's holder has run needs only that stack. The
//! other threads repeat their previous stacks.

use std::io;

use py_spy::StackTrace;
use rustc_hash::FxHashMap;
use tachograph_schema::stacks::{MAX_STACK_DEPTH, SampleKind, StackSample, ThreadState};

use super::detect::Problem;
use super::interpreter::{Interpreter, ReadScope};
use super::output::{Output, PythonStack};
use super::schedule::Backoff;
use super::threads::Threads;

/// A thread of a C library may enter Python at any time, and only a read of all threads shows it.
const FULL_READ_INTERVAL_US: i64 = 1_000_000;
/// A lookup of thread names walks several dictionaries, and costs as much as many samples.
const FIRST_NAME_DELAY_US: i64 = 250_000;
const MAX_NAME_DELAY_US: i64 = 10_000_000;
/// For each further group of this many threads, an idle thread's samples are merged more.
const THREADS_PER_MERGE_STEP: usize = 64;
const MAX_MERGED_US: u32 = 1_000_000;
/// The frames that are kept for a process are shared equally among its threads.
const MAX_KEPT_FRAMES: usize = 65_536;

#[derive(Default)]
struct PythonThread {
    /// This is `None` while the thread is outside Python code.
    stack: Option<PythonStack>,
    name: Option<String>,
    holds_gil: bool,
    /// Wall time that no sample stands for yet.
    pending_us: u32,
}

pub struct PythonProcess {
    pid: i32,
    interpreter: Interpreter,
    threads: Threads,
    python_threads: FxHashMap<i32, PythonThread>,
    full_read_due_us: i64,
    name_lookup: Backoff,
}

impl PythonProcess {
    pub fn new(pid: i32, interpreter: Interpreter, now_us: i64) -> io::Result<Self> {
        Ok(PythonProcess {
            pid,
            interpreter,
            threads: Threads::new(pid, now_us)?,
            python_threads: FxHashMap::default(),
            full_read_due_us: now_us,
            name_lookup: Backoff::new(FIRST_NAME_DELAY_US, MAX_NAME_DELAY_US),
        })
    }

    /// The number of live threads that have been seen in Python code.
    pub fn thread_count(&self) -> usize {
        self.python_threads.len()
    }

    /// Brings the threads' states and stacks up to date.
    pub fn refresh(&mut self, now_us: i64) -> Result<(), Problem> {
        self.threads.refresh(now_us).map_err(|_| Problem::Unreadable)?;
        self.python_threads.retain(|tid, _| self.threads.by_tid.contains_key(tid));
        if !self.threads.by_tid.values().any(|thread| thread.has_run) {
            return Ok(());
        }
        if self.threads.has_new {
            self.name_lookup = Backoff::new(FIRST_NAME_DELAY_US, MAX_NAME_DELAY_US);
        }
        let wants_names = self.name_lookup.is_due(now_us);
        if wants_names || now_us >= self.full_read_due_us || !self.read_gil_holder() {
            self.read_all(wants_names)?;
            self.full_read_due_us = now_us + FULL_READ_INTERVAL_US;
            if wants_names {
                self.name_lookup.postpone(now_us);
            }
        }
        self.threads.has_new = false;
        self.threads.by_tid.values_mut().for_each(|thread| thread.has_run = false);
        Ok(())
    }

    /// Tries the cheap read, and returns whether it covered every Python thread that has run.
    fn read_gil_holder(&mut self) -> bool {
        let mut changed =
            self.python_threads.iter().filter(|(tid, _)| self.threads.by_tid[tid].has_run);
        let expected_tid = match (changed.next(), changed.next()) {
            (None, _) => None,
            (Some((&tid, thread)), None) if thread.holds_gil => Some(tid),
            _ => return false,
        };
        let Ok(mut traces) = self.interpreter.read(ReadScope::GilHolder, &self.threads) else {
            return false;
        };
        let Some((tid, trace)) = traces.pop() else { return expected_tid.is_none() };
        let max_depth = max_depth(self.python_threads.len());
        self.python_threads.entry(tid).or_default().update(trace, max_depth);
        expected_tid.is_none_or(|expected| expected == tid)
    }

    fn read_all(&mut self, wants_names: bool) -> Result<(), Problem> {
        let scope = if wants_names { ReadScope::AllThreadsAndNames } else { ReadScope::AllThreads };
        let traces = self.interpreter.read(scope, &self.threads)?;
        let max_depth = max_depth(traces.len());
        for thread in self.python_threads.values_mut() {
            (thread.stack, thread.holds_gil) = (None, false);
        }
        for (tid, trace) in traces {
            self.python_threads.entry(tid).or_default().update(trace, max_depth);
        }
        Ok(())
    }

    /// Adds samples that stand for `weight_us` of each thread's wall time.
    ///
    /// A runnable thread may have been waiting for a core. Its running samples therefore draw on
    /// the CPU time that it really had, and the rest of its time is marked as only runnable.
    pub fn add_samples(&mut self, time_us: i64, weight_us: u32, output: &mut Output) {
        let merge_steps = (self.python_threads.len() / THREADS_PER_MERGE_STEP) as u32;
        let merged_us = weight_us.saturating_mul(merge_steps).min(MAX_MERGED_US);
        for (&tid, thread) in &mut self.python_threads {
            let Some(kernel) = self.threads.by_tid.get_mut(&tid) else { continue };
            let Some(stack) = &mut thread.stack else { continue };
            let mut add = |state, weight_us| {
                let (pid, kind, holds_gil) = (self.pid, SampleKind::Python, thread.holds_gil);
                let sample =
                    StackSample { time_us, pid, tid, stack: 0, weight_us, kind, state, holds_gil };
                if weight_us > 0 {
                    output.add_sample(sample, stack, thread.name.as_deref());
                }
            };
            if kernel.is_runnable {
                let running_us = kernel.take_cpu_us(weight_us);
                add(ThreadState::Running, running_us);
                add(ThreadState::Runnable, weight_us - running_us);
            } else {
                thread.pending_us += weight_us;
                if thread.pending_us >= merged_us || kernel.ran_recently(time_us) {
                    add(ThreadState::Blocked, std::mem::take(&mut thread.pending_us));
                }
            }
        }
    }
}

impl PythonThread {
    fn update(&mut self, trace: StackTrace, max_depth: usize) {
        self.stack = Some(PythonStack::new(trace.frames, max_depth));
        self.holds_gil = trace.owns_gil;
        self.name = trace.thread_name.or(self.name.take());
    }
}

fn max_depth(threads: usize) -> usize {
    (MAX_KEPT_FRAMES / threads.max(1)).min(MAX_STACK_DEPTH)
}
