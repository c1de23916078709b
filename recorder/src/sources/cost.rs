//! The CPU time and memory that the recorder itself uses, sampled once in each chunk.

use std::fs::File;

use rustix::time::ClockId;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use crate::os;
use crate::os::{clock, kernel_file};
use crate::sources::Source;

pub struct RecorderCost {
    group: GroupId,
    cpu: SeriesId,
    peak_rss: SeriesId,
    missed_samples: SeriesId,
    memory: OwnPeakRss,
    helpers: Vec<HelperProcess>,
}

/// A child process that works for the recorder.
struct HelperProcess {
    /// The pid, until the helper has exited.
    pid: Option<i32>,
    /// The helper's CPU clock when the recording began, and at the last reading.
    first_cpu_ns: i64,
    last_cpu_ns: i64,
    /// The memory that the helper does not share with other processes.
    private_kib: i64,
}

impl HelperProcess {
    fn cpu_us(&mut self) -> i64 {
        match self.pid.and_then(os::process_cpu_ns) {
            Some(cpu_ns) => self.last_cpu_ns = cpu_ns,
            None => self.pid = None,
        }
        (self.last_cpu_ns - self.first_cpu_ns) / 1000
    }
}

impl RecorderCost {
    pub fn new(capture: &mut Writer, now_us: i64) -> Self {
        let group = capture.group("recorder", None);
        let recorder = capture.declare_entity(entity::RECORDER, None, None, Attributes::new());
        let mut cost = RecorderCost {
            group,
            cpu: capture.declare_series(group, recorder, metric::CPU),
            peak_rss: capture.declare_series(group, recorder, metric::PEAK_RSS),
            missed_samples: capture.declare_series(group, recorder, metric::MISSED_SAMPLES),
            memory: OwnPeakRss::open(),
            helpers: Vec::new(),
        };
        cost.before_seal(capture, now_us, 0);
        cost
    }
}

impl Source for RecorderCost {
    /// Counts the helper as part of the recorder. Its memory is read only once, as it is now.
    fn on_helper_started(&mut self, pid: u32) {
        let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let private_kib = kernel_file::count_after(&status, b"RssAnon:").unwrap_or(0);
        let pid = pid.cast_signed();
        let cpu_ns = os::process_cpu_ns(pid).unwrap_or(0);
        self.helpers.push(HelperProcess {
            pid: Some(pid),
            first_cpu_ns: cpu_ns,
            last_cpu_ns: cpu_ns,
            private_kib,
        });
    }

    fn before_seal(&mut self, capture: &mut Writer, now_us: i64, missed_samples: i64) {
        let helpers_cpu_us: i64 = self.helpers.iter_mut().map(HelperProcess::cpu_us).sum();
        let helpers_kib: i64 = self.helpers.iter().map(|helper| helper.private_kib).sum();
        capture.sample(self.group, now_us);
        capture.set(self.cpu, clock::read_us(ClockId::ProcessCPUTime) + helpers_cpu_us);
        capture.set(self.missed_samples, missed_samples);
        match self.memory.peak_rss_kib() {
            Some(kib) => capture.set(self.peak_rss, kib + helpers_kib),
            None => capture.gap(self.peak_rss, "/proc/self/status cannot be read"),
        }
    }
}

/// Reads the recorder's peak RSS from /proc. `getrusage` would be cheaper, but its peak may be that
/// of the process that started the recorder.
pub struct OwnPeakRss {
    status: Option<File>,
    buffer: Vec<u8>,
}

impl OwnPeakRss {
    pub fn open() -> Self {
        OwnPeakRss { status: File::open("/proc/self/status").ok(), buffer: Vec::new() }
    }

    pub fn peak_rss_kib(&mut self) -> Option<i64> {
        let text = kernel_file::reread(self.status.as_ref()?, &mut self.buffer).ok()?;
        kernel_file::count_after(text, b"VmHWM:")
    }
}
