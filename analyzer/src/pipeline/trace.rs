//! Writes a recording as a Chrome trace.

use std::io::Write;

use anyhow::Result;

use crate::format::units;
use crate::load::{Micros, StackOptions};
use crate::render::trace::{TraceSize, TraceWriter};
use crate::selection::SelectedRecording;

/// Trace viewers run in a browser tab, and often fail to open more JSON than this.
const MAX_VIEWABLE_BYTES: u64 = 300_000_000;

/// Returns a warning if the trace may be too large for a viewer. Counters are downsampled to `step`.
pub fn write(
    selected: &SelectedRecording,
    step: Option<Micros>,
    out: &mut dyn Write,
) -> Result<Option<String>> {
    let SelectedRecording { capture, window } = selected;
    let markers = capture.markers(window)?;
    let mut trace = TraceWriter::start(capture, window, &markers, step, out)?;
    capture.slices(window, |slice| slice, |slice| Ok(trace.add(&slice)?))?;
    let options = StackOptions { wall: true, ..StackOptions::default() };
    capture.stack_samples(window, options, |table, samples, names| {
        Ok(trace.add_samples(table, samples, names)?)
    })?;
    capture.npu_calls(window, |calls| calls, |calls| Ok(trace.add_npu_calls(calls)?))?;
    Ok(size_warning(&capture.name, &trace.finish()?, MAX_VIEWABLE_BYTES))
}

fn size_warning(name: &str, size: &TraceSize, max_bytes: u64) -> Option<String> {
    let remedy = match size.step_to_fit(max_bytes) {
        Some(step_s) => format!(
            "downsample its counters with `tacho trace --step {step_s}s`, or narrow it with --from and --to"
        ),
        None => "narrow it with --from and --to. --step would not be enough, because it \
                 downsamples only counters"
            .to_owned(),
    };
    (size.bytes > max_bytes).then(|| {
        let bytes = units::size(size.bytes);
        format!("the trace of {name} holds {bytes} of JSON, which a viewer may not open: {remedy}")
    })
}
