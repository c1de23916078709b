//! Renders the result of `tacho verify`: a status line, and one line for each loss.

use crate::analysis::integrity::{IntegrityReport, IntegrityState};
use crate::format::text::printable;
use crate::format::units::{counted, seconds};

pub fn text(integrity: &IntegrityReport) -> String {
    let state = match integrity.state {
        IntegrityState::Intact => "whole",
        IntegrityState::Incomplete => "INCOMPLETE",
        IntegrityState::Damaged => "DAMAGED",
    };
    let skipped = integrity.skipped_records;
    let facts = [
        Some(seconds(integrity.duration_s)),
        Some(counted(integrity.samples as usize, "sample", "samples")),
        integrity.started_at.as_ref().map(|date| format!("from {date}")),
        integrity.simulated.then(|| "simulated".to_owned()),
        integrity.starts_in_earlier_file.then(|| "it starts in an earlier file".to_owned()),
        integrity.continues_in_later_file.then(|| "it continues in a later file".to_owned()),
        (skipped > 0)
            .then(|| counted(skipped, "record", "records") + " from a later release skipped"),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    let heading = format!("{}: {state} ({})", integrity.name, facts.join(", "));
    let losses = integrity.losses.iter().map(|loss| format!("  {loss}"));
    [heading].into_iter().chain(losses).map(|line| printable(&line) + "\n").collect()
}
