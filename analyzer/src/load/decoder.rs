//! Selects and decodes the segments that a span of time needs, with or without a cache.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use tachograph_schema::catalogue::{Metric, entity, metric};
use tachograph_schema::{Segment, Series, SeriesKind, Value};

use super::capture::Capture;
use super::measurements::RecordingSlice;
use super::slice::{self, PrecedingLoss, ThreadDetail};
use super::window::{Micros, Span, Window};

const MAX_CACHE_BYTES: usize = 32 << 20;

/// Decodes the segments of one capture by their index.
#[derive(Clone, Copy)]
pub struct SegmentDecoder<'a> {
    pub capture: &'a Capture,
    pub cache: Option<&'a SegmentCache>,
    /// The series of these metrics are left out.
    pub skipped: &'a [Metric],
    /// Whether to leave out the user and system time of threads. They are a fifth of a typical
    /// capture, and few outputs show them.
    pub skips_thread_modes: bool,
}

impl<'a> SegmentDecoder<'a> {
    pub fn uncached(capture: &'a Capture) -> Self {
        SegmentDecoder { capture, cache: None, skipped: &[], skips_thread_modes: false }
    }

    /// Decodes a segment, with nothing in it later than the end of the run.
    pub fn decode(self, index: usize) -> Result<Segment> {
        let mut segment = Arc::unwrap_or_clone(self.decode_as_stored(index)?);
        let threads = segment.entities.iter();
        let threads = threads.filter(|it| self.skips_thread_modes && it.kind == entity::THREAD);
        let threads: FxHashSet<_> = threads.map(|thread| thread.id).collect();
        segment.series.retain(|series| {
            let is_one_of = |metrics: &[Metric]| metrics.iter().any(|&it| series.metric == it);
            let is_mode = is_one_of(&[metric::USER, metric::SYSTEM]);
            !(is_one_of(self.skipped) || is_mode && threads.contains(&series.entity))
        });
        self.capture.clamp_to_end(index, &mut segment);
        Ok(segment)
    }

    /// Converts `segment`, which was decoded from `index`, to tracks.
    pub fn slice(
        self,
        index: usize,
        segment: Segment,
        window: &Window,
        detail: ThreadDetail,
    ) -> Result<RecordingSlice> {
        let location = &self.capture.segments[index];
        let preceding = if location.follows_loss {
            let last_readable = index.checked_sub(1).map(|previous| self.decode(previous));
            PrecedingLoss::Loss(last_readable.transpose()?.map(Box::new))
        } else {
            PrecedingLoss::NoLoss
        };
        let filter = self.capture.process_filter.as_ref();
        Ok(slice::from_segment(segment, location.span, preceding, window, filter, detail))
    }

    /// The indexes of the segments that hold data about a span, in order.
    ///
    /// A counter's increase is stored with the reading that ends it. That reading is usually in the
    /// segment after the span at the latest, but after a long gap it can be in any later segment.
    pub fn segments_for(self, span: Span) -> Vec<usize> {
        let last = self.capture.segments.len() - 1;
        let next = self.capture.next_segment_after(span);
        let mut indexes: Vec<usize> = (self.capture.first_segment_in(span)..=next).collect();
        if next < last {
            // Nothing follows the last segment, so it must be read if any counter is still unread.
            let first = (next, self.unread_counters(next, span.to));
            self.find_gap_ends(first, (last + 1, 0), span.to, &mut indexes);
        }
        indexes
    }

    /// How many counters, at the start of a segment, were last read before a time. The number never
    /// rises from one segment to the next.
    fn unread_counters(self, index: usize, since: Micros) -> usize {
        // A segment that cannot be decoded is reported when it is read for its samples.
        let Ok(segment) = self.decode_as_stored(index) else { return 0 };
        let is_unread = |series: &&Series| {
            series.kind == SeriesKind::Counter
                && series.latest.is_some_and(|latest| latest.time_us - segment.start_us < since)
        };
        segment.series.iter().filter(is_unread).count()
    }

    /// Adds the segments in which the number of unread counters falls. They are found by bisection
    /// between two segments whose numbers are known, so a counter that is never read again is
    /// cheap.
    fn find_gap_ends(
        self,
        (low, unread_at_low): (usize, usize),
        (high, unread_at_high): (usize, usize),
        since: Micros,
        indexes: &mut Vec<usize>,
    ) {
        if unread_at_low <= unread_at_high {
            return;
        }
        if high - low > 1 {
            let middle = low.midpoint(high);
            let middle = (middle, self.unread_counters(middle, since));
            self.find_gap_ends((low, unread_at_low), middle, since, indexes);
            return self.find_gap_ends(middle, (high, unread_at_high), since, indexes);
        }
        // If the gap ended in chunks that were lost, the segment after them restates the count.
        let follows_loss = self.capture.segments.get(high).is_some_and(|it| it.follows_loss);
        for index in [low].into_iter().chain(follows_loss.then_some(high)) {
            if indexes.last() < Some(&index) {
                indexes.push(index);
            }
        }
    }

    fn decode_as_stored(self, index: usize) -> Result<Arc<Segment>> {
        let location = &self.capture.segments[index];
        let key = (self.capture.id, *location.sequence.start());
        let last_chunk = *location.sequence.end();
        if let Some(segment) = self.cache.and_then(|cache| cache.get(key, last_chunk)) {
            return Ok(segment);
        }
        let segment = Arc::new(location.decode()?);
        if let Some(cache) = self.cache {
            cache.insert(key, last_chunk, &segment);
        }
        Ok(segment)
    }
}

/// Decoded segments, up to `MAX_CACHE_BYTES`. The least recently used one comes first.
#[derive(Default)]
pub struct SegmentCache(Mutex<IndexMap<SegmentKey, CachedSegment>>);

/// The id of a recording, and the sequence number of a segment's first chunk.
type SegmentKey = (u64, u64);

struct CachedSegment {
    /// The sequence number of the last chunk. It changes while the segment is still being written.
    last_chunk: u64,
    segment: Arc<Segment>,
    bytes: usize,
}

impl SegmentCache {
    fn get(&self, key: SegmentKey, last_chunk: u64) -> Option<Arc<Segment>> {
        let mut entries = self.entries();
        let entry = entries.shift_remove(&key).filter(|entry| entry.last_chunk == last_chunk)?;
        let segment = Arc::clone(&entry.segment);
        entries.insert(key, entry);
        Some(segment)
    }

    fn insert(&self, key: SegmentKey, last_chunk: u64, segment: &Arc<Segment>) {
        let bytes = estimated_bytes(segment);
        if bytes > MAX_CACHE_BYTES {
            return;
        }
        let mut entries = self.entries();
        entries.insert(key, CachedSegment { last_chunk, segment: Arc::clone(segment), bytes });
        let mut total: usize = entries.values().map(|entry| entry.bytes).sum();
        while total > MAX_CACHE_BYTES
            && let Some((_, evicted)) = entries.shift_remove_index(0)
        {
            total -= evicted.bytes;
        }
    }

    /// Every entry is valid by itself, so a panic in another thread leaves nothing to repair.
    fn entries(&self) -> MutexGuard<'_, IndexMap<SegmentKey, CachedSegment>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn estimated_bytes(segment: &Segment) -> usize {
    /// An allowance for a record or an attribute, with the short strings that it owns.
    const ITEM_BYTES: usize = 256;
    fn capacity_bytes<T>(items: &Vec<T>) -> usize {
        items.capacity() * size_of::<T>()
    }
    let Segment { groups, series, entities, events, .. } = segment;
    let owners = entities.iter().map(|it| &it.attributes).chain([&segment.metadata]);
    let attributes = owners.chain(events.iter().map(|it| &it.attributes)).flat_map(|it| it.iter());
    let attribute_bytes = attributes.map(|(_, value)| match value {
        Value::Bytes(bytes) => ITEM_BYTES + bytes.len(),
        Value::Int(_) => ITEM_BYTES,
    });
    let time_bytes = groups.iter().map(|group| capacity_bytes(&group.times_us));
    let point_bytes = series.iter().map(|series| capacity_bytes(&series.points));
    ITEM_BYTES * (1 + groups.len() + series.len() + entities.len() + events.len())
        + attribute_bytes.chain(time_bytes).chain(point_bytes).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment_of(mebibytes: usize) -> Arc<Segment> {
        let mut segment = Segment::default();
        segment.metadata.set("padding", &vec![0; mebibytes << 20][..]);
        Arc::new(segment)
    }

    #[test]
    fn the_cache_evicts_the_least_recently_used_segment() {
        let (cache, segment) = (SegmentCache::default(), segment_of(10));
        (0..3).for_each(|chunk| cache.insert((1, chunk), chunk, &segment));
        cache.get((1, 0), 0).unwrap();
        cache.insert((1, 3), 3, &segment);
        cache.insert((1, 4), 4, &segment_of(33));
        let is_cached = |chunk| cache.get((1, chunk), chunk).is_some();
        assert_eq!([0, 1, 2, 3, 4].map(is_cached), [true, false, true, true, false]);
    }
}
