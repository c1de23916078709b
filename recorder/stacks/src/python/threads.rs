//! Follows the kernel's view of a process's threads: which have run, for how long, and which are
//! runnable now.
//!
//! The process's CPU clock is the sum of its threads' clocks and the time of those that have ended.
//! So only the threads that ran recently are read at each sample. If they explain the whole advance
//! of the process's clock, no other thread has run.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::clock::process_cpu_ns;

/// A thread counts as recently active for this long after it has run.
const RECENT_US: i64 = 1_000_000;
/// The number of threads in a process whose files stay open between samples.
const MAX_CACHED_THREADS: usize = 8;

/// Some kernels have no `schedstat`, and some fill it with zeros.
static HAS_SCHEDSTAT: LazyLock<bool> = LazyLock::new(|| {
    let text = fs::read("/proc/thread-self/schedstat").unwrap_or_default();
    parse_schedstat(&text).is_some_and(|counters| counters.timeslices > 0)
});

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct RunCounters {
    /// While a thread runs, this advances only at the scheduler's tick.
    cpu_ns: u64,
    /// This advances as soon as a thread gets a core.
    timeslices: u64,
}

#[derive(Default)]
pub struct Thread {
    /// The thread's id in its own pid namespace, which is the one that the interpreter knows.
    inner_tid: i32,
    /// Whether the thread's stack may have changed since this flag was cleared.
    pub has_run: bool,
    /// Whether the thread is running or waiting for a core.
    pub is_runnable: bool,
    counters: RunCounters,
    /// CPU time that no sample stands for yet.
    unsampled_ns: u64,
    recent_until_us: i64,
    schedstat: Option<File>,
    stat: Option<File>,
}

impl Thread {
    /// Takes up to `weight_us` from the CPU time that no sample stands for yet.
    pub fn take_cpu_us(&mut self, weight_us: u32) -> u32 {
        let taken_us = (self.unsampled_ns / 1000).min(weight_us.into());
        self.unsampled_ns -= taken_us * 1000;
        taken_us as u32
    }

    pub fn ran_recently(&self, now_us: i64) -> bool {
        self.is_runnable || now_us < self.recent_until_us
    }

    fn refresh(&mut self, pid: i32, tid: i32, now_us: i64) -> Option<()> {
        let mut buffer = [0; 512];
        let mut counters = None;
        if *HAS_SCHEDSTAT {
            let text = read_task_file(&mut self.schedstat, pid, tid, "schedstat", &mut buffer)?;
            counters = Some(parse_schedstat(text)?);
            if counters == Some(self.counters) && !self.is_runnable {
                return Some(());
            }
            self.recent_until_us = now_us + RECENT_US;
        }
        let (is_runnable, cpu_ticks) =
            parse_stat(read_task_file(&mut self.stat, pid, tid, "stat", &mut buffer)?)?;
        let counters = counters.unwrap_or_else(|| RunCounters {
            cpu_ns: cpu_ticks * (1_000_000_000 / rustix::param::clock_ticks_per_second()),
            timeslices: 0,
        });
        self.unsampled_ns += counters.cpu_ns.saturating_sub(self.counters.cpu_ns);
        (self.counters, self.is_runnable, self.has_run) = (counters, is_runnable, true);
        Some(())
    }

    fn close_files(&mut self) {
        (self.schedstat, self.stat) = (None, None);
    }
}

pub struct Threads {
    pid: i32,
    has_own_namespace: bool,
    /// The process's CPU time that the threads' counters did not explain at the last refresh.
    unexplained_ns: Option<u64>,
    pub by_tid: FxHashMap<i32, Thread>,
    /// Whether a thread has appeared since this flag was cleared.
    pub has_new: bool,
}

impl Threads {
    /// Starts to follow a process. The CPU time that it has used so far is left out.
    pub fn new(pid: i32, now_us: i64) -> io::Result<Self> {
        let status = fs::read(format!("/proc/{pid}/status"))?;
        let mut threads = Threads {
            pid,
            has_own_namespace: parse_inner_tid(&status).is_some(),
            unexplained_ns: None,
            by_tid: FxHashMap::default(),
            has_new: false,
        };
        threads.refresh(now_us)?;
        for thread in threads.by_tid.values_mut() {
            (thread.unsampled_ns, thread.recent_until_us) = (0, 0);
        }
        Ok(threads)
    }

    pub fn refresh(&mut self, now_us: i64) -> io::Result<()> {
        let pid = self.pid;
        let mut recent = 0;
        self.by_tid.retain(|&tid, thread| {
            let is_recent = thread.ran_recently(now_us);
            recent += usize::from(is_recent);
            let is_alive = !is_recent || thread.refresh(pid, tid, now_us).is_some();
            if !is_recent || recent > MAX_CACHED_THREADS {
                thread.close_files();
            }
            is_alive
        });
        let cpu_ns = process_cpu_ns(pid)?;
        if self.unexplained_ns == Some(self.unexplained(cpu_ns)) {
            return Ok(());
        }

        let mut known = std::mem::take(&mut self.by_tid);
        for entry in fs::read_dir(format!("/proc/{pid}/task"))? {
            let Ok(tid) = entry?.file_name().to_string_lossy().parse() else { continue };
            let mut thread = known.remove(&tid).unwrap_or_else(|| self.new_thread(tid));
            if !thread.ran_recently(now_us) {
                if thread.refresh(pid, tid, now_us).is_none() {
                    continue;
                }
                thread.close_files();
            }
            self.by_tid.insert(tid, thread);
        }
        self.unexplained_ns = Some(self.unexplained(cpu_ns));
        Ok(())
    }

    /// Translates the id that a thread has for itself. Returns `None` if there is no such thread.
    pub fn outer_tid(&self, inner_tid: i32) -> Option<i32> {
        if self.has_own_namespace {
            self.by_tid
                .iter()
                .find(|(_, thread)| thread.inner_tid == inner_tid)
                .map(|(&tid, _)| tid)
        } else {
            self.by_tid.contains_key(&inner_tid).then_some(inner_tid)
        }
    }

    fn unexplained(&self, process_cpu_ns: u64) -> u64 {
        process_cpu_ns.wrapping_sub(self.by_tid.values().map(|each| each.counters.cpu_ns).sum())
    }

    fn new_thread(&mut self, tid: i32) -> Thread {
        self.has_new = true;
        let read = || parse_inner_tid(&fs::read(task_path(self.pid, tid, "status")).ok()?);
        let inner_tid = self.has_own_namespace.then(read).flatten().unwrap_or(tid);
        Thread { inner_tid, ..Thread::default() }
    }
}

fn task_path(pid: i32, tid: i32, name: &str) -> String {
    format!("/proc/{pid}/task/{tid}/{name}")
}

fn read_task_file<'a>(
    cached: &mut Option<File>,
    pid: i32,
    tid: i32,
    name: &str,
    buffer: &'a mut [u8],
) -> Option<&'a [u8]> {
    let file = cached.take().or_else(|| File::open(task_path(pid, tid, name)).ok())?;
    let length = cached.insert(file).read_at(buffer, 0).ok()?;
    Some(&buffer[..length])
}

fn parse_schedstat(text: &[u8]) -> Option<RunCounters> {
    let mut fields = str::from_utf8(text).ok()?.split_ascii_whitespace();
    let cpu_ns = fields.next()?.parse().ok()?;
    Some(RunCounters { cpu_ns, timeslices: fields.nth(1)?.parse().ok()? })
}

/// Returns whether the thread is runnable, and its CPU time in clock ticks.
fn parse_stat(text: &[u8]) -> Option<(bool, u64)> {
    let after_name = text.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let is_runnable = fields.next()? == "R";
    let user: u64 = fields.nth(10)?.parse().ok()?;
    let system: u64 = fields.next()?.parse().ok()?;
    Some((is_runnable, user + system))
}

/// Returns a thread's id in its innermost pid namespace, if that is not our namespace.
fn parse_inner_tid(status: &[u8]) -> Option<i32> {
    let ids = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"NSpid:"))?;
    str::from_utf8(ids).ok()?.split_ascii_whitespace().skip(1).last()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_files_are_parsed() {
        let counters = RunCounters { cpu_ns: 5_000_000_001, timeslices: 7 };
        assert_eq!(parse_schedstat(b"5000000001 300 7\n"), Some(counters));
        assert_eq!(parse_schedstat(b""), None);

        let stat = b"9 (a) S \xff) R 1 9 9 0 -1 4194304 100 0 0 0 30 12 5 5 20 0 1";
        assert_eq!(parse_stat(stat), Some((true, 42)));
        assert_eq!(parse_stat(b"9 (a) S 1 9"), None);

        assert_eq!(parse_inner_tid(b"Name:\t\xff\nNSpid:\t900\t12\t3\nNSpgid:\t1\n"), Some(3));
        assert_eq!(parse_inner_tid(b"NSpid:\t900\n"), None);
    }

    #[test]
    fn samples_cannot_take_more_cpu_time_than_the_thread_had() {
        let mut thread = Thread { unsampled_ns: 55_000_900, ..Thread::default() };
        assert_eq!([40_000; 3].map(|weight_us| thread.take_cpu_us(weight_us)), [40_000, 15_000, 0]);
    }
}
