//! The threads of one process, by the remainder method.
//!
//! The process's clock is the sum of its threads', dead ones included. So threads are read in
//! the order in which they last ran, and once they explain the clock the rest need no reading.

use std::cmp::Reverse;

use tachograph_schema::{EntityId, Writer};

use super::thread::{Files, Reading, Thread};
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Unread, View};
use crate::sources::tasks::round::Round;

/// A thread that ran within this many samples is read whatever the remainder. It may have run
/// since the clock was read, and would otherwise hide behind another that has.
const LATELY_ROUNDS: u64 = 2;

pub struct Threads {
    pid: Pid,
    process: EntityId,
    process_born_us: Option<i64>,
    /// Those that ran last come first.
    known: Vec<Thread>,
    is_listed: bool,
    /// The sum of the known threads' CPU times.
    known_ns: i64,
    /// The part of the process's clock that no live thread holds. It is never overstated.
    exited_ns: i64,
    /// All that threads have been seen to use during the recording.
    counted_us: i64,
}

/// How things stood as a sample began.
#[derive(Clone, Copy)]
struct Sweep {
    known: usize,
    /// How far the process's clock had moved beyond what its threads explained.
    room_ns: i64,
    is_full: bool,
}

impl Threads {
    pub fn new(pid: Pid, process: EntityId, process_born_us: Option<i64>) -> Self {
        let (known, is_listed) = (Vec::new(), false);
        Threads {
            pid,
            process,
            process_born_us,
            known,
            is_listed,
            known_ns: 0,
            exited_ns: 0,
            counted_us: 0,
        }
    }

    pub fn counted_us(&self) -> i64 {
        self.counted_us
    }

    /// `clock_ns` is the process's CPU time, read before any thread's, and `count` is how many
    /// threads it says that it has.
    pub fn sample(&mut self, round: &mut Round, clock_ns: i64, count: i64, is_full: bool) {
        // A thread that has gone can be found only by reading it.
        let sweeps_all = is_full || count < self.known.len() as i64;
        let sweep =
            Sweep { known: self.known.len(), room_ns: self.remainder_ns(clock_ns), is_full };
        let mut is_listed = count > sweep.known as i64;
        if is_listed {
            self.list(round);
        }

        let mut swept = 0;
        let mut slack_ns = tick_slack_ns(round);
        while swept < sweep.known {
            let ran_in = self.known[swept].ran_in;
            if ran_in > 0 && ran_in + LATELY_ROUNDS >= round.number {
                slack_ns += tick_slack_ns(round);
            } else if !sweeps_all && self.remainder_ns(clock_ns) <= slack_ns {
                break;
            }
            self.read(round, swept, sweep);
            swept += 1;
        }

        let any_gone = self.known[..swept].iter().any(|thread| thread.is_gone);
        if any_gone {
            self.bury(round);
        }
        // One thread may have taken another's place, which leaves the count as it was.
        if any_gone || round.facts.view == View::Folder && !is_listed {
            self.list(round);
            is_listed = true;
        }
        if swept == sweep.known {
            // Every live thread has been read, so what remains is the time of dead ones.
            let exited_ns = clock_ns.saturating_sub(self.known_ns).max(0);
            self.exited_ns = if is_listed { exited_ns } else { exited_ns.max(self.exited_ns) };
        }
        let unsorted = if is_listed { self.known.len() } else { swept };
        self.known[..unsorted].sort_unstable_by_key(|thread| Reverse(thread.ran_in));
    }

    pub fn end(self, capture: &mut Writer, now_us: i64) {
        self.known.iter().for_each(|thread| capture.end(thread.entity, now_us));
    }

    fn remainder_ns(&self, clock_ns: i64) -> i64 {
        clock_ns.saturating_sub(self.known_ns).saturating_sub(self.exited_ns)
    }

    fn read(&mut self, round: &mut Round, index: usize, sweep: Sweep) {
        let thread = &mut self.known[index];
        let is_folder = round.facts.view == View::Folder;
        let unless_ns = (!sweep.is_full).then_some(thread.cpu_ns);
        let was_absent = std::mem::take(&mut thread.was_absent);
        match thread.files.read(round, unless_ns) {
            Ok(Some(reading)) if self.is_another(round, index, &reading, sweep) => {
                self.known[index].is_gone = true;
            }
            Ok(Some(reading)) => self.record(round, index, &reading),
            // In a folder, it may be between two renames.
            Err(Unread::Absent) if is_folder && !was_absent => self.known[index].was_absent = true,
            Err(Unread::Absent) => self.known[index].is_gone = true,
            Ok(None) | Err(_) => {}
        }
    }

    /// Whether a thread's id has passed to another.
    ///
    /// A thread that calls exec kills the rest, and takes the main thread's id and start time.
    /// Only its CPU time gives it away, by falling, or by rising more than the process's did.
    fn is_another(
        &mut self,
        round: &mut Round,
        index: usize,
        reading: &Reading,
        sweep: Sweep,
    ) -> bool {
        let thread = &self.known[index];
        if reading.stat.start_ticks != thread.start_ticks {
            return true;
        }
        let rise_ns = reading.cpu_ns - thread.cpu_ns;
        thread.files.tid == self.pid
            && (rise_ns < 0 || rise_ns > sweep.room_ns && self.others_are_gone(round, sweep))
    }

    fn others_are_gone(&mut self, round: &mut Round, sweep: Sweep) -> bool {
        let mut others =
            self.known[..sweep.known].iter_mut().filter(|thread| thread.files.tid != self.pid);
        sweep.known > 1
            && others.all(|other| {
                matches!(other.files.read(round, Some(other.cpu_ns)), Err(Unread::Absent))
            })
    }

    fn record(&mut self, round: &mut Round, index: usize, reading: &Reading) {
        let thread = &mut self.known[index];
        let before_ns = thread.cpu_ns;
        thread.record(round, reading);
        self.known_ns = self.known_ns.saturating_add(thread.cpu_ns - before_ns);
        self.counted_us = self.counted_us.saturating_add(thread.cpu_ns / 1000 - before_ns / 1000);
    }

    fn bury(&mut self, round: &mut Round) {
        for thread in self.known.extract_if(.., |thread| thread.is_gone) {
            self.known_ns = self.known_ns.saturating_sub(thread.cpu_ns);
            self.exited_ns = self.exited_ns.saturating_add(thread.cpu_ns);
            round.capture.end(thread.entity, round.now_us);
        }
    }

    /// Adds the threads that are not known yet, at the end.
    fn list(&mut self, round: &mut Round) {
        if round.kernel.list(Some(self.pid), round.ids).is_err() {
            return;
        }
        // The listing goes first, and the known ids after it, to be searched.
        let listed = round.ids.len();
        round.ids.extend(self.known.iter().map(|thread| thread.files.tid));
        round.ids[listed..].sort_unstable();
        for index in 0..listed {
            let tid = round.ids[index];
            if round.ids[listed..].binary_search(&tid).is_err() {
                self.add(round, tid);
            }
        }
        self.is_listed = true;
    }

    fn add(&mut self, round: &mut Round, tid: Pid) {
        let mut files = Files::new(self.pid, tid);
        let Ok(Some(first)) = files.read(round, None) else { return };
        let earliest_us = match self.is_listed {
            false => self.process_born_us,
            // It took the main thread's place, and brings time that was counted under its old id.
            true if tid == self.pid => None,
            // Its process was hidden for a while, and its earlier time has been counted.
            true if round.facts.hides_processes && predates_last_sample(round, &first) => None,
            true => Some(round.previous_us),
        };
        let born_us = earliest_us.map(|earliest_us| round.birth_us(&first.stat, earliest_us));
        let thread = Thread::new(round, files, &first, self.process, born_us);
        self.known_ns = self.known_ns.saturating_add(thread.cpu_ns);
        self.known.push(thread);
        self.record(round, self.known.len() - 1, &first);
    }
}

fn predates_last_sample(round: &Round, reading: &Reading) -> bool {
    round.start_us(&reading.stat).is_some_and(|us| us + round.facts.tick_us < round.previous_us)
}

/// How far a thread that is timed in ticks can lag: user and system time are each rounded down.
fn tick_slack_ns(round: &Round) -> i64 {
    if round.has_exact_threads() { 0 } else { 2 * round.facts.tick_us * 1000 }
}
