//! Findings about real programs, recorded by the real recorder.

use std::process::Stdio;

use serde_json::Value;

use super::{recorded, sole};
use crate::harness::{Scratch, assert_near};
use crate::live::LiveRecording;

/// The findings that a busy machine, or the board that the tests run on, can cause in any program.
const ENVIRONMENTAL: [&str; 8] = [
    "data_loss",
    "cpu_starved",
    "throttled",
    "clock_low",
    "cpu_bound",
    "little_core",
    "npu_one_core",
    "io_bound",
];

/// A look-alike is recorded for at least this long, which is more than any finding needs.
const MIN_DURATION_S: f64 = 4.0;

fn environmental_except(kind: &str) -> Vec<&'static str> {
    ENVIRONMENTAL.into_iter().filter(|&other| other != kind).collect()
}

/// Records modes of `symptoms.c` side by side, until the first mode has a finding of this kind.
/// The other modes must have no finding. Returns the first mode's findings.
#[track_caller]
fn only_first_mode_has(
    kind: &str,
    scratch: &Scratch,
    prefix: &[&str],
    modes: &[&str],
) -> Vec<Value> {
    scratch.compile("symptoms");
    let start = |mode: &&str| {
        // Temporary folders may be in memory, where nothing is a major fault.
        let file = format!("{}/{mode}-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        LiveRecording::start(scratch, mode, &[prefix, &["./symptoms", mode, &file]].concat())
    };
    let recordings: Vec<LiveRecording> = modes.iter().map(start).collect();
    for recording in &recordings {
        recording.wait_for_duration(MIN_DURATION_S);
    }
    recordings[0].wait_for_finding(kind);
    for recording in recordings {
        recording.finish();
    }
    let findings = |mode| recorded(scratch, mode, &environmental_except(kind));
    for mode in &modes[1..] {
        assert_eq!(findings(mode), [] as [Value; 0], "{mode}");
    }
    findings(modes[0])
}

#[test]
fn a_leak_is_found_and_warm_up_and_a_sawtooth_are_not() {
    let modes = ["leak", "warm-up", "sawtooth"];
    let leak = only_first_mode_has("memory_growth", &Scratch::new(), &["--"], &modes);
    let found = sole(leak, "memory_growth", &["of symptoms (", "runs out in"]);
    assert_near(&found["numbers"]["growth_bytes_per_s"], 12.0 * 1_048_576.0, 0.2);
}

#[test]
fn descriptors_that_are_never_closed_are_found() {
    let leak = only_first_mode_has("fd_growth", &Scratch::new(), &["--"], &["open", "reopen"]);
    assert_near(&sole(leak, "fd_growth", &["symptoms"])["numbers"]["growth_per_s"], 50.0, 0.2);
}

#[test]
fn reading_from_storage_is_io_bound_and_reading_from_the_cache_is_not() {
    let found =
        only_first_mode_has("io_bound", &Scratch::new(), &["--waits", "--"], &["direct", "cached"]);
    sole(found, "io_bound", &["worker", "Read ahead"]);
}

#[test]
fn a_file_read_again_from_storage_is_paging_and_from_the_cache_is_not() {
    let reread = only_first_mode_has("paging", &Scratch::new(), &["--"], &["reread", "remap"]);
    sole(reread, "paging", &["major faults, most in", "symptoms"]);
}

#[test]
fn threads_that_share_a_core_starve_unless_they_sleep() {
    let found = only_first_mode_has("cpu_starved", &Scratch::new(), &["--"], &["contend", "doze"]);
    let numbers = &sole(found, "cpu_starved", &["worker"])["numbers"];
    assert!(numbers["wait_s"].as_f64().unwrap() > 2.0 * numbers["cpu_s"].as_f64().unwrap());
}

#[test]
fn a_spinning_thread_beside_an_idle_npu_is_cpu_bound_and_a_sleeping_one_is_not() {
    let scratch = Scratch::new();
    scratch.write("root/sys/kernel/debug/rknpu/load", "NPU load:  Core0: 12%, Core1:  9%,\n");
    // The higher priority gets the thread a core on a busy machine. If it is not permitted, `nice`
    // runs the command anyway, and the test waits until a core is free.
    let prefix = ["--sysroot", "root", "--", "nice", "-n", "-10"];
    let found = only_first_mode_has("cpu_bound", &scratch, &prefix, &["spin", "sleep"]);
    sole(found, "cpu_bound", &["worker"]);
}

#[test]
fn death_by_a_signal_is_found_and_failure_is_not() {
    let scratch = Scratch::new();
    let run = |capture, script| {
        scratch.record(&["-o", capture, "--", "sh", "-c", script]);
        recorded(&scratch, capture, &ENVIRONMENTAL)
    };
    assert_eq!(sole(run("killed", "kill -9 $$"), "killed", &["SIGKILL"])["subject"], "sh");
    assert_eq!(run("failed", "exit 137"), [] as [Value; 0]);
}

#[test]
fn a_child_that_its_parent_terminates_is_no_finding() {
    let scratch = Scratch::new();
    let script = "sleep 999 & read line; kill $!; wait";
    let recording = LiveRecording::start(&scratch, "run", &["--", "sh", "-c", script]);
    recording.wait_until(|summary| summary["processes"].as_array().unwrap().len() == 2);
    recording.finish();
    assert_eq!(recorded(&scratch, "run", &ENVIRONMENTAL), [] as [Value; 0]);
}

#[test]
fn a_recorder_that_was_stopped_reports_its_missed_samples() {
    let scratch = Scratch::new();
    let script = "read line; kill -STOP $PPID; sleep 1; kill -CONT $PPID; cat";
    let mut recording = LiveRecording::start(&scratch, "run", &["--", "sh", "-c", script]);
    recording.wait_for_duration(0.2);
    recording.resume_command();
    recording.wait_until(|summary| summary["capture"]["missed_samples"].as_i64() >= Some(8));
    recording.finish();
    let findings = recorded(&scratch, "run", &environmental_except("data_loss"));
    let found = sole(findings, "data_loss", &["missed"]);
    assert!(found["numbers"]["missed_samples"].as_f64() >= Some(8.0), "{found}");
}

#[test]
fn an_attached_process_is_seen_to_be_killed() {
    let scratch = Scratch::new();
    let mut target = scratch.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let recording = LiveRecording::start(&scratch, "run", &["--pid", &target.id().to_string()]);
    recording.wait_for_duration(0.2);
    target.kill().unwrap();
    recording.finish();
    target.wait().unwrap();
    sole(recorded(&scratch, "run", &ENVIRONMENTAL), "killed", &["cat", "SIGKILL"]);
}
