//! Reads the calls of one segment.

use anyhow::Result;

use super::calls::Call;
use super::placement::place_jobs;
use crate::load::capture::Capture;
use crate::load::window::{Micros, Window};

pub(super) struct SegmentCalls {
    /// The calls in the window, in order of their `time`.
    pub calls: Vec<Call>,
    /// When calls were lost, and how many, in order.
    pub losses: Vec<(Micros, u32)>,
}

impl SegmentCalls {
    pub fn read(capture: &Capture, index: usize, window: &Window) -> Result<Self> {
        let stored = capture.segments[index].npu_calls()?;
        let since_start = |time_us: i64| (time_us - capture.start_us).max(0);
        let mut calls = Vec::from_iter(stored.calls.into_iter().map(|it| Call::new(it, capture)));
        place_jobs(&mut calls);
        calls.retain(|call| window.contains(call.time));
        if let Some(filter) = &capture.process_filter {
            calls.retain(|call| filter.includes_pid(call.pid, call.time));
        }
        calls.sort_by_key(|call| call.time);
        let losses = stored.losses.iter();
        let mut losses = Vec::from_iter(
            losses.map(|it| (since_start(it.time_us).min(capture.span.to), it.count)),
        );
        losses.sort_unstable();
        Ok(SegmentCalls { calls, losses })
    }
}
