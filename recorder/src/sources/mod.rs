//! What every source of samples has in common.

pub mod board;
pub mod cost;
pub mod maps;
pub mod markers;
pub mod schedule;
pub mod sensor;
pub mod system;
pub mod tasks;

use tachograph_schema::{Attributes, EntityId, Writer};

use crate::messages;

/// Something that is read again and again. The schedule calls it on the sampling thread,
/// so nothing in it may block.
pub trait Source {
    /// The time between its samples.
    fn interval_us(&self) -> i64;

    /// Opens a row of its group at `now_us`, and fills it.
    fn sample(&mut self, capture: &mut Writer, now_us: i64);

    /// Takes the last sample. This one may wait briefly for work on other threads.
    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample(capture, now_us);
    }
}

/// Whether one source can be read. An absence goes into the capture each time, and is told
/// to the user once.
pub struct Availability {
    source: String,
    absence: Option<EntityId>,
    told: bool,
}

impl Availability {
    pub fn new(source: impl Into<String>) -> Self {
        Availability { source: source.into(), absence: None, told: false }
    }

    /// `reason` gives the cause and, if there is one, the remedy.
    pub fn set_missing(&mut self, capture: &mut Writer, now_us: i64, reason: &str) {
        if self.set_missing_silently(capture, now_us, reason) {
            messages::note(format_args!("not recording {}: {reason}", self.source));
        }
    }

    /// Like [`missing`](Self::missing), but says whether the caller should tell the user.
    pub fn set_missing_silently(
        &mut self,
        capture: &mut Writer,
        now_us: i64,
        reason: &str,
    ) -> bool {
        if self.absence.is_some() {
            return false;
        }
        let about = Attributes::new().with("source", &*self.source).with("reason", reason);
        self.absence = Some(capture.entity("missing", None, Some(now_us), about));
        !std::mem::replace(&mut self.told, true)
    }

    pub fn set_available(&mut self, capture: &mut Writer, now_us: i64) {
        if let Some(absence) = self.absence.take() {
            capture.end(absence, now_us);
        }
    }
}
