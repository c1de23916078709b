//! One file, pipe or device that chunks are appended to.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::FlockOperation;
use rustix::io::Errno;

use crate::os::inherited;

pub struct CaptureFileWriter {
    file: File,
    /// The total size of the complete chunks, if this is a regular file that can be truncated to
    /// it.
    length: Option<u64>,
    /// Where the segment that is being written starts.
    segment_start: u64,
    /// What to do with the file before its first chunk. This is `None` afterwards.
    pending_origin: Option<OutputFileOrigin>,
}

/// How a regular file came to be the output. A recording that fails before its first chunk removes
/// a file that it created, and leaves an existing file unchanged.
enum OutputFileOrigin {
    Created(PathBuf),
    ToBeReplaced,
}

impl CaptureFileWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        lock(&file)?;
        Ok(Self::new(file, Some(OutputFileOrigin::Created(path.to_owned()))))
    }

    /// `origin` is `None` for anything but a regular file.
    fn new(file: File, origin: Option<OutputFileOrigin>) -> Self {
        CaptureFileWriter {
            file,
            length: origin.as_ref().map(|_| 0),
            segment_start: 0,
            pending_origin: origin,
        }
    }

    pub fn open(path: &Path, force: bool) -> Result<Self> {
        let cannot = || format!("cannot write to {}", path.display());
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).with_context(cannot)?;
        }
        match Self::create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.with_context(cannot),
        }
        let kind = fs::metadata(path).with_context(cannot)?.file_type();
        if kind.is_dir() {
            bail!("{} is a folder: name a file, or add --rotate", path.display());
        }
        let is_stream = kind.is_fifo() || kind.is_char_device();
        ensure!(is_stream || force, "{} exists: add --force to replace it", path.display());
        let file =
            File::options().read(kind.is_file()).write(true).open(path).with_context(cannot)?;
        if !is_stream {
            lock(&file).with_context(cannot)?;
        }
        Ok(Self::new(file, kind.is_file().then_some(OutputFileOrigin::ToBeReplaced)))
    }

    /// Reserves stdout for the capture. What a launched command prints goes to stderr.
    pub fn stdout() -> Result<Self> {
        ensure!(!inherited::stdout_was_closed(), "stdout is closed, so -o - has nowhere to write");
        ensure!(
            !io::stdout().is_terminal(),
            "a capture is binary: redirect -o - to a file or pipe"
        );
        let file = io::stdout().as_fd().try_clone_to_owned().context("cannot use stdout")?;
        let file = File::from(file);
        if file.metadata().is_ok_and(|stdout| stdout.is_file()) {
            lock(&file).context("cannot write to stdout")?;
        }
        rustix::stdio::dup2_stdout(io::stderr()).context("cannot redirect stdout")?;
        Ok(Self::new(file, None))
    }

    /// If the write fails, a regular file is truncated so that it still ends with a complete chunk.
    pub fn append(&mut self, chunk: &[u8], starts_segment: bool) -> io::Result<()> {
        if let Some(OutputFileOrigin::ToBeReplaced) = self.pending_origin {
            self.file.set_len(0)?;
            self.pending_origin = None;
        }
        self.check_length()?;
        if starts_segment {
            self.segment_start = self.length.unwrap_or(0);
        }
        let written = self.write_all(chunk);
        match (&written, &mut self.length) {
            (Ok(()), Some(length)) => {
                *length += chunk.len() as u64;
                self.pending_origin = None;
            }
            (Err(_), Some(length)) => {
                // If this fails too, readers skip the partial chunk.
                let _ = self.file.set_len(*length);
                let _ = self.file.seek(SeekFrom::Start(*length));
            }
            (_, None) => {}
        }
        written
    }

    /// After another program has truncated the file, as logrotate can, writing continues at the new
    /// end.
    fn check_length(&mut self) -> io::Result<()> {
        let Some(expected) = self.length else { return Ok(()) };
        let found = self.file.metadata()?.len();
        if found < expected {
            (self.length, self.segment_start) = (Some(found), found);
            self.file.seek(SeekFrom::Start(found))?;
            return Err(io::Error::other("another program truncated the file"));
        }
        Ok(())
    }

    /// Whether this is a regular file that has been unlinked. Its contents can still be read.
    pub fn is_deleted(&self) -> bool {
        self.length.is_some() && self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Reads the chunks of the current segment, which the segment's later chunks depend on.
    pub fn read_last_segment(&mut self) -> io::Result<Vec<u8>> {
        let mut chunks = Vec::new();
        self.file.seek(SeekFrom::Start(self.segment_start))?;
        self.file.read_to_end(&mut chunks)?;
        Ok(chunks)
    }

    /// Copies the whole contents to a new file.
    pub fn copy_to(&mut self, path: &Path) -> io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut copy = File::create_new(path)?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut copy)?;
        copy.sync_data()
    }

    pub fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // Pipes and most devices have nothing to sync.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            synced => synced,
        }
    }

    /// Stdout is shared, and another program may have made it non-blocking.
    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => bytes = &bytes[written..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    let _ =
                        rustix::event::poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Keeps other recorders out of a file or folder for as long as it is open.
pub fn lock(file: &File) -> io::Result<()> {
    match rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN) => {
            Err(io::Error::new(ErrorKind::ResourceBusy, "another tacho-record is writing to it"))
        }
        // Some network file systems have no locks. Recording matters more than locking.
        _ => Ok(()),
    }
}

impl Drop for CaptureFileWriter {
    fn drop(&mut self) {
        if let Some(OutputFileOrigin::Created(path)) = &self.pending_origin {
            let _ = fs::remove_file(path);
        }
    }
}
