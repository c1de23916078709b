//! A pull parser for JSON documents of any size.
//!
//! Parsing is most of the work of `tacho allocs`, and serde_json reads a stream one byte at a time.
//! This parser reads punctuation, unescaped strings and plain integers from a buffer, and passes
//! every other token to serde_json.
//!
//! It is 2.9 times as fast as a `DeserializeSeed` over `serde_json::Deserializer::from_reader` that
//! allocates nothing per measurement. On the 47 MB input of `scripts/bench allocs`, a release build
//! parses in 0.08 s of CPU time (1.0 billion instructions), against 0.24 s (2.7 billion).

use std::fmt::Display;
use std::io::{self, Read};

use anyhow::{Error, Result, anyhow};
use memchr::{memchr_iter, memrchr};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Number;

const MAX_DEPTH: u32 = 128;
const CUT_SHORT: &str = "the file is cut short";

pub struct JsonPullParser {
    buffer: LookaheadBuffer,
    /// Whether the innermost open object or array has had none of its contents read yet.
    just_opened: bool,
    /// The latest string, without its quotes and with its escapes decoded.
    text: Vec<u8>,
}

impl JsonPullParser {
    pub fn new(source: impl Read + 'static) -> Self {
        JsonPullParser {
            buffer: LookaheadBuffer::new(source),
            just_opened: false,
            text: Vec::new(),
        }
    }

    /// Returns the first byte of the next token without consuming it.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        self.buffer.skip_space()?;
        Ok(self.buffer.unread().first().copied())
    }

    /// Enters the object or array that starts with this bracket.
    pub fn open(&mut self, bracket: u8) -> Result<()> {
        self.just_opened = true;
        self.expect(bracket)
    }

    /// Returns the next key of the open object. The caller must then read or skip its value. At the
    /// end of the object, consumes the closing brace and returns `None`.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        self.read_text()?;
        self.expect(b':')?;
        Ok(Some(&self.text))
    }

    /// Returns whether the open array has another item, which the caller must then read or skip. At
    /// the end of the array, consumes the closing bracket.
    pub fn next_item(&mut self) -> Result<bool> {
        self.has_more(b']')
    }

    pub fn string(&mut self) -> Result<&str> {
        self.read_text()?;
        str::from_utf8(&self.text).map_err(|_| self.error("the preceding string is not UTF-8"))
    }

    /// Reads an integer, including one that another tool has rewritten as `5.0` or `1e6`.
    pub fn whole_number(&mut self) -> Result<i64> {
        if !matches!(self.peek()?, Some(b'-' | b'0'..=b'9')) {
            return Err(self.expected("a whole number"));
        }
        if let Some((value, bytes)) = plain_integer(self.buffer.unread()) {
            self.buffer.advance(bytes);
            return Ok(value);
        }
        let number: Number = self.parse()?;
        let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        (number.as_i64().or(number.as_f64().filter(is_whole).map(|float| float as i64)))
            .ok_or_else(|| self.error(format_args!("{number} is not a whole number within ±2^63")))
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.skip_nested(0)
    }

    /// Returns an error that gives the current line and column.
    pub fn error(&self, message: impl Display) -> Error {
        self.buffer.error(message)
    }

    fn skip_nested(&mut self, depth: u32) -> Result<()> {
        match self.peek()? {
            _ if depth > MAX_DEPTH => {
                return Err(self.error(format_args!("values nest more than {MAX_DEPTH} deep")));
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
            Some(b'"') => self.read_text()?,
            _ => match plain_integer(self.buffer.unread()) {
                Some((_, bytes)) => self.buffer.advance(bytes),
                None => _ = self.parse::<IgnoredAny>()?,
            },
        }
        Ok(())
    }

    #[inline]
    fn has_more(&mut self, closing: u8) -> Result<bool> {
        let is_first = std::mem::take(&mut self.just_opened);
        match self.peek()? {
            Some(found) if found == closing => {
                self.buffer.advance(1);
                return Ok(false);
            }
            _ if is_first => {}
            Some(b',') => self.buffer.advance(1),
            _ => return Err(self.expected(format_args!("`,` or `{}`", char::from(closing)))),
        }
        Ok(true)
    }

    #[inline]
    fn expect(&mut self, expected: u8) -> Result<()> {
        if self.peek()? != Some(expected) {
            return Err(self.expected(format_args!("`{}`", char::from(expected))));
        }
        self.buffer.advance(1);
        Ok(())
    }

    #[inline]
    fn read_text(&mut self) -> Result<()> {
        if self.peek()? != Some(b'"') {
            return Err(self.expected("a string"));
        }
        match plain_string(self.token_bytes()) {
            Some(plain) => {
                let bytes = plain.len();
                self.text.clear();
                self.text.extend(&self.buffer.unread()[1..=bytes]);
                self.buffer.advance(bytes + 2);
            }
            None => self.text = self.parse::<String>()?.into_bytes(),
        }
        Ok(())
    }

    /// Returns the bytes that the next token may occupy. The fixed limit makes the result
    /// independent of where the buffer happens to end.
    #[inline]
    fn token_bytes(&self) -> &[u8] {
        let unread = self.buffer.unread();
        &unread[..unread.len().min(LOOKAHEAD_BYTES)]
    }

    /// Parses the next token with serde_json. The caller must have called `peek`.
    #[cold]
    fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        let bytes = self.token_bytes();
        let is_capped = bytes.len() < self.buffer.unread().len();
        let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
        match values.next() {
            Some(Ok(value)) if !is_capped || values.byte_offset() < bytes.len() => {
                self.buffer.advance(values.byte_offset());
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() => {
                // serde_json's position is relative to the token, so the file position replaces it.
                let position = format!(" at line {} column {}", error.line(), error.column());
                Err(self
                    .error(format!("bad JSON: {}", error.to_string().trim_end_matches(&position))))
            }
            _ if is_capped => Err(self.error("the limit for one string or number is 1 MiB")),
            _ => Err(self.error(CUT_SHORT)),
        }
    }

    #[cold]
    fn expected(&self, expected: impl Display) -> Error {
        match self.buffer.unread().first() {
            Some(b'"') => self.error(format_args!("expected {expected}, found a string")),
            Some(byte) => {
                self.error(format_args!("expected {expected}, found `{}`", byte.escape_ascii()))
            }
            None => self.error(CUT_SHORT),
        }
    }
}

/// Returns the contents of the string at the start of `text`, if that string has no escapes.
#[inline]
fn plain_string(text: &[u8]) -> Option<&[u8]> {
    let inside = text.get(1..)?;
    let end = inside.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
    (inside[end] == b'"').then(|| &inside[..end])
}

/// Returns the integer at the start of `text` and its length in bytes, if it has no fraction or
/// exponent and is too short to overflow.
#[inline]
fn plain_integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let mut value = 0;
    for (digits, byte) in text[sign..].iter().enumerate().take(19) {
        match byte {
            b'0'..=b'9' if digits == 18 || (digits == 1 && value == 0) => break,
            b'0'..=b'9' => value = 10 * value + i64::from(byte - b'0'),
            b'.' | b'e' | b'E' => break,
            _ => {
                return (digits > 0)
                    .then_some((if sign == 1 { -value } else { value }, sign + digits));
            }
        }
    }
    None
}

/// After `skip_space`, the buffer holds more than this many unread bytes, or else the rest of the
/// input.
const LOOKAHEAD_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 4 * LOOKAHEAD_BYTES;

/// Buffers part of an input that may be too large for memory, and tracks the line and column.
struct LookaheadBuffer {
    source: Box<dyn Read>,
    source_ended: bool,
    bytes: Vec<u8>,
    /// The offset in `bytes` of the next unread byte.
    offset: usize,
    /// The position in the input at which `bytes` starts.
    origin: LineAndColumn,
}

impl LookaheadBuffer {
    fn new(source: impl Read + 'static) -> Self {
        LookaheadBuffer {
            source: Box::new(source),
            source_ended: false,
            bytes: Vec::with_capacity(BUFFER_BYTES),
            offset: 0,
            origin: LineAndColumn { line: 1, column: 1 },
        }
    }

    #[inline]
    fn unread(&self) -> &[u8] {
        &self.bytes[self.offset..]
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        self.offset += bytes;
    }

    #[inline]
    fn skip_space(&mut self) -> io::Result<()> {
        loop {
            self.offset = self.bytes.len() - self.unread().trim_ascii_start().len();
            if self.bytes.len() - self.offset > LOOKAHEAD_BYTES || self.source_ended {
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// Returns an error that gives the position of the next unread byte.
    #[cold]
    fn error(&self, message: impl Display) -> Error {
        let LineAndColumn { line, column } = self.origin.after(&self.bytes[..self.offset]);
        anyhow!("line {line}, column {column}: {message}")
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.origin = self.origin.after(&self.bytes[..self.offset]);
        self.bytes.drain(..self.offset);
        self.offset = 0;
        let free_bytes = BUFFER_BYTES - self.bytes.len();
        let added = self.source.by_ref().take(free_bytes as u64).read_to_end(&mut self.bytes)?;
        self.source_ended = added < free_bytes;
        Ok(())
    }
}

/// A position in the input. Both numbers count from 1, and columns count bytes.
#[derive(Clone, Copy)]
struct LineAndColumn {
    line: usize,
    column: usize,
}

impl LineAndColumn {
    fn after(self, text: &[u8]) -> LineAndColumn {
        LineAndColumn {
            line: self.line + memchr_iter(b'\n', text).count(),
            column: memrchr(b'\n', text).map_or(self.column + text.len(), |end| text.len() - end),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn json(text: &str) -> JsonPullParser {
        JsonPullParser::new(Cursor::new(text.to_owned()))
    }

    fn numbers(text: &str) -> Result<Vec<i64>> {
        let mut json = json(text);
        json.open(b'[')?;
        let mut numbers = Vec::new();
        while json.next_item()? {
            numbers.push(json.whole_number()?);
        }
        Ok(numbers)
    }

    #[test]
    fn a_token_may_cross_the_end_of_the_buffer() {
        for mebibytes in [3, 4] {
            let text = format!("[{}123456789,7]", " ".repeat((mebibytes << 20) - 5));
            assert_eq!(numbers(&text).unwrap(), [123456789, 7]);
        }
    }

    #[test]
    fn whole_numbers_are_accepted_in_any_notation() {
        let text = "[0, -0, -12, 5.0, 1E3, 999999999999999999, 9223372036854775807]";
        assert_eq!(numbers(text).unwrap(), [0, 0, -12, 5, 1000, 10i64.pow(18) - 1, i64::MAX]);
        for bad in ["[1.5]", "[9223372036854775808]", "[01]", "[-]", "[\"1\"]", "[NaN]"] {
            assert!(numbers(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn error_positions_count_from_the_start_of_the_file() {
        let error = |text: &str| numbers(text).unwrap_err().to_string();
        let far = format!("[1,{} x]", format!("{}\n", " ".repeat(999)).repeat(5000));
        assert_eq!(error(&far), "line 5001, column 2: expected a whole number, found `x`");
        let wide = format!("[1{}2]", " ".repeat(5_000_000));
        assert_eq!(error(&wide), "line 1, column 5000003: expected `,` or `]`, found `2`");
        assert_eq!(error("[1,\n2"), "line 2, column 2: the file is cut short");
    }

    #[test]
    fn nesting_is_bounded() {
        let error = json(&"[".repeat(100_000)).skip_value().unwrap_err();
        assert!(error.to_string().contains("more than 128 deep"));
    }

    const JSON_FRAGMENTS: &[&str] = &[
        "[",
        "]",
        "{",
        "}",
        ",",
        ":",
        "\n",
        "\"",
        "\\",
        "\"k\":",
        "\"\\u00e9\"",
        "{\"k\":[]}",
        "0",
        "1,",
        "7",
        "-",
        ".",
        "e",
        "null",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 10_000, rng_seed: RngSeed::Fixed(1), ..Default::default()
        })]

        #[test]
        fn the_parser_accepts_the_same_documents_as_serde_json(
            fragments in vec(select(JSON_FRAGMENTS), 0..5),
            is_list: bool,
        ) {
            let [open, close] = if is_list { ["[", "]"] } else { ["{", "}"] };
            let text = [open, &fragments.concat(), close].concat();
            let mut ours = json(&text);
            let accepted = ours.skip_value().is_ok() && ours.peek().unwrap().is_none();
            prop_assert_eq!(accepted, serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{}", text);
        }
    }
}
