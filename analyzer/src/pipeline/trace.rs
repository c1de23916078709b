//! Writes a recording as a Chrome trace.

use std::io::Write;

use anyhow::Result;

use crate::format::units;
use crate::load::StackOptions;
use crate::render::trace::TraceWriter;
use crate::selection::SelectedRecording;

/// Trace viewers run in a browser tab, and often fail to open more JSON than this.
const MAX_VIEWABLE_BYTES: u64 = 300_000_000;

/// Returns a warning if the trace may be too large for a viewer.
pub fn write(selected: &SelectedRecording, out: &mut dyn Write) -> Result<Option<String>> {
    let SelectedRecording { capture, window } = selected;
    let mut trace = TraceWriter::start(capture, window, out)?;
    trace.add_markers(&capture.markers(window)?)?;
    capture.slices(window, |slice| slice, |slice| Ok(trace.add(&slice)?))?;
    let options = StackOptions { wall: true, ..StackOptions::default() };
    capture.stack_samples(window, options, |table, samples, names| {
        Ok(trace.add_samples(table, samples, names)?)
    })?;
    capture.npu_calls(window, |calls| calls, |calls| Ok(trace.add_npu_calls(calls)?))?;
    let bytes = trace.finish()?;
    Ok((bytes > MAX_VIEWABLE_BYTES).then(|| {
        format!(
            "the trace of {} holds {} of JSON, which a viewer may not open: narrow it with --from \
             and --to",
            capture.name,
            units::size(bytes)
        )
    }))
}
