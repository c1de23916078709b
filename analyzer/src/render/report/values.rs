//! The forms that the charts and the lanes of tasks share in the page's data.

use serde_json::Number;

use crate::format::text::{printable, shorten};
use crate::load::Recording;
use crate::render::chart::rounded;

const MAX_LABEL_COLUMNS: usize = 40;

pub fn short_label(name: &str) -> String {
    printable(&shorten(name, MAX_LABEL_COLUMNS))
}

/// Writes an integer without `.0`, which would add half as many bytes again.
/// JSON has no number for a value that is not finite.
pub fn number(value: f64) -> Option<Number> {
    let value = rounded(value);
    if value == value as i64 as f64 { Some((value as i64).into()) } else { Number::from_f64(value) }
}

/// Whether the window has more samples than `step_count`.
pub fn is_downsampled(recording: &Recording, step_count: usize) -> bool {
    let samples = recording.window.bounds().length().checked_div(recording.sample_interval);
    samples.is_some_and(|samples| samples > step_count as i64)
}
