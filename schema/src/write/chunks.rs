//! Sealing records into chunks, and deciding where segments end.

use zstd::bulk::Compressor;

use crate::Error;
use crate::wire::MAX_CHUNK_BYTES;
use crate::wire::header::Header;

const SEGMENT_US: i64 = 60_000_000;
/// A segment holds this much beyond its first chunk, or as much again if that chunk is larger.
const SEGMENT_BYTES: usize = 1 << 20;
/// But no more than this, which keeps it well within what a reader will decode.
const MOST_SEGMENT_BYTES: usize = 4 << 20;
/// Higher levels gain little on columns of deltas, and their contexts take megabytes.
const ZSTD_LEVEL: i32 = 1;

pub struct Chunks {
    /// The records of the chunk that is being built.
    pub records: Vec<u8>,
    /// Whether the next chunk to be opened starts a segment.
    pub segment_due: bool,
    /// Whether the chunk that is being built starts one. `None` until it is opened.
    pub opened: Option<bool>,
    recording: u64,
    sequence: u64,
    sealed_us: i64,
    segment_start_us: i64,
    segment_room: usize,
    compressor: Compressor<'static>,
    stored: Vec<u8>,
}

impl Chunks {
    pub fn new(recording: u64, start_us: i64) -> Result<Self, Error> {
        Ok(Chunks {
            records: Vec::new(),
            segment_due: true,
            opened: None,
            recording,
            sequence: 0,
            sealed_us: start_us,
            segment_start_us: start_us,
            segment_room: 0,
            compressor: Compressor::new(ZSTD_LEVEL)?,
            stored: Vec::new(),
        })
    }

    pub fn seal(&mut self, now_us: i64, last: bool, out: &mut Vec<u8>) -> Result<(), Error> {
        let starts_segment = self.opened.take() == Some(true);
        let length = self.records.len();
        if starts_segment {
            self.segment_start_us = self.sealed_us;
            let beyond = length.clamp(SEGMENT_BYTES, MOST_SEGMENT_BYTES);
            self.segment_room = (length + beyond).min(MAX_CHUNK_BYTES);
        }
        self.segment_room = self.segment_room.saturating_sub(length);
        self.sealed_us = now_us.max(self.sealed_us);

        let written = self.write(starts_segment, last, out);
        // The number is used up even by a chunk that failed: that is how a reader sees the loss.
        self.sequence += 1;
        self.records.clear();
        self.segment_due |= written.is_err()
            || last
            || self.segment_room == 0
            || self.sealed_us - self.segment_start_us >= SEGMENT_US;
        written
    }

    fn write(&mut self, starts_segment: bool, last: bool, out: &mut Vec<u8>) -> Result<(), Error> {
        if self.records.len() > MAX_CHUNK_BYTES {
            return Err(Error::ChunkTooLarge(self.records.len()));
        }
        self.stored.clear();
        self.stored.reserve(zstd::zstd_safe::compress_bound(self.records.len()));
        self.compressor.compress_to_buffer(&self.records, &mut self.stored)?;
        let header = Header {
            starts_segment,
            ends_recording: last,
            recording: self.recording,
            sequence: self.sequence,
            sealed_us: self.sealed_us,
            stored_bytes: self.stored.len() as u32,
            record_bytes: self.records.len() as u32,
            stored_crc: crc32fast::hash(&self.stored),
        };
        header.write(out);
        out.extend_from_slice(&self.stored);
        Ok(())
    }
}
