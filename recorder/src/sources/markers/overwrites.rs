//! Detecting that lines of a followed file may have been overwritten before they were read.

use tachograph_schema::Writer;

use crate::messages;
use crate::sources::SourceAvailability;

const REASON: &str = "the file was overwritten before it could be read, so lines may have been \
                      missed: append to it, as with >>";

/// What has happened to a file since the recorder last read it.
#[derive(Default)]
pub struct FileChanges {
    /// How many times the file was opened and written to, according to inotify's events.
    writers: u32,
    is_writer_open: bool,
    pub was_truncated: bool,
    /// Whether reading began at the start of the file, in which case a truncation cannot be
    /// detected.
    pub read_from_start: bool,
    pub lines_read: u32,
}

impl FileChanges {
    pub fn written(&mut self) {
        self.writers += u32::from(!std::mem::replace(&mut self.is_writer_open, true));
    }

    pub fn closed(&mut self) {
        self.is_writer_open = false;
    }

    /// One writer that truncates the file loses nothing, since the earlier lines have been read.
    /// Two writers between one read and the next may lose lines, and so may a truncation that was
    /// not watched.
    fn may_have_lost_lines(&self, was_watched: bool) -> bool {
        if self.was_truncated {
            self.writers > 1 || !was_watched
        } else {
            self.writers > 1 && self.read_from_start && self.lines_read < self.writers
        }
    }
}

/// Reports one file's lost lines: in the capture each time, and to the user once.
pub struct LostLineReporter {
    source: String,
    availability: SourceAvailability,
}

impl LostLineReporter {
    pub fn new(source: String) -> Self {
        LostLineReporter { availability: SourceAvailability::new(&source), source }
    }

    pub fn check(
        &mut self,
        changes: &FileChanges,
        was_watched: bool,
        capture: &mut Writer,
        now_us: i64,
    ) {
        if changes.may_have_lost_lines(was_watched) {
            if self.availability.set_missing_silently(capture, now_us, REASON) {
                messages::note(format_args!("{}: {REASON}", self.source));
            }
            self.availability.set_available(capture, now_us);
        }
    }
}
