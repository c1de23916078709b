//! Converts between the recording's monotonic clock and the boot and wall clocks, which can jump.

use tachograph_schema::Event;

use super::measurements::Measurements;
use super::window::Micros;

/// The boot clock gains less than this on the monotonic clock unless the machine was suspended.
const MIN_SUSPEND: Micros = 1_000_000;

/// The readings of the boot clock and the wall clock at one time in a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockAnchor {
    pub time: Micros,
    boot_us: i64,
    wall_us: i64,
}

/// A period in which the machine was suspended and the recording's clock stood still.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspend {
    pub woke: Micros,
    pub slept: Micros,
}

/// Gives the date and the time of day of any time in a recording. It counts back from the last
/// anchor, as [`ClockAnchor::time_of`] does, so `--from` accepts the times that it gives.
#[derive(Clone, Debug, Default)]
pub struct WallClock(Vec<ClockAnchor>);

impl WallClock {
    /// The anchors must be in order.
    pub fn new(anchors: Vec<ClockAnchor>) -> Self {
        WallClock(anchors)
    }

    /// The Unix time in microseconds, or `None` if the recording has no dates.
    pub fn unix_us(&self, time: Micros) -> Option<i64> {
        let last = self.0.last()?;
        let anchor = self.0[self.0.partition_point(|anchor| anchor.time <= time).saturating_sub(1)];
        Some(anchor.boot_us + (time - anchor.time) + (last.wall_us - last.boot_us))
    }
}

impl Measurements {
    pub fn wall_clock(&self) -> WallClock {
        WallClock(ClockAnchor::all(self))
    }

    /// The suspends that ended in the window, in order.
    pub fn suspends(&self) -> Vec<Suspend> {
        ClockAnchor::suspends(&ClockAnchor::all(self))
            .filter(|it| self.window.contains(it.woke))
            .collect()
    }
}

impl ClockAnchor {
    /// `start_us` is subtracted from the event's time to give the time since the start.
    pub(super) fn from_event(event: &Event, start_us: i64) -> Option<ClockAnchor> {
        let clock = |name| event.attributes.int(name).map(|us| us.clamp(-(1 << 60), 1 << 60));
        let (boot_us, wall_us) = (clock("boot_us")?, clock("wall_us")?);
        is_anchor(event).then_some(ClockAnchor { time: event.time_us - start_us, boot_us, wall_us })
    }

    pub fn all(recording: &Measurements) -> Vec<ClockAnchor> {
        recording.events.iter().filter_map(|event| ClockAnchor::from_event(event, 0)).collect()
    }

    /// The Unix time in microseconds that the machine's clock showed at a time in the recording.
    pub fn wall_time(anchors: &[ClockAnchor], time: Micros) -> Option<i64> {
        let after = anchors.partition_point(|anchor| anchor.time <= time);
        anchors.get(after.saturating_sub(1)).map(|anchor| anchor.wall_us + (time - anchor.time))
    }

    /// The time in the recording at which the wall clock showed `wall_us`. Boards boot with a wrong
    /// date and correct it later, so earlier times are counted back from the last anchor.
    pub fn time_of(anchors: &[ClockAnchor], wall_us: i64) -> Option<Micros> {
        let last = anchors.last()?;
        let boot_us = wall_us - (last.wall_us - last.boot_us);
        let after = anchors.partition_point(|anchor| anchor.boot_us <= boot_us);
        let anchor = anchors[after.saturating_sub(1)];
        let time = anchor.time + (boot_us - anchor.boot_us);
        // A date in the middle of a suspend maps to the moment of waking.
        Some(anchors.get(after).map_or(time, |next| time.min(next.time)))
    }

    /// Whether the boot clock gained nothing on the recording's clock, beyond the error of reading them.
    pub(super) fn stayed_awake_until(&self, later: &ClockAnchor) -> bool {
        const MAX_READING_ERROR: Micros = 10_000;
        ((later.boot_us - self.boot_us) - (later.time - self.time)).abs() <= MAX_READING_ERROR
    }

    fn suspends(anchors: &[ClockAnchor]) -> impl Iterator<Item = Suspend> {
        anchors.array_windows().filter_map(|[before, after]| {
            let slept = (after.boot_us - before.boot_us) - (after.time - before.time);
            (slept >= MIN_SUSPEND).then_some(Suspend { woke: after.time, slept })
        })
    }
}

pub(super) fn is_anchor(event: &Event) -> bool {
    event.kind == "anchor"
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: i64 = 1_000_000;

    fn anchor(time: i64, boot: i64, wall: i64) -> ClockAnchor {
        ClockAnchor { time: time * S, boot_us: boot * S, wall_us: wall * S }
    }

    #[test]
    fn a_date_is_found_before_the_clock_was_set_and_after_a_suspend() {
        let anchors = [anchor(0, 5, 5), anchor(10, 15, 9000), anchor(21, 626, 9611)];
        let time_of = |wall| ClockAnchor::time_of(&anchors, wall * S).unwrap() / S;
        assert_eq!([8993, 9005, 9300, 9620].map(time_of), [3, 15, 21, 30]);
        let date_of = |time| WallClock::new(anchors.to_vec()).unix_us(time * S).unwrap() / S;
        assert_eq!([3, 15, 30].map(date_of), [8993, 9005, 9620]);
        assert_eq!(
            ClockAnchor::suspends(&anchors).collect::<Vec<_>>(),
            [Suspend { woke: 21 * S, slept: 600 * S }]
        );
    }
}
