//! Finds the profiled command in a file's header. heaptrack and massif both write the command
//! without escaping, so a newline in an argument continues it on the next line, where it can look
//! like any record.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::RangeInclusive;

use crate::format::text::decode;

/// This is twice Linux's usual limit on the length of a command line.
const MAX_HEADER_BYTES: u64 = 4 << 20;

pub struct ProfiledCommand {
    pub text: String,
    /// The numbers of the lines that the command occupies, which must not be parsed as records.
    pub lines: RangeInclusive<u64>,
}

/// Finds the command, which starts at the first line with `prefix` and ends before the first line
/// that `is_next_record` accepts. If there is no such line, the command is one line long. Also
/// returns a reader of the whole input from its start.
pub fn find(
    mut input: impl BufRead,
    prefix: &[u8],
    is_next_record: impl Fn(&[u8]) -> bool,
) -> io::Result<(Option<ProfiledCommand>, impl BufRead)> {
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
            Some((first_number, first_byte)) if is_next_record(line.trim_ascii_end()) => {
                command = Some((first_number..=number - 1, first_byte..start));
                break;
            }
            _ => {}
        }
    }
    let command = command.map(|(lines, bytes)| ProfiledCommand {
        text: decode(header[bytes].trim_ascii()).replace("\r\n", "\n"),
        lines,
    });
    Ok((command, Cursor::new(header).chain(input)))
}

/// Returns whether the line with this number is part of the command.
pub fn has_line(command: Option<&ProfiledCommand>, number: u64) -> bool {
    command.is_some_and(|command| command.lines.contains(&number))
}
