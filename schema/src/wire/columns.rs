//! The columns of numbers in which stacks and NPU calls are stored.

use super::{MAX_TIME_US, varint};
use crate::Error;

#[derive(Default)]
pub struct ColumnWriter {
    pub bytes: Vec<u8>,
    last: i64,
}

impl ColumnWriter {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.last = 0;
    }

    #[inline(never)]
    pub fn put(&mut self, value: u64) {
        varint::put(&mut self.bytes, value);
    }

    #[inline(never)]
    pub fn put_signed(&mut self, value: i64) {
        varint::put_signed(&mut self.bytes, value);
    }

    pub fn put_delta(&mut self, value: i64) {
        let last = std::mem::replace(&mut self.last, value);
        self.put_signed(value.wrapping_sub(last));
    }

    pub fn put_name(&mut self, name: &[u8]) {
        self.put(name.len() as u64);
        self.bytes.extend_from_slice(name);
    }
}

pub struct ColumnReader<'a> {
    pub bytes: &'a [u8],
    last: i64,
}

impl<'a> ColumnReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        ColumnReader { bytes, last: 0 }
    }

    pub fn byte(&mut self) -> Result<u8, Error> {
        self.bytes.split_off_first().copied().ok_or(Error::Malformed("a column is cut short"))
    }

    pub fn has_more(&self) -> bool {
        !self.bytes.is_empty()
    }

    /// An unsigned number. One that is too large for any field becomes `i64::MAX`.
    pub fn number(&mut self) -> Result<i64, Error> {
        Ok(varint::take(&mut self.bytes)?.try_into().unwrap_or(i64::MAX))
    }

    pub fn signed(&mut self) -> Result<i64, Error> {
        varint::take_signed(&mut self.bytes)
    }

    pub fn delta(&mut self) -> Result<i64, Error> {
        self.last = self.last.wrapping_add(self.signed()?);
        Ok(self.last)
    }

    pub fn name(&mut self, max_bytes: usize) -> Result<Box<[u8]>, Error> {
        let length = self.number()?.try_into().ok().filter(|&length| length <= max_bytes);
        let name = length.and_then(|length| self.bytes.split_off(..length));
        name.map(Box::from).ok_or(Error::Malformed("a name in a stack is cut short or too long"))
    }
}

/// Checks an index into a table of this length.
pub fn index(index: i64, length: usize) -> Result<u32, Error> {
    let index = u32::try_from(index).ok().filter(|&index| (index as usize) < length);
    index.ok_or(Error::Malformed("a column refers to something that is not declared"))
}

pub fn narrow<T: TryFrom<i64>>(number: i64) -> Result<T, Error> {
    number.try_into().map_err(|_| Error::Malformed("a number in a column is out of range"))
}

pub fn time(time_us: i64) -> Result<i64, Error> {
    let is_valid = (-MAX_TIME_US..=MAX_TIME_US).contains(&time_us);
    is_valid.then_some(time_us).ok_or(Error::Malformed("a time is out of range"))
}
