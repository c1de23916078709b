//! Checks a recording, or a window of it, for damage. `verify` reports the result.

use crate::format::clock::utc_date;
use crate::load::{Capture, ClockAnchor, DataLoss, RecordingSlice, Window, seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum IntegrityState {
    Intact,
    /// No data is damaged, but the recorder did not write an end record.
    Incomplete,
    Damaged,
}

pub struct IntegrityReport {
    pub name: String,
    pub state: IntegrityState,
    /// The losses that affect the window.
    pub losses: Vec<DataLoss>,
    pub duration_s: f64,
    pub started_at: Option<String>,
    pub samples: u64,
    pub simulated: bool,
    pub starts_in_earlier_file: bool,
    pub continues_in_later_file: bool,
    pub skipped_records: usize,
}

/// The totals that are kept from each slice after it has been decoded.
#[derive(Default)]
pub struct SliceTotals {
    samples: u64,
    skipped_records: usize,
    simulated: bool,
    /// The earliest clock anchors, which give the start's date and time.
    anchors: Vec<ClockAnchor>,
}

impl SliceTotals {
    pub fn new(slice: RecordingSlice) -> Self {
        SliceTotals {
            samples: slice.sample_count,
            skipped_records: slice.skipped_records,
            simulated: slice.is_simulated(),
            anchors: ClockAnchor::all(&slice),
        }
    }

    pub fn add(&mut self, later: SliceTotals) {
        self.samples += later.samples;
        self.skipped_records += later.skipped_records;
        self.simulated |= later.simulated;
        if self.anchors.is_empty() {
            self.anchors = later.anchors;
        }
    }
}

impl IntegrityReport {
    /// `totals` must cover every slice of the window.
    pub fn new(capture: &Capture, window: &Window, totals: SliceTotals) -> Self {
        let losses = losses_in(capture, window);
        IntegrityReport {
            name: capture.name.clone(),
            state: match losses.as_slice() {
                [] => IntegrityState::Intact,
                [DataLoss::MissingEnd { .. }] => IntegrityState::Incomplete,
                _ => IntegrityState::Damaged,
            },
            losses,
            duration_s: seconds(window.length()),
            started_at: ClockAnchor::wall_time(&totals.anchors, window.bounds().from)
                .and_then(utc_date),
            samples: totals.samples,
            simulated: totals.simulated,
            starts_in_earlier_file: capture.span.from > 0,
            continues_in_later_file: capture.continues_in_later_file(),
            skipped_records: totals.skipped_records,
        }
    }
}

/// Damaged bytes have no timestamp, so they are listed unless no other loss touches the window.
fn losses_in(capture: &Capture, window: &Window) -> Vec<DataLoss> {
    let in_window = |loss: &DataLoss| loss.span().is_some_and(|span| window.touches(span));
    if *window != capture.full_window() && !capture.losses.iter().any(in_window) {
        return Vec::new();
    }
    capture.losses.iter().filter(|loss| loss.span().is_none() || in_window(loss)).cloned().collect()
}
