//! One file, pipe or device that chunks are appended to.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags};

use crate::sys::inherited;

pub struct CaptureFile {
    file: File,
    /// The bytes in whole chunks, if this is a file of ours that can be cut back to them.
    length: Option<u64>,
    untouched: Option<Origin>,
}

/// Until the first chunk arrives, a recording that cannot start leaves everything as it was.
enum Origin {
    Created(PathBuf),
    ToBeReplaced,
}

impl CaptureFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let untouched = Some(Origin::Created(path.to_owned()));
        Ok(CaptureFile { file: File::create_new(path)?, length: Some(0), untouched })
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
        let file = File::options().write(true).open(path).with_context(cannot)?;
        let untouched = kind.is_file().then_some(Origin::ToBeReplaced);
        Ok(CaptureFile { file, length: kind.is_file().then_some(0), untouched })
    }

    /// Takes stdout for the capture alone. What a launched command prints goes to stderr.
    pub fn stdout() -> Result<Self> {
        ensure!(!inherited::stdout_was_closed(), "stdout is closed, so -o - has nowhere to write");
        ensure!(
            !io::stdout().is_terminal(),
            "a capture is binary: redirect -o - to a file or pipe"
        );
        let file = io::stdout().as_fd().try_clone_to_owned().context("cannot use stdout")?.into();
        rustix::stdio::dup2_stdout(io::stderr()).context("cannot redirect stdout")?;
        Ok(CaptureFile { file, length: None, untouched: None })
    }

    /// After a failure a file still ends with a whole chunk.
    pub fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        if let Some(Origin::ToBeReplaced) = self.untouched {
            self.file.set_len(0)?;
            self.untouched = None;
        }
        let written = self.write_all(chunk);
        match (&written, &mut self.length) {
            (Ok(()), Some(length)) => {
                *length += chunk.len() as u64;
                self.untouched = None;
            }
            (Err(_), Some(length)) => {
                // If even this fails, readers step over the stump.
                let _ = self.file.set_len(*length);
                let _ = self.file.seek(SeekFrom::Start(*length));
            }
            (_, None) => {}
        }
        written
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

impl Drop for CaptureFile {
    fn drop(&mut self) {
        if let Some(Origin::Created(path)) = &self.untouched {
            let _ = fs::remove_file(path);
        }
    }
}
