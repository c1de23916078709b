//! Reading a capture as a stream of segments, with the damage between them named.

mod decode;
mod scan;

use std::io::Read;
use std::ops::{Range, RangeInclusive};

use self::scan::{Chunk, Found, Scanner};
use crate::wire::MAX_SEGMENT_BYTES;
use crate::{Error, Event, Segment};

/// What a [`Reader`] finds. Each byte of the input is in exactly one item.
#[non_exhaustive]
pub enum Item {
    /// A segment, or as much of its start as is whole.
    Segment(StoredSegment),
    /// Bytes that give no samples.
    Damage(Damage),
}

/// A stretch of the input that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Where it is in the input.
    pub bytes: Range<u64>,
    /// What is wrong at its start.
    pub fault: Fault,
}

/// The ways in which bytes can be of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The input ends inside a chunk.
    Cut,
    /// A checksum is wrong, or this is no chunk.
    Corrupt,
    /// Whole chunks that cannot be decoded without an earlier one, which is missing.
    Orphaned,
}

/// A segment that is checked but still compressed. Any thread can decode it, in any order.
pub struct StoredSegment {
    bytes: Range<u64>,
    /// Never empty.
    chunks: Vec<Chunk>,
    record_bytes: usize,
}

impl StoredSegment {
    /// The id that all segments of one recording share.
    pub fn recording(&self) -> u64 {
        self.chunks[0].header.recording
    }

    /// The numbers of its chunks. A recording's run from 0, and a hole in them is a loss.
    pub fn sequence(&self) -> RangeInclusive<u64> {
        self.chunks[0].header.sequence..=self.last().header.sequence
    }

    /// When its last chunk was sealed. No sample in it is later.
    pub fn sealed_us(&self) -> i64 {
        self.last().header.sealed_us
    }

    /// Whether the recording ended cleanly with this segment.
    pub fn ends_recording(&self) -> bool {
        self.last().header.ends_recording
    }

    /// Where it is in the input. Those bytes are a capture of their own.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// Decompresses and decodes it.
    pub fn decode(&self) -> Result<Segment, Error> {
        decode::segment(&self.chunks)
    }

    /// Its [`events`](Segment::events) alone, which is quicker. The rest is not checked.
    pub fn events(&self) -> Result<Vec<Event>, Error> {
        decode::events(&self.chunks)
    }

    fn last(&self) -> &Chunk {
        &self.chunks[self.chunks.len() - 1]
    }

    fn goes_on_with(&self, Chunk { header, stored }: &Chunk) -> bool {
        // Empty records still take room here, so each chunk counts for at least its stored size.
        let held = (self.bytes.end - self.bytes.start) as usize + stored.len();
        !header.starts_segment
            && !self.ends_recording()
            && header.recording == self.recording()
            && header.sequence == self.last().header.sequence + 1
            && self.record_bytes + header.record_bytes as usize <= MAX_SEGMENT_BYTES
            && held <= 2 * MAX_SEGMENT_BYTES
    }
}

/// Iterates over a capture, holding one segment at a time. After an error it yields no more.
pub struct Reader<R> {
    scanner: Option<Scanner<R>>,
    /// The item that later chunks may still add to.
    growing: Option<Item>,
    /// An error that waits for the item before it to be yielded.
    failure: Option<Error>,
}

impl<R: Read> Reader<R> {
    /// Reads from `input`, which needs no buffer of its own.
    pub fn new(input: R) -> Self {
        Reader { scanner: Some(Scanner::new(input)), growing: None, failure: None }
    }

    /// Adds to the growing item, or starts the next and returns the finished one.
    fn absorb(&mut self, Found { bytes, what }: Found) -> Option<Item> {
        let next = match (&mut self.growing, what) {
            (Some(Item::Segment(segment)), Ok(chunk)) if segment.goes_on_with(&chunk) => {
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
            (_, what) => {
                Item::Damage(Damage { bytes, fault: what.err().unwrap_or(Fault::Orphaned) })
            }
        };
        self.growing.replace(next)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(scanner) = &mut self.scanner {
            match scanner.next() {
                Ok(Some(found)) => {
                    if let Some(finished) = self.absorb(found) {
                        return Some(Ok(finished));
                    }
                }
                end => (self.scanner, self.failure) = (None, end.err()),
            }
        }
        self.growing.take().map(Ok).or_else(|| self.failure.take().map(Err))
    }
}
