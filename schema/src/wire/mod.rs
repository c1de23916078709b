//! The bytes of format version 1, as `docs/reference/format.md` gives them. Nothing here may change.

mod fields;
pub mod header;
pub mod record;
pub mod varint;

pub const VERSION: u16 = 1;

/// The most that one chunk's records may take, before compression.
pub const MAX_CHUNK_BYTES: usize = 32 << 20;
/// The same for a whole segment.
pub const MAX_SEGMENT_BYTES: usize = 2 * MAX_CHUNK_BYTES;
/// The most that one chunk's records may take after compression, which can add a little.
pub const MAX_STORED_BYTES: usize = MAX_CHUNK_BYTES + (1 << 20);
/// Times stay this near zero, so that nobody's sums of them overflow.
pub const MAX_TIME_US: i64 = 1 << 56;
/// The most attributes, or reasons for gaps, in one record.
pub const MAX_LIST: usize = 1 << 16;

/// The nearest time that can be stored. One beyond the limit would cost its whole segment.
pub fn storable(time_us: i64) -> i64 {
    time_us.clamp(-MAX_TIME_US, MAX_TIME_US)
}

/// The low two bits of a step in a column.
pub mod op {
    pub const VALUE: u64 = 0;
    pub const RESET: u64 = 1;
    pub const GAP: u64 = 2;
    pub const BITS: u32 = 2;
}
