//! Finding whole chunks in a stream of bytes, and stepping over whatever lies between them.

use std::io::{self, Read};
use std::ops::Range;

use super::Fault;
use crate::Error;
use crate::wire::header::{self, Header, Parsed};

const READ_BYTES: usize = 64 << 10;
/// An input with no header in this many bytes is not searched to its end. It is twice
/// the largest chunk, so one damaged header never makes a capture look foreign.
const FOREIGN_AFTER_BYTES: u64 = 2 * crate::wire::MAX_STORED_BYTES as u64;

pub struct Chunk {
    pub header: Header,
    pub stored: Vec<u8>,
}

pub struct Found {
    pub bytes: Range<u64>,
    pub what: Result<Chunk, Fault>,
}

pub struct Scanner<R> {
    input: R,
    buffer: Vec<u8>,
    /// Where the unread bytes start, in the buffer and in the input.
    start: usize,
    offset: u64,
    seen_header: bool,
}

impl<R: Read> Scanner<R> {
    pub fn new(input: R) -> Self {
        Scanner { input, buffer: Vec::new(), start: 0, offset: 0, seen_header: false }
    }

    pub fn next(&mut self) -> Result<Option<Found>, Error> {
        let start = self.offset;
        let ahead = self.peek(header::MAX_LENGTH)?;
        if ahead.is_empty() {
            return if start == 0 { Err(Error::Empty) } else { Ok(None) };
        }
        let fault = match Header::parse(ahead) {
            Parsed::Newer(version) => return Err(Error::NewerVersion(version)),
            Parsed::Invalid => Fault::Corrupt,
            Parsed::Cut => {
                self.seen_header = true;
                Fault::Cut
            }
            Parsed::Header(header) => {
                self.seen_header = true;
                let length = header::LENGTH + header.stored_bytes as usize;
                match self.peek(length)?.get(header::LENGTH..length) {
                    None => Fault::Cut,
                    Some(stored) if crc32fast::hash(stored) != header.stored_crc => Fault::Corrupt,
                    Some(stored) => {
                        let what = Ok(Chunk { header, stored: stored.to_vec() });
                        self.advance(length);
                        return Ok(Some(Found { bytes: start..self.offset, what }));
                    }
                }
            }
        };
        // Not even a sound header is trusted with the length: a chunk cut short by a crash
        // may have another recording appended to it.
        let resumes = self.skip_to_header()?;
        if !resumes && !self.seen_header {
            return Err(Error::Foreign);
        }
        let fault = if resumes { Fault::Corrupt } else { fault };
        Ok(Some(Found { bytes: start..self.offset, what: Err(fault) }))
    }

    /// Moves at least a byte on, to the next sound header. Says whether there is one.
    fn skip_to_header(&mut self) -> io::Result<bool> {
        self.advance(1);
        while self.seen_header || self.offset < FOREIGN_AFTER_BYTES {
            let ahead = self.peek(header::MAX_LENGTH)?;
            if matches!(Header::parse(ahead), Parsed::Header(_) | Parsed::Newer(_)) {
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
        let held = self.buffer.len() - self.start;
        if held < wanted {
            self.buffer.drain(..self.start);
            self.start = 0;
            let more = (wanted - held).max(READ_BYTES);
            self.input.by_ref().take(more as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.start..])
    }

    fn advance(&mut self, bytes: usize) {
        self.start += bytes;
        self.offset += bytes as u64;
    }
}
