//! The monotonic clock that times every sample, and the anchors that tie it to the other two.

use rustix::time::{ClockId, clock_gettime};
use tachograph_schema::{Attributes, Writer};

/// A clock has jumped if it has moved this far relative to the monotonic clock.
const MIN_JUMP_US: i64 = 10_000;

/// The monotonic, boot and wall clocks, read at one moment.
#[derive(Clone, Copy)]
pub struct ClockReadings {
    pub now_us: i64,
    /// Unlike the monotonic clock, this includes time spent suspended.
    pub boot_us: i64,
    pub wall_us: i64,
}

pub trait TimeSource {
    fn now_us(&self) -> i64;
    fn read_all(&self) -> ClockReadings;
}

pub struct KernelClock;

impl TimeSource for KernelClock {
    fn now_us(&self) -> i64 {
        now_us()
    }

    fn read_all(&self) -> ClockReadings {
        let read = || ClockReadings {
            now_us: now_us(),
            boot_us: read_us(ClockId::Boottime),
            wall_us: read_us(ClockId::Realtime),
        };
        // Being preempted between the readings would look like a jump.
        let first = read();
        if now_us() - first.now_us < MIN_JUMP_US / 4 { first } else { read() }
    }
}

pub fn now_us() -> i64 {
    read_us(ClockId::Monotonic)
}

pub fn read_us(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// The clock readings that were last written to the capture.
pub struct ClockAnchor(ClockReadings);

impl ClockAnchor {
    pub fn write(capture: &mut Writer, at: ClockReadings) -> Self {
        let clocks = Attributes::new().with("boot_us", at.boot_us).with("wall_us", at.wall_us);
        capture.event(at.now_us, "anchor", None, clocks);
        ClockAnchor(at)
    }

    /// Whether the anchor still converts monotonic time to the right boot time and wall time.
    pub fn is_accurate(&self, at: ClockReadings) -> bool {
        let passed_us = at.now_us - self.0.now_us;
        [at.boot_us - self.0.boot_us, at.wall_us - self.0.wall_us]
            .iter()
            .all(|moved_us| (moved_us - passed_us).abs() < MIN_JUMP_US)
    }
}
