//! The profiled command. heaptrack and massif both write it without escapes, so a newline in an
//! argument continues it on the next line, where it can look like any record.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::RangeInclusive;

use crate::format::text::decode;

/// Twice the usual limit that Linux puts on a command line.
const MAX_HEADER_BYTES: u64 = 4 << 20;

pub struct Command {
    pub text: String,
    /// The numbers of the lines that it takes, which are not records.
    pub lines: RangeInclusive<u64>,
}

/// Finds the command, which starts at the first line with `prefix` and ends before the record that
/// `follows` recognises. If there is no such record, the command is one line.
/// Also returns the whole input, to be read from its start.
pub fn find(
    mut input: impl BufRead,
    prefix: &[u8],
    follows: impl Fn(&[u8]) -> bool,
) -> io::Result<(Option<Command>, impl BufRead)> {
    let mut header = Vec::new();
    let mut limited = input.by_ref().take(MAX_HEADER_BYTES);
    let (mut first, mut command) = (None, None);
    for number in 1.. {
        let start = header.len();
        if limited.read_until(b'\n', &mut header)? == 0 {
            break;
        }
        let line = &header[start..];
        match first {
            None if line.starts_with(prefix) => {
                first = Some((number, start + prefix.len()));
                command = Some((number..=number, start + prefix.len()..header.len()));
            }
            Some((first_number, first_byte)) if follows(line.trim_ascii_end()) => {
                command = Some((first_number..=number - 1, first_byte..start));
                break;
            }
            _ => {}
        }
    }
    let command = command.map(|(lines, bytes)| Command {
        text: decode(header[bytes].trim_ascii()).replace("\r\n", "\n"),
        lines,
    });
    Ok((command, Cursor::new(header).chain(input)))
}

/// Whether a line of the file is part of the command.
pub fn has_line(command: Option<&Command>, number: u64) -> bool {
    command.is_some_and(|command| command.lines.contains(&number))
}
