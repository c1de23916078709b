//! The bytes of format version 1, as `docs/reference/format.md` specifies. Nothing here may change.

pub mod columns;
mod fields;
pub mod header;
pub mod record;
pub mod varint;

pub use crate::version::{MAX_CHUNK_BYTES, MAX_SEGMENT_BYTES, MAX_STORED_BYTES, VERSION};

/// The maximum magnitude of a time. It is low enough that sums of times do not overflow.
pub const MAX_TIME_US: i64 = 1 << 56;
/// The maximum number of attributes, or of reasons for gaps, in one record.
pub const MAX_LIST_LENGTH: usize = 1 << 16;
/// The maximum size of the columns in all the stack records of one segment.
pub const MAX_STACK_BYTES: usize = 16 << 20;

/// The nearest time that can be stored. A time beyond the limit would make its whole segment
/// invalid.
pub fn clamp_time(time_us: i64) -> i64 {
    time_us.clamp(-MAX_TIME_US, MAX_TIME_US)
}

/// The operations on a series, which are stored in the low two bits of a step.
pub mod op {
    pub const VALUE: u64 = 0;
    pub const RESET: u64 = 1;
    pub const GAP: u64 = 2;
    pub const BITS: u32 = 2;
}

/// The bits in the flags of a stack sample. A reader ignores any others.
pub mod stack_flags {
    pub const PYTHON: u8 = 1;
    pub const BLOCKED: u8 = 2;
    pub const HOLDS_GIL: u8 = 4;
    pub const RUNNABLE: u8 = 8;
}

/// The bits in the flags of an NPU call. A reader ignores any others.
pub mod npu_flags {
    pub const KIND: u8 = 15;
    pub const FAILED: u8 = 16;
    pub const NONBLOCKING: u8 = 32;
    pub const TIMED: u8 = 64;
}
