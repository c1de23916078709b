//! A sliding view of a text too large to hold, which knows the line and column it has reached.

use std::fmt::Display;
use std::io::{self, Read};

use anyhow::{Error, anyhow};
use memchr::{memchr_iter, memrchr};

/// After `skip_space`, more than this is in view, or else all the rest of the text.
pub const LOOKAHEAD_BYTES: usize = 1 << 20;
const WINDOW_BYTES: usize = 4 * LOOKAHEAD_BYTES;

pub struct Window {
    source: Box<dyn Read>,
    source_ended: bool,
    bytes: Vec<u8>,
    /// The next unread byte.
    at: usize,
    /// Where in the text `bytes` starts.
    origin: Place,
}

impl Window {
    pub fn new(source: impl Read + 'static) -> Self {
        Window {
            source: Box::new(source),
            source_ended: false,
            bytes: Vec::with_capacity(WINDOW_BYTES),
            at: 0,
            origin: Place { line: 1, column: 1 },
        }
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    #[inline]
    pub fn skip_space(&mut self) -> io::Result<()> {
        loop {
            self.at = self.bytes.len() - self.unread().trim_ascii_start().len();
            if self.bytes.len() - self.at > LOOKAHEAD_BYTES || self.source_ended {
                return Ok(());
            }
            self.slide()?;
        }
    }

    /// An error at the next unread byte.
    #[cold]
    pub fn error(&self, message: impl Display) -> Error {
        let Place { line, column } = self.origin.after(&self.bytes[..self.at]);
        anyhow!("line {line}, column {column}: {message}")
    }

    #[cold]
    fn slide(&mut self) -> io::Result<()> {
        self.origin = self.origin.after(&self.bytes[..self.at]);
        self.bytes.drain(..self.at);
        self.at = 0;
        let room = WINDOW_BYTES - self.bytes.len();
        let added = self.source.by_ref().take(room as u64).read_to_end(&mut self.bytes)?;
        self.source_ended = added < room;
        Ok(())
    }
}

/// Counted from 1, columns in bytes.
#[derive(Clone, Copy)]
struct Place {
    line: usize,
    column: usize,
}

impl Place {
    fn after(self, text: &[u8]) -> Place {
        Place {
            line: self.line + memchr_iter(b'\n', text).count(),
            column: memrchr(b'\n', text).map_or(self.column + text.len(), |end| text.len() - end),
        }
    }
}
