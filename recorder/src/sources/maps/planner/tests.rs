//! Tests of the planner on a scripted process, whose reads cost 0.3 ms plus 5 ms a GiB.

use super::*;

const S: i64 = 1_000_000;
const MIB: f64 = 1024.0;

struct ScriptedRead {
    at_s: f64,
    rss_mib: f64,
    cpu_us: i64,
}

fn process(id: u64, rss_mib: f64) -> LiveProcess {
    let rss_kib = (rss_mib * MIB) as i64;
    LiveProcess {
        entity: EntityId(id),
        pid: 7,
        rss_kib: Some(rss_kib),
        size_kib: rss_kib,
        faults: 0,
    }
}

/// Samples ten times a second. Each read also spends `blocked_us` off the CPU.
fn readings(seconds: i64, blocked_us: i64, rss_mib: impl Fn(f64) -> f64) -> Vec<ScriptedRead> {
    readings_costing(|mib| 300.0 + 5000.0 * mib / 1024.0, seconds, blocked_us, rss_mib)
}

fn readings_costing(
    cost_us: impl Fn(f64) -> f64,
    seconds: i64,
    blocked_us: i64,
    rss_mib: impl Fn(f64) -> f64,
) -> Vec<ScriptedRead> {
    let mut planner = SmapsPlanner::new(0);
    let mut reads = Vec::new();
    for now_us in (0..seconds * S).step_by(100_000) {
        let at_s = now_us as f64 / 1e6;
        let rss_mib = rss_mib(at_s);
        planner.observe([process(1, rss_mib)].into_iter(), now_us);
        if planner.next_batch(now_us, false).is_some() {
            let cpu_us = cost_us(rss_mib) as i64;
            let (elapsed_us, snapshot) = (cpu_us + blocked_us, Ok(None));
            let done_us = now_us + elapsed_us;
            planner.record_results(&[SmapsResult {
                process: EntityId(1),
                pid: 7,
                snapshot,
                cpu_us,
                elapsed_us,
                done_us,
            }]);
            reads.push(ScriptedRead { at_s, rss_mib, cpu_us });
        }
    }
    reads
}

fn highest_mib(reads: &[ScriptedRead]) -> f64 {
    reads.iter().map(|read| read.rss_mib).fold(0.0, f64::max)
}

#[test]
fn memory_that_does_not_change_is_read_once_however_large() {
    for mib in [2.0, 500.0, 64_000.0] {
        let reads = readings(600, 0, |_| mib);
        assert_eq!(reads.len(), 1);
        assert!(reads[0].at_s <= 0.1);
    }
}

#[test]
fn memory_that_always_changes_costs_a_thousandth_of_the_time() {
    for mib in [100.0, 2000.0, 16_000.0] {
        let reads = readings(3600, 0, |t| mib * (1.0 + 0.5 * (3.0 * t).sin()));
        let cpu_us: i64 = reads.iter().map(|read| read.cpu_us).sum();
        assert!((2_500_000..3_750_000).contains(&cpu_us), "{mib} MiB: {cpu_us} µs");
    }
}

#[test]
fn small_changes_are_read_once_a_second() {
    assert_eq!(readings(60, 0, |t| 50.0 + (t * 10.0).round() % 7.0 / 10.0).len(), 60);
}

#[test]
fn a_short_run_is_read_on_its_plateau() {
    for top in [50.0, 1000.0, 8000.0] {
        let reads = readings(3, 0, |t| if t < 2.3 { top * (t / 2.0).min(1.0) } else { 5.0 });
        assert!(highest_mib(&reads) >= 0.94 * top, "{top} MiB: {}", highest_mib(&reads));
    }
}

#[test]
fn pauses_on_the_way_up_leave_enough_for_the_top() {
    let reads = readings(9, 0, |t| 1000.0 * (t.min(7.5).floor() + 1.0));
    assert!(highest_mib(&reads) >= 6000.0, "{}", highest_mib(&reads));
}

#[test]
fn the_fall_after_a_spike_is_read_at_once() {
    for top in [1000.0, 4000.0] {
        let reads = readings(4, 0, |t| if t < 2.35 { top * (t / 2.0).min(1.0) } else { 100.0 });
        assert_eq!(reads.last().map(|read| (read.at_s, read.rss_mib)), Some((2.5, 100.0)));
    }
}

#[test]
fn a_short_run_that_grows_until_it_exits_is_read_late() {
    assert!(highest_mib(&readings(2, 0, |t| 1.0 + 200.0 * t)) > 300.0);
}

#[test]
fn expensive_reads_early_in_growth_leave_budget_for_later_ones() {
    let reads = readings_costing(|mib| 1000.0 + 12.0 * mib, 3, 0, |t| 1.0 + 100.0 * t);
    assert!(highest_mib(&reads) > 200.0, "{}", highest_mib(&reads));
    assert!(reads.iter().map(|read| read.cpu_us).sum::<i64>() < 26_000);
}

#[test]
fn a_read_of_200_ms_delays_the_next_by_minutes() {
    let reads = readings(300, 200_000, |t| 10.0 + t);
    assert_eq!(reads.len(), 2);
    assert!((175.0..205.0).contains(&reads[1].at_s), "{}", reads[1].at_s);
}

#[test]
fn a_new_child_waits_one_sample_if_it_still_looks_like_its_parent() {
    let mut planner = SmapsPlanner::new(0);
    planner.observe([process(1, 100.0)].into_iter(), 0);
    let mut chosen = |now_us| {
        planner
            .observe([process(1, 100.0), process(2, 100.0), process(3, 9.0)].into_iter(), now_us);
        let batch = planner.next_batch(now_us, false).unwrap();
        batch.changed.iter().map(|request| request.process.0).collect::<Vec<_>>()
    };
    assert_eq!(chosen(S), [1, 3]);
    assert_eq!(chosen(2 * S), [1, 2, 3]);
}
