//! The errors of reading and writing captures. Damage that a reader can skip is not an error.

use std::io;

use crate::version::VERSION;

/// A failure to read or write a capture. The messages do not name the file, so the caller should.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input has no bytes.
    #[error("it is empty")]
    Empty,
    /// The input holds no chunk.
    #[error("it is not a Tachograph capture")]
    Foreign,
    /// A later release wrote the capture, in a format that this one cannot read.
    #[error("it is in format version {0}, and this release reads version {VERSION}: upgrade")]
    NewerVersion(u16),
    /// A later release wrote a record that cannot be skipped.
    #[error("it holds a record of kind {0}, which this release cannot read: upgrade")]
    UnknownRecord(u64),
    /// A chunk has the right checksum but breaks the format's rules.
    #[error("a chunk is malformed: {0}")]
    Malformed(&'static str),
    /// A segment would take more memory to decode than the format's limits allow.
    #[error("a segment holds more records and samples than the format allows")]
    SegmentTooLarge,
    /// More was written between two flushes than a chunk may hold.
    #[cfg(feature = "internal-writer")]
    #[error("a chunk of {0} bytes is past the limit of {limit}", limit = crate::version::MAX_CHUNK_BYTES)]
    ChunkTooLarge(usize),
    /// Reading the input or compressing a chunk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
