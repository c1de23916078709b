//! Seals records into chunks, and decides where segments end.

use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::Error;
use crate::wire::MAX_CHUNK_BYTES;
use crate::wire::header::Header;

const MAX_SEGMENT_US: i64 = 60_000_000;
/// After its first chunk, a segment may grow by this much, or by the size of that chunk if larger.
const MIN_SEGMENT_GROWTH_BYTES: usize = 1 << 20;
/// The limit on that growth, which keeps a segment well within what a reader will decode.
const MAX_SEGMENT_GROWTH_BYTES: usize = 4 << 20;
/// Higher levels gain little on columns of deltas, and their contexts take megabytes.
const ZSTD_LEVEL: i32 = 1;
/// The match finder's table takes 16 KiB. The level's own size is up to eight times that, and finds
/// little more.
const ZSTD_HASH_LOG: u32 = 12;

pub struct ChunkBuilder {
    /// The records of the chunk that is being built.
    pub records: Vec<u8>,
    /// Whether the next chunk to be opened starts a segment.
    pub segment_due: bool,
    /// Whether the chunk that is being built starts a segment. This is `None` until it is opened.
    pub opened: Option<bool>,
    recording: u64,
    sequence: u64,
    sealed_us: i64,
    segment_start_us: i64,
    segment_bytes_left: usize,
    compressor: Compressor<'static>,
    stored: Vec<u8>,
}

impl ChunkBuilder {
    pub fn new(recording: u64, start_us: i64) -> Result<Self, Error> {
        let mut compressor = Compressor::new(ZSTD_LEVEL)?;
        compressor.set_parameter(CParameter::HashLog(ZSTD_HASH_LOG))?;
        Ok(ChunkBuilder {
            records: Vec::new(),
            segment_due: true,
            opened: None,
            recording,
            sequence: 0,
            sealed_us: start_us,
            segment_start_us: start_us,
            segment_bytes_left: 0,
            compressor,
            stored: Vec::new(),
        })
    }

    pub fn seal(&mut self, now_us: i64, is_last: bool, out: &mut Vec<u8>) -> Result<(), Error> {
        let starts_segment = self.opened.take() == Some(true);
        let length = self.records.len();
        if starts_segment {
            self.segment_start_us = self.sealed_us;
            let growth = length.clamp(MIN_SEGMENT_GROWTH_BYTES, MAX_SEGMENT_GROWTH_BYTES);
            self.segment_bytes_left = (length + growth).min(MAX_CHUNK_BYTES);
        }
        self.segment_bytes_left = self.segment_bytes_left.saturating_sub(length);
        self.sealed_us = now_us.max(self.sealed_us);

        let written = self.write(starts_segment, is_last, out);
        // A chunk that failed still uses up its number, which is how a reader detects the loss.
        self.sequence += 1;
        self.records.clear();
        self.segment_due |= written.is_err()
            || is_last
            || self.segment_bytes_left == 0
            || self.sealed_us - self.segment_start_us >= MAX_SEGMENT_US;
        written
    }

    fn write(
        &mut self,
        starts_segment: bool,
        is_last: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if self.records.len() > MAX_CHUNK_BYTES {
            return Err(Error::ChunkTooLarge(self.records.len()));
        }
        self.stored.clear();
        self.stored.reserve(zstd::zstd_safe::compress_bound(self.records.len()));
        self.compressor.compress_to_buffer(&self.records, &mut self.stored)?;
        let header = Header {
            starts_segment,
            ends_recording: is_last,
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
