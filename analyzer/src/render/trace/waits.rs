//! Writes a thread's waits as slices on a track of their own.

use std::io;

use serde_json::json;

use super::events::{AsyncTrack, EventWriter};
use crate::analysis::derived::round_decimals;
use crate::format::text::printable;
use crate::load::{Micros, WaitSpan};

/// A span in which the thread was blocked for a smaller share of the time than this is left out.
const MIN_BLOCKED_SHARE: f64 = 0.1;

/// One slice covers all the thread's waits, because viewers name the track after it.
pub struct WaitTrack {
    name: String,
    /// The track, and the end of its last wait. It is opened at the first wait.
    open: Option<(AsyncTrack, Micros)>,
}

impl WaitTrack {
    /// `prefix` names the thread.
    pub fn new(prefix: &str) -> Self {
        WaitTrack { name: format!("{prefix}waits"), open: None }
    }

    pub fn add(
        &mut self,
        pid: i64,
        waits: &[WaitSpan],
        events: &mut EventWriter,
    ) -> io::Result<()> {
        // The time between short waits of no known reason is already plain from the CPU counter.
        let is_shown = |wait: &&WaitSpan| match wait.channel {
            _ if wait.span.length() == 0 => false,
            Some(_) => wait.blocked_share() >= MIN_BLOCKED_SHARE,
            None => wait.is_mostly_blocked(),
        };
        for wait in waits.iter().filter(is_shown) {
            let track = match self.open {
                Some((track, _)) => track,
                None => events.open_track(pid, &self.name, wait.span.from, &json!({}))?,
            };
            let blocked = if wait.is_mostly_blocked() { "blocked" } else { "partly blocked" };
            let mut event_args = json!({"blocked_s": round_decimals(wait.blocked_s)});
            let name = match &wait.channel {
                Some(channel) => {
                    event_args["wchan"] = printable(&channel.symbol).into();
                    format!("{blocked}: {}", channel.reason)
                }
                None => blocked.to_owned(),
            };
            events.nested_span(track, &name, wait.span, &event_args)?;
            self.open = Some((track, wait.span.to));
        }
        Ok(())
    }

    pub fn close(self, events: &mut EventWriter) -> io::Result<()> {
        self.open.map_or(Ok(()), |(track, end)| events.close_span(track, &self.name, end))
    }
}
