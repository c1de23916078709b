//! Describes what threads were blocked on, for the summary and the report.

use crate::analysis::summary::threads::BlockedSeconds;
use crate::format::units::percent;

/// A reason with a smaller share of the blocked time than this is not mentioned.
const MIN_SHARE: f64 = 0.1;

/// Names the main reasons, as in `lock 70%, sleep 25%`. A reason that has nearly all the time needs
/// no share.
pub fn main_reasons(times: &BlockedSeconds, max_reasons: usize) -> String {
    let total_s: f64 = times.values().sum();
    let shares = times.iter().map(|(reason, time_s)| (reason, time_s / total_s));
    let main = shares.filter(|&(_, share)| share >= MIN_SHARE).take(max_reasons);
    let texts = main.map(|(reason, share)| match share {
        0.95.. => reason.to_string(),
        _ => format!("{reason} {}", percent((100.0 * share).round())),
    });
    texts.collect::<Vec<_>>().join(", ")
}
