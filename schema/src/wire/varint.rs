//! LEB128 integers, with zigzag encoding for signed ones. bincode's own variable-length integers
//! are not used because they take three bytes from 251 up.

use crate::Error;

pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline]
pub fn take(input: &mut &[u8]) -> Result<u64, Error> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        // The tenth byte has room for one bit.
        if byte < 0x80 && (index < 9 || byte <= 1) {
            *input = &input[index + 1..];
            return Ok(value);
        }
    }
    Err(Error::Malformed("a number is cut short or too long"))
}

/// Like [`take`], for a loop in which nearly all numbers are below 128.
#[inline(always)]
pub fn take_usually_one_byte(input: &mut &[u8]) -> Result<u64, Error> {
    let (value, rest) = match **input {
        [byte @ ..0x80, ref rest @ ..] => (byte.into(), rest),
        _ => split_first(input)?,
    };
    *input = rest;
    Ok(value)
}

/// Like [`take`], for a loop in which most numbers have one to four bytes. Their lengths are
/// unpredictable, so this does not branch on them.
#[inline(always)]
pub fn take_usually_short(input: &mut &[u8]) -> Result<u64, Error> {
    let word = input.first_chunk().map_or(u32::MAX, |&bytes| u32::from_le_bytes(bytes));
    // The top bit of a byte is clear if a number ends with it.
    let (value, rest) = match !word & 0x8080_8080 {
        0 => split_first(input)?,
        ends => {
            let own = word & (ends ^ (ends - 1));
            let value = (0..4).map(|byte| (own >> byte) & (0x7f << (7 * byte))).sum::<u32>();
            (value.into(), &input[ends.trailing_zeros() as usize / 8 + 1..])
        }
    };
    *input = rest;
    Ok(value)
}

/// Returns the first number, and the bytes after it.
#[cold]
fn split_first(mut input: &[u8]) -> Result<(u64, &[u8]), Error> {
    Ok((take(&mut input)?, input))
}

#[inline]
pub fn take_signed(input: &mut &[u8]) -> Result<i64, Error> {
    take(input).map(to_signed)
}

#[inline]
pub fn to_signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// Counts the numbers in a sequence without decoding them.
pub fn count(input: &[u8]) -> usize {
    input.iter().filter(|&&byte| byte < 0x80).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_numbers_have_their_documented_bytes() {
        let mut longest = vec![0xff; 9];
        longest.push(1);
        let cases = [(0, vec![0]), (-1, vec![1]), (150, vec![0xac, 2]), (i64::MIN, longest)];
        for (value, bytes) in cases {
            let mut written = Vec::new();
            put_signed(&mut written, value);
            assert_eq!(written, bytes);
            assert_eq!(take_signed(&mut bytes.as_slice()).unwrap(), value);
        }
    }

    #[test]
    fn every_reader_takes_numbers_of_every_length() {
        let values = Vec::from_iter((0..64).flat_map(|bits| [1 << bits, (1 << bits) - 1, 0]));
        let mut written = Vec::new();
        values.iter().for_each(|&value| put(&mut written, value));
        for read in [take, take_usually_one_byte, take_usually_short] {
            let mut rest = written.as_slice();
            values.iter().for_each(|&value| assert_eq!(read(&mut rest).unwrap(), value));
            assert!(read(&mut rest).is_err());
        }
    }

    #[test]
    fn an_endless_number_is_refused() {
        assert!(take(&mut [0x80; 11].as_slice()).is_err());
        assert!(take(&mut [0x80].as_slice()).is_err());
    }
}
