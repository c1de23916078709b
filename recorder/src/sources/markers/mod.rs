//! Markers: what a program says about its own phases, in a file of markers or in its log.
//!
//! A `watch` wakes the recorder, a `tail` gives it the new lines, `line` or a `rule` makes markers
//! of them, and the `ledger` stores those.

mod file;
mod inputs;
mod ledger;
mod line;
mod overwrites;
mod rule;
mod tail;
mod temporary;
mod watch;

use std::os::fd::BorrowedFd;
use std::path::Path;

use anyhow::Result;
use rustix::fs::inotify::ReadFlags;
use tachograph_schema::{Stamp, Writer};

use self::file::MarkerFile;
use self::ledger::{Ledger, Sighting};
pub use self::rule::Rule;
use self::tail::Tail;
use self::watch::{Allowance, NEW_FILES, WRITERS, WRITES, Watch};
use crate::cli::options::{Mode, Options};
use crate::os::clock;
use crate::sources::schedule::next_deadline;

/// Where a command that is not being recorded can write its markers.
pub const NOWHERE: &str = "/dev/null";

const POLL_US: i64 = 50_000;
/// A watch misses some things, such as writes from another machine.
const RECHECK_US: i64 = 1_000_000;
/// How long a backlog waits for a store that has stalled.
const PATIENCE_US: i64 = 10_000_000;
const BUFFER_BYTES: usize = 32 << 10;
/// A backlog is read this many buffers at a time, so that samples are not held up.
const READS_AT_ONCE: usize = 4;
/// More edges than this in one look are too brief for a sample to tell apart.
const FEW_EDGES: u64 = 8;

pub struct Marks {
    file: Option<(MarkerFile, Tail)>,
    logs: Vec<Tail>,
    rules: Vec<Rule>,
    buffer: Vec<u8>,
    ledger: Ledger,
    watch: Option<Watch>,
    /// Whether every write since the last look would have woken the recorder.
    is_watching: bool,
    /// Whether a file may change in ways that a watch misses. The recorder's temporary one cannot.
    needs_recheck: bool,
    woken: bool,
    wakes: Allowance,
    samples: Allowance,
    is_behind: bool,
    waiting_since_us: Option<i64>,
    due_us: i64,
}

impl Marks {
    /// With no file to read, and so no cost.
    pub fn none() -> Self {
        Marks {
            file: None,
            logs: Vec::new(),
            rules: Vec::new(),
            buffer: Vec::new(),
            ledger: Ledger::default(),
            watch: None,
            is_watching: false,
            needs_recheck: false,
            woken: false,
            wakes: Allowance::default(),
            samples: Allowance::default(),
            is_behind: false,
            waiting_since_us: None,
            due_us: i64::MAX,
        }
    }

    pub fn open(options: &Options) -> Result<Self> {
        let is_launch = options.mode() == Mode::Launch;
        let (logs, file) = (inputs::logs(options)?, inputs::marker_file(options)?);
        if file.is_none() && logs.is_empty() {
            return Ok(Marks::none());
        }
        // A process that is older than the recording may tell of earlier times. One that counts
        // in the wrong unit is out by a factor of a thousand.
        let ledger = Ledger::new(if is_launch { clock::now_us() } else { clock::now_us() / 2 });
        let (rules, buffer) = (options.rules.clone(), vec![0; BUFFER_BYTES]);
        let watch = Some(Watch::new());
        let mut marks = Marks { file, logs, rules, buffer, ledger, watch, ..Marks::none() };
        marks.start_watching();
        marks.schedule(clock::now_us(), 0);
        Ok(marks)
    }

    /// For `$TACHO_MARKS`.
    pub fn path(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(NOWHERE), |(file, _)| &file.path)
    }

    /// Wait for this to be readable, and then call [`wake`](Self::wake).
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref()?.descriptor()
    }

    pub fn wake(&mut self, now_us: i64) {
        self.read_events();
        self.wakes.take(now_us);
        (self.woken, self.due_us) = (true, now_us);
        if !self.wakes.has_any(now_us) {
            self.watch.iter_mut().for_each(Watch::clear);
        }
    }

    /// When to [`read`](Self::read) next.
    pub fn due_us(&self) -> i64 {
        self.due_us
    }

    /// While the store is busy, a backlog is safer in its file than in chunks that may be dropped.
    pub fn is_due(&mut self, now_us: i64, store_is_busy: impl FnOnce() -> bool) -> bool {
        if now_us < self.due_us {
            return false;
        }
        if !self.is_behind || !store_is_busy() {
            self.waiting_since_us = None;
        } else if now_us - *self.waiting_since_us.get_or_insert(now_us) < PATIENCE_US {
            self.due_us = now_us + POLL_US / 10;
            return false;
        }
        true
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Takes new lines, and says whether a phase's edge among them deserves an extra sample.
    /// Polls fall on the beat of `start_us`, to share the wake-ups of other sources.
    pub fn read(&mut self, capture: &mut Writer, now_us: i64, start_us: i64) -> bool {
        let was_woken = std::mem::take(&mut self.woken);
        let seen = self.sighting(now_us, was_woken);
        let was_watched = self.is_watching && !self.is_behind;
        // Watching comes before reading, or a write between the two would go unnoticed.
        self.is_watching = false;
        if self.descriptor().is_some() {
            self.start_watching();
        }
        let edges_before = self.ledger.edges;
        let mut lines = self.take_lines(capture, seen);
        if lines == 0 && !self.is_watching && self.wakes.has_any(now_us) {
            self.start_watching();
            lines += self.take_lines(capture, seen);
        }
        self.tails().for_each(|tail| tail.report_lost_lines(was_watched, capture, now_us));
        self.schedule(now_us, start_us);
        let edges = self.ledger.edges - edges_before;
        lines > 0 && (1..=FEW_EDGES).contains(&edges) && self.samples.take(now_us)
    }

    /// Comes before each chunk is sealed.
    pub fn store(&mut self, capture: &mut Writer, now_us: i64) {
        self.ledger.store(capture, now_us);
    }

    /// Comes first in each segment.
    pub fn restate(&mut self, capture: &mut Writer, now_us: i64) {
        self.ledger.restate(capture, now_us);
    }

    /// Takes the last lines. Any backlog is left for [`read`](Self::read).
    pub fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        let seen = self.sighting(now_us, true);
        self.read_events();
        self.watch.iter_mut().for_each(Watch::clear);
        self.take_lines(capture, seen);
        self.tails().for_each(Tail::close);
        self.take_lines(capture, seen);
        let was_watched = seen.stamp == Stamp::Woken;
        self.tails().for_each(|tail| tail.report_lost_lines(was_watched, capture, now_us));
        self.logs.iter().for_each(|log| log.report_failure(capture, now_us));
    }

    /// Lets processes that outlive the recorder go on writing to `$TACHO_MARKS`.
    pub fn keep_writable(&mut self) {
        self.file.iter_mut().for_each(|(file, _)| file.keep_writable());
    }

    /// Keeps the file small once nobody reads it.
    pub fn discard(&mut self) {
        self.watch.iter_mut().for_each(Watch::clear);
        self.file.iter_mut().for_each(|(file, _)| file.release_all());
    }

    fn tails(&mut self) -> impl Iterator<Item = &mut Tail> {
        self.file.iter_mut().map(|(_, tail)| tail).chain(&mut self.logs)
    }

    /// Every file is read whatever the events were. They only count the writers of each log.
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

    /// A wake-up gives the time of the lines behind it, unless some had been waiting already.
    fn sighting(&self, time_us: i64, was_woken: bool) -> Sighting {
        let is_prompt = was_woken && self.is_watching && !self.is_behind;
        Sighting { time_us, stamp: if is_prompt { Stamp::Woken } else { Stamp::Polled } }
    }

    fn start_watching(&mut self) {
        let Some(watch) = &mut self.watch else { return };
        // Each rotation leaves a watch on the old file.
        if watch.len() > 4 * (1 + self.logs.len()) {
            watch.clear();
        }
        // The writers of a log that does not exist yet can only be counted through its folder.
        let all_exist = self.logs.iter().all(Tail::is_open);
        let of_folder = Some(if all_exist { NEW_FILES } else { NEW_FILES | WRITERS });
        // A temporary folder is busy, so it is watched only once the file there has been deleted.
        let is_replaceable = self.file.as_ref().is_some_and(|(file, _)| file.is_replaceable());
        self.is_watching = (self.file.iter())
            .all(|(file, _)| watch.add(&file.path, WRITES, of_folder.filter(|_| is_replaceable)))
            && self.logs.iter().all(|log| watch.add(&log.path, WRITES | WRITERS, of_folder));
        self.needs_recheck = is_replaceable || !self.logs.is_empty();
    }

    fn schedule(&mut self, now_us: i64, start_us: i64) {
        let next = |interval_us| next_deadline(start_us, interval_us, now_us);
        self.due_us = match (self.is_behind, self.is_watching) {
            (true, _) => now_us,
            (false, false) => next(POLL_US),
            (false, true) if self.needs_recheck => next(RECHECK_US),
            (false, true) => i64::MAX,
        };
    }

    /// Says how many there were.
    fn take_lines(&mut self, capture: &mut Writer, seen: Sighting) -> usize {
        let Marks { file, logs, rules, buffer, ledger, .. } = self;
        let mut lines = 0;
        let mut read = |tail: &mut Tail, take: &dyn Fn(&mut Ledger, &[u8])| {
            let mut each = |line: &[u8]| {
                lines += 1;
                take(ledger, line);
                if ledger.is_full() {
                    ledger.store(capture, seen.time_us);
                }
            };
            (0..READS_AT_ONCE).all(|_| tail.read(buffer, &mut each))
        };
        self.is_behind = false;
        if let Some((file, tail)) = file {
            self.is_behind |= read(tail, &|ledger, line| ledger.add_line(line, seen));
            file.release_behind(tail);
        }
        for log in logs {
            self.is_behind |= read(log, &|ledger, line| {
                let markers = rules.iter().filter_map(|rule| rule.apply(line));
                markers.for_each(|marker| ledger.add(marker, seen));
            });
        }
        lines
    }
}
