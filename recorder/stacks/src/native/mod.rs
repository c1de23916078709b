//! Samples the stacks of machine code.
//!
//! The kernel copies a running thread's registers and the top of its stack into a ring buffer. The
//! copy is unwound here, so only the few frames of each sample are sent on.

mod address_space;
pub mod collector;
mod locations;
mod maps;
mod modules;
mod processes;
mod unwind;

use std::fs;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use tachograph_schema::stacks::protocol::Report;

use self::collector::Collector;
use crate::perf::{PerfEvents, Refusal, Start};

/// How often the threads of a process are listed while new ones keep appearing.
const MAX_ATTACH_ROUNDS: usize = 3;
/// How often the descriptors of exited processes are closed.
const CLEANUP_INTERVAL: Duration = Duration::from_secs(5);

pub struct NativeSampler {
    events: PerfEvents,
    collector: Collector,
    /// Whether the target was launched, so that all its processes inherit events.
    is_launched: bool,
    last_cleanup: Instant,
}

impl NativeSampler {
    /// `launcher_tid` is the thread that is about to start the target, if there is one.
    pub fn start(rate_hz: u32, launcher_tid: Option<u32>) -> Result<Self, Refusal> {
        let mut events = PerfEvents::open(rate_hz)?;
        if let Some(tid) = launcher_tid {
            events.follow_thread(tid, Start::OnExec)?;
        }
        Ok(NativeSampler {
            collector: Collector::new(events.period_us()),
            events,
            is_launched: launcher_tid.is_some(),
            last_cleanup: Instant::now(),
        })
    }

    pub fn samples_kernel(&self) -> bool {
        self.events.samples_kernel()
    }

    /// When one of these is readable, [`NativeSampler::read_samples`] should be called.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.events.descriptors()
    }

    pub fn read_samples(&mut self) {
        self.events.drain(|cpu, time_us, record| self.collector.add_record(cpu, time_us, record));
    }

    pub fn add_process(&mut self, pid: u32) {
        // The record of its fork shows that a process has inherited events.
        self.read_samples();
        self.collector.processes.set_in_target(pid, true);
        if !self.is_launched && !self.collector.processes.contains(pid) {
            self.attach(pid);
        }
    }

    pub fn remove_process(&mut self, pid: u32) {
        self.read_samples();
        self.collector.processes.set_in_target(pid, false);
    }

    /// Opens events on each thread. A thread that has none yet may start another meanwhile, so the
    /// threads are listed until no new one appears.
    fn attach(&mut self, pid: u32) {
        let mut followed = FxHashSet::default();
        'rounds: for _ in 0..MAX_ATTACH_ROUNDS {
            let count_before = followed.len();
            for tid in list_threads(pid) {
                if followed.contains(&tid) {
                    continue;
                }
                if let Err(refusal) = self.events.follow_thread(tid, Start::Now) {
                    self.collector.report_problem(&format!("pid {pid}"), &refusal.reason());
                    break 'rounds;
                }
                followed.insert(tid);
            }
            if followed.len() == count_before {
                break;
            }
        }
        if !followed.is_empty() {
            self.collector.processes.add_running(pid, followed);
        }
    }

    /// Returns the changes of status, and the blocks that are full.
    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.collector.reports)
    }

    /// Returns the pid and the time of each exec since the last call.
    pub fn take_execs(&mut self) -> Vec<(u32, i64)> {
        std::mem::take(&mut self.collector.execs)
    }

    /// Makes the samples that have been read into a block, even if there are none.
    pub fn finish_block(&mut self) {
        self.collector.finish_block();
        if self.last_cleanup.elapsed() >= CLEANUP_INTERVAL {
            self.last_cleanup = Instant::now();
            self.collector.remove_exited();
            self.events.close_finished();
        }
    }

    /// Reads the last samples, and the count of any that were lost.
    pub fn read_last_samples(&mut self) {
        self.read_samples();
        self.events.request_loss_reports();
        self.read_samples();
    }
}

fn list_threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
