//! Reads and seeks in a model file, checking every length against the file's size before using it.

use std::io::{BufReader, Read, Seek, SeekFrom};

use anyhow::{Result, ensure};

use crate::format::text::decode;

/// Names are only quoted in messages or compared with short keys, so longer ones are truncated.
const MAX_NAME_BYTES: u64 = 1024;

pub trait ReadAndSeek: Read + Seek {}

impl<T: Read + Seek> ReadAndSeek for T {}

pub struct ModelFileCursor {
    reader: BufReader<Box<dyn ReadAndSeek>>,
    position: u64,
    file_bytes: u64,
}

impl ModelFileCursor {
    pub fn new(mut source: impl ReadAndSeek + 'static) -> Result<Self> {
        let file_bytes = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        Ok(ModelFileCursor { reader: BufReader::new(Box::new(source)), position: 0, file_bytes })
    }

    #[cfg(test)]
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        ModelFileCursor::new(std::io::Cursor::new(bytes)).unwrap()
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    pub fn remaining(&self) -> u64 {
        self.file_bytes - self.position
    }

    pub fn seek(&mut self, position: u64) -> Result<()> {
        let end = self.file_bytes;
        ensure!(position <= end, "byte {position} is past the end of the file, at byte {end}");
        self.reader.seek_relative(i64::try_from(position)? - i64::try_from(self.position)?)?;
        self.position = position;
        Ok(())
    }

    pub fn skip(&mut self, bytes: u64) -> Result<()> {
        self.seek(self.end_of(bytes)?)
    }

    /// Returns up to `bytes` bytes from the start of the file, and leaves the cursor at the start.
    pub fn head(&mut self, bytes: u64) -> Result<Vec<u8>> {
        self.seek(0)?;
        let head = self.bytes(bytes.min(self.file_bytes))?;
        self.seek(0)?;
        Ok(head)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        self.fill(&mut array)?;
        Ok(array)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Consumes a name of `bytes` bytes, and returns at most its first `MAX_NAME_BYTES`.
    pub fn name(&mut self, bytes: u64) -> Result<String> {
        let end = self.end_of(bytes)?;
        let kept = self.bytes(bytes.min(MAX_NAME_BYTES))?;
        self.seek(end)?;
        Ok(decode(&kept))
    }

    /// Passes the next `bytes` bytes to `parse` as a reader, then moves to the end of those bytes.
    pub fn with_reader<T>(
        &mut self,
        bytes: u64,
        parse: impl FnOnce(&mut dyn Read) -> T,
    ) -> Result<T> {
        let end = self.end_of(bytes)?;
        let parsed = parse(&mut self.reader.by_ref().take(bytes));
        self.position = self.reader.seek(SeekFrom::Start(end))?;
        Ok(parsed)
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(count)?];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.position = self.end_of(buffer.len() as u64)?;
        Ok(self.reader.read_exact(buffer)?)
    }

    fn end_of(&self, bytes: u64) -> Result<u64> {
        ensure!(
            bytes <= self.remaining(),
            "{bytes} bytes are needed at byte {}, but the file ends at byte {}",
            self.position,
            self.file_bytes
        );
        Ok(self.position + bytes)
    }
}
