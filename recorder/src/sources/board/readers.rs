//! The threads that read the board, since a driver can keep a read waiting for ever.
//!
//! There is one as a rule. It wakes by its own timer a moment before each sample, so the sampling
//! thread finds the values ready and never has to signal it. For each job that proves slow there
//! is one more. None is ever joined, so a read that is stuck does not hold up the exit.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::OFlags;

use super::BoardConfig;
use super::family::Group;
use super::job::{Job, Work};
use super::members::adopt;
use crate::os::clock::now_us;
use crate::os::spawn_thread;
use crate::sources::schedule::next_deadline;

/// How long before a sample the reading starts.
const LEAD_US: i64 = 20_000;
/// A job that takes longer than this is slow.
const PATIENCE_US: i64 = 10_000;
/// At the start and the end, how long to wait for one job, and for all.
const WAIT_FOR_ONE_US: i64 = 100_000;
const WAIT_FOR_ALL_US: i64 = 1_000_000;
/// The most samples of the board that pass between two searches for a family.
const SEARCH_INTERVALS: i64 = 60;

const STACK_BYTES: usize = 256 << 10;

pub struct Readers {
    config: BoardConfig,
    start_us: i64,
    /// Never held during a read.
    state: Mutex<State>,
    work_is_due: Condvar,
    work_is_done: Condvar,
}

struct State {
    /// Only ever added to, so an index stays good.
    jobs: Vec<Job>,
    threads: usize,
    /// Signalling costs a system call, so it is left out when nobody listens.
    has_listener: bool,
    is_stopped: bool,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Readers {
    pub fn start(config: BoardConfig, jobs: Vec<Job>, start_us: i64) -> Arc<Self> {
        let readers = Arc::new(Readers {
            config,
            start_us,
            state: Mutex::new(State { jobs, threads: 0, has_listener: false, is_stopped: false }),
            work_is_due: Condvar::new(),
            work_is_done: Condvar::new(),
        });
        readers.settle(readers.lock(), now_us());
        readers
    }

    /// Lends out the jobs, and then sees to it that none is held up by another.
    pub fn with_jobs(self: &Arc<Self>, visit: impl FnOnce(&mut [Job])) {
        let mut state = self.lock();
        visit(&mut state.jobs);
        self.relieve(&mut state);
    }

    /// Has the sensors of a group read at once, and waits briefly for that.
    pub fn read_now(self: &Arc<Self>, group: Group) {
        let (mut state, now_us) = (self.lock(), now_us());
        for job in state.jobs.iter_mut().filter(|job| job.group == group && job.is_sensor()) {
            job.due_us = job.due_us.min(now_us);
        }
        self.work_is_due.notify_all();
        self.settle(state, now_us);
    }

    /// Lets each thread end, once its read has returned.
    pub fn stop(&self) {
        self.lock().is_stopped = true;
        self.work_is_due.notify_all();
    }

    /// Waits for the jobs that were due at `asked_us`, but not for those that are stuck.
    fn settle(self: &Arc<Self>, mut state: Locked, asked_us: i64) {
        state.has_listener = true;
        loop {
            self.relieve(&mut state);
            let now_us = now_us();
            let is_pending = |job: &Job| {
                job.due_us <= asked_us
                    && job.started_us.is_none_or(|since_us| now_us - since_us < WAIT_FOR_ONE_US)
            };
            if now_us - asked_us >= WAIT_FOR_ALL_US || !state.jobs.iter().any(is_pending) {
                break;
            }
            state = wait(&self.work_is_done, state, PATIENCE_US);
        }
        state.has_listener = false;
    }

    /// Marks the jobs that have proved slow, and starts a thread if they have taken them all.
    fn relieve(self: &Arc<Self>, state: &mut State) {
        let (now_us, mut taken) = (now_us(), 0);
        for job in &mut state.jobs {
            let Some(since_us) = job.started_us else { continue };
            job.is_slow |= now_us - since_us > PATIENCE_US;
            taken += usize::from(job.is_slow);
        }
        if state.threads <= taken {
            let readers = self.clone();
            // Failing that, the next sample tries again.
            let body = Box::new(move || readers.work());
            state.threads += usize::from(spawn_thread("board", Some(STACK_BYTES), body).is_ok());
        }
    }

    fn work(self: Arc<Self>) {
        let (mut buffer, mut cursor) = (Vec::new(), 0);
        let mut state = self.lock();
        while !state.is_stopped {
            let now_us = now_us();
            let is_due = |job: &Job| job.started_us.is_none() && job.due_us <= now_us;
            let mut order = (cursor..state.jobs.len()).chain(0..cursor);
            if let Some(index) = order.find(|&index| is_due(&state.jobs[index])) {
                cursor = index + 1;
                state = self.run(state, index, now_us, &mut buffer);
                continue;
            }
            if state.has_listener {
                self.work_is_done.notify_one();
            }
            if state.threads > 1 + state.jobs.iter().filter(|job| job.is_slow).count() {
                state.threads -= 1;
                // The others may be asleep until later than this thread's last job is due.
                return self.work_is_due.notify_all();
            }
            let idle = state.jobs.iter().filter(|job| job.started_us.is_none());
            let next_us = idle.map(|job| job.due_us).min().unwrap_or(i64::MAX);
            cursor = 0;
            state = wait(&self.work_is_due, state, next_us - now_us);
        }
    }

    fn run<'a>(
        self: &'a Arc<Self>,
        mut state: Locked<'a>,
        index: usize,
        started_us: i64,
        buffer: &mut Vec<u8>,
    ) -> Locked<'a> {
        state.jobs[index].started_us = Some(started_us);
        if state.jobs[index].is_slow {
            self.relieve(&mut state);
            self.work_is_due.notify_all();
        }
        let not_before_us = match &mut state.jobs[index].work {
            Work::Read(sensor) => {
                let mut file = std::mem::take(&mut sensor.file);
                drop(state);
                let text = file.read(OFlags::empty(), buffer);
                state = self.lock();
                let Work::Read(sensor) = &mut state.jobs[index].work else { return state };
                sensor.file = file;
                let had_failed = sensor.health.reason().is_some();
                sensor.accept(text, started_us);
                let retry_us = sensor.health.retry_us();
                // What answers at its path now may be another device.
                if had_failed && sensor.health.reason().is_none() {
                    let rank = state.jobs[index].rank;
                    let search =
                        state.jobs.iter_mut().find(|job| job.rank == rank && !job.is_sensor());
                    search.into_iter().for_each(|search| search.due_us = started_us);
                }
                retry_us
            }
            &mut Work::Search(family, _) => {
                drop(state);
                let found = (family.find)(&self.config);
                state = self.lock();
                let mut pause_us = self.config.interval_us.saturating_mul(SEARCH_INTERVALS);
                if adopt(&mut state.jobs, index, found, started_us) {
                    // A recorder that starts at boot can be just ahead of the drivers.
                    pause_us = pause_us.min(started_us - self.start_us);
                }
                started_us.saturating_add(pause_us)
            }
        };
        let (job, now_us) = (&mut state.jobs[index], now_us());
        let took_us = now_us - started_us;
        (job.started_us, job.done_us, job.is_slow) = (None, Some(now_us), took_us > PATIENCE_US);
        let interval_us = self.config.interval_of(job.group);
        let lead_us = (LEAD_US + if job.is_slow { took_us } else { 0 }).min(interval_us / 2);
        job.due_us = next_deadline(self.start_us - lead_us, interval_us, now_us.max(not_before_us));
        state
    }

    fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn wait<'a>(signal: &Condvar, state: Locked<'a>, longest_us: i64) -> Locked<'a> {
    let longest = Duration::from_micros(longest_us.max(0) as u64);
    signal.wait_timeout(state, longest).unwrap_or_else(PoisonError::into_inner).0
}
