//! The bounded queue between the sampling thread and the thread that waits for the disk.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use super::Store;
use crate::messages;

/// At the usual rates this rides out a stall of several minutes.
const MAX_WAITING_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Label {
    pub starts_segment: bool,
    pub is_last: bool,
    /// Which of the recording's files it belongs in.
    pub part: u64,
    /// How many lost chunks it tells of. If it is lost too, they must be told of again.
    pub tells_of: i64,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    chunks: Vec<(usize, Label)>,
}

#[derive(Default)]
pub struct State {
    name: String,
    waiting: Batch,
    /// Whether a chunk was turned away since the last start of a segment.
    refusing: bool,
    closed: bool,
    /// The writing thread has ended, and takes no more.
    pub stopped: bool,
    pub stored_chunks: u64,
    pub lost_chunks: u64,
    /// Lost chunks that the capture has yet to tell of.
    pub untold: i64,
    /// Why the latest was lost.
    pub reason: String,
}

impl State {
    pub fn is_backed_up(&self) -> bool {
        self.waiting.bytes.len() >= MAX_WAITING_BYTES / 4
    }

    fn lose(&mut self, label: Label) {
        self.lost_chunks += 1;
        self.untold += 1 + label.tells_of;
    }

    pub fn fail(&mut self, reason: &str) {
        if self.reason != reason {
            messages::note(format_args!("cannot write to {}: {reason}", self.name));
            reason.clone_into(&mut self.reason);
        }
    }
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

impl Queue {
    pub fn start(store: Store) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Queue::default());
        queue.state().name.clone_from(&store.name);
        let shared = Arc::clone(&queue);
        thread::Builder::new().name("sink".into()).spawn(move || {
            shared.drain_into(store);
            shared.state().stopped = true;
            shared.changed.notify_all();
        })?;
        Ok(queue)
    }

    /// Never held across a system call that could block.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a chunk, or counts it as lost and returns false.
    pub fn push(&self, chunk: &[u8], label: Label) -> bool {
        let mut state = self.state();
        if state.waiting.bytes.len() >= MAX_WAITING_BYTES && !label.is_last {
            state.fail("it is too slow, or has stalled");
            state.refusing = true;
        } else if label.starts_segment {
            state.refusing = false;
        }
        if state.refusing || state.stopped {
            state.lose(label);
            return false;
        }
        state.waiting.bytes.extend_from_slice(chunk);
        state.waiting.chunks.push((chunk.len(), label));
        drop(state);
        self.changed.notify_all();
        true
    }

    /// Counts a chunk that could not even be sealed.
    pub fn lose(&self, label: Label, reason: &str) {
        let mut state = self.state();
        state.fail(reason);
        state.lose(label);
    }

    /// Asks the thread to store what is left and stop. Says whether it has, within `timeout`.
    pub fn close(&self, timeout: Duration) -> bool {
        let mut state = self.state();
        state.closed = true;
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(state, timeout, |state| !state.stopped);
        waited.unwrap_or_else(PoisonError::into_inner).0.stopped
    }

    fn drain_into(&self, mut store: Store) {
        let mut batch = Batch::default();
        // After a loss, the rest of that segment could not be decoded.
        let mut in_broken_segment = false;
        while self.swap(&mut batch) {
            let mut rest = batch.bytes.as_slice();
            for &(length, label) in &batch.chunks {
                let chunk;
                (chunk, rest) = rest.split_at(length);
                if in_broken_segment && !label.starts_segment {
                    self.state().lose(label);
                    continue;
                }
                let stored = store.append(chunk, label);
                in_broken_segment = stored.is_err();
                let Err(error) = stored else {
                    self.state().stored_chunks += 1;
                    continue;
                };
                self.lose(label, &error.to_string());
                // A full disk may recover, but a file that never took a chunk is a mistake.
                let never_worked = self.state().stored_chunks == 0 && !store.is_folder();
                if never_worked || error.kind() == ErrorKind::BrokenPipe {
                    return;
                }
            }
            if let Err(error) = store.sync() {
                self.state().fail(&error.to_string());
            }
        }
        if let Err(error) = store.finish() {
            self.state().fail(&error.to_string());
        }
    }

    /// Waits for chunks and trades an emptied batch for them, so that nothing is allocated.
    fn swap(&self, batch: &mut Batch) -> bool {
        batch.bytes.clear();
        batch.chunks.clear();
        let is_idle = |state: &mut State| state.waiting.chunks.is_empty() && !state.closed;
        let waited = self.changed.wait_while(self.state(), is_idle);
        mem::swap(&mut waited.unwrap_or_else(PoisonError::into_inner).waiting, batch);
        !batch.chunks.is_empty()
    }
}
