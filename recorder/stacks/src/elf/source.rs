//! Reads parts of an ELF image.
//!
//! Images are read with `pread` and never mapped. A file that shrinks therefore gives a short read
//! instead of SIGBUS, and a large library adds nothing to this process's resident memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use object::pod::{self, Pod};

/// A range of an image's bytes, with the address at which it is loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region {
    pub offset: u64,
    pub len: u64,
    pub address: u64,
}

impl Region {
    /// The rest of this region from an address on, if the region contains that address.
    pub fn starting_at(self, address: u64) -> Option<Region> {
        let skipped = address.checked_sub(self.address).filter(|skipped| *skipped < self.len)?;
        Some(Region { offset: self.offset.checked_add(skipped)?, len: self.len - skipped, address })
    }
}

pub struct ImageSource {
    file: File,
    /// Where the image starts in the file. The vDSO lies in the middle of `/proc/self/mem`.
    start: u64,
    len: u64,
}

impl ImageSource {
    pub fn new(file: File, start: u64, len: u64) -> Self {
        ImageSource { file, start, len }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Reads exactly `len` bytes. The caller bounds `len`.
    pub fn read(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; usize::try_from(len).map_err(io::Error::other)?];
        self.file.read_exact_at(&mut bytes, self.start + offset)?;
        Ok(bytes)
    }

    /// Reads the start of a region, up to `max_len` bytes.
    pub fn read_prefix(&self, region: Region, max_len: u64) -> io::Result<Vec<u8>> {
        self.read(region.offset, region.len.min(max_len))
    }

    /// Reads `count` entries of the table at `offset`, from the entry `first` on.
    pub fn read_table<T: Pod>(&self, offset: u64, first: u32, count: u32) -> io::Result<Vec<T>> {
        let size = size_of::<T>() as u64;
        let offset = offset.saturating_add(u64::from(first) * size);
        let bytes = self.read(offset, u64::from(count) * size)?;
        let entries = pod::slice_from_all_bytes(&bytes).map_err(|()| io::ErrorKind::InvalidData)?;
        Ok(entries.to_vec())
    }

    pub fn read_entry<T: Pod>(&self, offset: u64, index: u32) -> io::Result<T> {
        Ok(self.read_table(offset, index, 1)?[0])
    }
}
