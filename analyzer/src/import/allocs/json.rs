//! Steps through a JSON document of any size, a token at a time.
//!
//! Parsing is most of the work of `tacho allocs`, and serde_json streams only byte by byte. So
//! punctuation, plain strings and plain integers are read here, and it gets all that is harder.

use std::fmt::Display;
use std::io::Read;

use anyhow::{Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Number;

use super::window::{LOOKAHEAD_BYTES, Window};

const MAX_DEPTH: u32 = 128;
const CUT_SHORT: &str = "the file is cut short";

pub struct Json {
    window: Window,
    /// Nothing has been read yet of the innermost open object or array.
    just_opened: bool,
    /// The last string read, without its quotes and escapes.
    text: Vec<u8>,
}

impl Json {
    pub fn new(source: impl Read + 'static) -> Self {
        Json { window: Window::new(source), just_opened: false, text: Vec::new() }
    }

    /// The first byte of the next token.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        self.window.skip_space()?;
        Ok(self.window.unread().first().copied())
    }

    /// Enters the object or array that starts with this bracket.
    pub fn open(&mut self, bracket: u8) -> Result<()> {
        self.just_opened = true;
        self.expect(bracket)
    }

    /// The next key of the open object, whose value must be read next. `None` leaves the object.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        self.read_text()?;
        self.expect(b':')?;
        Ok(Some(&self.text))
    }

    /// Whether the open array has another item, which must be read next. `false` leaves the array.
    pub fn next_item(&mut self) -> Result<bool> {
        self.has_more(b']')
    }

    pub fn string(&mut self) -> Result<&str> {
        self.read_text()?;
        str::from_utf8(&self.text).map_err(|_| self.error("the string before this is not UTF-8"))
    }

    /// An integer, also one that some tool has respelt as `5.0` or `1e6`.
    pub fn whole_number(&mut self) -> Result<i64> {
        if !matches!(self.peek()?, Some(b'-' | b'0'..=b'9')) {
            return Err(self.expected("a whole number"));
        }
        if let Some((value, bytes)) = plain_integer(self.window.unread()) {
            self.window.advance(bytes);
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

    /// An error at the place that has been reached.
    pub fn error(&self, message: impl Display) -> Error {
        self.window.error(message)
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
            _ => match plain_integer(self.window.unread()) {
                Some((_, bytes)) => self.window.advance(bytes),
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
                self.window.advance(1);
                return Ok(false);
            }
            _ if is_first => {}
            Some(b',') => self.window.advance(1),
            _ => return Err(self.expected(format_args!("`,` or `{}`", char::from(closing)))),
        }
        Ok(true)
    }

    #[inline]
    fn expect(&mut self, wanted: u8) -> Result<()> {
        if self.peek()? != Some(wanted) {
            return Err(self.expected(format_args!("`{}`", char::from(wanted))));
        }
        self.window.advance(1);
        Ok(())
    }

    #[inline]
    fn read_text(&mut self) -> Result<()> {
        if self.peek()? != Some(b'"') {
            return Err(self.expected("a string"));
        }
        match plain_string(self.token_room()) {
            Some(plain) => {
                let bytes = plain.len();
                self.text.clear();
                self.text.extend(&self.window.unread()[1..=bytes]);
                self.window.advance(bytes + 2);
            }
            None => self.text = self.parse::<String>()?.into_bytes(),
        }
        Ok(())
    }

    /// As much as the next token may take, wherever the window happens to end.
    #[inline]
    fn token_room(&self) -> &[u8] {
        let unread = self.window.unread();
        &unread[..unread.len().min(LOOKAHEAD_BYTES)]
    }

    /// Leaves the token that was peeked at to serde_json.
    #[cold]
    fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        let room = self.token_room();
        let is_capped = room.len() < self.window.unread().len();
        let mut values = serde_json::Deserializer::from_slice(room).into_iter();
        match values.next() {
            Some(Ok(value)) if !is_capped || values.byte_offset() < room.len() => {
                self.window.advance(values.byte_offset());
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() => {
                // Its place counts from the token, not from the start of the file.
                let place = format!(" at line {} column {}", error.line(), error.column());
                Err(self.error(format!("bad JSON: {}", error.to_string().trim_end_matches(&place))))
            }
            _ if is_capped => Err(self.error("the limit for one string or number is 1 MiB")),
            _ => Err(self.error(CUT_SHORT)),
        }
    }

    #[cold]
    fn expected(&self, wanted: impl Display) -> Error {
        match self.window.unread().first() {
            Some(b'"') => self.error(format_args!("expected {wanted}, found a string")),
            Some(byte) => {
                self.error(format_args!("expected {wanted}, found `{}`", byte.escape_ascii()))
            }
            None => self.error(CUT_SHORT),
        }
    }
}

/// The inside of the string that starts `text`, if it has no escapes.
#[inline]
fn plain_string(text: &[u8]) -> Option<&[u8]> {
    let inside = text.get(1..)?;
    let end = inside.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
    (inside[end] == b'"').then(|| &inside[..end])
}

/// The integer that starts `text` and its length, if it is only digits and cannot overflow.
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

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn json(text: &str) -> Json {
        Json::new(Cursor::new(text.to_owned()))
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
    fn a_token_is_whole_wherever_the_window_ends() {
        for mebibytes in [3, 4] {
            let text = format!("[{}123456789,7]", " ".repeat((mebibytes << 20) - 5));
            assert_eq!(numbers(&text).unwrap(), [123456789, 7]);
        }
    }

    #[test]
    fn whole_numbers_have_many_spellings() {
        let text = "[0, -0, -12, 5.0, 1E3, 999999999999999999, 9223372036854775807]";
        assert_eq!(numbers(text).unwrap(), [0, 0, -12, 5, 1000, 10i64.pow(18) - 1, i64::MAX]);
        for bad in ["[1.5]", "[9223372036854775808]", "[01]", "[-]", "[\"1\"]", "[NaN]"] {
            assert!(numbers(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn places_count_from_the_start_of_the_file() {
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

    const PIECES: &[&str] = &[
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
        fn it_accepts_what_serde_json_does(pieces in vec(select(PIECES), 0..5), is_list: bool) {
            let [open, close] = if is_list { ["[", "]"] } else { ["{", "}"] };
            let text = [open, &pieces.concat(), close].concat();
            let mut ours = json(&text);
            let accepted = ours.skip_value().is_ok() && ours.peek().unwrap().is_none();
            prop_assert_eq!(accepted, serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{}", text);
        }
    }
}
