//! The relay's ends of pipes, which never block. An error closes a pipe, as the end of file does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;

pub const READ_BYTES: usize = 16 << 10;

pub struct PipeSource(Option<OwnedFd>);

impl PipeSource {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(PipeSource(Some(fd)))
    }

    /// Returns `None` once the pipe is closed.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// Returns the bytes that were waiting, if any.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        match self.fd().map(|fd| rustix::io::read(fd, &mut *buffer)) {
            Some(Ok(count @ 1..)) => return &buffer[..count],
            Some(Err(Errno::AGAIN)) => {}
            _ => self.close(),
        }
        &[]
    }

    pub fn close(&mut self) {
        self.0 = None;
    }
}

pub struct PipeSink {
    fd: Option<OwnedFd>,
    /// The bytes that have yet to be written.
    pub pending: Vec<u8>,
    is_closing: bool,
}

impl PipeSink {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(PipeSink { fd: Some(fd), pending: Vec::new(), is_closing: false })
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub fn fd_if_pending(&self) -> Option<BorrowedFd<'_>> {
        self.fd.as_ref().filter(|_| !self.pending.is_empty()).map(AsFd::as_fd)
    }

    /// Writes as many of the pending bytes as fit, and returns how many that was.
    pub fn write(&mut self) -> usize {
        let written = match self.fd_if_pending().map(|fd| rustix::io::write(fd, &self.pending)) {
            Some(Ok(count)) => count,
            None | Some(Err(Errno::AGAIN)) => 0,
            Some(Err(_)) => {
                self.close();
                0
            }
        };
        self.pending.drain(..written);
        if self.is_closing && self.pending.is_empty() {
            self.close();
        }
        written
    }

    pub fn close_when_written(&mut self) {
        self.is_closing = true;
    }

    /// Discards the pending bytes.
    pub fn close(&mut self) {
        self.fd = None;
        self.pending.clear();
    }
}
