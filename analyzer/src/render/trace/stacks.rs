//! Writes stack samples as nested slices on their threads, which viewers draw as a flame chart.
//!
//! A sample stands for the time just before it. A function that is in consecutive samples of a
//! thread becomes one slice, although it may have been called many times.

use std::io;

use serde_json::json;

use super::events::{EventWriter, TrackId};
use crate::format::demangle::abbreviate;
use crate::format::text::printable;
use crate::load::{Activity, Function, Micros, Span, StackSample, StackTable};

const MAX_NAME_COLUMNS: usize = 200;
/// Deeper frames are left out. A viewer could not show them, and recursion would multiply the size.
const MAX_DEPTH: usize = 128;

/// The slices of one thread's track.
pub struct FlameChart {
    track: TrackId,
    /// The slices are clipped to this.
    lifetime: Span,
    /// Each function whose slice is still open, and its start. The outermost comes first.
    open_calls: Vec<(Function, Micros)>,
    /// When the last sample ended.
    end: Micros,
}

impl FlameChart {
    pub fn new(track: TrackId, lifetime: Span) -> Self {
        FlameChart { track, lifetime, open_calls: Vec::new(), end: lifetime.from }
    }

    /// Adds samples that were taken at one time. There are two if the thread was runnable for
    /// longer than it ran.
    pub fn add(
        &mut self,
        table: &StackTable,
        samples: &[StackSample],
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let mut later: Micros = samples.iter().map(|sample| sample.weight).sum();
        // Samples are never exactly a period apart, so a small gap between two is not idle time. A
        // Python thread is sampled even while it is idle, and at less regular times.
        let max_gap = if samples[0].activity == Activity::Native { later / 2 } else { 2 * later };
        let start = samples[0].time - later;
        if start - self.end > max_gap || self.open_calls.is_empty() {
            self.close_from(0, events)?;
            self.end = start.clamp(self.end, self.lifetime.to);
        }
        for sample in samples {
            later -= sample.weight;
            let end = (sample.time - later).min(self.lifetime.to);
            if end > self.end {
                self.enter(table, sample, events)?;
                self.end = end;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, events: &mut EventWriter) -> io::Result<()> {
        self.close_from(0, events)
    }

    fn enter(
        &mut self,
        table: &StackTable,
        sample: &StackSample,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let wait = sample.activity.wait_frame();
        let frames = table.frames(sample.stack).map(|frame| table.function(frame.function));
        let mut calls = Vec::from_iter(wait.iter().chain(frames));
        calls.reverse();
        calls.truncate(MAX_DEPTH);
        let open = self.open_calls.iter().map(|(function, _)| function);
        let shared = open.zip(&calls).take_while(|&(open, &call)| open == call).count();
        self.close_from(shared, events)?;
        self.open_calls.extend(calls[shared..].iter().map(|&call| (call.clone(), self.end)));
        Ok(())
    }

    /// A caller is written before its callees, since viewers nest equal slices in that order.
    fn close_from(&mut self, depth: usize, events: &mut EventWriter) -> io::Result<()> {
        for (function, start) in self.open_calls.drain(depth..) {
            let name = abbreviate(&function.name, MAX_NAME_COLUMNS);
            let name = if name.is_empty() { "(unnamed)" } else { &name };
            let event_args = json!({"module": printable(&function.module)});
            events.slice_in(self.track, "sample", name, Span::new(start, self.end), &event_args)?;
        }
        Ok(())
    }
}
