//! Deciding which of the signals that the recorder received the command has yet to receive.
//!
//! Each signal waits for a grace period. If a monitor reports the same signal by then, the command
//! has received it too, and the recorder's copy is dropped. For example, `timeout` sends SIGTERM to
//! the recorder and then to the process group. The recorder queues two copies, the monitor reports
//! one, and both are dropped, so the command receives only the one that was sent to the group.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;

/// How long a sender may take between signalling the recorder and the monitor, in either order.
/// This allows for a sender that is preempted in between on a busy machine.
const GRACE_US: i64 = 100_000;
/// How long after the original the outer recorder may relay its own copy.
const RELAY_DELAY_US: i64 = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub enum SignalOrigin {
    Direct,
    /// The outer recorder relays every signal, even one that other processes received.
    Relayed,
}

struct QueuedSignal {
    number: c_int,
    origin: SignalOrigin,
    received_us: i64,
}

#[derive(Default)]
pub struct PendingSignals {
    /// Oldest first.
    queue: VecDeque<QueuedSignal>,
    /// When the monitor reported a signal of which the recorder had no copy yet.
    unmatched_reports: BTreeMap<c_int, i64>,
    /// When each signal last arrived other than through the outer recorder.
    last_arrival_us: BTreeMap<c_int, i64>,
}

impl PendingSignals {
    pub fn recorder_received(&mut self, number: c_int, origin: SignalOrigin, now_us: i64) {
        if origin == SignalOrigin::Direct {
            self.last_arrival_us.insert(number, now_us);
            let reported_us = self.unmatched_reports.remove(&number);
            if reported_us.is_some_and(|reported_us| now_us - reported_us <= GRACE_US) {
                return;
            }
        }
        self.queue.push_back(QueuedSignal { number, origin, received_us: now_us });
    }

    pub fn monitor_received(&mut self, number: c_int, now_us: i64) {
        self.last_arrival_us.insert(number, now_us);
        if !self.queue.iter().any(|it| it.number == number && it.origin == SignalOrigin::Direct) {
            self.unmatched_reports.insert(number, now_us);
        }
        self.discard(number);
    }

    pub fn discard(&mut self, number: c_int) {
        self.queue.retain(|queued| queued.number != number);
    }

    /// When the grace period of the oldest signal ends.
    pub fn due_us(&self) -> Option<i64> {
        self.queue.front().map(|oldest| oldest.received_us + GRACE_US)
    }

    /// The next signal to forward, among those whose grace period had ended by `time_us`.
    pub fn pop_due(&mut self, time_us: i64) -> Option<c_int> {
        while self.due_us()? <= time_us {
            let QueuedSignal { number, origin, received_us } = self.queue.pop_front()?;
            let has_original = (self.last_arrival_us.get(&number))
                .is_some_and(|&arrival_us| arrival_us >= received_us - RELAY_DELAY_US);
            if origin == SignalOrigin::Direct || !has_original {
                return Some(number);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGHUP, SIGTERM};

    use super::*;

    /// Replays events such as `D0 M5`: a direct copy of SIGTERM at 0 ms, then the monitor's report
    /// at 5 ms. `R` is a relayed copy. Returns the times in milliseconds at which a signal is
    /// forwarded.
    fn forwarded_at(events: &str) -> Vec<i64> {
        let (mut pending, mut forwarded) = (PendingSignals::default(), Vec::new());
        for ms in 0..2000 {
            for event in events.split(' ').filter(|event| event[1..].parse() == Ok(ms)) {
                match &event[..1] {
                    "D" => pending.recorder_received(SIGTERM, SignalOrigin::Direct, ms * 1000),
                    "R" => pending.recorder_received(SIGTERM, SignalOrigin::Relayed, ms * 1000),
                    _ => pending.monitor_received(SIGTERM, ms * 1000),
                }
            }
            forwarded.extend(std::iter::from_fn(|| pending.pop_due(ms * 1000)).map(|_| ms));
        }
        forwarded
    }

    #[test]
    fn only_signals_that_the_monitor_missed_are_forwarded() {
        for (case, events, expected) in [
            ("recorder alone", "D0", &[100][..]),
            ("recorder alone, twice", "D0 D20", &[100, 120]),
            ("process group", "D0 M1", &[]),
            ("each in turn, recorder first", "D0 M90", &[]),
            ("each in turn, recorder last", "M0 D90", &[]),
            ("timeout", "D0 D1 M2", &[]),
            ("group, then recorder alone", "D0 M1 D10", &[110]),
            ("the same with the monitor first", "M0 D1 D10", &[110]),
            ("monitor alone, and the recorder much later", "M0 D500", &[600]),
        ] {
            assert_eq!(forwarded_at(events), expected, "{case}");
        }
    }

    #[test]
    fn a_relayed_signal_is_forwarded_only_if_it_came_no_other_way() {
        for (case, events, expected) in [
            ("outer recorder alone", "R0", &[100][..]),
            ("both recorders, by name", "D0 R5", &[100]),
            ("the same with the relay first", "R0 D5", &[105]),
            ("process group, with a slow relay", "D0 M1 R200", &[]),
            ("timeout", "R0 D1 M2 R150", &[]),
            ("group, then outer recorder alone", "D0 M1 R2 R500", &[600]),
        ] {
            assert_eq!(forwarded_at(events), expected, "{case}");
        }
    }

    #[test]
    fn a_report_of_one_signal_does_not_drop_another() {
        let mut pending = PendingSignals::default();
        pending.recorder_received(SIGHUP, SignalOrigin::Direct, 0);
        pending.recorder_received(SIGTERM, SignalOrigin::Direct, 0);
        pending.monitor_received(SIGTERM, 1);
        assert_eq!([pending.pop_due(GRACE_US), pending.pop_due(GRACE_US)], [Some(SIGHUP), None]);
    }
}
