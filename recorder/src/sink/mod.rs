//! Sealing chunks and getting them stored, without ever making the sampling thread wait.

mod file;
mod folder;
mod numbered;
mod queue;
mod rotation;
mod space;
mod store;

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tachograph_schema::{Attributes, Writer};

pub use self::folder::lock_folder;
pub use self::numbered::NumberedFiles;
use self::queue::{Label, Queue};
pub use self::rotation::Rotation;
pub use self::store::{Store, create_default_folder};

/// At the end, how long the store may take over one chunk before it is given up on.
const PATIENCE: Duration = Duration::from_secs(20);
/// The same once the user asks to stop. `timeout` signals twice, and that must cost nothing.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Sink {
    name: String,
    queue: Arc<Queue>,
    rotation: Rotation,
    chunk: Vec<u8>,
}

impl Sink {
    pub fn start(store: Store, rotation: Rotation) -> Result<Self> {
        let name = store.name.clone();
        let queue = Queue::start(store).context("cannot start a thread")?;
        Ok(Sink { name, queue, rotation, chunk: Vec::new() })
    }

    /// Whether nothing more can ever be stored, as when a pipe has closed.
    pub fn is_dead(&self) -> bool {
        self.queue.state().stopped
    }

    /// Whether chunks are piling up, so that what can wait should.
    pub fn is_backed_up(&self) -> bool {
        self.queue.state().is_backed_up()
    }

    /// Whether chunks were lost, so that the one being built is useless and a segment must start.
    pub fn needs_segment(&self, capture: &Writer) -> bool {
        !capture.starts_segment() && self.queue.state().untold > 0
    }

    pub fn flush(&mut self, capture: &mut Writer, now_us: i64) {
        let rotates = self.rotation.is_due(now_us);
        if rotates {
            capture.event(now_us, "rotated", None, Attributes::new());
        }
        self.seal(capture, now_us, false);
        if rotates {
            self.rotation.start_next(now_us);
            capture.end_segment();
        }
    }

    /// Seals the last chunk of the recording.
    pub fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.seal(capture, now_us, true);
    }

    /// Waits until all is stored, but not for long once `keep_waiting` says no. Any loss is an error.
    pub fn close(self, mut keep_waiting: impl FnMut() -> bool) -> Result<()> {
        let (mut stored_chunks, mut since, mut patience) = (0, Instant::now(), PATIENCE);
        while !self.queue.close(Duration::from_millis(50)) {
            let latest = self.queue.state().stored_chunks;
            if mem::replace(&mut stored_chunks, latest) != latest {
                since = Instant::now();
            }
            if !keep_waiting() {
                patience = SHORT_PATIENCE;
            }
            if since.elapsed() > patience {
                bail!("the capture is incomplete: gave up waiting for {}", self.name);
            }
        }
        let state = self.queue.state();
        match state.lost_chunks {
            0 if state.reason.is_empty() => Ok(()),
            0 => bail!("the capture may be incomplete: {}", state.reason),
            1 => bail!("the capture is incomplete: 1 chunk was dropped"),
            chunks => bail!("the capture is incomplete: {chunks} chunks were dropped"),
        }
    }

    fn seal(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        let starts_segment = capture.starts_segment();
        let tells_of = if starts_segment { self.tell_of_losses(capture, now_us) } else { 0 };
        let label = Label { starts_segment, is_last, part: self.rotation.part, tells_of };
        self.chunk.clear();
        let seal = if is_last { Writer::finish } else { Writer::seal };
        match seal(capture, now_us, &mut self.chunk) {
            Ok(()) if self.queue.push(&self.chunk, label) => self.rotation.count(self.chunk.len()),
            Ok(()) => {}
            Err(error) => self.queue.lose(label, &error.to_string()),
        }
        if self.needs_segment(capture) {
            capture.end_segment();
        }
    }

    fn tell_of_losses(&self, capture: &mut Writer, now_us: i64) -> i64 {
        let mut state = self.queue.state();
        let chunks = mem::take(&mut state.untold);
        if chunks > 0 {
            let loss = Attributes::new().with("chunks", chunks).with("reason", &*state.reason);
            capture.event(now_us, "dropped", None, loss);
        }
        chunks
    }
}

impl Drop for Sink {
    /// If the recording never started, the thread has an unused file to remove.
    fn drop(&mut self) {
        self.queue.close(Duration::from_millis(500));
    }
}
