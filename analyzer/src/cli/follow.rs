//! Looking again and again at a capture that is still being written.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::selection::{Selected, Selection};
use crate::cli::{messages, stdout};
use crate::load::GrowingCapture;

const POLL: Duration = Duration::from_millis(250);
/// Each look reads the whole window. Resting this many times as long keeps that cheap.
const REST: u32 = 4;

/// Whether another look at a capture will come after this one.
#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    Passing,
    Last,
}

/// Calls `show` whenever there is more, until no more can come.
pub fn follow(
    selection: &Selection,
    mut show: impl FnMut(&Selected, Look) -> Result<()>,
) -> Result<()> {
    selection.narrowing.validate()?;
    let mut growing = GrowingCapture::new(&selection.capture)?;
    if !growing.is_stream() && growing.length() == 0 {
        messages::note(format_args!("waiting for {}", selection.capture.display()));
    }
    let (mut seen, mut failure) = (0, None);
    loop {
        let (started, is_closed, length) = (Instant::now(), growing.is_closed()?, growing.length());
        if length != seen || is_closed {
            seen = length;
            failure = match look(selection, &mut growing, is_closed, &mut show) {
                Ok(Look::Last) => return Ok(()),
                Ok(Look::Passing) => None,
                Err(error) if is_closed || stdout::is_closed_pipe(&error) => return Err(error),
                // A chunk may be caught half written, and a file just as it is rotated away.
                Err(error) => Some(error),
            };
        } else if let Some(error) = failure {
            // Nothing has changed since, so it was real.
            return Err(error);
        }
        thread::sleep(POLL.max(REST * started.elapsed()));
    }
}

/// Shows the newest recording.
fn look(
    selection: &Selection,
    growing: &mut GrowingCapture,
    is_closed: bool,
    show: &mut impl FnMut(&Selected, Look) -> Result<()>,
) -> Result<Look> {
    let Some(mut capture) = growing.refresh()? else { return Ok(Look::Last) };
    // A file gains nothing once it is rotated, though a pipe may bring the next one.
    let is_rotated = !growing.is_stream() && capture.continues_in_later_file();
    let look =
        if is_closed || is_rotated || capture.has_end() { Look::Last } else { Look::Passing };
    if look == Look::Passing {
        capture.assume_still_recording();
    }
    match selection.narrowing.select(vec![capture]) {
        Ok(selected) => selected.iter().try_for_each(|selected| show(selected, look))?,
        Err(error) if look == Look::Last => return Err(error),
        // The time or the phase that was asked for may be yet to come.
        Err(_) => {}
    }
    Ok(look)
}
