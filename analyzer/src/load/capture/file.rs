//! Random access to the bytes of a capture, and to the segments in them.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use tachograph_schema::npu::NpuCalls;
use tachograph_schema::stacks::SegmentStacks;
use tachograph_schema::{Event, Item, Reader, Segment, StoredSegment};

use crate::input;
use crate::load::slice::main_group;
use crate::load::window::{Micros, Span};

/// The bytes of a capture, which can be read more than once: a file, or a copy of a stream.
pub struct CaptureFile {
    pub name: String,
    pub path: PathBuf,
    /// The copy of a stream. It is on disk so that memory does not grow, and it is unnamed so that
    /// nothing is left behind.
    copy: Option<Mutex<File>>,
}

impl CaptureFile {
    /// Whether a path can be read only once, as stdin can.
    pub fn is_stream(path: &Path) -> bool {
        input::is_stdin(path) || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
    }

    /// The copy of a stream is empty until [`copy_stream`](Self::copy_stream) is called.
    pub fn new(path: &Path) -> Result<CaptureFile> {
        let copy = CaptureFile::is_stream(path).then(tempfile::tempfile).transpose();
        let name = input::name(path);
        let copy =
            copy.map_err(|cause| StreamCopyError { name: name.clone(), cause })?.map(Mutex::new);
        Ok(CaptureFile { name, path: path.to_owned(), copy })
    }

    /// Copies a stream until it ends. Other threads can read what has arrived so far.
    pub fn copy_stream(&self) -> Result<()> {
        let Some(copy) = &self.copy else { return Ok(()) };
        let input: Box<dyn Read> = if input::is_stdin(&self.path) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        // The data passes through a capture reader, which stops at an input that is not a capture.
        // Such an input may have no end.
        let mut tee = TeeReader { input, copy, write_error: None };
        let read = Reader::new(&mut tee).try_for_each(|item| item.map(drop));
        match tee.write_error {
            Some(cause) => Err(StreamCopyError { name: self.name.clone(), cause }.into()),
            None => Ok(read?),
        }
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(match &self.copy {
            Some(copy) => lock(copy).metadata()?.len(),
            None => fs::metadata(&self.path)?.len(),
        })
    }

    pub fn read_from<T>(&self, at: u64, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let seek_and_read = |mut file: &File| {
            file.seek(SeekFrom::Start(at))?;
            read(file)
        };
        match &self.copy {
            Some(copy) => seek_and_read(&lock(copy)),
            None => seek_and_read(&File::open(&self.path)?),
        }
    }
}

/// The temporary copy of a stream cannot be written. The stream itself is not at fault.
#[derive(Debug)]
pub struct StreamCopyError {
    name: String,
    cause: io::Error,
}

impl fmt::Display for StreamCopyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "cannot write a temporary copy of {} in {}: {}. Set TMPDIR to another folder, or name \
             the capture's file",
            self.name,
            env::temp_dir().display(),
            self.cause
        )
    }
}

impl Error for StreamCopyError {}

/// Every user of a file seeks first, and a kept segment is only taken whole, so a panic in another
/// thread leaves nothing to repair.
fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A reader that appends everything it reads to a copy.
struct TeeReader<'a> {
    input: Box<dyn Read>,
    copy: &'a Mutex<File>,
    write_error: Option<io::Error>,
}

impl Read for TeeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let mut copy = lock(self.copy);
        if let Err(error) =
            copy.seek(SeekFrom::End(0)).and_then(|_| copy.write_all(&buffer[..length]))
        {
            return Err(self.write_error.insert(error).kind().into());
        }
        Ok(length)
    }
}

/// Where one segment is stored, so that it can be decoded whenever it is needed.
#[derive(Clone)]
pub struct SegmentRef {
    pub file: Arc<CaptureFile>,
    pub bytes: Range<u64>,
    /// The sequence numbers of the segment's chunks.
    pub sequence: RangeInclusive<u64>,
    pub sealed_us: i64,
    pub ends_recording: bool,
    /// The time that the segment covers. This and `follows_loss` are set once the segments are
    /// sorted.
    pub span: Span,
    /// Whether chunks that should come directly before the segment are missing.
    pub follows_loss: bool,
    /// Clones share this, so the segments of a growing capture are searched only once.
    exit_event: Arc<OnceLock<Option<Event>>>,
    kept: Option<Arc<Mutex<Option<Segment>>>>,
}

impl SegmentRef {
    /// `stored` comes from a reader that started at byte `offset` of the file.
    pub fn new(file: &Arc<CaptureFile>, offset: u64, stored: &StoredSegment) -> Self {
        SegmentRef {
            file: Arc::clone(file),
            bytes: offset + stored.bytes().start..offset + stored.bytes().end,
            sequence: stored.sequence(),
            sealed_us: stored.sealed_us(),
            ends_recording: stored.ends_recording(),
            span: Span::default(),
            follows_loss: false,
            exit_event: Arc::default(),
            kept: None,
        }
    }

    pub fn stored_bytes(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Keeps the `decoded` segment for the next call of [`decode`](Self::decode).
    pub fn keep(&mut self, decoded: Segment) {
        self.kept = Some(Arc::new(Mutex::new(Some(decoded))));
    }

    pub fn decode(&self) -> Result<Segment> {
        let kept = self.kept.as_ref().and_then(|kept| lock(kept).take());
        kept.map_or_else(|| self.read(StoredSegment::decode), Ok)
    }

    /// Also returns whether the segment has stack records.
    pub fn decode_and_detect_stacks(&self) -> Result<(Segment, bool)> {
        self.read(StoredSegment::decode_and_detect_stacks)
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        let kept = self.kept.as_ref().and_then(|kept| Some(lock(kept).as_ref()?.events.clone()));
        kept.map_or_else(|| self.read(StoredSegment::events), Ok)
    }

    pub fn npu_calls(&self) -> Result<NpuCalls> {
        self.read(StoredSegment::npu_calls)
    }

    pub fn stacks(&self) -> Result<Option<SegmentStacks>> {
        self.read(StoredSegment::stacks)
    }

    /// The `exit` event in the segment, if it has one. A segment that cannot be decoded is reported
    /// by the command that needs its samples.
    pub fn exit_event(&self) -> Option<Event> {
        let find = || self.events().ok()?.into_iter().find(|event| event.kind == "exit");
        self.exit_event.get_or_init(find).clone()
    }

    fn read<T>(
        &self,
        decode: fn(&StoredSegment) -> Result<T, tachograph_schema::Error>,
    ) -> Result<T> {
        let Range { start, end } = self.bytes;
        let read = || {
            let item = self
                .file
                .read_from(start, |file| Ok(Reader::new(file.take(end - start)).next()))?;
            match item {
                Some(Ok(Item::Segment(stored))) if stored.sealed_us() == self.sealed_us => {
                    Ok(decode(&stored)?)
                }
                _ => bail!("the file changed while it was being read"),
            }
        };
        read().with_context(|| format!("cannot read {} at byte {start}", self.file.name))
    }

    /// The time of the last sample before the segment. The segment restates that sample's values.
    pub fn resumed_at(&self) -> Result<Micros> {
        let segment = self.decode()?;
        let previous_us = match main_group(&segment) {
            Some(main) => segment.groups[main].previous_us,
            None => segment.groups.iter().filter_map(|group| group.previous_us).max(),
        };
        Ok(previous_us.map_or(0, |previous_us| previous_us - segment.start_us))
    }
}
