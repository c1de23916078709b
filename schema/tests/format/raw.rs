//! Builds chunks and records byte by byte from `docs/reference/format.md`, for input that no writer
//! would produce.

use std::ops::Range;

/// Start time 0, and no metadata.
pub const OPENING: &[u8] = &[3, 2, 0, 0];

pub fn leb128(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 127 {
        bytes.push(128 + (number % 128) as u8);
        number /= 128;
    }
    bytes.push(number as u8);
    bytes
}

/// A uint of a record's body, in its four-byte form.
pub fn uint(number: usize) -> Vec<u8> {
    [&[252][..], &(number as u32).to_le_bytes()].concat()
}

pub fn required(kind: usize, body: &[u8]) -> Vec<u8> {
    [&leb128(2 * kind + 1), &leb128(body.len()), body].concat()
}

pub fn optional(kind: usize, body: &[u8]) -> Vec<u8> {
    [&leb128(2 * kind), &leb128(body.len()), body].concat()
}

/// Any version's header, with `fields` between its version and its checksum.
pub fn any_header(version: u16, fields: &[u8]) -> Vec<u8> {
    let length = (fields.len() as u32 + 10).to_le_bytes();
    let header =
        [&b"\x54\x2a\x4d\x18"[..], &length, b"tach", &version.to_le_bytes(), fields].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes()].concat()
}

/// The header of a recording's first chunk, sealed at 2⁵⁰ µs.
pub fn header(stored_bytes: usize, record_bytes: usize, crc: u32) -> Vec<u8> {
    let mut fields = vec![1, 0];
    fields.extend([9, 0, 1_u64 << 50].map(u64::to_le_bytes).concat());
    fields.extend([stored_bytes as u32, record_bytes as u32, crc].map(u32::to_le_bytes).concat());
    any_header(1, &fields)
}

pub fn chunk_claiming(records: &[u8], record_bytes: usize) -> Vec<u8> {
    let frame = zstd::bulk::compress(records, 1).unwrap();
    [header(frame.len(), record_bytes, crc32fast::hash(&frame)), frame].concat()
}

pub fn chunk(records: &[u8]) -> Vec<u8> {
    chunk_claiming(records, records.len())
}

/// Where the chunks of an undamaged capture are, and whether each starts a segment.
pub fn chunks_of(capture: &[u8]) -> Vec<(Range<usize>, bool)> {
    let (mut chunks, mut start) = (Vec::new(), 0);
    while start < capture.len() {
        let stored = u32::from_le_bytes(capture[start + 40..start + 44].try_into().unwrap());
        let end = start + 56 + stored as usize;
        chunks.push((start..end, capture[start + 14] & 1 == 1));
        start = end;
    }
    chunks
}

/// The tags of the records in a small, undamaged capture. Each tag must fit in one byte.
pub fn tags_of(capture: &[u8]) -> Vec<u8> {
    let records = zstd::bulk::decompress(capture, 1 << 16).unwrap();
    let (mut tags, mut rest) = (Vec::new(), records.as_slice());
    while let Some((&tag, after_tag)) = rest.split_first() {
        let digits = 1 + after_tag.iter().take_while(|&&byte| byte > 127).count();
        let (length, body) = after_tag.split_at(digits);
        rest = &body[length.iter().rfold(0, |high, &byte| high * 128 + usize::from(byte % 128))..];
        tags.push(tag);
    }
    tags
}
