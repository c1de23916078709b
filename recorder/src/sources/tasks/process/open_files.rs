//! Records how many descriptors a process has open, and how many it may have.

use tachograph_schema::catalogue::metric;
use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use super::dma_buf::ProcessDmaBufs;
use crate::os::kernel_file::count_after;
use crate::sources::schedule::next_deadline;
use crate::sources::tasks::Pid;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{CachedFd, ProcFile, ProcReadError};

const PERIOD_US: i64 = 1_000_000;
const LIMIT_PERIOD_US: i64 = 10_000_000;
/// Where descriptors must be listed to be counted, each this many add a period to the wait for the
/// next count. That bounds the cost per second.
const LISTED_PER_PERIOD: i64 = 1024;

pub struct ProcessOpenFiles {
    last_count: Result<i64, ProcReadError>,
    has_run: bool,
    due_us: i64,
    limit_due_us: i64,
    limits_file: CachedFd,
    count: SeriesId,
    limit: SeriesId,
    dma_bufs: ProcessDmaBufs,
}

impl ProcessOpenFiles {
    pub fn new(capture: &mut Writer, group: GroupId, of: EntityId) -> Self {
        ProcessOpenFiles {
            last_count: Ok(0),
            has_run: true,
            due_us: i64::MIN,
            limit_due_us: i64::MIN,
            limits_file: CachedFd::default(),
            count: capture.declare_series(group, of, metric::OPEN_FILES),
            limit: capture.declare_series(group, of, metric::OPEN_FILES_LIMIT),
            dma_bufs: ProcessDmaBufs::new(capture, group, of),
        }
    }

    /// Returns why the last count failed, if it did.
    pub fn error(&self) -> Option<ProcReadError> {
        self.last_count.err()
    }

    /// Notes that the process may have opened or closed descriptors.
    pub fn mark_ran(&mut self) {
        self.has_run = true;
    }

    pub fn is_due(&self, context: &SampleContext) -> bool {
        (self.has_run || self.dma_bufs.is_overdue())
            && (context.now_us >= self.due_us || context.is_full_refresh)
    }

    /// Reads through `live_tid`, because an exited main thread has no descriptors.
    #[cold]
    pub fn sample(&mut self, context: &mut SampleContext, pid: Pid, live_tid: Pid) {
        let folder = ProcFile::via_thread(pid, live_tid, "fd");
        let count = context.kernel.count_descriptors(folder);
        // A program can change its own limit at any time, which matters only once its count
        // changes.
        let reads_limit = count != self.last_count || context.now_us >= self.limit_due_us;
        let limit = (reads_limit || context.is_full_refresh || context.is_full_sample).then(|| {
            self.limit_due_us = context.now_us + LIMIT_PERIOD_US;
            let limits = ProcFile::Process(pid, "limits");
            (self.limit, context.kernel.parse(limits, &mut self.limits_file, parse_soft_limit))
        });
        for (series, value) in [(self.count, count)].into_iter().chain(limit) {
            match value {
                Ok(value) => context.capture.set(series, value),
                Err(error) => context.capture.gap(series, error.reason()),
            }
        }
        self.dma_bufs.sample(context, folder, count);
        self.has_run = false;
        let before = std::mem::replace(&mut self.last_count, count).unwrap_or(0);
        let periods = match count {
            // A leak may end the process within a second, and the capture should show how close to
            // the limit it came.
            Ok(count) if context.procfs.counts_descriptors && count > before => 0,
            _ if context.procfs.counts_descriptors => 1,
            Ok(listed) => 1 + listed / LISTED_PER_PERIOD,
            Err(ProcReadError::TooManyEntries) => 60,
            Err(_) => 1,
        };
        // Periods are offset by pid, so that processes are not all counted in the same sample.
        let offset_us = i64::from(pid % 16) * PERIOD_US / 16;
        self.due_us =
            next_deadline(-offset_us, PERIOD_US, context.now_us) + (periods - 1) * PERIOD_US;
    }
}

/// The kernel never allows this limit to be `unlimited`.
fn parse_soft_limit(limits: &[u8]) -> Option<i64> {
    count_after(limits, b"Max open files")
}

#[cfg(test)]
mod tests {
    use rustix::process::{Resource, getrlimit};

    use super::*;

    #[test]
    fn the_limit_is_the_soft_one() {
        let text = b"Max processes   31 31 processes\nMax open files   1024   524288   files  \n";
        assert_eq!(parse_soft_limit(text), Some(1024));
        let own = parse_soft_limit(&std::fs::read("/proc/self/limits").unwrap());
        assert_eq!(own.map(|limit| limit as u64), getrlimit(Resource::Nofile).current);
    }
}
