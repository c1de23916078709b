//! Finds intact chunks in a stream of bytes, and skips whatever lies between them.

use std::io::{self, Read};
use std::ops::Range;

use super::Fault;
use crate::Error;
use crate::wire::header::{self, Header, ParsedHeader};

const READ_BYTES: usize = 64 << 10;
/// An input with no header in this many bytes is rejected without searching further. This is twice
/// the largest chunk, so one damaged header never causes a capture to be rejected.
const MAX_BYTES_BEFORE_HEADER: u64 = 2 * crate::wire::MAX_STORED_BYTES as u64;

pub struct Chunk {
    pub header: Header,
    pub stored: Vec<u8>,
}

/// A range of the input that is either one intact chunk or unusable.
pub struct ScannedRange {
    pub bytes: Range<u64>,
    pub chunk_or_fault: Result<Chunk, Fault>,
}

pub struct ChunkScanner<R> {
    /// This is `None` once the input has ended.
    input: Option<R>,
    block: Box<[u8]>,
    buffer: Vec<u8>,
    /// Where the unread bytes start, in the buffer and in the input.
    start: usize,
    offset: u64,
    seen_header: bool,
    /// Where the frames that failed their checksums claimed to end.
    suspect_until: u64,
}

impl<R: Read> ChunkScanner<R> {
    pub fn new(input: R) -> Self {
        ChunkScanner {
            input: Some(input),
            block: vec![0; READ_BYTES].into(),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
            seen_header: false,
            suspect_until: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<ScannedRange>, Error> {
        let start = self.offset;
        if self.peek(1)?.is_empty() {
            return if start == 0 { Err(Error::Empty) } else { Ok(None) };
        }
        let fault = match self.header()? {
            ParsedHeader::Newer(version) => return Err(Error::NewerVersion(version)),
            ParsedHeader::Invalid => Fault::Corrupt,
            ParsedHeader::Cut => {
                self.seen_header = true;
                Fault::Cut
            }
            ParsedHeader::Header(header) => {
                self.seen_header = true;
                let length = header::LENGTH + header.stored_bytes as usize;
                let suspect = start < self.suspect_until;
                match self.peek(length)?.get(header::LENGTH..length) {
                    None => Fault::Cut,
                    // Computing the checksums of overlapping frames would take quadratic time.
                    Some(stored) if suspect && holds_header(stored) => Fault::Corrupt,
                    Some(stored) if crc32fast::hash(stored) != header.stored_crc => {
                        self.suspect_until = self.suspect_until.max(start + length as u64);
                        Fault::Corrupt
                    }
                    Some(stored) => {
                        let chunk_or_fault = Ok(Chunk { header, stored: stored.to_vec() });
                        self.advance(length);
                        return Ok(Some(ScannedRange {
                            bytes: start..self.offset,
                            chunk_or_fault,
                        }));
                    }
                }
            }
        };
        // The length is not trusted even if the header is valid, because a chunk that a crash cut
        // short may have another recording appended to it.
        let resumes = self.skip_to_header()?;
        if !resumes && !self.seen_header {
            return Err(Error::Foreign);
        }
        let fault = if resumes { Fault::Corrupt } else { fault };
        Ok(Some(ScannedRange { bytes: start..self.offset, chunk_or_fault: Err(fault) }))
    }

    /// Parses a header, and reads no more input than that needs, since a pipe may block.
    fn header(&mut self) -> io::Result<ParsedHeader> {
        Ok(match Header::parse(self.peek(header::LENGTH)?) {
            ParsedHeader::Cut => Header::parse(self.peek(header::MAX_LENGTH)?),
            parsed => parsed,
        })
    }

    /// Advances by at least one byte to the next valid header, and returns whether there is one.
    fn skip_to_header(&mut self) -> io::Result<bool> {
        self.advance(1);
        while self.seen_header || self.offset < MAX_BYTES_BEFORE_HEADER {
            let ahead = self.peek(header::MAX_LENGTH)?;
            if starts_with_header(ahead) {
                return Ok(true);
            }
            let length = ahead.len();
            let past_this_magic = ahead.get(header::MAGIC_AT + 1..).unwrap_or_default();
            match memchr::memmem::find(past_this_magic, header::MAGIC) {
                Some(at) => self.advance(at + 1),
                None if length < header::MAX_LENGTH => {
                    self.advance(length);
                    break;
                }
                None => self.advance(length - header::MAGIC_AT - header::MAGIC.len()),
            }
        }
        Ok(false)
    }

    /// The unread bytes: at least `wanted` of them, unless the input ends first.
    fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.start < wanted
            && let Some(input) = &mut self.input
        {
            // The buffer is compacted only when half of it has been read, which keeps the cost
            // linear.
            if self.start >= self.buffer.len() / 2 {
                self.buffer.drain(..std::mem::take(&mut self.start));
            }
            match input.read(&mut self.block) {
                Ok(0) => self.input = None,
                Ok(length) => self.buffer.extend_from_slice(&self.block[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..])
    }

    fn advance(&mut self, bytes: usize) {
        self.start += bytes;
        self.offset += bytes as u64;
    }
}

fn starts_with_header(bytes: &[u8]) -> bool {
    matches!(Header::parse(bytes), ParsedHeader::Header(_) | ParsedHeader::Newer(_))
}

/// Whether a valid header lies entirely within these bytes.
fn holds_header(bytes: &[u8]) -> bool {
    let from_first_magic = bytes.get(header::MAGIC_AT..).unwrap_or_default();
    memchr::memmem::find_iter(from_first_magic, header::MAGIC)
        .any(|at| starts_with_header(&bytes[at..]))
}
