//! Records the resident and swapped memory of a process.

use tachograph_schema::catalogue::metric;
use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use crate::os::kernel_file::count_after;
use crate::sources::tasks::Pid;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{CachedFd, ProcFile, ProcReadError, ProcfsKind, TaskStat};

pub struct ProcessMemorySampler {
    pub rss_kib: Option<i64>,
    pub swap_kib: Option<i64>,
    /// A thread that was alive at the last reading. An exited thread's files show no memory.
    pub live_tid: Pid,
    status_file: CachedFd,
    rss: SeriesId,
    peak_rss: SeriesId,
    swap: SeriesId,
}

#[derive(Default)]
struct MemoryStatus {
    rss_kib: Option<i64>,
    peak_kib: Option<i64>,
    swap_kib: Option<i64>,
}

impl MemoryStatus {
    fn parse(text: &[u8]) -> Option<Self> {
        Some(MemoryStatus {
            rss_kib: Some(count_after(text, b"VmRSS:")?),
            peak_kib: count_after(text, b"VmHWM:"),
            swap_kib: count_after(text, b"VmSwap:"),
        })
    }
}

impl ProcessMemorySampler {
    pub fn new(capture: &mut Writer, group: GroupId, of: EntityId, pid: Pid) -> Self {
        ProcessMemorySampler {
            rss_kib: None,
            swap_kib: None,
            live_tid: pid,
            status_file: CachedFd::default(),
            rss: capture.declare_series(group, of, metric::RSS),
            peak_rss: capture.declare_series(group, of, metric::PEAK_RSS),
            swap: capture.declare_series(group, of, metric::SWAP),
        }
    }

    pub fn sample(&mut self, context: &mut SampleContext, pid: Pid, stat: &TaskStat) {
        let mut status = self.read(context, pid, self.live_tid);
        if status.is_err() && (stat.is_dead() || self.live_tid != pid) {
            status = self.read_through_any_thread(context, pid);
        }
        let is_real = context.procfs.kind != ProcfsKind::Simulated;
        // A cached `stat` descriptor can still be read after `hidepid` has hidden the process.
        let is_hidden = context.procfs.hides_processes && stat.rss_pages > Some(0);
        match status {
            Ok(status) => self.write(context.capture, status, "not in its status file"),
            // This is a kernel thread, or an exiting process that has released its memory.
            Err(ProcReadError::Absent | ProcReadError::Malformed) if is_real && !is_hidden => {
                (self.rss_kib, self.swap_kib) = (Some(0), Some(0));
                context.capture.set(self.rss, 0);
                context.capture.set(self.swap, 0);
            }
            Err(error) => {
                let pages = stat.rss_pages.filter(|_| !stat.is_dead());
                let rss_kib = pages.map(|pages| pages.saturating_mul(context.procfs.page_kib));
                self.write(
                    context.capture,
                    MemoryStatus { rss_kib, ..MemoryStatus::default() },
                    error.reason(),
                );
            }
        }
    }

    pub fn record_gap(&mut self, capture: &mut Writer, reason: &str) {
        self.write(capture, MemoryStatus::default(), reason);
    }

    fn write(&mut self, capture: &mut Writer, status: MemoryStatus, gap_reason: &str) {
        let MemoryStatus { rss_kib, peak_kib, swap_kib } = status;
        (self.rss_kib, self.swap_kib) = (rss_kib, swap_kib);
        for (series, kib) in [(self.rss, rss_kib), (self.peak_rss, peak_kib), (self.swap, swap_kib)]
        {
            match kib {
                Some(kib) => capture.set(series, kib),
                None => capture.gap(series, gap_reason),
            }
        }
    }

    fn read(
        &mut self,
        context: &mut SampleContext,
        pid: Pid,
        tid: Pid,
    ) -> Result<MemoryStatus, ProcReadError> {
        if std::mem::replace(&mut self.live_tid, tid) != tid {
            self.status_file = CachedFd::default();
        }
        let file = ProcFile::via_thread(pid, tid, "status");
        context.kernel.parse(file, &mut self.status_file, MemoryStatus::parse)
    }

    fn read_through_any_thread(
        &mut self,
        context: &mut SampleContext,
        pid: Pid,
    ) -> Result<MemoryStatus, ProcReadError> {
        context.kernel.list(Some(pid), context.ids)?;
        (0..context.ids.len())
            .find_map(|index| self.read(context, pid, context.ids[index]).ok())
            .ok_or(ProcReadError::Absent)
    }
}
