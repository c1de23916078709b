//! Renders the result of `tacho verify`: a status line, and one line for each loss.

use super::style::{Style, Styling};
use crate::analysis::integrity::{IntegrityReport, IntegrityState};
use crate::format::text::printable;
use crate::format::units::{counted, seconds};

pub fn text(integrity: &IntegrityReport, styling: Styling) -> String {
    let (style, state) = match integrity.state {
        IntegrityState::Intact => (Style::Good, "whole"),
        IntegrityState::Incomplete => (Style::Warning, "INCOMPLETE"),
        IntegrityState::Damaged => (Style::Bad, "DAMAGED"),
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
    let (name, state) = (printable(&integrity.name), styling.apply(style, state));
    let heading = format!("{name}: {state} ({})", facts.join(", "));
    let losses = integrity.losses.iter().map(|loss| printable(&format!("  {loss}")));
    [heading].into_iter().chain(losses).map(|line| line + "\n").collect()
}
