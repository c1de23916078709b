//! The loop of the Python sampler's thread. It looks for interpreters, and samples those it has found.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::time::ClockId;

use super::detect::{self, Problem};
use super::interpreter::Interpreter;
use super::process::PythonProcess;
use super::schedule::{Backoff, CpuBudget, Schedule, read_clock_us};
use super::{Change, Shared, lock};
use crate::clock::process_cpu_ns;

/// A process is searched often while it is young, and later for a library that it loads late.
const FIRST_SEARCH_DELAY_US: i64 = 20_000;
const MAX_SEARCH_DELAY_US: i64 = 2_000_000;
/// An interpreter that is still starting looks like none at all. That is no problem until the
/// process has used this much CPU time.
const MAX_STARTUP_CPU_NS: u64 = 1_000_000_000;
/// After this many failed reads in a row, the interpreter is searched for again. The
/// process may have called exec, or restarted an embedded interpreter.
const MAX_FAILED_READS: u32 = 5;
/// If the sampler is held up, one sample stands for no more than this or one period.
const MAX_WEIGHT_US: i64 = 10_000_000;

/// One of the target's processes, which may or may not run Python.
struct Target {
    python: Option<PythonProcess>,
    problem: Option<Problem>,
    search: Backoff,
    /// When the last search began.
    searched_us: i64,
    /// The process's CPU time at the last search. It loads nothing while that stands still.
    searched_cpu_ns: Option<u64>,
    /// The process's CPU time when a search or a read first failed.
    failing_since_cpu_ns: Option<u64>,
    failed_reads: u32,
    /// These count as lost only if the process turns out to be alive and running Python.
    failed_samples: u32,
}

pub fn run(shared: &Shared, period_us: i64) {
    let schedule = Schedule::new(period_us);
    let (mut search_budget, mut read_budget) = (CpuBudget::new(), CpuBudget::new());
    let mut targets = BTreeMap::<i32, Target>::new();
    let mut last_us = now_us();
    loop {
        // Without an interpreter to sample, the thread wakes only to search.
        let has_python = targets.values().any(|target| target.python.is_some());
        let sample_due_us = has_python.then(|| {
            schedule
                .next_after(last_us.max(read_budget.available_at_us().saturating_sub(period_us)))
        });
        let search_due_us = next_search_us(&targets, &search_budget);
        let wake_us = sample_due_us.into_iter().chain(search_due_us).min().unwrap_or(i64::MAX);
        let timeout = Duration::from_micros(wake_us.saturating_sub(now_us()).max(0) as u64);

        for (pid, change) in shared.wait_for_changes(timeout) {
            match change {
                Change::Exec { time_us }
                    if targets.get(&pid).is_some_and(|it| it.has_interpreter_since(time_us)) =>
                {
                    continue;
                }
                Change::Started | Change::Exec { .. } => targets.insert(pid, Target::new()),
                Change::Ended => targets.remove(&pid),
            };
        }
        let time_us = now_us();
        if sample_due_us.is_none_or(|due_us| due_us <= time_us) {
            let weight_us = schedule.slot_start_us(time_us) - schedule.slot_start_us(last_us);
            let weight_us = weight_us.min(MAX_WEIGHT_US.max(period_us)) as u32;
            last_us = time_us;
            read_budget.spend(time_us, || {
                targets.iter_mut().for_each(|(&pid, target)| target.sample(pid, weight_us, shared));
            });
        }
        for (&pid, target) in &mut targets {
            let is_due = target.python.is_none() && target.search.is_due(time_us);
            if is_due && search_budget.available_at_us() <= time_us {
                shared.current_pid.store(pid, Ordering::Relaxed);
                search_budget.spend(time_us, || target.search(pid));
                lock(&shared.output).set_problem(pid, target.problem);
            }
        }
    }
}

/// The time is rounded up, so that the searches of many processes share their wake-ups.
fn next_search_us(targets: &BTreeMap<i32, Target>, budget: &CpuBudget) -> Option<i64> {
    let unsampled = targets.values().filter(|target| target.python.is_none());
    let due_us = unsampled.map(|target| target.search.due_us()).min()?;
    let due_us = due_us.max(budget.available_at_us()).max(0);
    Some(due_us + FIRST_SEARCH_DELAY_US - due_us % FIRST_SEARCH_DELAY_US)
}

fn now_us() -> i64 {
    read_clock_us(ClockId::Monotonic)
}

impl Target {
    fn new() -> Self {
        Target {
            python: None,
            problem: None,
            search: Backoff::new(FIRST_SEARCH_DELAY_US, MAX_SEARCH_DELAY_US),
            searched_us: i64::MIN,
            searched_cpu_ns: None,
            failing_since_cpu_ns: None,
            failed_reads: 0,
            failed_samples: 0,
        }
    }

    /// Whether the interpreter was found after `time_us`. An exec is often reported that late.
    fn has_interpreter_since(&self, time_us: i64) -> bool {
        self.python.is_some() && self.searched_us > time_us
    }

    fn search(&mut self, pid: i32) {
        self.searched_us = now_us();
        self.search.postpone(self.searched_us);
        let Ok(cpu_ns) = process_cpu_ns(pid) else { return };
        if self.searched_cpu_ns.replace(cpu_ns) == Some(cpu_ns) {
            return;
        }
        let found = detect::has_cpython(pid)
            .and_then(|has| has.then(|| Interpreter::find(pid)).transpose());
        match found {
            Ok(None) => self.failed_samples = 0,
            Ok(Some(interpreter)) => {
                self.python = PythonProcess::new(pid, interpreter, now_us()).ok();
            }
            Err(problem) => self.fail(pid, problem),
        }
    }

    fn sample(&mut self, pid: i32, weight_us: u32, shared: &Shared) {
        let Some(python) = &mut self.python else { return };
        shared.current_pid.store(pid, Ordering::Relaxed);
        let time_us = now_us();
        let result = python.refresh(time_us);
        let mut output = lock(&shared.output);
        match result {
            Ok(()) => {
                python.add_samples(time_us, weight_us, &mut output);
                (self.problem, self.failing_since_cpu_ns, self.failed_reads) = (None, None, 0);
            }
            Err(problem) => {
                self.failed_samples += python.thread_count().max(1) as u32;
                // A search would fail on the same stack, so the interpreter is kept.
                self.failed_reads += u32::from(problem != Problem::TooDeep);
                self.fail(pid, problem);
            }
        }
        if self.failed_samples > 0 && (self.problem.is_some() || result.is_ok()) {
            output.add_lost(time_us, std::mem::take(&mut self.failed_samples));
        }
        output.set_problem(pid, self.problem);
        if self.failed_reads >= MAX_FAILED_READS {
            (self.python, self.searched_cpu_ns, self.failed_reads) = (None, None, 0);
        }
    }

    fn fail(&mut self, pid: i32, problem: Problem) {
        let Ok(cpu_ns) = process_cpu_ns(pid) else { return };
        let failing_ns = cpu_ns.saturating_sub(*self.failing_since_cpu_ns.get_or_insert(cpu_ns));
        let may_pass = matches!(problem, Problem::NoInterpreter | Problem::Unreadable);
        if !may_pass || failing_ns > MAX_STARTUP_CPU_NS {
            self.problem = Some(problem);
        }
    }
}
