//! Measures a trace, and works out which `--step` would make it small enough.

use crate::load::Micros;

/// The steps that can be suggested, in seconds.
const STEPS_S: [i64; 10] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 3_600];
/// A mean can have this many more digits than the values that it replaces.
const EXTRA_DIGITS: u64 = 7;

#[derive(Default)]
pub struct TraceSize {
    pub bytes: u64,
    counter_bytes: u64,
    /// An upper bound on `counter_bytes` with each of the steps.
    downsampled_bytes: [u64; STEPS_S.len()],
}

/// The events of one counter.
#[derive(Default)]
pub struct CounterSize {
    events: u64,
    bytes: u64,
    first: Micros,
    last: Micros,
}

impl CounterSize {
    pub fn add_event(&mut self, time: Micros, bytes: u64) {
        if self.events == 0 {
            self.first = time;
        }
        self.events += 1;
        self.bytes += bytes;
        self.last = time;
    }
}

impl TraceSize {
    pub(super) fn add_counter(&mut self, counter: &CounterSize) {
        let Some(event_bytes) = counter.bytes.checked_div(counter.events) else { return };
        self.counter_bytes += counter.bytes;
        for (bytes, step_s) in self.downsampled_bytes.iter_mut().zip(STEPS_S) {
            let steps = (counter.last - counter.first).unsigned_abs() / (step_s as u64 * 1_000_000);
            // One change within a step changes the mean of that step and of the next.
            *bytes += (2 * counter.events).min(steps + 3) * (event_bytes + EXTRA_DIGITS);
        }
    }

    /// Returns the shortest step, in seconds, with which the trace would have at most `max_bytes`.
    pub fn step_to_fit(&self, max_bytes: u64) -> Option<i64> {
        let other_bytes = self.bytes - self.counter_bytes;
        let mut sizes = STEPS_S.into_iter().zip(self.downsampled_bytes);
        sizes.find(|&(_, bytes)| other_bytes + bytes <= max_bytes).map(|(step_s, _)| step_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggested_step_is_the_shortest_that_fits_beside_the_other_events() {
        // An hour at 10 Hz is 36,000 events of 93 bytes. A step of 5 s leaves about 720 events of at
        // most 100 bytes, and a step of 10 s about 360.
        let mut counter = CounterSize::default();
        (0..36_000).for_each(|sample| counter.add_event(sample * 100_000, 93));
        let mut size = TraceSize { bytes: 36_000 * 93 + 50_000, ..TraceSize::default() };
        size.add_counter(&counter);
        let suggestions = [130_000, 100_000, 50_000].map(|max_bytes| size.step_to_fit(max_bytes));
        assert_eq!(suggestions, [Some(5), Some(10), None]);
    }
}
