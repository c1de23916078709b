//! A seekable reader, which answers repeated questions about a capture without redoing their
//! shared work.
//!
//! The reader caches two things. Markers are paired once, because a program may write a marker long
//! after its time, so any window needs a pass over the whole capture. Decoded segments are kept up
//! to a fixed size. Both caches stay valid as a capture grows.

use std::ops::{Deref, Range, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tachograph_schema::catalogue::Metric;

use super::capture::{Capture, DataLoss};
use super::decoder::{SegmentCache, SegmentDecoder};
use super::markers::{MarkerPairing, Markers, holds_markers};
use super::measurements::Measurements;
use super::parallel::fold_in_order;
use super::recording::{Recording, load_measurements, load_recording};
use super::stacks::StackOptions;
use super::window::{Micros, Span, Window};

/// A window with more segments than this bypasses the segment cache. It would only evict the
/// segments that it had just added.
const MAX_CACHED_SCAN: usize = 64;
/// The totals of successive windows share few segments, unless the windows are short.
const MAX_CACHED_FOR_TOTALS: usize = 3;

/// Reads any time or range of a capture, in any order.
pub struct CaptureReader {
    capture: Capture,
    cache: Arc<ReaderCache>,
}

/// The work that a [`CaptureReader`] reuses. Successive readers of a growing capture share one.
#[derive(Default)]
pub(super) struct ReaderCache {
    segments: SegmentCache,
    markers: Mutex<Option<CachedPairing>>,
}

/// The markers of the first segments of a capture.
struct CachedPairing {
    pairing: MarkerPairing,
    /// The segments that were paired. Rotation may delete them, or a new recording replace them.
    segments: Vec<SegmentIdentity>,
}

/// Everything about a segment that pairing depends on: its recording, its chunks, the end of its
/// span, and whether it follows a loss.
type SegmentIdentity = (u64, RangeInclusive<u64>, Micros, bool);

impl Deref for CaptureReader {
    type Target = Capture;

    fn deref(&self) -> &Capture {
        &self.capture
    }
}

impl CaptureReader {
    /// As the `steps` of [`range`](Self::range), this asks for all the detail that fits in memory.
    pub const FULL_RESOLUTION: usize = usize::MAX;

    pub fn new(capture: Capture) -> Self {
        Self::with_cache(capture, Arc::default())
    }

    pub(super) fn with_cache(capture: Capture, cache: Arc<ReaderCache>) -> Self {
        CaptureReader { capture, cache }
    }

    /// Loads a window for a caller that will ask for no other, so nothing is added to the cache.
    /// The CPU time of threads is not split into user and system time.
    pub fn load(&self, window: &Window) -> Result<Recording> {
        self.load_with_stacks(window, StackOptions::default())
    }

    /// Like [`load`](Self::load), with a choice of the stack samples to read.
    pub fn load_with_stacks(&self, window: &Window, options: StackOptions) -> Result<Recording> {
        let decoder = SegmentDecoder { skips_thread_modes: true, ..SegmentDecoder::uncached(self) };
        load_recording(decoder, window, self.markers(window)?, 0, options)
    }

    /// Like [`load`](Self::load), with the user and system time of each thread.
    pub fn load_with_thread_modes(&self, window: &Window) -> Result<Recording> {
        let (decoder, markers) = (SegmentDecoder::uncached(self), self.markers(window)?);
        load_recording(decoder, window, markers, 0, StackOptions::default())
    }

    /// Loads a window, downsampled to about `steps` steps, and caches what later calls can reuse.
    pub fn range(&self, window: &Window, steps: usize) -> Result<Recording> {
        let steps = Micros::try_from(steps.max(1)).unwrap_or(Micros::MAX);
        let resolution = window.bounds().length() / steps;
        let markers = self.cached_markers(window)?;
        load_recording(
            self.decoder(window, MAX_CACHED_SCAN),
            window,
            markers,
            resolution,
            StackOptions::default(),
        )
    }

    /// Loads a window as one step, which keeps its totals, extremes, and first and last readings.
    /// It has no markers, so only the segments around the window are read, and it lacks the
    /// `skipped` metrics.
    pub fn totals(&self, window: &Window, skipped: &[Metric]) -> Result<Recording> {
        let decoder = SegmentDecoder { skipped, ..self.decoder(window, MAX_CACHED_FOR_TOTALS) };
        let (markers, resolution) = (Markers::default(), window.bounds().length());
        load_recording(decoder, window, markers, resolution, StackOptions::default())
    }

    /// The entities that were alive at a time, with their values at that time.
    pub fn at(&self, time: Micros) -> Result<Measurements> {
        let window = Span::new(time, time + 1).into();
        load_measurements(self.decoder(&window, MAX_CACHED_SCAN), &window, |_| true)
    }

    /// The phases, instants and counts in a window. This uses the cache but does not fill it, so
    /// that a caller with one question does not hold the markers twice.
    pub fn markers(&self, window: &Window) -> Result<Markers> {
        if !self.has_markers || self.pairing_cache().is_some() {
            return self.cached_markers(window);
        }
        self.finish_pairing(MarkerPairing::new(self.start_us), 0, window)
    }

    /// When a phase was running within a window, or `None` if it never was.
    pub fn phase_window(&self, name: &str, within: &Window) -> Result<Option<Window>> {
        Ok(self.cached_markers(within)?.phases.swap_remove(name).map(|phase| phase.window))
    }

    /// Leaves out of every later result the processes that `wanted` does not select in a window.
    pub fn restrict_to_process(&mut self, wanted: &str, window: &Window) -> Result<()> {
        self.capture.restrict_to_process(wanted, window)
    }

    /// Frees the cached markers and segments, for a caller that keeps many readers.
    pub fn clear_cache(&mut self) {
        self.cache = Arc::default();
    }

    /// Stops treating the lack of a clean end as data loss, since the recorder is still running.
    pub fn assume_still_recording(&mut self) {
        self.capture.losses.retain(|loss| !matches!(loss, DataLoss::MissingEnd { .. }));
    }

    fn decoder(&self, window: &Window, max_cached: usize) -> SegmentDecoder<'_> {
        let span = window.bounds();
        let is_short = self.next_segment_after(span) < self.first_segment_in(span) + max_cached;
        let cache = is_short.then_some(&self.cache.segments);
        SegmentDecoder { capture: self, cache, skipped: &[], skips_thread_modes: true }
    }

    /// Pairs the segments that the cache lacks, and clips a copy of the result to a window.
    fn cached_markers(&self, window: &Window) -> Result<Markers> {
        if !self.has_markers {
            return Ok(Markers::default());
        }
        // The last segment of an unfinished recording may still grow, so it is not cached.
        let complete = self.segments.len() - usize::from(!self.has_end());
        let segments: Vec<SegmentIdentity> = (self.segments[..complete].iter())
            .map(|it| (self.id, it.sequence.clone(), it.span.to, it.follows_loss))
            .collect();
        // The lock is not held during the work: rayon could run a job that needs it on this thread.
        let cached = self.pairing_cache().take();
        let (mut pairing, paired) = match cached {
            Some(it) if !it.segments.is_empty() && segments.starts_with(&it.segments) => {
                (it.pairing, it.segments.len())
            }
            _ => (MarkerPairing::new(self.start_us), 0),
        };
        self.pair(&mut pairing, paired..complete)?;
        *self.pairing_cache() = Some(CachedPairing { pairing: pairing.clone(), segments });
        self.finish_pairing(pairing, complete, window)
    }

    /// Adds the segments from `first` on to `pairing`, and clips the result to a window.
    fn finish_pairing(
        &self,
        mut pairing: MarkerPairing,
        first: usize,
        window: &Window,
    ) -> Result<Markers> {
        self.pair(&mut pairing, first..self.segments.len())?;
        Ok(pairing.finish(window, self.span, self.is_launched()))
    }

    fn pair(&self, pairing: &mut MarkerPairing, indexes: Range<usize>) -> Result<()> {
        let read = |index: usize| {
            let events = self.segments[index].events()?;
            Ok((index, events.into_iter().filter(holds_markers).collect::<Vec<_>>()))
        };
        fold_in_order("Reading markers", &Vec::from_iter(indexes), read, |(index, events)| {
            if index > 0 && self.segments[index].follows_loss {
                pairing.note_loss_after(self.segments[index - 1].span.to);
            }
            let added = pairing.add_segment(&events);
            added.with_context(|| format!("cannot read the markers of {}", self.name))
        })
    }

    /// The value is only ever replaced whole, so a panic in another thread leaves nothing to
    /// repair.
    fn pairing_cache(&self) -> MutexGuard<'_, Option<CachedPairing>> {
        self.cache.markers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
