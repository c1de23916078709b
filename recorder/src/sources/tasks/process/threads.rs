//! Samples the threads of one process by the remainder method, which avoids reading idle threads.
//!
//! A process's CPU clock is the sum of its threads' CPU times, including those of exited threads.
//! The remainder is the part of the clock that the thread times read so far do not explain. Threads
//! are read in order of how recently they ran, and reading stops when the remainder reaches zero.
//! For example, a process has 1000 threads and its clock has advanced by 10 ms. The most recently
//! active thread has gained 6 ms, which leaves 4 ms. The next has gained 4 ms, which leaves
//! nothing, so the other 998 cannot have run and are not read. If a remainder is left after every
//! live thread has been read, it is the time of threads that have exited.

use std::cmp::Reverse;

use tachograph_schema::{EntityId, Writer};

use super::thread::{ThreadFiles, ThreadReading, TrackedThread};
use crate::sources::tasks::Pid;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{ProcReadError, ProcfsKind, TaskStat};
use crate::sources::tasks::waits::WaitRow;

/// A thread that ran within this many samples is read whatever the remainder is. Threads can run
/// after the process's clock is read, so one thread's extra time could otherwise mask another's.
const RECENT_SAMPLES: u64 = 2;
/// Another thread can rename an idle one, but seldom does except when it has just created it.
const IDLE_NAMES_US: i64 = 300_000_000;

pub struct ThreadSampler {
    pid: Pid,
    process: EntityId,
    process_born_us: Option<i64>,
    /// The live threads, with the most recently active first.
    known: Vec<TrackedThread>,
    is_listed: bool,
    /// The sum of the known threads' CPU times.
    known_ns: i64,
    /// The part of the process's clock that belongs to exited threads. It is never overestimated.
    exited_ns: i64,
    /// The CPU time that sampled threads have used during the recording.
    counted_us: i64,
    /// Whether any thread's wait reason may have changed since it was read.
    has_unsettled_waits: bool,
    /// Whether the last pass left any thread's `stat` for later.
    is_behind: bool,
    /// The first full refresh from this time on also reads the `stat` of idle threads.
    idle_names_due_us: i64,
}

/// The sampler's state at the start of one pass over the threads.
#[derive(Clone, Copy)]
struct StateBeforeThreadScan {
    known: usize,
    /// The part of the process's clock that its threads did not explain before the pass.
    remainder_ns: i64,
    reads_idle_stat: bool,
    has_main_thread_exited: bool,
}

impl ThreadSampler {
    pub fn new(pid: Pid, process: EntityId, process_born_us: Option<i64>) -> Self {
        let (known, is_listed) = (Vec::new(), false);
        ThreadSampler {
            pid,
            process,
            process_born_us,
            known,
            is_listed,
            known_ns: 0,
            exited_ns: 0,
            counted_us: 0,
            has_unsettled_waits: false,
            is_behind: false,
            idle_names_due_us: i64::MIN,
        }
    }

    pub fn counted_us(&self) -> i64 {
        self.counted_us
    }

    /// Whether the threads need another sample even if none of them runs.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Reads the threads that may have run. `clock_ns` is the process's CPU time, which must be
    /// read before any thread's.
    pub fn sample(
        &mut self,
        context: &mut SampleContext,
        clock_ns: i64,
        process: &TaskStat,
        is_full_refresh: bool,
    ) {
        let count = process.threads;
        let reads_idle_stat = is_full_refresh
            && (context.is_full_refresh
                || context.is_full_sample
                || context.now_us >= self.idle_names_due_us);
        if reads_idle_stat {
            self.idle_names_due_us = context.now_us + IDLE_NAMES_US;
        }
        self.is_behind = false;
        // Only reading a thread shows whether it is the one that has exited.
        let reads_all = is_full_refresh || count < self.known.len() as i64;
        let pass = StateBeforeThreadScan {
            known: self.known.len(),
            remainder_ns: self.remainder_ns(clock_ns),
            reads_idle_stat,
            has_main_thread_exited: process.is_dead(),
        };
        let mut is_listed = count > pass.known as i64;
        if is_listed {
            self.list(context);
        }

        let mut read_count = 0;
        let mut tolerance_ns = tick_tolerance_ns(context);
        while read_count < pass.known {
            let last_ran_sample = self.known[read_count].last_ran_sample;
            if last_ran_sample > 0 && last_ran_sample + RECENT_SAMPLES >= context.sample_number {
                tolerance_ns += tick_tolerance_ns(context);
            } else if !reads_all && self.remainder_ns(clock_ns) <= tolerance_ns {
                break;
            }
            self.read(context, read_count, pass);
            read_count += 1;
        }

        let any_gone = self.known[..read_count].iter().any(|thread| thread.is_gone);
        if any_gone {
            self.remove_exited(context);
        }
        // A new thread may have replaced an exited one, which leaves the count unchanged.
        if any_gone || context.procfs.kind == ProcfsKind::Simulated && !is_listed {
            self.list(context);
            is_listed = true;
        }
        if read_count == pass.known {
            // Every live thread has been read, so the remainder is the time of exited threads.
            let exited_ns = clock_ns.saturating_sub(self.known_ns).max(0);
            self.exited_ns = if is_listed { exited_ns } else { exited_ns.max(self.exited_ns) };
        }
        let unsorted = if is_listed { self.known.len() } else { read_count };
        self.known[..unsorted].sort_unstable_by_key(|thread| Reverse(thread.last_ran_sample));
    }

    pub fn sample_waits(&mut self, row: &mut WaitRow, is_permitted: bool) {
        if std::mem::take(&mut self.has_unsettled_waits) {
            for thread in &mut self.known {
                self.has_unsettled_waits |= thread.sample_wait(row, is_permitted);
            }
        }
    }

    pub fn end(self, capture: &mut Writer, now_us: i64) {
        self.known.iter().for_each(|thread| capture.end(thread.entity, now_us));
    }

    fn remainder_ns(&self, clock_ns: i64) -> i64 {
        clock_ns.saturating_sub(self.known_ns).saturating_sub(self.exited_ns)
    }

    fn read(&mut self, context: &mut SampleContext, index: usize, pass: StateBeforeThreadScan) {
        let thread = &mut self.known[index];
        let is_simulated = context.procfs.kind == ProcfsKind::Simulated;
        // Only its `stat` shows that the main thread has exited before the others.
        let may_have_exited = pass.has_main_thread_exited && thread.files.tid == self.pid;
        let was_absent = std::mem::take(&mut thread.was_absent);
        let read = match pass.reads_idle_stat || may_have_exited {
            true => thread.files.read_all(context).map(Some),
            false => thread.read_changes(context),
        };
        match read {
            Ok(Some(reading)) if self.is_tid_reused(context, index, &reading, pass) => {
                self.known[index].is_gone = true;
            }
            Ok(Some(reading)) => self.record(context, index, &reading),
            // In a simulated /proc, the file may be absent between two renames.
            Err(ProcReadError::Absent) if is_simulated && !was_absent => {
                self.known[index].was_absent = true
            }
            Err(ProcReadError::Absent) => self.known[index].is_gone = true,
            Ok(None) | Err(_) => {}
        }
    }

    /// Returns whether a thread id now belongs to a different thread.
    ///
    /// A thread that calls exec kills the others, and takes over the main thread's id and start
    /// time. The only sign is that the CPU time decreases, or increases by more than the process's
    /// did.
    fn is_tid_reused(
        &mut self,
        context: &mut SampleContext,
        index: usize,
        reading: &ThreadReading,
        pass: StateBeforeThreadScan,
    ) -> bool {
        let thread = &self.known[index];
        if reading.stat.as_ref().is_some_and(|stat| stat.start_ticks != thread.start_ticks) {
            return true;
        }
        let delta_ns = reading.cpu_ns - thread.cpu_ns;
        thread.files.tid == self.pid
            && (delta_ns < 0 || delta_ns > pass.remainder_ns && self.others_are_gone(context, pass))
    }

    #[cold]
    fn others_are_gone(
        &mut self,
        context: &mut SampleContext,
        pass: StateBeforeThreadScan,
    ) -> bool {
        let mut others =
            self.known[..pass.known].iter_mut().filter(|thread| thread.files.tid != self.pid);
        pass.known > 1
            && others.all(|other| matches!(other.read_changes(context), Err(ProcReadError::Absent)))
    }

    fn record(&mut self, context: &mut SampleContext, index: usize, reading: &ThreadReading) {
        let thread = &mut self.known[index];
        let before_ns = thread.cpu_ns;
        thread.record(context, reading);
        self.has_unsettled_waits = true;
        self.is_behind |= thread.is_stat_behind();
        self.known_ns = self.known_ns.saturating_add(thread.cpu_ns - before_ns);
        self.counted_us = self.counted_us.saturating_add(thread.cpu_ns / 1000 - before_ns / 1000);
    }

    #[cold]
    fn remove_exited(&mut self, context: &mut SampleContext) {
        for thread in self.known.extract_if(.., |thread| thread.is_gone) {
            self.known_ns = self.known_ns.saturating_sub(thread.cpu_ns);
            self.exited_ns = self.exited_ns.saturating_add(thread.cpu_ns);
            context.capture.end(thread.entity, context.now_us);
        }
    }

    /// Lists the process's threads, and appends the new ones to `known`.
    #[cold]
    fn list(&mut self, context: &mut SampleContext) {
        if context.kernel.list(Some(self.pid), context.ids).is_err() {
            return;
        }
        // The buffer holds the listing, followed by the known ids, which are sorted for searching.
        let listed = context.ids.len();
        context.ids.extend(self.known.iter().map(|thread| thread.files.tid));
        context.ids[listed..].sort_unstable();
        for index in 0..listed {
            let tid = context.ids[index];
            if context.ids[listed..].binary_search(&tid).is_err() {
                self.add(context, tid);
            }
        }
        self.is_listed = true;
    }

    fn add(&mut self, context: &mut SampleContext, tid: Pid) {
        let mut files = ThreadFiles::new(self.pid, tid);
        let Ok(first) = files.read_all(context) else { return };
        let Some(stat) = &first.stat else { return };
        let earliest_us = match self.is_listed {
            false => self.process_born_us,
            // The thread replaced the main thread, and its time was counted under its old id.
            true if tid == self.pid => None,
            // The process was hidden for a while, and the thread's earlier time has been counted.
            true if context.procfs.hides_processes && predates_last_sample(context, stat) => None,
            true => Some(context.previous_us),
        };
        let born_us = earliest_us.map(|earliest_us| context.birth_us(stat, earliest_us));
        if born_us.is_some() {
            self.idle_names_due_us = i64::MIN;
        }
        let thread =
            TrackedThread::new(context, files, (first.cpu_ns, stat), self.process, born_us);
        self.known_ns = self.known_ns.saturating_add(thread.cpu_ns);
        self.known.push(thread);
        self.record(context, self.known.len() - 1, &first);
    }
}

fn predates_last_sample(context: &SampleContext, stat: &TaskStat) -> bool {
    context.start_us(stat).is_some_and(|us| us + context.procfs.tick_us < context.previous_us)
}

/// Returns how far a thread's time can lag when it is measured in ticks. User and system time are
/// each rounded down.
fn tick_tolerance_ns(context: &SampleContext) -> i64 {
    if context.has_exact_threads() { 0 } else { 2 * context.procfs.tick_us * 1000 }
}
