//! The thread that reads `smaps`. A read waits for the process's memory-map lock, which can take
//! any length of time.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem};

use rustix::time::ClockId;
use tachograph_schema::EntityId;

use super::models::ModelMatcher;
use super::snapshot::SmapsSnapshot;
use crate::os::{self, clock};

pub struct SmapsRequest {
    pub process: EntityId,
    pub pid: i32,
    /// The memory that the process shared with others when it was last read.
    pub shared_kib: i64,
}

/// Processes that are read together, so that their PSS adds up.
pub struct SmapsBatch {
    pub changed: Vec<SmapsRequest>,
    /// These are read too if the shared memory of the changed processes has moved by
    /// `sharing_threshold_kib`. After a fork, half of a parent's PSS belongs to its child, although
    /// nothing in the parent has changed.
    pub unchanged: Vec<SmapsRequest>,
    pub sharing_threshold_kib: i64,
}

pub struct SmapsResult {
    pub process: EntityId,
    pub pid: i32,
    pub snapshot: io::Result<Option<SmapsSnapshot>>,
    pub cpu_us: i64,
    pub elapsed_us: i64,
    pub done_us: i64,
}

#[derive(Default)]
struct SmapsReaderState {
    batch: Option<SmapsBatch>,
    /// The pid being read, and since when. This is set as soon as a batch is submitted.
    busy: Option<(i32, i64)>,
    results: Vec<SmapsResult>,
    is_closed: bool,
}

#[derive(Default)]
struct SmapsReaderChannel {
    state: Mutex<SmapsReaderState>,
    changed: Condvar,
}

/// The handle of the thread. The thread sleeps between batches and never wakes the event loop: its
/// results wait to be collected.
pub struct SmapsReader(Arc<SmapsReaderChannel>);

impl SmapsReader {
    pub fn start(procfs: PathBuf, mut models: ModelMatcher) -> io::Result<Self> {
        let shared = Arc::new(SmapsReaderChannel::default());
        let reader = SmapsReader(shared.clone());
        let body = move || {
            while let Some(batch) = shared.next_batch() {
                shared.read(batch, |pid| {
                    SmapsSnapshot::take(&procfs.join(pid.to_string()), &mut models)
                });
            }
        };
        os::spawn_thread("maps", None, Box::new(body))?;
        Ok(reader)
    }

    pub fn submit(&self, batch: SmapsBatch, now_us: i64) {
        let mut state = self.0.state();
        state.busy = batch.changed.first().map(|first| (first.pid, now_us));
        state.batch = Some(batch);
        drop(state);
        self.0.changed.notify_all();
    }

    /// The pid that is being read, and since when.
    pub fn busy(&self) -> Option<(i32, i64)> {
        self.0.state().busy
    }

    pub fn results(&self) -> Vec<SmapsResult> {
        mem::take(&mut self.0.state().results)
    }

    /// Waits until the batch has finished, or one of its reads has taken `timeout_us`.
    pub fn wait(&self, timeout_us: i64) {
        let mut state = self.0.state();
        while let Some((_, since_us)) = state.busy
            && let Ok(left_us @ 1..) = u64::try_from(since_us + timeout_us - clock::now_us())
        {
            let woken = self.0.changed.wait_timeout(state, Duration::from_micros(left_us));
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Drop for SmapsReader {
    fn drop(&mut self) {
        self.0.state().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl SmapsReaderChannel {
    fn state(&self) -> MutexGuard<'_, SmapsReaderState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_batch(&self) -> Option<SmapsBatch> {
        let woken = self
            .changed
            .wait_while(self.state(), |state| state.batch.is_none() && !state.is_closed);
        woken.unwrap_or_else(PoisonError::into_inner).batch.take()
    }

    fn read(
        &self,
        batch: SmapsBatch,
        mut take: impl FnMut(i32) -> io::Result<Option<SmapsSnapshot>>,
    ) {
        let mut read_one = |request: &SmapsRequest| {
            let (start_us, cpu_before_us) =
                (clock::now_us(), clock::read_us(ClockId::ThreadCPUTime));
            let SmapsRequest { process, pid, shared_kib } = *request;
            self.state().busy = Some((pid, start_us));
            let snapshot = take(pid);
            let cpu_us = clock::read_us(ClockId::ThreadCPUTime) - cpu_before_us;
            let moved_kib =
                snapshot.iter().flatten().map(|it| (it.shared_kib() - shared_kib).abs()).sum();
            let done_us = clock::now_us();
            let elapsed_us = done_us - start_us;
            self.state().results.push(SmapsResult {
                process,
                pid,
                snapshot,
                cpu_us,
                elapsed_us,
                done_us,
            });
            moved_kib
        };
        if batch.changed.iter().map(&mut read_one).fold(0, i64::saturating_add)
            >= batch.sharing_threshold_kib
        {
            batch.unchanged.iter().for_each(|request| _ = read_one(request));
        }
        self.state().busy = None;
        self.changed.notify_all();
    }
}
