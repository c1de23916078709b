//! Says whether a change in a metric is for the better, for the metrics where that is clear.

use super::key::MetricKey;

/// More of these is a cost, in any program.
const COST_FIELDS: &[&[&str]] = &[
    &["user_s", "system_s", "cpu_s", "tree_cpu_s", "self_s", "wait_s", "queued_s", "throttled_s"],
    &["p50_s", "p95_s", "p99_s", "max_s"],
    &["peak_rss_bytes", "peak_pss_bytes", "peak_swap_bytes", "peak_memory_bytes"],
    &["peak_dma_buf_bytes", "growth_bytes_per_s", "minor_faults", "major_faults"],
    &["energy_j", "energy_each_j", "mean_c", "peak_c", "failed", "oom_kills"],
];
const COST_KEYS: &[&str] = &["cpu.total_s"];
/// These are costs too, unless they only reflect a window that the user chose.
const LENGTH_FIELDS: &[&str] = &["duration_s", "wall_s"];
const BENEFIT_FIELDS: &[&str] = &["per_s", "jobs_per_s", "min_available_bytes"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Better,
    Worse,
}

impl Direction {
    /// Returns `None` for a metric such as a load, a clock or a count, which may be good or bad.
    pub fn of(key: &MetricKey, change: f64, are_windows_chosen: bool) -> Option<Direction> {
        let field = key.field();
        let is_cost = COST_FIELDS.iter().any(|fields| fields.contains(&field))
            || key.is_under_any(COST_KEYS)
            || (LENGTH_FIELDS.contains(&field) && !are_windows_chosen);
        let direction =
            if is_cost == (change < 0.0) { Direction::Better } else { Direction::Worse };
        (is_cost || BENEFIT_FIELDS.contains(&field)).then_some(direction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::known_keys::assert_known;

    #[test]
    fn the_tables_name_only_keys_that_exist() {
        assert_known(COST_KEYS, &[&COST_FIELDS.concat(), LENGTH_FIELDS, BENEFIT_FIELDS].concat());
    }

    #[test]
    fn less_cost_and_more_throughput_are_better() {
        let rise = |key: &str, chosen| Direction::of(&key.parse().unwrap(), 1.0, chosen);
        assert_eq!(rise("cpu.total_s", false), Some(Direction::Worse));
        assert_eq!(rise("markers.counts.frames.per_s", false), Some(Direction::Better));
        assert_eq!(rise("capture.duration_s", false), Some(Direction::Worse));
        assert_eq!(rise("capture.duration_s", true), None);
        assert_eq!(rise("npu.cores[0].mean_pct", false), None);
        let fall = Direction::of(&"phases.decode.p95_s".parse().unwrap(), -1.0, false);
        assert_eq!(fall, Some(Direction::Better));
    }
}
