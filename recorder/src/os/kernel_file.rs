//! Reading the small text files of /proc and /sys. They are only ever opened for reading.

use std::fs::File;
use std::io;

/// No kernel file that is read whole comes near this size, but a simulated file might never end.
pub const MAX_BYTES: usize = 1 << 20;

/// Reads an open file from its start, which makes the kernel generate its text again.
///
/// The kernel must generate the file in one piece, so that a short read is the whole text and one
/// system call is enough. `buffer` is reused, and grows to the longest text seen.
pub fn reread<'a>(file: &File, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    loop {
        let length = rustix::io::pread(file, &mut buffer[..], 0)?;
        if length < buffer.len() {
            return Ok(&buffer[..length]);
        }
        if buffer.len() >= MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        buffer.resize((2 * buffer.len()).max(4096), 0);
    }
}

/// The length of the tick in which /proc counts CPU time.
pub fn tick_us() -> i64 {
    1_000_000 / rustix::param::clock_ticks_per_second().max(1) as i64
}

pub fn page_kib() -> i64 {
    rustix::param::page_size() as i64 / 1024
}

/// Parses a decimal integer, ignoring white space around it.
pub fn integer(text: &[u8]) -> Option<i64> {
    let text = text.trim_ascii();
    count(text).or_else(|| str::from_utf8(text).ok()?.parse().ok())
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

/// Parses a number with up to two decimals, such as `0.52`, into hundredths.
pub fn hundredths(text: &[u8]) -> Option<i64> {
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let whole = integer(parts.next()?).filter(|_| !text.starts_with(b"-"))?;
    let fraction = match *parts.next().unwrap_or(b"0") {
        [tenths] => integer(&[tenths, b'0'])?,
        [tenths @ b'0'..=b'9', last] => integer(&[tenths, last])?,
        _ => return None,
    };
    whole.checked_mul(100)?.checked_add(fraction)
}

/// Splits text at white space.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The rest of the line that starts with `key`.
pub fn line_after<'a>(text: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    // Few lines pass the first test, which saves calling `memcmp` for the others.
    lines(text).filter(|line| line.first() == key.first()).find_map(|line| line.strip_prefix(key))
}

/// Parses the unsigned number that follows `key` at the start of a line.
pub fn count_after(text: &[u8], key: &[u8]) -> Option<i64> {
    count(words(line_after(text, key)?).next()?)
}

/// Parses an unsigned number. The kernel never writes a sign before a count.
pub fn count<T: TryFrom<u64>>(word: &[u8]) -> Option<T> {
    // This many digits cannot overflow, and checking each step would take most of the time.
    const SAFE_DIGITS: usize = 19;
    let digit = |byte: &u8| char::from(*byte).to_digit(10).map(u64::from);
    word.first()?;
    let (safe, rest) = word.split_at(word.len().min(SAFE_DIGITS));
    let start = safe.iter().try_fold(0, |number, byte| Some(number * 10 + digit(byte)?))?;
    let step = |number: u64, byte| number.checked_mul(10)?.checked_add(digit(byte)?);
    rest.iter().try_fold(start, step)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_text_longer_than_the_buffer_is_read_whole() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[b'7'; 8192]).unwrap();
        assert_eq!(reread(&file, &mut Vec::new()).unwrap(), [b'7'; 8192]);
    }

    #[test]
    fn a_count_may_fill_its_type_and_no_more() {
        assert_eq!(count(b"18446744073709551615"), Some(u64::MAX));
        assert_eq!(count(b"000000000000000000000255"), Some(u8::MAX));
        for word in ["18446744073709551616", "99999999999999999999", "", "-1", "+1", "1x"] {
            assert_eq!(count::<u64>(word.as_bytes()), None, "{word}");
        }
        assert_eq!(count::<u8>(b"256"), None);
    }

    #[test]
    fn a_key_counts_only_at_the_start_of_a_line() {
        assert_eq!(count_after(b"Name:\tVmRSS: 1\nVmRSS:\t  12 kB\r\n", b"VmRSS:"), Some(12));
        let io = b"cancelled_write_bytes: 7\nwrite_bytes: 9";
        assert_eq!(count_after(io, b"write_bytes:"), Some(9));
        assert_eq!(count_after(b"VmRSS:\n5\n", b"VmRSS:"), None);
    }
}
