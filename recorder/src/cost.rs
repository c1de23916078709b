//! What the recorder itself uses.

use std::fs::File;

use rustix::time::ClockId;
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use crate::{clock, kernel_file};

pub struct Cost {
    group: GroupId,
    cpu: SeriesId,
    peak_rss: SeriesId,
    missed_samples: SeriesId,
    memory: OwnMemory,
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
        };
        cost.sample(capture, now_us, 0);
        cost
    }

    pub fn sample(&mut self, capture: &mut Writer, now_us: i64, missed_samples: i64) {
        capture.sample(self.group, now_us);
        capture.set(self.cpu, clock::read_us(ClockId::ProcessCPUTime));
        capture.set(self.missed_samples, missed_samples);
        match self.memory.peak_rss_kib() {
            Some(kib) => capture.set(self.peak_rss, kib),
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
