//! Real programs under the real recorder.

use std::thread;

use serde_json::Value;

use super::{recorded, sole};
use crate::harness::{Run, Scratch, assert_near, fixture};

/// What a busy machine, or the board that the tests run on, can truly cause.
const CIRCUMSTANCES: [&str; 7] = [
    "data_loss",
    "cpu_starved",
    "throttled",
    "clock_low",
    "cpu_bound",
    "little_core",
    "npu_one_core",
];

/// The findings for each habit, recorded side by side.
fn of_habits<const N: usize>(habits: [&str; N], but: &[&str]) -> [Vec<Value>; N] {
    let scratch = Scratch::new();
    let mut cc = scratch.command("cc");
    cc.args(["-O1", "-pthread", "-o", "habits"]).arg(fixture("workloads/habits.c"));
    Run::from(cc.output().unwrap()).exits(0);
    let record = |habit: &str| {
        // Temporary folders may be in memory, where nothing is a major fault.
        let file = format!("{}/{habit}-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        scratch.record(&["-o", habit, "--", "./habits", habit, &file]).exits(0);
        recorded(&scratch, habit, but)
    };
    thread::scope(|all| habits.map(|it| all.spawn(move || record(it))).map(|it| it.join().unwrap()))
}

#[test]
fn a_leak_is_found_and_warm_up_and_a_sawtooth_are_not() {
    let [leak, warm_up, sawtooth] = of_habits(["leak", "warm-up", "sawtooth"], &CIRCUMSTANCES);
    let found = sole(leak, "memory_growth", &["runs out in"]);
    assert_near(&found["numbers"]["growth_bytes_per_s"], 12.0 * 1_048_576.0, 0.2);
    assert_eq!([warm_up, sawtooth].concat(), [] as [Value; 0]);
}

#[test]
fn a_file_read_again_from_storage_is_paging_and_from_the_cache_is_not() {
    let [reread, remap] = of_habits(["reread", "remap"], &CIRCUMSTANCES);
    sole(reread, "paging", &["major faults, most in habits"]);
    assert_eq!(remap, [] as [Value; 0]);
}

#[test]
fn threads_that_share_a_core_starve_unless_they_sleep() {
    let but: Vec<&str> = CIRCUMSTANCES.into_iter().filter(|&kind| kind != "cpu_starved").collect();
    let [crowd, nap] = of_habits(["crowd", "nap"], &but);
    let numbers = &sole(crowd, "cpu_starved", &["sharer"])["numbers"];
    assert!(numbers["wait_s"].as_f64().unwrap() > 2.0 * numbers["cpu_s"].as_f64().unwrap());
    assert_eq!(nap, [] as [Value; 0]);
}

#[test]
fn a_spinning_thread_holds_up_a_waiting_npu_and_a_sleeping_one_does_not() {
    let scratch = Scratch::new();
    scratch.write("root/sys/kernel/debug/rknpu/load", "NPU load:  Core0: 12%, Core1:  9%,\n");
    let kinds = |capture, script| {
        let command = ["timeout", "6", "sh", "-c", script];
        let options = ["-o", capture, "--sysroot", "root", "--"];
        scratch.record(&[&options[..], &command].concat()).exits(124);
        let findings = recorded(&scratch, capture, &["data_loss"]);
        findings.iter().map(|it| it["kind"].clone()).collect::<Vec<_>>()
    };
    let (spinning, sleeping) = thread::scope(|scope| {
        let sleeping = scope.spawn(|| kinds("sleep", "sleep 60"));
        (kinds("spin", "while :; do :; done"), sleeping.join().unwrap())
    });
    assert_eq!(sleeping, [] as [Value; 0]);
    // On a busy machine the thread gets no core to saturate, and that is the finding.
    let had_a_core = scratch.summary("spin", &[])["cpu"]["mean_pct"].as_f64() > Some(75.0);
    let found = |kind: &str| spinning.iter().any(|it| it == kind);
    assert!(found("cpu_bound") || (found("cpu_starved") && !had_a_core), "{spinning:?}");
}

#[test]
fn death_by_a_signal_is_found_and_failure_is_not() {
    let scratch = Scratch::new();
    let run = |capture, script| {
        scratch.record(&["-o", capture, "--", "sh", "-c", script]);
        recorded(&scratch, capture, &CIRCUMSTANCES)
    };
    assert_eq!(sole(run("killed", "kill -9 $$"), "killed", &["SIGKILL"])["subject"], "sh");
    assert_eq!(run("failed", "exit 137"), [] as [Value; 0]);
    assert_eq!(run("tidy", "sleep 9 & sleep 0.3; kill $!; wait"), [] as [Value; 0]);
}

#[test]
fn a_recorder_that_was_held_up_says_so() {
    let scratch = Scratch::new();
    let stop_parent = "sleep 0.3; kill -STOP $PPID; sleep 1; kill -CONT $PPID; sleep 0.3";
    scratch.record(&["-o", "run", "--", "sh", "-c", stop_parent]).exits(0);
    let found = sole(recorded(&scratch, "run", &CIRCUMSTANCES[1..]), "data_loss", &["missed"]);
    assert!(found["numbers"]["missed_samples"].as_f64() >= Some(8.0), "{found}");
}

#[test]
fn an_attached_process_is_seen_to_be_killed() {
    let scratch = Scratch::new();
    let mut target = scratch.command("sleep").arg("60").spawn().unwrap();
    let pid = target.id().to_string();
    thread::scope(|scope| {
        scope.spawn(|| scratch.record(&["-o", "run", "--flush=50ms", "--pid", &pid]).exits(0));
        super::boards_live::wait_for_samples(&scratch, "run");
        target.kill().unwrap();
    });
    target.wait().unwrap();
    sole(recorded(&scratch, "run", &CIRCUMSTANCES), "killed", &["sleep", "SIGKILL"]);
}
