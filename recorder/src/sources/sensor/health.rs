//! Tracks whether a source works, and when to retry it after a failure.

use tachograph_schema::Writer;

use super::{SensorGroup, SourceStatus};
use crate::sources::SourceAvailability;

const MAX_RETRY_DELAY_US: i64 = 60_000_000;

/// Whether a source works, and when to retry it if it does not.
pub struct SourceHealth {
    source: String,
    availability: SourceAvailability,
    failure: Option<SourceFailure>,
}

struct SourceFailure {
    reason: String,
    since_us: i64,
    last_try_us: i64,
}

impl SourceHealth {
    pub fn new(source: String) -> Self {
        SourceHealth { availability: SourceAvailability::new(&*source), source, failure: None }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Registers a failure. Consecutive failures keep the reason of the first.
    pub fn fail(&mut self, now_us: i64, reason: impl FnOnce() -> String) {
        let first = || SourceFailure { reason: reason(), since_us: now_us, last_try_us: now_us };
        self.failure.get_or_insert_with(first).last_try_us = now_us;
    }

    pub fn recover(&mut self) {
        self.failure = None;
    }

    /// Call this if the user has been told in another way that the source is missing.
    pub fn suppress_warning(&mut self) {
        self.availability.has_warned = true;
    }

    pub fn reason(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.reason.as_str())
    }

    /// Returns the earliest time for a retry. The delay is a quarter of the time since the first
    /// failure, so a brief failure costs one sample and a permanent one costs almost nothing.
    pub fn retry_us(&self) -> i64 {
        self.failure.as_ref().map_or(i64::MIN, |failure| {
            failure.last_try_us
                + ((failure.last_try_us - failure.since_us) / 4).min(MAX_RETRY_DELAY_US)
        })
    }

    /// Records in the capture that the source has gone missing or has returned.
    pub fn record(&mut self, sensor_group: &mut SensorGroup, capture: &mut Writer) {
        match &self.failure {
            None => self.availability.set_available(capture, sensor_group.now_us()),
            Some(SourceFailure { reason, .. }) => {
                if self.availability.set_missing_silently(capture, sensor_group.now_us(), reason) {
                    sensor_group.queue_warning(&self.source, reason);
                }
            }
        }
    }

    pub fn status(&self) -> SourceStatus {
        let missing = self.reason().map(str::to_owned);
        SourceStatus {
            source: self.source.clone(),
            path: None,
            values: Vec::new(),
            missing,
            note: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_grows_with_the_outage_up_to_a_minute() {
        let mut health = SourceHealth::new("fan".into());
        let mut delay_after_failing_at = |now_s: i64| {
            health.fail(now_s * 1_000_000, || "gone".into());
            health.retry_us() / 1_000_000 - now_s
        };
        assert_eq!([100, 104, 140, 9000].map(&mut delay_after_failing_at), [0, 1, 10, 60]);
        health.recover();
        assert!(health.retry_us() < 0);
    }
}
