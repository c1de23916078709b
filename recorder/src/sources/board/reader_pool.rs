//! The threads that read the board's sensors, since a driver can block a read indefinitely.
//!
//! There is normally one thread. Its own timer wakes it shortly before each sample, so the sampling
//! thread finds the values ready and never has to signal it. Each work item that proves slow adds
//! one more thread. The threads are never joined, so a stuck read does not delay the exit.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::OFlags;

use super::BoardConfig;
use super::provider::SensorGroupKind;
use super::work_item::{SensorOperation, SensorWorkItem, apply_search_result};
use crate::os::clock::now_us;
use crate::os::spawn_thread;
use crate::sources::schedule::next_deadline;

/// How long before a sample the reads start.
const READ_AHEAD_US: i64 = 20_000;
/// A work item that takes longer than this is marked as slow.
const SLOW_READ_US: i64 = 10_000;
/// How long the first and the last sample wait for one work item, and for all of them.
const ITEM_TIMEOUT_US: i64 = 100_000;
const TOTAL_TIMEOUT_US: i64 = 1_000_000;
/// The maximum number of board samples between two searches by a provider.
const MAX_SAMPLES_BETWEEN_SEARCHES: i64 = 60;

const STACK_BYTES: usize = 256 << 10;

pub struct SensorReaderPool {
    config: BoardConfig,
    start_us: i64,
    /// This lock is never held during a read.
    state: Mutex<ReaderPoolState>,
    work_is_due: Condvar,
    work_is_done: Condvar,
}

struct ReaderPoolState {
    /// Items are only appended, so an index stays valid.
    items: Vec<SensorWorkItem>,
    threads: usize,
    /// Signalling costs a system call, so it is skipped when no thread waits for `work_is_done`.
    has_waiter: bool,
    is_stopped: bool,
}

type PoolStateGuard<'a> = MutexGuard<'a, ReaderPoolState>;

impl SensorReaderPool {
    pub fn start(config: BoardConfig, items: Vec<SensorWorkItem>, start_us: i64) -> Arc<Self> {
        let readers = Arc::new(SensorReaderPool {
            config,
            start_us,
            state: Mutex::new(ReaderPoolState {
                items,
                threads: 0,
                has_waiter: false,
                is_stopped: false,
            }),
            work_is_due: Condvar::new(),
            work_is_done: Condvar::new(),
        });
        readers.wait_for_due_items(readers.lock(), now_us());
        readers
    }

    /// Calls `visit` with the work items, and then ensures that no slow item blocks the others.
    pub fn with_items(self: &Arc<Self>, visit: impl FnOnce(&mut [SensorWorkItem])) {
        let mut state = self.lock();
        visit(&mut state.items);
        self.ensure_free_thread(&mut state);
    }

    /// Requests an immediate read of a group's sensors, and waits briefly for it.
    pub fn read_now(self: &Arc<Self>, group: SensorGroupKind) {
        let (mut state, now_us) = (self.lock(), now_us());
        for item in state.items.iter_mut().filter(|item| item.group == group && item.is_sensor()) {
            item.due_us = item.due_us.min(now_us);
        }
        self.work_is_due.notify_all();
        self.wait_for_due_items(state, now_us);
    }

    /// Tells each thread to exit once its current read has returned.
    pub fn stop(&self) {
        self.lock().is_stopped = true;
        self.work_is_due.notify_all();
    }

    /// Waits for the work items that were due at `requested_us`, except for those that are stuck.
    fn wait_for_due_items(self: &Arc<Self>, mut state: PoolStateGuard, requested_us: i64) {
        state.has_waiter = true;
        loop {
            self.ensure_free_thread(&mut state);
            let now_us = now_us();
            let is_pending = |item: &SensorWorkItem| {
                item.due_us <= requested_us
                    && item.started_us.is_none_or(|since_us| now_us - since_us < ITEM_TIMEOUT_US)
            };
            if now_us - requested_us >= TOTAL_TIMEOUT_US || !state.items.iter().any(is_pending) {
                break;
            }
            state = wait(&self.work_is_done, state, SLOW_READ_US);
        }
        state.has_waiter = false;
    }

    /// Marks the work items that have proved slow, and starts a thread if they occupy all the
    /// others.
    fn ensure_free_thread(self: &Arc<Self>, state: &mut ReaderPoolState) {
        let (now_us, mut blocked_threads) = (now_us(), 0);
        for item in &mut state.items {
            let Some(since_us) = item.started_us else { continue };
            item.is_slow |= now_us - since_us > SLOW_READ_US;
            blocked_threads += usize::from(item.is_slow);
        }
        if state.threads <= blocked_threads {
            let readers = self.clone();
            // If the thread cannot be started, the next sample tries again.
            let body = Box::new(move || readers.work());
            state.threads += usize::from(spawn_thread("board", Some(STACK_BYTES), body).is_ok());
        }
    }

    fn work(self: Arc<Self>) {
        let (mut buffer, mut cursor) = (Vec::new(), 0);
        let mut state = self.lock();
        while !state.is_stopped {
            let now_us = now_us();
            let is_due = |item: &SensorWorkItem| item.started_us.is_none() && item.due_us <= now_us;
            let mut order = (cursor..state.items.len()).chain(0..cursor);
            if let Some(index) = order.find(|&index| is_due(&state.items[index])) {
                cursor = index + 1;
                state = self.run(state, index, now_us, &mut buffer);
                continue;
            }
            if state.has_waiter {
                self.work_is_done.notify_one();
            }
            if state.threads > 1 + state.items.iter().filter(|item| item.is_slow).count() {
                state.threads -= 1;
                // The other threads may be sleeping past the time at which this thread's last item
                // is next due.
                return self.work_is_due.notify_all();
            }
            let idle = state.items.iter().filter(|item| item.started_us.is_none());
            let next_us = idle.map(|item| item.due_us).min().unwrap_or(i64::MAX);
            cursor = 0;
            state = wait(&self.work_is_due, state, next_us - now_us);
        }
    }

    fn run<'a>(
        self: &'a Arc<Self>,
        mut state: PoolStateGuard<'a>,
        index: usize,
        started_us: i64,
        buffer: &mut Vec<u8>,
    ) -> PoolStateGuard<'a> {
        state.items[index].started_us = Some(started_us);
        if state.items[index].is_slow {
            self.ensure_free_thread(&mut state);
            self.work_is_due.notify_all();
        }
        let not_before_us = match &mut state.items[index].work {
            SensorOperation::Read(sensor) => {
                let mut file = std::mem::take(&mut sensor.file);
                drop(state);
                let text = file.read(OFlags::empty(), buffer);
                state = self.lock();
                let SensorOperation::Read(sensor) = &mut state.items[index].work else {
                    return state;
                };
                sensor.file = file;
                let had_failed = sensor.health.reason().is_some();
                sensor.parse_read_result(text, started_us);
                let retry_us = sensor.health.retry_us();
                // The path may now belong to another device, so the provider searches again.
                if had_failed && sensor.health.reason().is_none() {
                    let provider_index = state.items[index].provider_index;
                    let search = state
                        .items
                        .iter_mut()
                        .find(|item| item.provider_index == provider_index && !item.is_sensor());
                    search.into_iter().for_each(|search| search.due_us = started_us);
                }
                retry_us
            }
            &mut SensorOperation::Search(provider, _) => {
                drop(state);
                let found = (provider.find)(&self.config);
                state = self.lock();
                let mut delay_us =
                    self.config.interval_us.saturating_mul(MAX_SAMPLES_BETWEEN_SEARCHES);
                if apply_search_result(&mut state.items, index, found, started_us) {
                    // A recorder that starts at boot can be just ahead of the drivers, so it
                    // retries sooner.
                    delay_us = delay_us.min(started_us - self.start_us);
                }
                started_us.saturating_add(delay_us)
            }
        };
        let (item, now_us) = (&mut state.items[index], now_us());
        let took_us = now_us - started_us;
        (item.started_us, item.done_us, item.is_slow) =
            (None, Some(now_us), took_us > SLOW_READ_US);
        let interval_us = self.config.interval_of(item.group);
        let read_ahead_us =
            (READ_AHEAD_US + if item.is_slow { took_us } else { 0 }).min(interval_us / 2);
        item.due_us =
            next_deadline(self.start_us - read_ahead_us, interval_us, now_us.max(not_before_us));
        state
    }

    fn lock(&self) -> PoolStateGuard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn wait<'a>(signal: &Condvar, state: PoolStateGuard<'a>, timeout_us: i64) -> PoolStateGuard<'a> {
    let timeout = Duration::from_micros(timeout_us.max(0) as u64);
    signal.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
}
