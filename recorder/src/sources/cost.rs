//! What the recorder itself uses.

use std::fs::File;

use rustix::time::ClockId;
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use crate::os;
use crate::os::{clock, kernel_file};

pub struct Cost {
    group: GroupId,
    cpu: SeriesId,
    peak_rss: SeriesId,
    missed_samples: SeriesId,
    memory: OwnMemory,
    helpers: Vec<Helper>,
}

/// A child process that works for the recorder.
struct Helper {
    /// Its pid, until it has exited.
    pid: Option<i32>,
    /// Its CPU clock when the recording began, and at the last reading.
    first_cpu_ns: i64,
    last_cpu_ns: i64,
    /// The memory that it does not share with other processes.
    private_kib: i64,
}

impl Helper {
    fn cpu_us(&mut self) -> i64 {
        match self.pid.and_then(os::process_cpu_ns) {
            Some(cpu_ns) => self.last_cpu_ns = cpu_ns,
            None => self.pid = None,
        }
        (self.last_cpu_ns - self.first_cpu_ns) / 1000
    }
}

impl Cost {
    pub fn new(capture: &mut Writer, now_us: i64) -> Self {
        let group = capture.group("recorder", None);
        let recorder = capture.entity("recorder", None, None, Attributes::new());
        let mut cost = Cost {
            group,
            cpu: capture.counter(group, recorder, "cpu", "us"),
            peak_rss: capture.gauge(group, recorder, "peak_rss", "kib"),
            missed_samples: capture.counter(group, recorder, "missed_samples", "count"),
            memory: OwnMemory::open(),
            helpers: Vec::new(),
        };
        cost.sample(capture, now_us, 0);
        cost
    }

    /// Counts an idle child, whose memory does not change, as part of the recorder.
    pub fn add_helper(&mut self, pid: u32) {
        let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let private_kib = kernel_file::count_after(&status, b"RssAnon:").unwrap_or(0);
        let pid = pid.cast_signed();
        let cpu_ns = os::process_cpu_ns(pid).unwrap_or(0);
        self.helpers.push(Helper {
            pid: Some(pid),
            first_cpu_ns: cpu_ns,
            last_cpu_ns: cpu_ns,
            private_kib,
        });
    }

    pub fn sample(&mut self, capture: &mut Writer, now_us: i64, missed_samples: i64) {
        let helpers_cpu_us: i64 = self.helpers.iter_mut().map(Helper::cpu_us).sum();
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

/// `getrusage` would be cheaper, but its peak may be that of whatever started the recorder.
pub struct OwnMemory {
    status: Option<File>,
    buffer: Vec<u8>,
}

impl OwnMemory {
    pub fn open() -> Self {
        OwnMemory { status: File::open("/proc/self/status").ok(), buffer: Vec::new() }
    }

    pub fn peak_rss_kib(&mut self) -> Option<i64> {
        let text = kernel_file::reread(self.status.as_ref()?, &mut self.buffer).ok()?;
        kernel_file::count_after(text, b"VmHWM:")
    }
}
