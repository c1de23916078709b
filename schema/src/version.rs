//! The format version that this release reads and writes, and its size limits.

pub const VERSION: u16 = 1;

/// The maximum size of one chunk's records before compression.
pub const MAX_CHUNK_BYTES: usize = 32 << 20;
/// The maximum size of one segment's records before compression.
pub const MAX_SEGMENT_BYTES: usize = 2 * MAX_CHUNK_BYTES;
/// The maximum size of one chunk's records after compression, which can add a little.
pub const MAX_STORED_BYTES: usize = MAX_CHUNK_BYTES + (1 << 20);
