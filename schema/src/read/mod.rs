//! Reads a capture as a stream of segments, and reports the damage between them.

mod decode;
mod scan;

use std::io::Read;
use std::ops::{Range, RangeInclusive};

use self::scan::{Chunk, ChunkScanner, ScannedRange};
use crate::npu::NpuCalls;
use crate::stacks::SegmentStacks;
use crate::wire::MAX_SEGMENT_BYTES;
use crate::{Error, Event, Segment};

/// What a [`Reader`] finds. Each byte of the input is in exactly one item.
#[non_exhaustive]
pub enum Item {
    /// A segment, or as many of its first chunks as are intact.
    Segment(StoredSegment),
    /// Bytes that yield no samples.
    Damage(Damage),
}

/// A range of the input that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The position of the damage in the input.
    pub bytes: Range<u64>,
    /// What is wrong at the start of the range.
    pub fault: Fault,
}

/// The reasons why bytes can be unusable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The input ends inside a chunk.
    Cut,
    /// A checksum is wrong, or the bytes are not a chunk.
    Corrupt,
    /// The chunks are intact, but cannot be decoded without an earlier one that is missing.
    Orphaned,
}

/// A segment that has passed its checksums but is still compressed. Segments can be decoded on any
/// thread and in any order.
pub struct StoredSegment {
    bytes: Range<u64>,
    /// There is at least one chunk.
    chunks: Vec<Chunk>,
    record_bytes: usize,
}

impl StoredSegment {
    /// The id that all segments of one recording share.
    pub fn recording(&self) -> u64 {
        self.chunks[0].header.recording
    }

    /// The sequence numbers of the segment's chunks. A recording numbers its chunks from 0, so a
    /// missing number means that data was lost.
    pub fn sequence(&self) -> RangeInclusive<u64> {
        self.chunks[0].header.sequence..=self.last().header.sequence
    }

    /// When the last chunk was sealed. No sample in the segment is later.
    pub fn sealed_us(&self) -> i64 {
        self.last().header.sealed_us
    }

    /// Whether the recording ended cleanly with this segment.
    pub fn ends_recording(&self) -> bool {
        self.last().header.ends_recording
    }

    /// The segment's position in the input. Those bytes are a valid capture by themselves.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// Decompresses and decodes the segment.
    pub fn decode(&self) -> Result<Segment, Error> {
        Ok(decode::segment(&self.chunks)?.0)
    }

    /// Decodes only the [`events`](Segment::events), which is faster. Other records are not
    /// checked.
    pub fn events(&self) -> Result<Vec<Event>, Error> {
        decode::events(&self.chunks)
    }

    /// Like [`decode`](Self::decode), and also returns whether the segment has stack records. It is
    /// not public API.
    #[doc(hidden)]
    pub fn decode_and_detect_stacks(&self) -> Result<(Segment, bool), Error> {
        decode::segment(&self.chunks)
    }

    /// Decodes only the stack samples, which [`decode`](Self::decode) skips. This is `None` if
    /// stacks were not being recorded. It is not public API.
    #[doc(hidden)]
    pub fn stacks(&self) -> Result<Option<SegmentStacks>, Error> {
        decode::stacks(&self.chunks)
    }

    /// Decodes only the NPU calls, which [`decode`](Self::decode) skips. It is not public API.
    #[doc(hidden)]
    pub fn npu_calls(&self) -> Result<NpuCalls, Error> {
        decode::npu_calls(&self.chunks)
    }

    fn last(&self) -> &Chunk {
        &self.chunks[self.chunks.len() - 1]
    }

    fn is_continued_by(&self, Chunk { header, stored }: &Chunk) -> bool {
        // Chunks without records still use memory, so each chunk counts for at least its stored
        // size.
        let held_bytes = (self.bytes.end - self.bytes.start) as usize + stored.len();
        !header.starts_segment
            && !self.ends_recording()
            && header.recording == self.recording()
            && header.sequence == self.last().header.sequence + 1
            && self.record_bytes + header.record_bytes as usize <= MAX_SEGMENT_BYTES
            && held_bytes <= 2 * MAX_SEGMENT_BYTES
    }
}

/// Iterates over a capture, holding one segment at a time. It yields nothing after an error.
pub struct Reader<R> {
    scanner: Option<ChunkScanner<R>>,
    /// The item that later chunks may still extend.
    pending: Option<Item>,
    /// An error to yield after the pending item.
    pending_error: Option<Error>,
}

impl<R: Read> Reader<R> {
    /// Reads from `input`, which needs no buffer of its own.
    pub fn new(input: R) -> Self {
        Reader { scanner: Some(ChunkScanner::new(input)), pending: None, pending_error: None }
    }

    /// Extends the pending item, or starts the next item and returns the finished one.
    fn add_range(&mut self, ScannedRange { bytes, chunk_or_fault }: ScannedRange) -> Option<Item> {
        let next = match (&mut self.pending, chunk_or_fault) {
            (Some(Item::Segment(segment)), Ok(chunk)) if segment.is_continued_by(&chunk) => {
                segment.bytes.end = bytes.end;
                segment.record_bytes += chunk.header.record_bytes as usize;
                segment.chunks.push(chunk);
                return None;
            }
            (_, Ok(chunk)) if chunk.header.starts_segment => {
                let record_bytes = chunk.header.record_bytes as usize;
                Item::Segment(StoredSegment { bytes, chunks: vec![chunk], record_bytes })
            }
            (Some(Item::Damage(damage)), _) => {
                damage.bytes.end = bytes.end;
                return None;
            }
            (_, chunk_or_fault) => Item::Damage(Damage {
                bytes,
                fault: chunk_or_fault.err().unwrap_or(Fault::Orphaned),
            }),
        };
        self.pending.replace(next)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(scanner) = &mut self.scanner {
            match scanner.next() {
                Ok(Some(found)) => {
                    if let Some(finished) = self.add_range(found) {
                        return Some(Ok(finished));
                    }
                }
                end => (self.scanner, self.pending_error) = (None, end.err()),
            }
        }
        self.pending.take().map(Ok).or_else(|| self.pending_error.take().map(Err))
    }
}
