//! Following a file that others append lines to, through truncation and rotation.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::SeekFrom;
use tachograph_schema::Writer;

use super::overwrites::{FileChanges, LostLineReporter};
use crate::os::truncation::TruncationDetector;
use crate::sources::SourceAvailability;

/// Each read repeats this many bytes of the previous read, to check that the file has not changed.
pub const OVERLAP_BYTES: usize = 64;

pub struct FileTail {
    pub path: PathBuf,
    open: Option<TailPosition>,
    /// Why the file could not be opened, if it has not been.
    failure: Option<io::Error>,
    pub changes: FileChanges,
    lost_lines: LostLineReporter,
}

/// An open file, and how far it has been read.
struct TailPosition {
    file: File,
    inode: (u64, u64),
    /// The start of the first line that has not been returned yet.
    offset: u64,
    overlap: Vec<u8>,
    truncation: Option<TruncationDetector>,
    /// Whether the text at `offset` is the rest of a line that was too long.
    skipping: bool,
    /// Nothing is read beyond this offset.
    limit: Option<u64>,
}

impl FileTail {
    /// Skips the file's current contents. A file that does not exist yet will be read from its
    /// start.
    pub fn from_end(path: PathBuf) -> io::Result<Self> {
        let (open, failure) = match TailPosition::open(&path) {
            Ok((mut position, length)) => {
                position.move_to(length)?;
                (Some(position), None)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let lost_lines = LostLineReporter::new(source_name(&path));
        Ok(FileTail { path, open, failure, changes: FileChanges::default(), lost_lines })
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Reports any lines that were overwritten since the last call. `was_watched` says whether
    /// every write in that time was noted in `changes`.
    pub fn report_lost_lines(&mut self, was_watched: bool, capture: &mut Writer, now_us: i64) {
        self.lost_lines.check(&std::mem::take(&mut self.changes), was_watched, capture, now_us);
    }

    /// Reports why the file could not be opened, if it could not.
    pub fn report_failure(&self, capture: &mut Writer, now_us: i64) {
        if let Some(error) = &self.failure {
            SourceAvailability::new(source_name(&self.path)).set_missing(
                capture,
                now_us,
                &error.to_string(),
            );
        }
    }

    /// How far the file with this device and inode has been read.
    pub fn offset_in(&self, inode: (u64, u64)) -> Option<u64> {
        self.open.as_ref().filter(|open| open.inode == inode).map(|open| open.offset)
    }

    /// Calls `each` with the new lines that fit in `buffer`, and returns whether there may be more.
    /// A line that is longer than the buffer is truncated.
    pub fn read(&mut self, buffer: &mut [u8], each: &mut dyn FnMut(&[u8])) -> bool {
        // A writer may keep using a log that was rotated away, until the new log has contents.
        let is_other = |now: Metadata| {
            self.open.as_ref().is_none_or(|open| open.inode != inode(&now) && now.len() > 0)
        };
        let successor = match fs::metadata(&self.path).is_ok_and(is_other) {
            true => TailPosition::open(&self.path).map_err(|error| self.failure = Some(error)).ok(),
            false => None,
        };
        if let Some(open) = &mut self.open
            && open.read(buffer, successor.is_some(), &mut self.changes, each)
        {
            return true;
        }
        let Some((successor, _)) = successor else { return false };
        self.failure = None;
        self.open.insert(successor).read(buffer, false, &mut self.changes, each)
    }

    /// Ignores whatever is written from now on, and accepts a last line that has no newline.
    pub fn close(&mut self) {
        if let Some(open) = &mut self.open {
            open.limit = Some(open.file.metadata().map_or(0, |now| now.len()));
        }
    }
}

fn source_name(path: &Path) -> String {
    format!("markers from {}", path.display())
}

pub fn inode(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Opening a FIFO or a device can block, or have effects of its own.
pub fn ensure_regular_file(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        _ => Ok(()),
    }
}

impl TailPosition {
    /// Also returns the file's length.
    fn open(path: &Path) -> io::Result<(Self, u64)> {
        ensure_regular_file(path)?;
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let found = file.metadata()?;
        let (inode, overlap) = (inode(&found), Vec::new());
        Ok((
            TailPosition {
                file,
                inode,
                offset: 0,
                overlap,
                truncation: None,
                skipping: false,
                limit: None,
            },
            found.len(),
        ))
    }

    fn move_to(&mut self, offset: u64) -> io::Result<()> {
        self.overlap.resize(offset.min(OVERLAP_BYTES as u64) as usize, 0);
        (self.offset, self.skipping) = (offset, false);
        self.detect_truncation();
        self.file.read_exact_at(&mut self.overlap, offset - offset.min(OVERLAP_BYTES as u64))
    }

    fn detect_truncation(&mut self) {
        if self.truncation.is_none() && self.offset > 0 {
            self.truncation = TruncationDetector::new(&self.file);
        }
    }

    fn read(
        &mut self,
        buffer: &mut [u8],
        was_rotated: bool,
        changes: &mut FileChanges,
        each: &mut dyn FnMut(&[u8]),
    ) -> bool {
        let start = self.offset - self.overlap.len() as u64;
        let Ok(length) = self.file.read_at(buffer, start) else { return false };
        changes.read_from_start |= self.offset == 0;
        if !buffer[..length].starts_with(&self.overlap)
            || self.truncation.as_mut().is_some_and(TruncationDetector::was_truncated)
        {
            (changes.was_truncated, self.truncation) = (true, None);
            // A writer that does not append continues at its old offset, which leaves a hole.
            let data = rustix::fs::seek(&self.file, SeekFrom::Data(0)).unwrap_or(0);
            (self.offset, self.skipping) = (data, false);
            self.overlap.clear();
            return true;
        }
        let allowed = self.limit.map_or(u64::MAX, |limit| limit.max(self.offset) - start);
        let length = allowed.min(length as u64) as usize;
        let is_full = length == buffer.len();

        let fresh = self.overlap.len();
        let mut next = fresh + buffer[fresh..length].iter().take_while(|&&byte| byte == 0).count();
        let first = next;
        for end in memchr::memchr2_iter(b'\n', b'\r', &buffer[first..length]) {
            if !std::mem::take(&mut self.skipping) {
                each(&buffer[next..first + end]);
            }
            next = first + end + 1;
            changes.lines_read = changes.lines_read.saturating_add(1);
        }
        let accepts_partial_line =
            if is_full { next == fresh } else { was_rotated || self.limit.is_some() };
        if accepts_partial_line && next < length {
            if !std::mem::replace(&mut self.skipping, true) {
                each(&buffer[next..length]);
            }
            next = length;
        }
        self.offset = start + next as u64;
        self.overlap.clear();
        self.overlap.extend_from_slice(&buffer[next.saturating_sub(OVERLAP_BYTES)..next]);
        self.detect_truncation();
        is_full
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Log {
        folder: tempfile::TempDir,
        tail: FileTail,
    }

    impl Log {
        fn new(before: Option<&str>) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("log");
            before.inspect(|text| fs::write(&path, text).unwrap());
            Log { folder, tail: FileTail::from_end(path).unwrap() }
        }

        fn append(&mut self, name: &str, text: &str) -> &mut Self {
            let path = self.folder.path().join(name);
            let mut file = OpenOptions::new().append(true).create(true).open(path).unwrap();
            file.write_all(text.as_bytes()).unwrap();
            self
        }

        fn lines(&mut self) -> Vec<String> {
            let mut lines = Vec::new();
            let mut keep = |line: &[u8]| lines.push(String::from_utf8(line.into()).unwrap());
            while self.tail.read(&mut [0; 100], &mut keep) {}
            lines
        }
    }

    #[test]
    fn only_new_complete_lines_are_returned_until_the_tail_is_closed() {
        let mut log = Log::new(Some("old\n"));
        assert_eq!(log.append("log", "one\ntw").lines(), ["one"]);
        assert_eq!(log.append("log", "o\rthree").lines(), ["two"]);
        log.tail.close();
        assert_eq!(log.append("log", " too late\n").lines(), ["three"]);
    }

    #[test]
    fn lines_cross_reads_and_a_long_one_is_cut() {
        let mut log = Log::new(None);
        let numbers: Vec<_> = (0..500).map(|number| number.to_string()).collect();
        assert_eq!(log.append("log", &(numbers.join("\n") + "\n")).lines(), numbers);
        let long = "x".repeat(1000) + "\nnext\n";
        assert_eq!(log.append("log", &long).lines(), [&long[..36], "next"]);
    }

    #[test]
    fn truncation_is_seen_even_if_the_file_has_grown_back() {
        let mut log = Log::new(Some("old\n"));
        fs::write(&log.tail.path, "longer than before\n").unwrap();
        assert_eq!(log.lines(), ["longer than before"]);
        File::create(&log.tail.path).unwrap().write_all_at(b"after a hole\n", 9000).unwrap();
        assert_eq!(log.lines(), ["after a hole"]);
    }

    #[test]
    fn a_rewrite_with_the_same_start_is_read_again_but_a_touch_is_not() {
        let mut log = Log::new(Some("done\n"));
        for text in ["done\n", "done\n", "done\ndone\n"] {
            fs::write(&log.tail.path, text).unwrap();
            assert_eq!(log.lines(), Vec::from_iter(text.lines()));
        }
        File::open(&log.tail.path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(log.append("log", "more\n").lines(), ["more"]);
        assert_eq!(fs::read_to_string(&log.tail.path).unwrap(), "done\ndone\nmore\n");
    }

    #[test]
    fn a_rotated_log_is_read_to_its_end_first() {
        let mut log = Log::new(Some(""));
        fs::rename(&log.tail.path, log.folder.path().join("log.1")).unwrap();
        assert_eq!(log.append("log", "").append("log.1", "one\n").lines(), ["one"]);
        assert_eq!(log.append("log.1", "two").append("log", "three\n").lines(), ["two", "three"]);
    }
}
