//! The header of a chunk, which is a zstd skippable frame with its own checksum.

use super::{MAX_CHUNK_BYTES, MAX_STORED_BYTES, MAX_TIME_US, VERSION};

/// A reader searches for these bytes to resynchronize. They are at offset `MAGIC_AT` in a header.
pub const MAGIC: &[u8; 4] = b"tach";
pub const MAGIC_AT: usize = 8;
pub const LENGTH: usize = 56;
/// No version's header is longer.
pub const MAX_LENGTH: usize = 256;

const SKIPPABLE_FRAME: [u8; 4] = 0x184D_2A54_u32.to_le_bytes();
const STARTS_SEGMENT: u16 = 1;
const ENDS_RECORDING: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub starts_segment: bool,
    pub ends_recording: bool,
    pub recording: u64,
    pub sequence: u64,
    pub sealed_us: i64,
    pub stored_bytes: u32,
    pub record_bytes: u32,
    pub stored_crc: u32,
}

#[derive(Debug, PartialEq)]
pub enum ParsedHeader {
    Header(Header),
    Newer(u16),
    /// The input ends inside what could be a header.
    Cut,
    Invalid,
}

impl Header {
    pub fn write(&self, out: &mut Vec<u8>) {
        let flags = (u16::from(self.starts_segment) * STARTS_SEGMENT)
            | (u16::from(self.ends_recording) * ENDS_RECORDING);
        let start = out.len();
        out.extend(SKIPPABLE_FRAME);
        out.extend((LENGTH as u32 - 8).to_le_bytes());
        out.extend(MAGIC);
        out.extend(VERSION.to_le_bytes());
        out.extend(flags.to_le_bytes());
        out.extend(self.recording.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend(self.sealed_us.to_le_bytes());
        out.extend(self.stored_bytes.to_le_bytes());
        out.extend(self.record_bytes.to_le_bytes());
        out.extend(self.stored_crc.to_le_bytes());
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    }

    /// `input` must hold at least `MAX_LENGTH` bytes, or all the bytes that remain.
    pub fn parse(input: &[u8]) -> ParsedHeader {
        if !SKIPPABLE_FRAME.starts_with(&input[..input.len().min(4)]) {
            return ParsedHeader::Invalid;
        }
        if input.len() < MAGIC_AT + MAGIC.len() {
            return ParsedHeader::Cut;
        }
        let length = (u32::from_le_bytes(field(input, 4)) as usize).saturating_add(8);
        if field(input, MAGIC_AT) != *MAGIC || !(18..=MAX_LENGTH).contains(&length) {
            return ParsedHeader::Invalid;
        }
        let Some(frame) = input.get(..length) else { return ParsedHeader::Cut };
        // The checksum is checked first, so that a damaged version is not mistaken for a newer one.
        if crc32fast::hash(&frame[..length - 4]) != u32::from_le_bytes(field(frame, length - 4)) {
            return ParsedHeader::Invalid;
        }
        match u16::from_le_bytes(field(frame, 12)) {
            VERSION if length == LENGTH => Self::from_fields(frame),
            0 | VERSION => ParsedHeader::Invalid,
            newer => ParsedHeader::Newer(newer),
        }
    }

    fn from_fields(frame: &[u8]) -> ParsedHeader {
        let flags = u16::from_le_bytes(field(frame, 14));
        let header = Header {
            starts_segment: flags & STARTS_SEGMENT != 0,
            ends_recording: flags & ENDS_RECORDING != 0,
            recording: u64::from_le_bytes(field(frame, 16)),
            sequence: u64::from_le_bytes(field(frame, 24)),
            sealed_us: i64::from_le_bytes(field(frame, 32)),
            stored_bytes: u32::from_le_bytes(field(frame, 40)),
            record_bytes: u32::from_le_bytes(field(frame, 44)),
            stored_crc: u32::from_le_bytes(field(frame, 48)),
        };
        let within_limits = header.stored_bytes as usize <= MAX_STORED_BYTES
            && header.record_bytes as usize <= MAX_CHUNK_BYTES
            && header.sequence < 1 << 63
            && (-MAX_TIME_US..=MAX_TIME_US).contains(&header.sealed_us);
        if within_limits { ParsedHeader::Header(header) } else { ParsedHeader::Invalid }
    }
}

/// Whether a file that starts with these bytes is a capture, of any version and possibly damaged.
pub fn is_capture(start: &[u8; MAGIC_AT + MAGIC.len()]) -> bool {
    start.starts_with(&SKIPPABLE_FRAME) && start.ends_with(MAGIC)
}

fn field<const N: usize>(frame: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| frame[at + index])
}
