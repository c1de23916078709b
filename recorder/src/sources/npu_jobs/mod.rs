//! The NPU jobs and runtime calls of a launched command.
//!
//! The command preloads the library in `preload/`, which writes each call to a ring in a shared
//! file. This source copies the calls into the capture. Whatever goes wrong is recorded as lost
//! calls or as a missing source, and has no other effect on the recording.

mod calls;
mod device;
mod files;
mod programs;
pub mod ring;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem};

use anyhow::{Result, bail};
use tachograph_schema::Writer;
use tachograph_schema::npu::{CallKind, LostCalls, SOURCE_NPU_JOBS};

use self::calls::ContextNumbers;
pub use self::device::{NO_DEVICE, find_device};
use self::programs::{DescendantWatcher, PreloadObstacle};
use self::ring::{RingDamaged, RingReader};
use crate::messages;
use crate::os::clock;
use crate::sources::schedule::next_deadline;
use crate::sources::temporary::TemporaryPath;
use crate::sources::{LiveProcess, Source, SourceAvailability};

/// This is the default interval of the target's samples, so the two share their wake-ups.
const READ_INTERVAL_US: i64 = 100_000;
/// At this rate a quarter of the ring fills between reads, so it is read more often.
const BUSY_CALLS_PER_MS: u64 = 40;
const BUSY_READ_INTERVAL_US: i64 = 10_000;
/// A call that ends while the ring is being read is later than the recorder's last clock reading.
const CLOCK_MARGIN_US: i64 = 1_000_000;
/// No more programs than this are named as unrecorded.
const MAX_UNRECORDED_PROGRAMS: usize = 16;
const DAMAGED_REASON: &str = "something overwrote the ring in $TACHO_NPU_RING, so an unknown \
                              number of calls were lost. Check the command for stray writes to \
                              memory";

/// Refuses a command whose dynamic loader would complain about the library.
pub fn check_command(program: &OsStr) -> Result<()> {
    if let Some((path, obstacle @ PreloadObstacle::OtherArchitecture)) =
        programs::obstacle_of_command(program)
    {
        bail!("cannot use --npu-jobs: {}", obstacle.explain(&path));
    }
    Ok(())
}

/// The files that the command will load.
pub struct PreloadFiles {
    pub library: PathBuf,
    pub ring: TemporaryPath,
    ring_file: fs::File,
}

impl PreloadFiles {
    /// The error is the reason for the user.
    pub fn create(is_streamed: bool) -> Result<Self, String> {
        let library = files::install_library(is_streamed)?;
        let (ring, ring_file) = files::create_ring()?;
        Ok(PreloadFiles { library, ring, ring_file })
    }
}

pub struct NpuJobSource {
    library: PathBuf,
    ring: TemporaryPath,
    sysroot: PathBuf,
    reader: RingReader,
    contexts: ContextNumbers,
    start_us: i64,
    read_interval_us: i64,
    read_due_us: i64,
    is_sink_backed_up: bool,
    has_lost: bool,
    /// An NPU that the library does not recognise must not look like one that was never used.
    device: SourceAvailability,
    availability: SourceAvailability,
    descendants: DescendantWatcher,
    unrecorded: UnrecordedPrograms,
}

/// The programs that are known not to have loaded the library.
struct UnrecordedPrograms {
    names: Vec<OsString>,
    /// Whether an earlier run of a series has warned about them.
    is_silent: bool,
}

impl UnrecordedPrograms {
    fn add(&mut self, capture: &mut Writer, now_us: i64, program: &Path, why: PreloadObstacle) {
        let name = program.file_name().unwrap_or_default();
        if self.names.len() == MAX_UNRECORDED_PROGRAMS || self.names.iter().any(|it| it == name) {
            return;
        }
        self.names.push(name.to_owned());
        let reason = why.explain(program);
        SourceAvailability::new(SOURCE_NPU_JOBS).set_missing_silently(capture, now_us, &reason);
        if !self.is_silent {
            messages::note(format_args!("some NPU jobs may not be recorded: {reason}"));
        }
    }
}

impl NpuJobSource {
    /// With `has_warned`, programs that cannot load the library are recorded without a message.
    pub fn new(
        PreloadFiles { library, ring, ring_file }: PreloadFiles,
        sysroot: &Path,
        procfs: &Path,
        start_us: i64,
        has_warned: bool,
    ) -> Self {
        NpuJobSource {
            descendants: DescendantWatcher::new(procfs, &ring.path),
            library,
            ring,
            // The command may change its working folder.
            sysroot: fs::canonicalize(sysroot).unwrap_or_else(|_| sysroot.to_owned()),
            reader: RingReader::new(ring_file, start_us),
            contexts: ContextNumbers::default(),
            start_us,
            read_interval_us: READ_INTERVAL_US,
            read_due_us: start_us + READ_INTERVAL_US,
            is_sink_backed_up: false,
            has_lost: false,
            device: SourceAvailability::new(SOURCE_NPU_JOBS),
            availability: SourceAvailability::new(SOURCE_NPU_JOBS),
            unrecorded: UnrecordedPrograms { names: Vec::new(), is_silent: has_warned },
        }
    }

    /// Records whether the command cannot load the library. It may exit before its first sample.
    pub fn examine_command(&mut self, capture: &mut Writer, program: &OsStr) {
        if let Some((path, obstacle)) = programs::obstacle_of_command(program) {
            let path = fs::canonicalize(&path).unwrap_or(path);
            self.unrecorded.add(capture, self.start_us, &path, obstacle);
        }
    }

    /// Records that jobs are missing if there is no NPU to be found, until a job shows otherwise.
    pub fn examine_device(&mut self, capture: &mut Writer) {
        if find_device(&self.sysroot).is_none()
            && self.device.set_missing_silently(capture, self.start_us, NO_DEVICE)
            && !self.unrecorded.is_silent
        {
            messages::note(format_args!("not recording NPU jobs: {NO_DEVICE}"));
        }
    }

    fn count_lost(&mut self, capture: &mut Writer, now_us: i64, count: u64, cause: &str) {
        if count == 0 {
            return;
        }
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        capture.lost_npu_calls(LostCalls { time_us: now_us, count });
        if !mem::replace(&mut self.has_lost, true) {
            messages::note(format_args!("dropping NPU calls {cause}"));
        }
    }
}

impl Source for NpuJobSource {
    fn input_due_us(&self) -> Option<i64> {
        Some(self.read_due_us)
    }

    /// The rest of the sink's queue is kept for the counters, so calls are read and only counted.
    fn postpone_input(&mut self, _now_us: i64) -> bool {
        self.is_sink_backed_up = true;
        false
    }

    fn read_input(&mut self, capture: &mut Writer, now_us: i64) -> bool {
        let is_dropping = mem::take(&mut self.is_sink_backed_up);
        let mut period_us = self.start_us..=now_us + CLOCK_MARGIN_US;
        let (mut read, mut stored) = (0, 0);
        let outcome = self.reader.read(now_us, &mut |raw| {
            read += 1;
            // The recorder may have been stopped since it read the clock.
            if raw.start_ns.saturating_add(raw.duration_ns) / 1000 >= *period_us.end() as u64 {
                period_us = self.start_us..=clock::now_us().max(now_us) + CLOCK_MARGIN_US;
            }
            if !is_dropping && let Some(call) = calls::convert(raw, &period_us, &mut self.contexts)
            {
                capture.npu_call(&call);
                stored += 1;
                if call.kind == CallKind::Submit {
                    self.device.set_available(capture, now_us);
                }
            }
        });
        let cause = if is_dropping {
            "while the output is too slow"
        } else {
            "whose times are not on the recorder's clock, as in a time namespace"
        };
        self.count_lost(capture, now_us, read - stored, cause);
        match outcome {
            Ok(lost) => {
                self.availability.set_available(capture, now_us);
                self.count_lost(capture, now_us, lost, "that were overwritten before being read");
            }
            Err(RingDamaged) => self.availability.set_missing(capture, now_us, DAMAGED_REASON),
        }
        let is_busy = read > self.read_interval_us as u64 * BUSY_CALLS_PER_MS / 1000;
        self.read_interval_us = if is_busy { BUSY_READ_INTERVAL_US } else { READ_INTERVAL_US };
        self.read_due_us = next_deadline(self.start_us, self.read_interval_us, now_us);
        false
    }

    fn close_input(&mut self, capture: &mut Writer, now_us: i64) {
        self.read_input(capture, now_us);
        let unfinished = self.reader.abandon_unfinished();
        self.count_lost(capture, now_us, unfinished, "that were never completely written");
    }

    fn observe_processes(
        &mut self,
        capture: &mut Writer,
        processes: &[LiveProcess],
        now_us: i64,
        _is_last: bool,
    ) {
        self.descendants.observe(processes, now_us, &mut |program, obstacle| {
            self.unrecorded.add(capture, now_us, program, obstacle);
        });
    }

    fn prepare_command(&self, command: &mut Command) {
        // Ours comes first, so that it sees each call before the user's libraries do.
        prepend(command, "LD_PRELOAD", self.library.as_os_str());
        // AddressSanitizer would otherwise refuse to start, because it is not the first library.
        prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
        command.env("TACHO_NPU_RING", &self.ring.path);
        command.env("TACHO_NPU_SYSROOT", &self.sysroot);
    }
}

/// Puts an item before those of the list in one of the command's environment variables.
fn prepend(command: &mut Command, variable: &str, item: &OsStr) {
    let mut list = item.to_owned();
    let set = command.get_envs().find_map(|(name, value)| value.filter(|_| name == variable));
    let existing = set.map(OsString::from).or_else(|| env::var_os(variable));
    if let Some(existing) = existing.filter(|it| !it.is_empty()) {
        list.push(":");
        list.push(existing);
    }
    command.env(variable, list);
}
