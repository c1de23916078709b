//! The CPU time and memory that the recorder itself uses, sampled once in each chunk.

use std::fs::File;

use rustix::time::ClockId;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use crate::os;
use crate::os::usage::ResourceUsage;
use crate::os::{clock, kernel_file};
use crate::sources::{HelperKind, Source};

pub struct RecorderCost {
    group: GroupId,
    cpu: SeriesId,
    peak_rss: SeriesId,
    missed_samples: SeriesId,
    memory: PeakRssReader,
    /// The recorder's page faults when its peak RSS was read, which cannot rise without one.
    faults_at_reading: Option<i64>,
    peak_kib: Option<i64>,
    helpers: Vec<HelperProcess>,
}

/// A process that works for the recorder.
struct HelperProcess {
    /// The pid, until the helper has exited.
    pid: Option<i32>,
    /// The helper's CPU clock when it began to count, and at the last reading.
    first_cpu_ns: i64,
    last_cpu_ns: i64,
    /// An idle helper's private memory, or a working helper's peak RSS at the last reading.
    memory_kib: i64,
    /// This is `None` for an idle helper.
    peak_rss: Option<PeakRssReader>,
}

impl HelperProcess {
    fn cpu_us(&mut self) -> i64 {
        match self.pid.and_then(os::process_cpu_ns) {
            Some(cpu_ns) => self.last_cpu_ns = cpu_ns,
            None => self.pid = None,
        }
        (self.last_cpu_ns - self.first_cpu_ns) / 1000
    }

    fn read_memory_kib(&mut self) -> i64 {
        let peak_kib = self.peak_rss.as_mut().and_then(PeakRssReader::peak_rss_kib);
        self.memory_kib = peak_kib.unwrap_or(self.memory_kib);
        self.memory_kib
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
            memory: PeakRssReader::of_recorder(),
            faults_at_reading: None,
            peak_kib: None,
            helpers: Vec::new(),
        };
        cost.before_seal(capture, now_us, 0);
        cost
    }
}

impl Source for RecorderCost {
    /// Counts the helper as part of the recorder.
    fn on_helper_started(&mut self, pid: u32, kind: HelperKind) {
        let mut status = PeakRssReader::open(&format!("/proc/{pid}/status"));
        let memory_kib = status.read_kib(b"RssAnon:").unwrap_or(0);
        let (pid, is_idle) = (pid.cast_signed(), kind == HelperKind::Idle);
        let cpu_ns = os::process_cpu_ns(pid).unwrap_or(0);
        self.helpers.push(HelperProcess {
            pid: Some(pid),
            first_cpu_ns: if is_idle { cpu_ns } else { 0 },
            last_cpu_ns: cpu_ns,
            memory_kib,
            peak_rss: (!is_idle).then_some(status),
        });
    }

    /// A helper exits before the last chunk is sealed, and its memory cannot be read after that.
    fn close_input(&mut self, _: &mut Writer, _: i64) {
        self.helpers.iter_mut().for_each(|helper| _ = helper.read_memory_kib());
    }

    fn before_seal(&mut self, capture: &mut Writer, now_us: i64, missed_samples: i64) {
        let helpers_cpu_us: i64 = self.helpers.iter_mut().map(HelperProcess::cpu_us).sum();
        let helpers_kib: i64 = self.helpers.iter_mut().map(HelperProcess::read_memory_kib).sum();
        capture.sample(self.group, now_us);
        capture.set(self.cpu, clock::read_us(ClockId::ProcessCPUTime) + helpers_cpu_us);
        capture.set(self.missed_samples, missed_samples);
        let usage = ResourceUsage::of_self();
        let faults = usage.minor_faults + usage.major_faults;
        if self.faults_at_reading.replace(faults) != Some(faults) || self.peak_kib.is_none() {
            self.peak_kib = self.memory.peak_rss_kib();
        }
        match self.peak_kib {
            Some(kib) => capture.set(self.peak_rss, kib + helpers_kib),
            None => capture.gap(self.peak_rss, "/proc/self/status cannot be read"),
        }
    }
}

/// Reads a process's peak RSS from /proc. For the recorder itself `getrusage` would be cheaper, but
/// its peak may be that of the process that started the recorder.
pub struct PeakRssReader {
    status: Option<File>,
    buffer: Vec<u8>,
}

impl PeakRssReader {
    pub fn of_recorder() -> Self {
        Self::open("/proc/self/status")
    }

    fn open(status_path: &str) -> Self {
        PeakRssReader { status: File::open(status_path).ok(), buffer: Vec::new() }
    }

    pub fn peak_rss_kib(&mut self) -> Option<i64> {
        self.read_kib(b"VmHWM:")
    }

    fn read_kib(&mut self, key: &[u8]) -> Option<i64> {
        let text = kernel_file::reread(self.status.as_ref()?, &mut self.buffer).ok()?;
        kernel_file::count_after(text, key)
    }
}
