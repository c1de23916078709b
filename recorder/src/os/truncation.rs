//! Detecting that a file was truncated, even if it has since been given the same contents again.
//!
//! Neither the size nor the modification time distinguishes that from an append or a `touch`. But
//! truncation discards a file's pages from every mapping, including the modified pages of a private
//! one. So the detector maps the first page privately and writes a pattern there, which never
//! reaches the file. If the pattern is gone, the file has been truncated to zero length.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr;

const PATTERN: [u8; 8] = *b"\0\xfftacho\xfe";

/// The page is only accessed through the pipe. Past the end of the file, a system call fails where
/// a direct access would raise SIGBUS.
pub struct TruncationDetector {
    page: *mut c_void,
    reader: PipeReader,
    writer: PipeWriter,
}

impl TruncationDetector {
    /// `None` if the file is empty or cannot be mapped.
    pub fn new(file: &File) -> Option<Self> {
        let (reader, writer) = io::pipe().ok()?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: the kernel picks an unused address, so no existing memory is affected.
        let page =
            unsafe { libc::mmap(ptr::null_mut(), PATTERN.len(), access, libc::MAP_PRIVATE, fd, 0) };
        let mut detector = (page != libc::MAP_FAILED).then(|| Self { page, reader, writer })?;
        detector.writer.write_all(&PATTERN).ok()?;
        // SAFETY: the mapping is this long, and no reference points into it.
        let copied = unsafe { libc::read(detector.reader.as_raw_fd(), page, PATTERN.len()) };
        (copied == PATTERN.len() as isize).then_some(detector)
    }

    pub fn was_truncated(&mut self) -> bool {
        // SAFETY: the mapping is this long, and the kernel only reads it.
        let copied = unsafe { libc::write(self.writer.as_raw_fd(), self.page, PATTERN.len()) };
        let mut found = [0; PATTERN.len()];
        copied != PATTERN.len() as isize
            || self.reader.read_exact(&mut found).is_ok() && found != PATTERN
    }
}

impl Drop for TruncationDetector {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing uses it after this.
        unsafe { libc::munmap(self.page, PATTERN.len()) };
    }
}
