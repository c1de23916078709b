//! Tests `fd_growth`.

use super::{assert_finding, assert_no_finding};
use crate::harness::assert_near;
use crate::scripted::threads::{POLL, program};
use crate::scripted::{Script, about};

/// The descriptors are counted once a second, and their limit is 1,024.
fn server(duration_s: f64, open: fn(f64) -> f64) -> Script {
    let mut script = program(duration_s, &[("python", |_| POLL)]);
    let process = script.entity(1).gauge("open_files_limit", "count", |_| 1024.0);
    process.gauge("open_files", "count", move |t| open(t.floor()));
    script
}

#[test]
fn a_steady_rise_names_the_process_and_when_it_reaches_its_limit() {
    let words = ["python app.py (7)", "10.0 a second", "limit of 1,024 in 83.4 s"];
    let found = assert_finding(server(20.0, |t| 10.0 * t), "fd_growth", &words);
    assert_near(&found["numbers"]["growth_per_s"], 10.0, 1e-6);
    let runs_out_at_s =
        found["to_s"].as_f64().unwrap() + found["numbers"]["runs_out_in_s"].as_f64().unwrap();
    assert_near(&runs_out_at_s.into(), 102.4, 1e-6);
    assert_eq!(found["subject"], "python app.py");
}

#[test]
fn a_short_run_a_noisy_leak_and_a_late_leak_are_found() {
    assert_finding(server(3.5, |t| 5.0 + 50.0 * t), "fd_growth", &[]);
    assert_finding(server(200.0, |t| t + 40.0 * (t % 7.0)), "fd_growth", &[]);
    assert_finding(server(300.0, |t| 30.0 + (t - 190.0).max(0.0)), "fd_growth", &[]);
    assert_finding(server(15.0, |t| 5.0 + 40.0 * (t - 7.0).max(0.0)), "fd_growth", &["/proc/7/fd"]);
}

#[test]
fn a_process_that_hits_its_limit_and_dies_within_seconds_is_found() {
    let mut script = Script::new(3.0);
    let process = script.add("process", about!(pid = 9, name = "reader")).lives(0.0, 2.1);
    process.gauge("open_files_limit", "count", |_| 1024.0);
    process.gauge(
        "open_files",
        "count",
        |t| if t < 1.0 { 3.0 } else { (3.0 + 500.0 * t).min(1003.0) },
    );
    assert_finding(
        script,
        "fd_growth",
        &["reader (9)", "reached its limit of 1,024", "ended at 2.10 s"],
    );
}

#[test]
fn warm_up_a_step_a_sawtooth_a_few_more_and_a_full_pool_are_no_leak() {
    let look_alikes: [fn(f64) -> f64; 5] = [
        |t| 100.0 * t.min(4.0),
        |t| if t < 12.0 { 10.0 } else { 400.0 },
        |t| 10.0 + 100.0 * (t % 3.0),
        |t| 10.0 + 0.5 * t,
        |_| 1000.0,
    ];
    look_alikes.into_iter().for_each(|open| assert_no_finding(server(20.0, open)));
}

#[test]
fn the_count_after_a_failing_process_has_closed_its_files_is_not_the_result() {
    let mut script = Script::new(3.0);
    let process = script.add("process", about!(pid = 9, name = "reader")).lives(0.0, 1.4);
    process.gauge("open_files_limit", "count", |_| 1024.0);
    let count = |t: f64| if (0.75..1.25).contains(&t) { (800.0 * t).round() } else { 5.0 };
    process.gauge("open_files", "count", count);
    assert_finding(script, "fd_growth", &["from 5 to 960", "reached its limit"]);
}
