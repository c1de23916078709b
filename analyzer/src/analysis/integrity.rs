//! Whether a recording, or a part of it, is whole: what `verify` reports.

use super::summary::run::date;
use crate::load::{Capture, ClockAnchor, DataLoss, RecordingSlice, Window, seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Whole,
    /// All of it is sound, but it has no clean end.
    Incomplete,
    Damaged,
}

pub struct Integrity {
    pub name: String,
    pub state: State,
    /// Those that bear on the window.
    pub losses: Vec<DataLoss>,
    pub duration_s: f64,
    pub started_at: Option<String>,
    pub samples: u64,
    pub simulated: bool,
    pub starts_in_earlier_file: bool,
    pub continues_in_later_file: bool,
    pub skipped_records: usize,
}

/// The little that is kept of slices once they have been decoded.
#[derive(Default)]
pub struct Tally {
    samples: u64,
    skipped_records: usize,
    simulated: bool,
    /// The earliest, which date the start.
    anchors: Vec<ClockAnchor>,
}

impl Tally {
    pub fn of(slice: RecordingSlice) -> Self {
        Tally {
            samples: slice.sample_count,
            skipped_records: slice.skipped_records,
            simulated: slice.is_simulated(),
            anchors: ClockAnchor::all(&slice),
        }
    }

    pub fn add(&mut self, later: Tally) {
        self.samples += later.samples;
        self.skipped_records += later.skipped_records;
        self.simulated |= later.simulated;
        if self.anchors.is_empty() {
            self.anchors = later.anchors;
        }
    }
}

impl Integrity {
    /// `tally` is of every slice of the window.
    pub fn new(capture: &Capture, window: &Window, tally: Tally) -> Self {
        let losses = losses_in(capture, window);
        Integrity {
            name: capture.name.clone(),
            state: match losses.as_slice() {
                [] => State::Whole,
                [DataLoss::MissingEnd { .. }] => State::Incomplete,
                _ => State::Damaged,
            },
            losses,
            duration_s: seconds(window.length()),
            started_at: ClockAnchor::wall_time(&tally.anchors, window.bounds().from).and_then(date),
            samples: tally.samples,
            simulated: tally.simulated,
            starts_in_earlier_file: capture.span.from > 0,
            continues_in_later_file: capture.continues_in_later_file(),
            skipped_records: tally.skipped_records,
        }
    }
}

/// Damaged bytes have no time of their own: they matter unless the window avoids all loss.
fn losses_in(capture: &Capture, window: &Window) -> Vec<DataLoss> {
    let in_window = |loss: &DataLoss| loss.span().is_some_and(|span| window.touches(span));
    if *window != capture.full_window() && !capture.losses.iter().any(in_window) {
        return Vec::new();
    }
    capture.losses.iter().filter(|loss| loss.span().is_none() || in_window(loss)).cloned().collect()
}
