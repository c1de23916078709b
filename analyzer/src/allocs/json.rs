//! Steps through a JSON document of any size, handing one small value at a time to serde_json.
//!
//! serde_json can stream by itself, but only a byte at a time and copying every string. Given
//! a slice it is several times faster, so this keeps the next value in a sliding window.

use std::io::Read;

use anyhow::{Error, Result, anyhow};
use memchr::{memchr_iter, memrchr};
use serde::Deserialize;
use serde::de::IgnoredAny;

const MAX_VALUE_BYTES: usize = 1 << 20;
const WINDOW_BYTES: usize = 4 * MAX_VALUE_BYTES;
const MAX_DEPTH: u32 = 128;

pub struct Json<R> {
    source: R,
    window: Vec<u8>,
    /// The next unread byte of the window.
    at: usize,
    /// Where in the document the window starts.
    origin: Place,
    source_ended: bool,
    /// Nothing has been read yet of the innermost open object or array.
    just_opened: bool,
}

impl<R: Read> Json<R> {
    pub fn new(source: R) -> Self {
        let (window, origin) = (Vec::with_capacity(WINDOW_BYTES), Place { line: 1, column: 1 });
        Json { source, window, at: 0, origin, source_ended: false, just_opened: false }
    }

    /// The next byte that is not white space, with the largest value's worth in the window.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let unread = &self.window[self.at..];
            self.at += unread.len() - unread.trim_ascii_start().len();
            if self.source_ended || self.window.len() - self.at > MAX_VALUE_BYTES {
                return Ok(self.window.get(self.at).copied());
            }
            self.origin = self.origin.after(&self.window[..self.at]);
            self.window.drain(..self.at);
            self.at = 0;
            let room = WINDOW_BYTES - self.window.len();
            let added = self.source.by_ref().take(room as u64).read_to_end(&mut self.window)?;
            self.source_ended = added < room;
        }
    }

    /// Enters the object or array that starts with this bracket.
    pub fn open(&mut self, bracket: u8) -> Result<()> {
        self.just_opened = true;
        self.expect(bracket)
    }

    /// The next key of the open object, whose value must be read next. `None` leaves the object.
    pub fn next_key(&mut self) -> Result<Option<String>> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        let key = self.value(Ok)?;
        self.expect(b':')?;
        Ok(Some(key))
    }

    /// Whether the open array has another item, which must be read next. `false` leaves the array.
    pub fn next_item(&mut self) -> Result<bool> {
        self.has_more(b']')
    }

    /// Parses the next value and passes it through `check`, whose errors get the value's place.
    pub fn value<'a, T: Deserialize<'a>, U>(
        &'a mut self,
        check: impl FnOnce(T) -> Result<U>,
    ) -> Result<U> {
        self.peek()?;
        let (read, unread) = self.window.split_at(self.at);
        let text = &unread[..unread.len().min(MAX_VALUE_BYTES)];
        let start = || self.origin.after(read);
        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.at += values.byte_offset();
                check(value).map_err(|error| start().error(error))
            }
            Some(Err(error)) if !error.is_eof() => Err(start().serde_error(&error)),
            _ if text.len() < unread.len() => {
                Err(start().error("the limit for one measurement or other value is 1 MiB"))
            }
            _ => Err(start().after(text).error(CUT_SHORT)),
        }
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.skip_nested(0)
    }

    /// An error at the next unread byte.
    pub fn error(&self, message: &str) -> Error {
        self.origin.after(&self.window[..self.at]).error(message)
    }

    /// Goes member by member, so that what is ignored may be of any size.
    fn skip_nested(&mut self, depth: u32) -> Result<()> {
        match self.peek()? {
            _ if depth > MAX_DEPTH => {
                return Err(self.error(&format!("values nest more than {MAX_DEPTH} deep")));
            }
            Some(b'{') => {
                self.open(b'{')?;
                while self.next_key()?.is_some() {
                    self.skip_nested(depth + 1)?;
                }
            }
            Some(b'[') => {
                self.open(b'[')?;
                while self.next_item()? {
                    self.skip_nested(depth + 1)?;
                }
            }
            _ => self.value(|IgnoredAny| Ok(()))?,
        }
        Ok(())
    }

    fn has_more(&mut self, closing: u8) -> Result<bool> {
        let is_first = std::mem::take(&mut self.just_opened);
        if self.peek()? == Some(closing) {
            self.at += 1;
            return Ok(false);
        }
        if !is_first {
            self.expect(b',')?;
        }
        Ok(true)
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        match self.peek()? {
            Some(found) if found == wanted => {
                self.at += 1;
                Ok(())
            }
            Some(_) => Err(self.error(&format!("expected `{}`", char::from(wanted)))),
            None => Err(self.error(CUT_SHORT)),
        }
    }
}

const CUT_SHORT: &str = "the file is cut short";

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

    fn error(self, message: impl std::fmt::Display) -> Error {
        anyhow!("line {}, column {}: {message}", self.line, self.column)
    }

    /// Restates an error whose place counts from here, as one that counts from the file's start.
    fn serde_error(self, error: &serde_json::Error) -> Error {
        let (line, column) = (error.line(), error.column());
        let place = match line {
            0 | 1 => Place { column: self.column + column.saturating_sub(1), ..self },
            _ => Place { line: self.line + line - 1, column },
        };
        let message = error.to_string();
        place.error(message.trim_end_matches(&format!(" at line {line} column {column}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> Result<Vec<u64>> {
        let mut json = Json::new(text.as_bytes());
        json.open(b'[')?;
        let mut numbers = Vec::new();
        while json.next_item()? {
            numbers.push(json.value(Ok)?);
        }
        Ok(numbers)
    }

    #[test]
    fn a_value_is_whole_wherever_the_window_ends() {
        for padding in [WINDOW_BYTES - 5, WINDOW_BYTES - MAX_VALUE_BYTES - 5, WINDOW_BYTES + 1] {
            let text = format!("[{}123456789,7]", " ".repeat(padding));
            assert_eq!(numbers(&text).unwrap(), [123456789, 7]);
        }
    }

    #[test]
    fn places_count_from_the_start_of_the_file() {
        let error = |text: &str| numbers(text).unwrap_err().to_string();
        let far = format!("[1,{} x]", format!("{}\n", " ".repeat(999)).repeat(5000));
        assert_eq!(error(&far), "line 5001, column 2: expected value");
        let wide = format!("[1{}2]", " ".repeat(5_000_000));
        assert_eq!(error(&wide), "line 1, column 5000003: expected `,`");
        assert_eq!(error("[1,\n2"), "line 2, column 2: the file is cut short");
    }

    #[test]
    fn only_valid_json_is_skipped() {
        let skip = |text: &str| Json::new(text.as_bytes()).skip_value().is_ok();
        assert!(skip(r#"{"a": [[], {}, "]", -1.5e3, null], "b": {"c": true}}"#));
        for bad in ["[1,]", "[,1]", "[[] 1]", "{\"a\":1,}", "{1:2}", "{\"a\" 1}", "[1}", ""] {
            assert!(!skip(bad), "{bad}");
        }
        assert!(!skip(&"[".repeat(100_000)));
    }
}
