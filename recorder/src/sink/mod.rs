//! Sealing chunks and getting them stored, without ever making the sampling thread wait.

mod file;
mod folder;
mod numbered;
mod output;
mod queue;
mod rotation;
mod space;

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tachograph_schema::{Attributes, Writer};

pub use self::folder::lock_folder;
pub use self::numbered::NumberedFiles;
use self::output::ChunkInfo;
pub use self::output::{CaptureOutput, create_default_folder};
use self::queue::ChunkQueue;
pub use self::rotation::RotationLimit;
use self::rotation::RotationSchedule;

/// At the end of a recording, how long storing one chunk may take before the recorder gives up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);
/// The same timeout once the user asks to stop. It is not zero, because `timeout` signals twice and
/// that must not lose data.
const INTERRUPTED_CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct SinkConfig {
    pub destination: CaptureDestination,
    /// Whether to overwrite an existing file.
    pub force: bool,
}

/// Where the capture goes. A path of `None` stands for a new timestamped name.
pub enum CaptureDestination {
    Stdout,
    File(Option<PathBuf>),
    Folder { path: Option<PathBuf>, rotate: Option<RotationLimit>, keep_bytes: Option<u64> },
}

impl SinkConfig {
    /// Whether the output exists and is not a regular file, as a FIFO without a reader.
    pub fn may_block_on_open(&self) -> bool {
        let CaptureDestination::File(Some(path)) = &self.destination else { return false };
        path.metadata().is_ok_and(|output| !output.is_file())
    }

    pub fn rotation_period_us(&self) -> Option<i64> {
        match self.destination {
            CaptureDestination::Folder {
                rotate: Some(RotationLimit::Micros(period_us)), ..
            } => Some(period_us),
            _ => None,
        }
    }
}

/// Seals chunks on the sampling thread, and queues them for the thread that writes them.
pub struct ChunkSink {
    name: String,
    queue: Arc<ChunkQueue>,
    rotation: RotationSchedule,
    chunk: Vec<u8>,
}

impl ChunkSink {
    pub fn start(output: CaptureOutput, config: &SinkConfig, now_us: i64) -> Result<Self> {
        let rotation = match config.destination {
            CaptureDestination::Folder { rotate, keep_bytes, .. } => {
                RotationSchedule::new(rotate, keep_bytes, now_us)
            }
            _ => RotationSchedule::default(),
        };
        let name = output.name.clone();
        let queue = ChunkQueue::start(output).context("cannot start a thread")?;
        Ok(ChunkSink { name, queue, rotation, chunk: Vec::new() })
    }

    /// Whether nothing more can ever be stored, as when a pipe has closed.
    pub fn has_failed(&self) -> bool {
        self.queue.state().stopped
    }

    /// Whether chunks are piling up, so that sources should postpone any input that can wait.
    pub fn is_backed_up(&self) -> bool {
        self.queue.state().is_backed_up()
    }

    /// Whether chunks were lost. The chunk being built then cannot be decoded, so a new segment
    /// must start.
    pub fn needs_segment(&self, capture: &Writer) -> bool {
        !capture.starts_segment() && self.queue.state().unreported_losses > 0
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

    /// Waits until every chunk is stored. The timeout is shortened once `keep_waiting` returns
    /// false. Any lost chunk is an error.
    pub fn close(self, mut keep_waiting: impl FnMut() -> bool) -> Result<()> {
        let (mut stored_chunks, mut since, mut timeout) = (0, Instant::now(), CLOSE_TIMEOUT);
        while !self.queue.close(Duration::from_millis(50)) {
            let latest = self.queue.state().stored_chunks;
            if mem::replace(&mut stored_chunks, latest) != latest {
                since = Instant::now();
            }
            if !keep_waiting() {
                timeout = INTERRUPTED_CLOSE_TIMEOUT;
            }
            if since.elapsed() > timeout {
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
        let reported_losses = if starts_segment { self.report_losses(capture, now_us) } else { 0 };
        let info = ChunkInfo {
            starts_segment,
            is_last,
            file_index: self.rotation.file_index,
            reported_losses,
        };
        self.chunk.clear();
        let seal = if is_last { Writer::finish } else { Writer::seal };
        match seal(capture, now_us, &mut self.chunk) {
            Ok(()) if self.queue.push(&self.chunk, info) => self.rotation.count(self.chunk.len()),
            Ok(()) => {}
            Err(error) => self.queue.count_lost(info, &error.to_string()),
        }
        if self.needs_segment(capture) {
            capture.end_segment();
        }
    }

    fn report_losses(&self, capture: &mut Writer, now_us: i64) -> i64 {
        let mut state = self.queue.state();
        let chunks = mem::take(&mut state.unreported_losses);
        if chunks > 0 {
            let loss = Attributes::new().with("chunks", chunks).with("reason", &*state.reason);
            capture.event(now_us, "dropped", None, loss);
        }
        chunks
    }
}

impl Drop for ChunkSink {
    /// If the recording never started, the writing thread must get the chance to remove its unused
    /// file.
    fn drop(&mut self) {
        self.queue.close(Duration::from_millis(500));
    }
}
