//! Markers: the lines in which a program reports its own phases, in a marker file or in its log.
//!
//! `watch` wakes the recorder when a file changes, and `tail` returns the new lines. `line` parses
//! them, or a `rule` matches them, and `buffer` writes the resulting markers to the capture.

mod buffer;
mod file;
mod line;
mod overwrites;
mod rule;
mod tail;
mod watch;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result};
use rustix::fs::inotify::ReadFlags;
use tachograph_schema::{Stamp, Writer};

use self::buffer::{MarkerBuffer, MarkerReadTime};
use self::file::MarkerFile;
pub use self::rule::LogRule;
use self::tail::FileTail;
use self::watch::{FileWatcher, NEW_FILES, RateLimiter, WRITERS, WRITES};
use crate::messages;
use crate::os::clock;
use crate::sources::Source;
use crate::sources::schedule::next_deadline;

/// The environment variable that tells a command where to write its markers.
const PATH_VARIABLE: &str = "TACHO_MARKS";
const DEV_NULL: &str = "/dev/null";

const POLL_INTERVAL_US: i64 = 50_000;
/// Watched files are also polled this often, because inotify misses writes from another machine.
const RECHECK_INTERVAL_US: i64 = 1_000_000;
/// How long reading a backlog is postponed for an output that has stalled.
const MAX_POSTPONE_US: i64 = 10_000_000;
const BUFFER_BYTES: usize = 32 << 10;
/// A backlog is read this many buffers at a time, so that samples are not delayed.
const MAX_READS_PER_WAKE: usize = 4;
/// If more phases than this begin or end in one read, they are too brief for a sample to separate.
const MAX_BOUNDARIES_PER_SAMPLE: u64 = 8;

pub struct MarkerConfig {
    /// The file of `--marks`. Without one, a launched command gets a temporary file.
    pub file: Option<PathBuf>,
    /// The user and the group that get `file` if the recorder creates it.
    pub owner: Option<(u32, u32)>,
    pub logs: Vec<PathBuf>,
    pub rules: Vec<LogRule>,
    /// The output, which must not be read as markers.
    pub capture_path: Option<PathBuf>,
    /// Whether the capture goes to stdout.
    pub is_streamed: bool,
}

/// Sends the markers of a command that is not being recorded to /dev/null.
pub fn discard_markers_of(command: &mut Command) {
    command.env(PATH_VARIABLE, DEV_NULL);
}

#[derive(Default)]
pub struct MarkerSource {
    file: Option<(MarkerFile, FileTail)>,
    logs: Vec<FileTail>,
    rules: Vec<LogRule>,
    read_buffer: Vec<u8>,
    markers: MarkerBuffer,
    watch: Option<FileWatcher>,
    /// Whether every write since the last read would have woken the recorder.
    is_watching: bool,
    /// Whether a file may change in ways that inotify misses. The recorder's temporary file cannot.
    needs_recheck: bool,
    was_woken: bool,
    wake_limiter: RateLimiter,
    sample_limiter: RateLimiter,
    has_backlog: bool,
    postponed_since_us: Option<i64>,
    /// Whether the next read goes ahead although the output is still backed up.
    has_postponement_expired: bool,
    /// Polls are aligned to the start of the recording, to share the wake-ups of other sources.
    start_us: i64,
    due_us: Option<i64>,
}

impl Source for MarkerSource {
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref()?.descriptor()
    }

    fn on_readable(&mut self, now_us: i64) {
        self.read_events();
        self.wake_limiter.try_acquire(now_us);
        (self.was_woken, self.due_us) = (true, Some(now_us));
        if !self.wake_limiter.has_capacity(now_us) {
            self.watch.iter_mut().for_each(FileWatcher::clear);
        }
    }

    fn input_due_us(&self) -> Option<i64> {
        self.due_us
    }

    /// A backlog is safer in its file than in chunks that may be dropped.
    fn postpone_input(&mut self, now_us: i64) -> bool {
        let postpones = self.has_backlog
            && now_us - *self.postponed_since_us.get_or_insert(now_us) < MAX_POSTPONE_US;
        if postpones {
            self.due_us = Some(now_us + POLL_INTERVAL_US / 10);
        }
        self.has_postponement_expired = self.has_backlog && !postpones;
        postpones
    }

    /// Asks for an extra sample when a phase has just begun or ended.
    fn read_input(&mut self, capture: &mut Writer, now_us: i64) -> bool {
        if !std::mem::take(&mut self.has_postponement_expired) {
            self.postponed_since_us = None;
        }
        let was_woken = std::mem::take(&mut self.was_woken);
        let read_time = self.read_time(now_us, was_woken);
        let was_watched = self.is_watching && !self.has_backlog;
        // Watching comes before reading, or a write between the two would go unnoticed.
        self.is_watching = false;
        if self.descriptor().is_some() {
            self.start_watching();
        }
        let boundaries_before = self.markers.phase_boundaries;
        let mut lines = self.read_lines(capture, read_time);
        if lines == 0 && !self.is_watching && self.wake_limiter.has_capacity(now_us) {
            self.start_watching();
            lines += self.read_lines(capture, read_time);
        }
        self.tails().for_each(|tail| tail.report_lost_lines(was_watched, capture, now_us));
        self.schedule(now_us);
        let phase_boundaries = self.markers.phase_boundaries - boundaries_before;
        lines > 0
            && (1..=MAX_BOUNDARIES_PER_SAMPLE).contains(&phase_boundaries)
            && self.sample_limiter.try_acquire(now_us)
    }

    fn close_input(&mut self, capture: &mut Writer, now_us: i64) {
        let read_time = self.read_time(now_us, true);
        self.read_events();
        self.watch.iter_mut().for_each(FileWatcher::clear);
        self.read_lines(capture, read_time);
        self.tails().for_each(FileTail::close);
        self.read_lines(capture, read_time);
        let was_watched = read_time.stamp == Stamp::Woken;
        self.tails().for_each(|tail| tail.report_lost_lines(was_watched, capture, now_us));
        self.logs.iter().for_each(|log| log.report_failure(capture, now_us));
        if self.has_backlog {
            self.due_us = Some(now_us);
        }
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn restate(&mut self, capture: &mut Writer, now_us: i64) {
        self.markers.restate(capture, now_us);
    }

    fn before_seal(&mut self, capture: &mut Writer, now_us: i64, _: i64) {
        self.markers.store(capture, now_us);
    }

    fn prepare_command(&self, command: &mut Command) {
        command.env(PATH_VARIABLE, self.path());
    }

    fn is_used_by_command(&self) -> bool {
        true
    }

    fn discard_input(&mut self) {
        self.watch.iter_mut().for_each(FileWatcher::clear);
        self.file.iter_mut().for_each(|(file, _)| file.release_all());
    }

    fn leave_to_orphans(&mut self) {
        self.file.iter_mut().for_each(|(file, _)| file.keep_writable());
    }
}

impl MarkerSource {
    /// If there is no file to read, the source never wakes the recorder.
    pub fn open(config: &MarkerConfig, is_launch: bool, start_us: i64) -> Result<Self> {
        let (logs, file) = (open_logs(config)?, open_marker_file(config, is_launch)?);
        if file.is_none() && logs.is_empty() {
            return Ok(MarkerSource::default());
        }
        // A process that is older than the recording may report earlier times. One that uses the
        // wrong unit is out by a factor of a thousand.
        let markers =
            MarkerBuffer::new(if is_launch { clock::now_us() } else { clock::now_us() / 2 });
        let (rules, read_buffer) = (config.rules.clone(), vec![0; BUFFER_BYTES]);
        let watch = Some(FileWatcher::new());
        let mut source = MarkerSource {
            file,
            logs,
            rules,
            read_buffer,
            markers,
            watch,
            start_us,
            ..MarkerSource::default()
        };
        source.start_watching();
        source.schedule(clock::now_us());
        Ok(source)
    }

    /// The file that a launched command appends its markers to.
    pub fn path(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(DEV_NULL), |(file, _)| &file.path)
    }

    fn tails(&mut self) -> impl Iterator<Item = &mut FileTail> {
        self.file.iter_mut().map(|(_, tail)| tail).chain(&mut self.logs)
    }

    /// The events only count the writers of each log. Every file is read whatever the events were.
    fn read_events(&mut self) {
        let Some(watch) = &self.watch else { return };
        watch.read_events(|path, kind| {
            for log in self.logs.iter_mut().filter(|log| log.path == path) {
                match kind {
                    ReadFlags::MODIFY => log.changes.written(),
                    ReadFlags::CLOSE_WRITE => log.changes.closed(),
                    _ => {}
                }
            }
        });
    }

    /// The time of a wake-up is the time of the lines that caused it, unless earlier lines were
    /// unread.
    fn read_time(&self, time_us: i64, was_woken: bool) -> MarkerReadTime {
        let is_prompt = was_woken && self.is_watching && !self.has_backlog;
        MarkerReadTime { time_us, stamp: if is_prompt { Stamp::Woken } else { Stamp::Polled } }
    }

    fn start_watching(&mut self) {
        let Some(watch) = &mut self.watch else { return };
        // Each rotation leaves a watch on the old file.
        if watch.len() > 4 * (1 + self.logs.len()) {
            watch.clear();
        }
        // The writers of a log that does not exist yet can only be counted by watching its folder.
        let all_exist = self.logs.iter().all(FileTail::is_open);
        let of_folder = Some(if all_exist { NEW_FILES } else { NEW_FILES | WRITERS });
        // A temporary folder is busy, so it is watched only once the file there has been deleted.
        let is_replaceable = self.file.as_ref().is_some_and(|(file, _)| file.is_replaceable());
        self.is_watching = (self.file.iter())
            .all(|(file, _)| watch.add(&file.path, WRITES, of_folder.filter(|_| is_replaceable)))
            && self.logs.iter().all(|log| watch.add(&log.path, WRITES | WRITERS, of_folder));
        self.needs_recheck = is_replaceable || !self.logs.is_empty();
    }

    fn schedule(&mut self, now_us: i64) {
        let next = |interval_us| Some(next_deadline(self.start_us, interval_us, now_us));
        self.due_us = match (self.has_backlog, self.is_watching) {
            (true, _) => Some(now_us),
            (false, false) => next(POLL_INTERVAL_US),
            (false, true) if self.needs_recheck => next(RECHECK_INTERVAL_US),
            (false, true) => None,
        };
    }

    /// Turns the new lines of every file into markers, and returns the number of lines.
    fn read_lines(&mut self, capture: &mut Writer, read_time: MarkerReadTime) -> usize {
        let MarkerSource { file, logs, rules, read_buffer, markers, .. } = self;
        let mut lines = 0;
        let mut read = |tail: &mut FileTail, take: &dyn Fn(&mut MarkerBuffer, &[u8])| {
            let mut each = |line: &[u8]| {
                lines += 1;
                take(markers, line);
                if markers.is_full() {
                    markers.store(capture, read_time.time_us);
                }
            };
            (0..MAX_READS_PER_WAKE).all(|_| tail.read(read_buffer, &mut each))
        };
        self.has_backlog = false;
        if let Some((file, tail)) = file {
            self.has_backlog |= read(tail, &|markers, line| markers.add_line(line, read_time));
            file.release_read_lines(tail);
        }
        for log in logs {
            self.has_backlog |= read(log, &|markers, line| {
                let matches = rules.iter().filter_map(|rule| rule.apply(line));
                matches.for_each(|marker| markers.add(marker, read_time));
            });
        }
        lines
    }
}

/// Opens the file of `--marks`, or else a temporary file for a launched command.
fn open_marker_file(
    config: &MarkerConfig,
    is_launch: bool,
) -> Result<Option<(MarkerFile, FileTail)>> {
    let follow = |file: MarkerFile| FileTail::from_end(file.path.clone()).map(|tail| (file, tail));
    if let Some(path) = &config.file {
        let named = resolve_path(path, config).and_then(|it| MarkerFile::named(it, config.owner));
        return named
            .and_then(follow)
            .map(Some)
            .with_context(|| format!("cannot use --marks {}", path.display()));
    }
    if !is_launch {
        return Ok(None);
    }
    let temporary = MarkerFile::temporary(config.is_streamed).and_then(follow);
    if let Err(error) = &temporary {
        messages::note(format_args!(
            "not recording markers: cannot make a temporary file: {error}. Set TMPDIR, or give \
             --marks"
        ));
    }
    Ok(temporary.ok())
}

fn open_logs(config: &MarkerConfig) -> Result<Vec<FileTail>> {
    let follow = |path: &PathBuf| {
        let tail = resolve_path(path, config).and_then(FileTail::from_end);
        tail.with_context(|| format!("cannot use --watch-log {}", path.display()))
    };
    config.logs.iter().map(follow).collect()
}

/// Makes a path absolute, because the command may change its working directory.
fn resolve_path(path: &Path, config: &MarkerConfig) -> io::Result<PathBuf> {
    let path = absolute(path)?;
    if config
        .capture_path
        .as_ref()
        .is_some_and(|output| absolute(output).is_ok_and(|it| it == path))
    {
        return Err(io::Error::other("it is also the capture"));
    }
    Ok(path)
}
