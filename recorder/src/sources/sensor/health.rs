//! Whether a source works, and when to try it again if it does not.

use tachograph_schema::Writer;

use super::{Ledger, SourceStatus};
use crate::sources::Availability;

const LONGEST_PAUSE_US: i64 = 60_000_000;

pub struct Health {
    source: String,
    presence: Availability,
    fault: Option<Fault>,
}

struct Fault {
    reason: String,
    since_us: i64,
    tried_us: i64,
}

impl Health {
    pub fn new(source: String) -> Self {
        Health { presence: Availability::new(&*source), source, fault: None }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Notes a failure. A run of them keeps the reason of the first.
    pub fn fail(&mut self, now_us: i64, reason: impl FnOnce() -> String) {
        let first = || Fault { reason: reason(), since_us: now_us, tried_us: now_us };
        self.fault.get_or_insert_with(first).tried_us = now_us;
    }

    pub fn recover(&mut self) {
        self.fault = None;
    }

    pub fn reason(&self) -> Option<&str> {
        self.fault.as_ref().map(|fault| fault.reason.as_str())
    }

    /// The earliest time for another try. The pause is a quarter of the time that it has been
    /// failing, so a hiccup costs one sample, and what is gone for good costs next to nothing.
    pub fn retry_us(&self) -> i64 {
        self.fault.as_ref().map_or(i64::MIN, |fault| {
            fault.tried_us + ((fault.tried_us - fault.since_us) / 4).min(LONGEST_PAUSE_US)
        })
    }

    /// Puts the start or the end of an absence into the capture.
    pub fn record(&mut self, ledger: &mut Ledger, capture: &mut Writer) {
        match &self.fault {
            None => self.presence.set_available(capture, ledger.now_us()),
            Some(Fault { reason, .. }) => {
                if self.presence.set_missing_silently(capture, ledger.now_us(), reason) {
                    ledger.add_news(&self.source, reason);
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
    fn the_pause_grows_with_the_outage_up_to_a_minute() {
        let mut health = Health::new("fan".into());
        let mut pause_after_failing_at = |now_s: i64| {
            health.fail(now_s * 1_000_000, || "gone".into());
            health.retry_us() / 1_000_000 - now_s
        };
        assert_eq!([100, 104, 140, 9000].map(&mut pause_after_failing_at), [0, 1, 10, 60]);
        health.recover();
        assert!(health.retry_us() < 0);
    }
}
