//! Looking again and again at a capture that is still being written.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::selection::{Selected, Selection};
use crate::load::{Growing, Loss};
use crate::messages;

const POLL: Duration = Duration::from_millis(250);
/// Each look reads the whole window. Resting this many times as long keeps that cheap.
const REST: u32 = 4;

/// Calls `show` whenever there is more, until the recording ends or its pipe is closed.
pub fn follow(selection: &Selection, mut show: impl FnMut(&Selected) -> Result<()>) -> Result<()> {
    selection.narrowing.validate()?;
    let mut growing = Growing::new(&selection.capture)?;
    if matches!(growing, Growing::Files(_)) && growing.length() == 0 {
        messages::note(format_args!("waiting for {}", selection.capture.display()));
    }
    let (mut seen, mut failure) = (0, None);
    loop {
        let (started, is_closed, length) = (Instant::now(), growing.is_closed()?, growing.length());
        if length == seen && !is_closed {
            // A chunk may be caught half written, and a file just as it is rotated away.
            // A failure that outlasts a change is real.
            failure.take().map_or(Ok(()), Err)?;
        } else {
            seen = length;
            failure = match look(selection, &growing, is_closed, &mut show) {
                Ok(true) => return Ok(()),
                Ok(false) => None,
                Err(error) if is_closed => return Err(error),
                Err(error) => Some(error),
            };
        }
        thread::sleep(POLL.max(REST * started.elapsed()));
    }
}

/// Shows the latest recording, and says whether that was the last of it.
fn look(
    selection: &Selection,
    growing: &Growing,
    is_closed: bool,
    show: &mut impl FnMut(&Selected) -> Result<()>,
) -> Result<bool> {
    let Some(mut capture) = growing.open()?.pop() else { return Ok(is_closed) };
    let is_over = is_closed || capture.has_end();
    if !is_over {
        capture.losses.retain(|loss| !matches!(loss, Loss::End { .. }));
    }
    match selection.narrowing.select(vec![capture]) {
        Ok(selected) => selected.iter().try_for_each(show)?,
        Err(error) if is_over => return Err(error),
        // The time or the phase that was asked for may be yet to come.
        Err(_) => {}
    }
    Ok(is_over)
}
