//! The thread that reads. `smaps` waits for its process's memory-map lock, which can take any time.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use rustix::time::ClockId;
use tachograph_schema::EntityId;

use super::models::Models;
use super::reading::Reading;
use crate::os::{clock, signals};

pub struct Request {
    pub process: EntityId,
    pub pid: i32,
    /// What it shared with other processes when it was last read.
    pub shared_kib: i64,
}

/// Processes that are read together, so that their PSS adds up.
pub struct Round {
    pub changed: Vec<Request>,
    /// These are read too if what the others share has moved by `much_kib`: after a fork, half of
    /// a parent's PSS is its child's, though nothing in the parent has changed.
    pub bystanders: Vec<Request>,
    pub much_kib: i64,
}

pub struct Answer {
    pub process: EntityId,
    pub pid: i32,
    pub reading: io::Result<Option<Reading>>,
    pub cpu_us: i64,
    pub elapsed_us: i64,
    pub done_us: i64,
}

#[derive(Default)]
struct Desk {
    round: Option<Round>,
    /// The pid being read, and since when. It is set from the moment that a round is asked for.
    busy: Option<(i32, i64)>,
    answers: Vec<Answer>,
    is_closed: bool,
}

#[derive(Default)]
struct Shared {
    desk: Mutex<Desk>,
    changed: Condvar,
}

/// The thread sleeps between rounds, and wakes nobody: answers wait to be collected.
pub struct Reader(Arc<Shared>);

impl Reader {
    pub fn start(procfs: PathBuf, mut models: Models) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let reader = Reader(shared.clone());
        thread::Builder::new().name("maps".into()).spawn(move || {
            signals::block_all();
            while let Some(round) = shared.next_round() {
                shared.read(round, |pid| Reading::take(&procfs.join(pid.to_string()), &mut models));
            }
        })?;
        Ok(reader)
    }

    pub fn ask(&self, round: Round, now_us: i64) {
        let mut desk = self.0.desk();
        desk.busy = round.changed.first().map(|first| (first.pid, now_us));
        desk.round = Some(round);
        drop(desk);
        self.0.changed.notify_all();
    }

    /// The pid that is being read, and since when.
    pub fn busy(&self) -> Option<(i32, i64)> {
        self.0.desk().busy
    }

    pub fn answers(&self) -> Vec<Answer> {
        mem::take(&mut self.0.desk().answers)
    }

    /// Waits for the round to end, or for one of its reads to have taken `patience_us`.
    pub fn wait(&self, patience_us: i64) {
        let mut desk = self.0.desk();
        while let Some((_, since_us)) = desk.busy
            && let Ok(left_us @ 1..) = u64::try_from(since_us + patience_us - clock::now_us())
        {
            let woken = self.0.changed.wait_timeout(desk, Duration::from_micros(left_us));
            desk = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.desk().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_round(&self) -> Option<Round> {
        let woken =
            self.changed.wait_while(self.desk(), |desk| desk.round.is_none() && !desk.is_closed);
        woken.unwrap_or_else(PoisonError::into_inner).round.take()
    }

    fn read(&self, round: Round, mut take: impl FnMut(i32) -> io::Result<Option<Reading>>) {
        let mut answer = |request: &Request| {
            let (start_us, cpu_before_us) =
                (clock::now_us(), clock::read_us(ClockId::ThreadCPUTime));
            let Request { process, pid, shared_kib } = *request;
            self.desk().busy = Some((pid, start_us));
            let reading = take(pid);
            let cpu_us = clock::read_us(ClockId::ThreadCPUTime) - cpu_before_us;
            let moved_kib =
                reading.iter().flatten().map(|it| (it.shared_kib() - shared_kib).abs()).sum();
            let done_us = clock::now_us();
            let elapsed_us = done_us - start_us;
            self.desk().answers.push(Answer { process, pid, reading, cpu_us, elapsed_us, done_us });
            moved_kib
        };
        if round.changed.iter().map(&mut answer).fold(0, i64::saturating_add) >= round.much_kib {
            round.bystanders.iter().for_each(|request| _ = answer(request));
        }
        self.desk().busy = None;
        self.changed.notify_all();
    }
}
