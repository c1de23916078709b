//! Implements `--follow`: polls a capture that is still being written.

use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::selection::RecordingArgs;
use super::{messages, stdout};
use crate::load::GrowingCapture;
use crate::selection::SelectedRecording;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Each update reads the whole window. Sleeping this many times as long bounds the CPU use.
const SLEEP_FACTOR: u32 = 4;

/// Whether more updates will follow this one.
#[derive(Clone, Copy, PartialEq)]
pub enum FollowUpdate {
    Intermediate,
    Final,
}

/// Calls `show` whenever the capture grows, until the recording ends.
pub fn follow(
    args: &RecordingArgs,
    mut show: impl FnMut(SelectedRecording, FollowUpdate) -> Result<()>,
) -> Result<()> {
    args.time.to_filter().validate()?;
    let mut growing = GrowingCapture::new(&args.capture)?;
    if !growing.is_stream() && growing.length() == 0 {
        messages::note(format_args!("waiting for {}", args.capture.display()));
    }
    let (mut seen, mut failure) = (0, None);
    loop {
        let (started, is_closed, length) = (Instant::now(), growing.is_closed()?, growing.length());
        if length != seen || is_closed {
            seen = length;
            failure = match show_newest(args, &mut growing, is_closed, &mut show) {
                Ok(FollowUpdate::Final) => return Ok(()),
                Ok(FollowUpdate::Intermediate) => None,
                Err(error) if is_closed || stdout::is_closed_pipe(&error) => return Err(error),
                // The error may be transient: a half-written chunk, or a file being rotated.
                Err(error) => Some(error),
            };
        } else if let Some(error) = failure {
            // The file has not changed since the error, so the error was not transient.
            return Err(error);
        }
        thread::sleep(MIN_POLL_INTERVAL.max(SLEEP_FACTOR * started.elapsed()));
    }
}

fn show_newest(
    args: &RecordingArgs,
    growing: &mut GrowingCapture,
    is_closed: bool,
    show: &mut impl FnMut(SelectedRecording, FollowUpdate) -> Result<()>,
) -> Result<FollowUpdate> {
    let Some(mut capture) = growing.refresh()? else { return Ok(FollowUpdate::Final) };
    // A rotated file stops growing, whereas a pipe may go on to deliver the next file.
    let is_rotated = !growing.is_stream() && capture.continues_in_later_file();
    let update = if is_closed || is_rotated || capture.has_end() {
        FollowUpdate::Final
    } else {
        FollowUpdate::Intermediate
    };
    if update == FollowUpdate::Intermediate {
        capture.assume_still_recording();
    }
    match args.select(capture) {
        Ok(selected) => show(selected, update)?,
        Err(error) if update == FollowUpdate::Final => return Err(error),
        // The recording may not have reached the requested time, phase or process yet.
        Err(error) => {
            static NOTED: Once = Once::new();
            NOTED.call_once(|| messages::note(format_args!("waiting, because so far {error:#}")));
        }
    }
    Ok(update)
}
