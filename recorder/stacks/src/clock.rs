//! The monotonic clock, on which a capture is timed.

use std::fs;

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
