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

#[inline]
pub fn take_signed(input: &mut &[u8]) -> Result<i64, Error> {
    take(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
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
    fn an_endless_number_is_refused() {
        assert!(take(&mut [0x80; 11].as_slice()).is_err());
        assert!(take(&mut [0x80].as_slice()).is_err());
    }
}
