//! Findings as notes: the kind, then when, what and what to try.

use crate::analysis::findings::Finding;
use crate::format::units::seconds;

/// Only the first `advised` of them come with their advice.
pub fn notes(findings: &[Finding], advised: usize) -> Vec<(String, String)> {
    let note = |(place, finding): (usize, &Finding)| {
        let mut note = format!("{}: {}", when(finding), finding.text);
        if place < advised {
            note += &format!(" → {}", finding.advice);
        }
        (finding.kind.name().to_owned(), note)
    };
    findings.iter().enumerate().map(note).collect()
}

fn when(finding: &Finding) -> String {
    match [finding.from_s, finding.to_s].map(seconds) {
        [from, to] if from == to => format!("At {from}"),
        [from, to] => format!("{from} to {to}"),
    }
}
