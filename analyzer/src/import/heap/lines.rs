//! Reads text line by line, limits the length of a line, and adds line numbers to errors.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

/// This is far more than the longest C++ symbol, and small enough to hold in memory.
const MAX_LINE_BYTES: usize = 4 << 20;

/// Calls `parse` with the number and the trimmed text of each line that is not blank.
/// Returns the number of the last line.
pub fn for_each_line(
    mut input: impl BufRead,
    mut parse: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<u64> {
    let mut line = Vec::new();
    let mut number = 0;
    loop {
        line.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.with_context(|| format!("after line {number}"))? == 0 {
            return Ok(number);
        }
        number += 1;
        ensure!(line.len() <= MAX_LINE_BYTES, "line {number} is longer than 4 MiB");
        let text = line.trim_ascii();
        ensure!(
            number > 1 || !text.contains(&b'\r'),
            "the file's lines end in a bare carriage return: save it with LF or CRLF"
        );
        if !text.is_empty() {
            parse(number, text).with_context(|| format!("line {number}"))?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, repeat};

    use super::*;

    #[test]
    fn blank_lines_are_counted_and_skipped() {
        let mut seen = Vec::new();
        let last = for_each_line(&b"a\r\n \r\n b"[..], |number, text| {
            seen.push((number, text.to_vec()));
            Ok(())
        });
        assert_eq!((last.unwrap(), seen), (3, vec![(1, b"a".to_vec()), (3, b"b".to_vec())]));
    }

    #[test]
    fn bare_carriage_returns_are_reported() {
        let error = for_each_line(&b"a\rb\r"[..], |_, _| Ok(())).unwrap_err();
        assert!(error.to_string().contains("carriage return"));
    }

    #[test]
    fn an_endless_line_is_rejected() {
        let error = for_each_line(BufReader::new(repeat(b'a')), |_, _| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), "line 1 is longer than 4 MiB");
    }
}
