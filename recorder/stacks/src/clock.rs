//! The monotonic clock, on which a capture is timed, and the CPU clocks of processes.

use std::{fs, io};

use rustix::time::{ClockId, clock_gettime};

const NS_PER_SECOND: i64 = 1_000_000_000;

pub fn now_ns() -> i64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * NS_PER_SECOND + time.tv_nsec
}

/// How far the clock is ahead in this process's time namespace. Perf timestamps ignore that.
pub fn namespace_offset_ns() -> i64 {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let parse = |line: &str| {
        let mut numbers = line.strip_prefix("monotonic")?.split_whitespace().map(str::parse::<i64>);
        numbers.next()?.ok()?.checked_mul(NS_PER_SECOND)?.checked_add(numbers.next()?.ok()?)
    };
    offsets.lines().find_map(parse).unwrap_or(0)
}

/// Returns the CPU time of a whole process. The call fails once the process has been reaped.
#[allow(unsafe_code)]
pub fn process_cpu_ns(pid: i32) -> io::Result<u64> {
    // This is the id that `clock_getcpuclockid` gives, without the system call that it makes.
    let clock = (!pid << 3) | 2;
    let mut time = libc::timespec::default();
    // SAFETY: The call only writes to `time`, which is valid for its duration.
    if unsafe { libc::clock_gettime(clock, &mut time) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
