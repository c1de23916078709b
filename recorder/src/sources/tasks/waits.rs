//! Samples what blocked threads are waiting for. A thread's `wchan` file names the kernel function
//! in which it sleeps.
//!
//! These readings are taken between the samples of the tree, once in each period at a random time.
//! A program that runs at a multiple of the sampling rate would otherwise be seen at the same point
//! of every frame.

use std::collections::BTreeMap;

use tachograph_schema::catalogue::{WAITS_GROUP, entity, metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use super::kernel::{CachedFd, Kernel, ProcFile, ProcReadError};
use crate::sources::SourceAvailability;
use crate::sources::schedule::JitteredTimer;

/// A thread is read until it has been idle for this many samples of the tree. Whether it ran is
/// known only up to the last of those, and a thread that ran recently is likely to have woken
/// again. Skipping it would overlook the short waits that follow a wake-up.
const SETTLING_SAMPLES: u64 = 10;
/// A kernel has a few hundred functions that sleep, but a simulated /proc could name any number.
const MAX_SYMBOLS: usize = 1024;
/// The kernel's `KSYM_NAME_LEN`.
const MAX_SYMBOL_BYTES: usize = 512;
const SOURCE: &str = "wait reasons";

/// The schedule of the readings, and the symbols that they have found.
pub struct WaitSampler {
    group: GroupId,
    timer: JitteredTimer,
    symbols: BTreeMap<Box<[u8]>, EntityId>,
    availability: SourceAvailability,
}

impl WaitSampler {
    /// Returns `None`, and records why, if the kernel has no `wchan` files.
    pub fn new(capture: &mut Writer, kernel: &dyn Kernel, timer: JitteredTimer) -> Option<Self> {
        let mut availability = SourceAvailability::new(SOURCE);
        if !kernel.procfs_info().wchan {
            let reason = "no wchan files: the kernel needs CONFIG_KALLSYMS";
            availability.set_missing(capture, timer.period_start_us(), reason);
            return None;
        }
        let group = capture.group(WAITS_GROUP, None);
        Some(WaitSampler { group, timer, symbols: BTreeMap::new(), availability })
    }

    pub fn due_us(&self) -> i64 {
        self.timer.due_us()
    }

    /// Opens a row, in which `read_threads` fills in the threads that may have changed.
    pub fn sample(
        &mut self,
        capture: &mut Writer,
        kernel: &mut dyn Kernel,
        tree_sample: u64,
        now_us: i64,
        read_threads: impl FnOnce(&mut WaitRow),
    ) {
        self.timer.advance(now_us);
        capture.sample(self.group, now_us);
        let mut row = WaitRow { sampler: self, capture, kernel, tree_sample, any_denied: false };
        read_threads(&mut row);
        if row.any_denied {
            let reason = if rustix::process::geteuid().is_root() {
                "some processes keep theirs even from root, which may lack CAP_SYS_PTRACE"
            } else {
                "those of another user's process need root: run with sudo"
            };
            self.availability.set_missing(capture, now_us, reason);
        } else {
            self.availability.set_available(capture, now_us);
        }
    }

    /// Returns the value to store for the text of a `wchan` file.
    fn intern(&mut self, capture: &mut Writer, symbol: &[u8]) -> Option<i64> {
        if matches!(symbol, b"" | b"0") {
            return Some(0);
        }
        if !self.symbols.contains_key(symbol)
            && self.symbols.len() < MAX_SYMBOLS
            && symbol.len() <= MAX_SYMBOL_BYTES
        {
            let name = Attributes::new().with("name", symbol);
            let id = capture.declare_entity(entity::WAIT_CHANNEL, None, None, name);
            self.symbols.insert(symbol.into(), id);
        }
        self.symbols.get(symbol).map(|id| id.0 as i64)
    }
}

/// The open row of the wait samples.
pub struct WaitRow<'a> {
    sampler: &'a mut WaitSampler,
    capture: &'a mut Writer,
    kernel: &'a mut dyn Kernel,
    /// The number of the tree's latest sample.
    tree_sample: u64,
    any_denied: bool,
}

impl WaitRow<'_> {
    /// Notes that the recorder may not see what the threads of some process are waiting for.
    pub fn mark_denied(&mut self) {
        self.any_denied = true;
    }
}

/// The `wchan` series of one thread.
pub struct ThreadWaitChannel {
    /// The series is declared at its first reading, which most short-lived threads never get.
    series: Option<SeriesId>,
    file: CachedFd,
    /// The number of the tree's sample from which a reading is final, or `None` once there is one.
    settles_at: Option<u64>,
}

impl ThreadWaitChannel {
    pub fn new() -> Self {
        ThreadWaitChannel { series: None, file: CachedFd::default(), settles_at: Some(0) }
    }

    pub fn mark_ran(&mut self, tree_sample: u64) {
        self.settles_at = Some(tree_sample + SETTLING_SAMPLES);
    }

    /// Whether the last reading holds until the thread runs again.
    pub fn is_settled(&self) -> bool {
        self.settles_at.is_none()
    }

    /// Reads `file`, which is `None` if the recorder lacks permission. The kernel would then show
    /// `0`, as it does for a running thread.
    pub fn sample(&mut self, row: &mut WaitRow, thread: EntityId, file: Option<ProcFile>) {
        let WaitRow { sampler, capture, kernel, .. } = row;
        let value = file.ok_or(ProcReadError::Denied).and_then(|file| {
            kernel.parse(file, &mut self.file, |text| sampler.intern(capture, text.trim_ascii()))
        });
        if self.settles_at.take_if(|sample| *sample <= row.tree_sample).is_some() {
            self.file = CachedFd::default();
        }
        // The thread has exited, and the next sample of the tree will end it.
        let value = if value == Err(ProcReadError::Absent) { Ok(0) } else { value };
        let declare = || capture.declare_series(sampler.group, thread, metric::WCHAN);
        let series = *self.series.get_or_insert_with(declare);
        match value {
            Ok(value) => capture.set(series, value),
            Err(error) => capture.gap(series, error.reason()),
        }
    }
}
