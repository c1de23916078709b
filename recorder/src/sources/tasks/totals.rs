//! Records the `tree` entity: the totals over all processes, and what those totals leave out.

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use super::accounting::{PerUsageCounter, UsageCounter, UsageCounts};
use super::kernel::{ProcReadError, ProcfsInfo, ProcfsKind};
use super::unidentified::MissedProcessCpuTime;
use super::{HIDDEN_REASON, Pid};
use crate::sources::SourceAvailability;

/// The current readings of one live process that the tree's row sums up.
pub struct ProcessGauges {
    pub rss_kib: Option<i64>,
    pub swap_kib: Option<i64>,
    /// The result of the last read of its `io` file.
    pub io_read_result: Option<Result<(), ProcReadError>>,
    /// Why its descriptors could not be counted.
    pub open_files_error: Option<ProcReadError>,
}

/// The series of the `tree` entity, and the running totals behind them.
pub struct TreeTotals {
    pub entity: EntityId,
    pub unidentified: MissedProcessCpuTime,
    counts: UsageCounts,
    /// The total run queue time, or `None` until it has been read for some thread.
    wait_ns: Option<i64>,
    reaped_peak_kib: Option<i64>,
    is_lower_bound: bool,
    has_hidden_processes: bool,
    has_unattributed_orphan: bool,
    /// Whether `io` files could be read, as of the last row with a live process.
    storage: Result<(), ProcReadError>,
    threads: bool,
    counters: PerUsageCounter<SeriesId>,
    wait: SeriesId,
    rss: SeriesId,
    swap: SeriesId,
    reaped_peak: SeriesId,
    io_files: SourceAvailability,
    schedstat_files: SourceAvailability,
    fd_folders: SourceAvailability,
    hidden_processes: SourceAvailability,
}

impl TreeTotals {
    pub fn new(
        capture: &mut Writer,
        group: GroupId,
        procfs_info: ProcfsInfo,
        threads: bool,
        from_us: i64,
    ) -> Self {
        let clock = if procfs_info.kind == ProcfsKind::OwnNamespace { "exact" } else { "ticks" };
        let attributes = Attributes::new().with("cpu_clock", clock).with("reaped_children", 1);
        let entity = capture.declare_entity(entity::TREE, None, Some(from_us), attributes);
        TreeTotals {
            entity,
            unidentified: MissedProcessCpuTime::default(),
            counts: UsageCounts::default(),
            wait_ns: None,
            reaped_peak_kib: None,
            is_lower_bound: false,
            has_hidden_processes: false,
            has_unattributed_orphan: false,
            storage: Err(ProcReadError::Absent),
            threads,
            counters: PerUsageCounter::declare(capture, group, entity),
            wait: capture.declare_series(group, entity, metric::WAIT),
            rss: capture.declare_series(group, entity, metric::RSS),
            swap: capture.declare_series(group, entity, metric::SWAP),
            reaped_peak: capture.declare_series(group, entity, metric::REAPED_PEAK_RSS),
            io_files: SourceAvailability::new("I/O bytes"),
            schedstat_files: SourceAvailability::new("run-queue wait"),
            fd_folders: SourceAvailability::new("open files"),
            hidden_processes: SourceAvailability::new("hidden processes"),
        }
    }

    pub fn add(&mut self, delta: UsageCounts) {
        self.counts = self.counts.plus(delta);
        if UsageCounter::FROM_IO.iter().any(|&counter| delta[counter] > 0) {
            self.storage = Ok(());
        }
    }

    pub fn add_wait(&mut self, ns: i64) {
        self.wait_ns = Some(self.wait_ns.unwrap_or(0).saturating_add(ns));
    }

    pub fn add_reaped_peak(&mut self, kib: Option<i64>) {
        self.reaped_peak_kib = self.reaped_peak_kib.max(kib);
    }

    /// Records that some CPU time may be uncounted. Only the first reason is kept.
    pub fn mark_lower_bound(&mut self, capture: &mut Writer, reason: &str) {
        if !std::mem::replace(&mut self.is_lower_bound, true) {
            capture.update(self.entity, Attributes::new().with("lower_bound", reason));
        }
    }

    /// Records that `hidepid` hides processes that belong, or may belong, to the target.
    pub fn mark_processes_hidden(&mut self, capture: &mut Writer, now_us: i64) {
        self.has_hidden_processes = true;
        self.hidden_processes.set_missing(capture, now_us, HIDDEN_REASON);
        self.mark_lower_bound(
            capture,
            "/proc is mounted with hidepid, so some processes are hidden",
        );
    }

    /// Records the first untracked orphan that may have come from the target.
    pub fn record_unattributed_orphan(&mut self, capture: &mut Writer, pid: Pid) {
        if !std::mem::replace(&mut self.has_unattributed_orphan, true) {
            let attributes = Attributes::new().with("unattributed_orphan", i64::from(pid));
            capture.update(self.entity, attributes);
        }
    }

    /// Writes the totals to the open row.
    pub fn write(
        &mut self,
        capture: &mut Writer,
        live: impl Iterator<Item = ProcessGauges>,
        now_us: i64,
    ) {
        let (mut rss, mut swap) = (SumOverProcesses::default(), SumOverProcesses::default());
        let (mut any_storage, mut storage_error) = (false, None);
        let mut open_files_reason = None;
        for process in live {
            open_files_reason =
                open_files_reason.or(process.open_files_error.and_then(open_files_missing_reason));
            rss.add(process.rss_kib);
            swap.add(process.swap_kib);
            match process.io_read_result {
                Some(Ok(())) => any_storage = true,
                Some(Err(error)) => storage_error = Some(error),
                None => {}
            }
        }
        rss.write(capture, self.rss, self.has_hidden_processes);
        swap.write(capture, self.swap, self.has_hidden_processes);
        self.counters.set(capture, &UsageCounter::FROM_STAT, &self.counts);
        if let Some(kib) = self.reaped_peak_kib {
            capture.set(self.reaped_peak, kib);
        }
        self.write_storage(capture, any_storage, storage_error, now_us);
        self.write_wait(capture, rss.any_process, now_us);
        match open_files_reason {
            None => self.fd_folders.set_available(capture, now_us),
            Some(reason) => self.fd_folders.set_missing(capture, now_us, reason),
        }
    }

    fn write_storage(
        &mut self,
        capture: &mut Writer,
        any_read: bool,
        error: Option<ProcReadError>,
        now_us: i64,
    ) {
        match error {
            None => self.io_files.set_available(capture, now_us),
            Some(error) => self.io_files.set_missing(capture, now_us, io_missing_reason(error)),
        }
        self.storage = if any_read { Ok(()) } else { error.map_or(self.storage, Err) };
        match self.storage {
            Ok(()) => self.counters.set(capture, &UsageCounter::FROM_IO, &self.counts),
            Err(error) => self.counters.gap(capture, &UsageCounter::FROM_IO, error.reason()),
        }
    }

    fn write_wait(&mut self, capture: &mut Writer, any_process: bool, now_us: i64) {
        if let Some(ns) = self.wait_ns {
            self.schedstat_files.set_available(capture, now_us);
            capture.set(self.wait, ns / 1000);
        } else if !self.threads {
            capture.gap(self.wait, "threads are not recorded");
        } else if any_process {
            let reason = "no schedstat files, so threads are timed in ticks too: \
                          the kernel needs CONFIG_SCHED_INFO";
            self.schedstat_files.set_missing(capture, now_us, reason);
            capture.gap(self.wait, ProcReadError::Absent.reason());
        }
    }
}

fn io_missing_reason(error: ProcReadError) -> &'static str {
    match error {
        ProcReadError::Denied if rustix::process::geteuid().is_root() => {
            "some processes deny access even to root, which may lack CAP_SYS_PTRACE"
        }
        ProcReadError::Denied => {
            "reading them from another user's process needs root: run with sudo"
        }
        ProcReadError::Absent => "no io file: the kernel needs CONFIG_TASK_IO_ACCOUNTING",
        other => other.reason(),
    }
}

fn open_files_missing_reason(error: ProcReadError) -> Option<&'static str> {
    match error {
        ProcReadError::Denied => {
            Some("before Linux 6.2, those of another user's process need root: run with sudo")
        }
        ProcReadError::TooManyEntries => Some("a process has too many to count before Linux 6.2"),
        // The process has just exited.
        ProcReadError::Absent => None,
        other => Some(other.reason()),
    }
}

/// A sum over the live processes. It is stored as a gap if there are processes and none could be
/// read.
#[derive(Default)]
struct SumOverProcesses {
    known: Option<i64>,
    any_process: bool,
}

impl SumOverProcesses {
    fn add(&mut self, value: Option<i64>) {
        self.any_process = true;
        if let Some(value) = value {
            self.known = Some(self.known.unwrap_or(0).saturating_add(value));
        }
    }

    fn write(&self, capture: &mut Writer, series: SeriesId, any_hidden: bool) {
        match self.known {
            None if self.any_process || any_hidden => capture.gap(series, "no process gives it"),
            sum => capture.set(series, sum.unwrap_or(0)),
        }
    }
}
