//! The bounded queue between the sampling thread and the thread that waits for the disk.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::output::{CaptureOutput, ChunkInfo};
use crate::{messages, os};

/// At the usual data rates this covers a stall of several minutes.
const MAX_WAITING_BYTES: usize = 256 << 10;

#[derive(Default)]
struct ChunkBatch {
    bytes: Vec<u8>,
    chunks: Vec<(usize, ChunkInfo)>,
}

#[derive(Default)]
pub struct ChunkQueueState {
    name: String,
    waiting: ChunkBatch,
    /// Whether a chunk has been rejected since the current segment started.
    is_rejecting: bool,
    closed: bool,
    /// Whether the writing thread has ended, so that no more chunks are accepted.
    pub stopped: bool,
    pub stored_chunks: u64,
    pub lost_chunks: u64,
    /// The number of lost chunks that the capture has yet to report.
    pub unreported_losses: i64,
    /// Why the latest chunk was lost.
    pub reason: String,
}

impl ChunkQueueState {
    pub fn is_backed_up(&self) -> bool {
        self.waiting.bytes.len() >= MAX_WAITING_BYTES / 4
    }

    fn count_lost(&mut self, info: ChunkInfo) {
        self.lost_chunks += 1;
        self.unreported_losses += 1 + info.reported_losses;
    }

    pub fn report_error(&mut self, reason: &str) {
        if self.reason != reason {
            messages::error(format_args!("cannot write to {}: {reason}", self.name));
            reason.clone_into(&mut self.reason);
        }
    }
}

#[derive(Default)]
pub struct ChunkQueue {
    state: Mutex<ChunkQueueState>,
    changed: Condvar,
}

impl ChunkQueue {
    pub fn start(output: CaptureOutput) -> io::Result<Arc<Self>> {
        let queue = Arc::new(ChunkQueue::default());
        queue.state().name.clone_from(&output.name);
        let shared = Arc::clone(&queue);
        let body = move || {
            shared.drain_into(output);
            shared.state().stopped = true;
            shared.changed.notify_all();
        };
        os::spawn_thread("sink", None, Box::new(body))?;
        Ok(queue)
    }

    /// The lock must never be held across a system call that could block.
    pub fn state(&self) -> MutexGuard<'_, ChunkQueueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a chunk, or counts it as lost and returns false.
    pub fn push(&self, chunk: &[u8], info: ChunkInfo) -> bool {
        let mut state = self.state();
        if state.waiting.bytes.len() >= MAX_WAITING_BYTES && !info.is_last {
            state.report_error("it is too slow, or has stalled");
            state.is_rejecting = true;
        } else if info.starts_segment {
            state.is_rejecting = false;
        }
        if state.is_rejecting || state.stopped {
            state.count_lost(info);
            return false;
        }
        state.waiting.bytes.extend_from_slice(chunk);
        state.waiting.chunks.push((chunk.len(), info));
        drop(state);
        self.changed.notify_all();
        true
    }

    /// Counts a chunk that could not even be sealed.
    pub fn count_lost(&self, info: ChunkInfo, reason: &str) {
        let mut state = self.state();
        state.report_error(reason);
        state.count_lost(info);
    }

    /// Asks the thread to store the remaining chunks and stop. Returns whether it did within
    /// `timeout`.
    pub fn close(&self, timeout: Duration) -> bool {
        let mut state = self.state();
        state.closed = true;
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(state, timeout, |state| !state.stopped);
        waited.unwrap_or_else(PoisonError::into_inner).0.stopped
    }

    fn drain_into(&self, mut output: CaptureOutput) {
        let mut batch = ChunkBatch::default();
        // After a loss, the rest of that segment could not be decoded.
        let mut in_broken_segment = false;
        while self.swap(&mut batch) {
            let mut rest = batch.bytes.as_slice();
            for &(length, info) in &batch.chunks {
                let chunk;
                (chunk, rest) = rest.split_at(length);
                if in_broken_segment && !info.starts_segment {
                    self.state().count_lost(info);
                    continue;
                }
                let stored = output.append(chunk, info);
                in_broken_segment = stored.is_err();
                let Err(error) = stored else {
                    self.state().stored_chunks += 1;
                    continue;
                };
                self.count_lost(info, &error.to_string());
                // A full disk may recover, but a file that never accepted a chunk was probably the
                // wrong file.
                let never_worked = self.state().stored_chunks == 0 && !output.is_folder();
                if never_worked || error.kind() == ErrorKind::BrokenPipe {
                    return;
                }
            }
            if let Err(error) = output.sync() {
                self.state().report_error(&error.to_string());
            }
        }
        if let Err(error) = output.finish() {
            self.state().report_error(&error.to_string());
        }
    }

    /// Waits for chunks and swaps an emptied batch for them, so that nothing is allocated.
    fn swap(&self, batch: &mut ChunkBatch) -> bool {
        batch.bytes.clear();
        batch.chunks.clear();
        let is_idle =
            |state: &mut ChunkQueueState| state.waiting.chunks.is_empty() && !state.closed;
        let waited = self.changed.wait_while(self.state(), is_idle);
        mem::swap(&mut waited.unwrap_or_else(PoisonError::into_inner).waiting, batch);
        !batch.chunks.is_empty()
    }
}
