//! Makes the totals of windows of different lengths comparable.
//!
//! A total such as CPU time grows with the window. If the user chose a window of 90 s and one of
//! 60 s, a steady program would seem to use a third less in the second. So every total is scaled to
//! the shorter length: 45 s of CPU time in the first window counts as 30 s. Scaling down never
//! extrapolates.

use serde_json::Value;

use super::key::{KeySegment, MetricKey};
use super::runs::{ComparedRun, RunSet};

/// Windows whose lengths differ by less than this share are compared as they are.
const MAX_UNSCALED_DIFFERENCE: f64 = 0.001;

/// The fields whose values in adjacent windows add up.
const TOTAL_FIELDS: &[&[&str]] = &[
    &["duration_s", "wall_s", "suspended_s", "throttled_s", "energy_j"],
    &["total_s", "user_s", "system_s", "unseen_s", "cpu_s", "tree_cpu_s", "self_s", "sampled_s"],
    &["wait_s", "blocked_s", "busy_s", "queued_s", "sync_s", "call_s"],
    &["read_bytes", "write_bytes", "received_bytes", "sent_bytes"],
    &["minor_faults", "major_faults", "switches", "oom_kills", "periods", "throttled_periods"],
    &["count", "left_open", "total", "jobs", "failed", "lost", "untimed"],
    &["samples", "total_samples", "blocked_samples"],
    &["missed_samples", "lost_samples", "invalid_samples"],
];

/// These totals stay as they were measured. They describe the window itself, say how many samples
/// an estimate rests on, or count things that exist throughout.
const UNSCALED_KEYS: &[&str] =
    &["capture", "profile.*.samples", "phases.*.left_open", "threads.*.count", "programs.*.count"];

/// Whether a metric accumulates over time, unlike a mean, a rate, a peak or a percentile.
pub fn is_total(key: &MetricKey) -> bool {
    key.is_wait_reason() || TOTAL_FIELDS.iter().any(|fields| fields.contains(&key.field()))
}

/// The mean length of the windows of the runs that have one.
pub(super) fn mean_duration_s(set: &RunSet) -> Option<f64> {
    let lengths = Vec::from_iter(set.runs.iter().filter_map(duration_s));
    (!lengths.is_empty()).then(|| lengths.iter().sum::<f64>() / lengths.len() as f64)
}

/// Scales the totals of every run to a window of `target_s`, unless all windows have that length
/// already. Returns whether it did.
pub(super) fn scale_to(target_s: f64, sides: [&mut RunSet; 2]) -> bool {
    let runs = sides.into_iter().flat_map(|set| &mut set.runs);
    let factors = Vec::from_iter(runs.filter_map(|run| Some((target_s / duration_s(run)?, run))));
    if factors.iter().all(|(factor, _)| (factor - 1.0).abs() < MAX_UNSCALED_DIFFERENCE) {
        return false;
    }
    for (factor, run) in factors {
        scale(&mut MetricKey::default(), &mut run.json, factor);
        run.context.cpu_total_s = run.context.cpu_total_s.map(|cpu_s| cpu_s * factor);
        run.context.duration_s = target_s;
    }
    true
}

fn duration_s(run: &ComparedRun) -> Option<f64> {
    Some(run.context.duration_s).filter(|&duration_s| duration_s > 0.0)
}

/// Multiplies each total in `value`, which is the part of the summary at `key`.
fn scale(key: &mut MetricKey, value: &mut Value, factor: f64) {
    let children: Vec<(KeySegment, &mut Value)> = match value {
        Value::Object(fields) => {
            fields.iter_mut().map(|(name, it)| (KeySegment::Name(name.clone()), it)).collect()
        }
        Value::Array(items) => (0..).map(KeySegment::Index).zip(items).collect(),
        _ => {
            // A phase that ran once, perhaps throughout, has no rate of runs.
            let is_single_run = key.is_under("phases.*.count") && *value == 1;
            let is_scaled = is_total(key) && !key.is_under_any(UNSCALED_KEYS) && !is_single_run;
            if let Some(total) = value.as_f64().filter(|_| is_scaled) {
                *value = Value::from(total * factor);
            }
            return;
        }
    };
    for (segment, child) in children {
        key.0.push(segment);
        scale(key, child, factor);
        key.0.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::known_keys::assert_known;

    #[test]
    fn the_tables_name_only_keys_that_exist() {
        assert_known(UNSCALED_KEYS, &TOTAL_FIELDS.concat());
    }
}
