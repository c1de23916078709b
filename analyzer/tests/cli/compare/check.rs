//! The verdicts and exit statuses of `tacho check`.

use super::{run_without_exit, successful_run};
use crate::harness::Scratch;
use crate::scripted::{Script, about};

const STEADY: [f64; 5] = [2.0, 2.02, 1.98, 2.01, 1.99];
const NOISY: [f64; 5] = [1.0, 1.5, 2.0, 2.5, 3.0];

#[track_caller]
fn status(base: &[f64], new: &[f64], limit: &str) -> i32 {
    let scratch = Scratch::new();
    scratch.write_runs("base", base);
    scratch.write_runs("new", new);
    scratch.check(&format!("new --baseline base {limit}")).status.unwrap()
}

#[test]
fn an_increase_is_distinguished_from_noise() {
    let rise = |base: &[f64], new: &[f64]| status(base, new, "--max-increase cpu.total_s=10%");
    let times = |runs: [f64; 5], factor: f64| runs.map(|run| run * factor);
    assert_eq!(rise(&STEADY, &STEADY), 0);
    assert_eq!(rise(&STEADY, &times(STEADY, 1.2)), 1);
    assert_eq!(rise(&STEADY, &times(STEADY, 0.5)), 0);
    assert_eq!(rise(&STEADY, &[2.0, 2.02, 1.98, 2.01, 9.0]), 0, "one outlier");
    assert_eq!(rise(&NOISY, &NOISY), 3);
    assert_eq!(rise(&NOISY, &times(NOISY, 1.2)), 3);
    assert_eq!(rise(&NOISY, &NOISY.map(|run| run + 5.0)), 1, "far beyond the noise");
    assert_eq!(rise(&NOISY.map(|run| run + 5.0), &NOISY), 0);
    assert_eq!(rise(&NOISY, &[2.0]), 3, "a single run is as noisy as the others");
}

#[test]
fn single_runs_are_compared_directly() {
    assert_eq!(status(&[1.0], &[1.1], "--max-increase cpu.total_s=10%"), 0);
    assert_eq!(status(&[1.0], &[1.101], "--max-increase cpu.total_s=10%"), 1);
    assert_eq!(status(&[1.0], &[0.8], "--max-decrease cpu.total_s=10%"), 1);
    assert_eq!(status(&[1.0], &[2.0], "--max-decrease cpu.total_s=10%"), 0);
}

#[test]
fn any_rise_from_zero_exceeds_a_percentage_but_not_an_amount() {
    assert_eq!(status(&[0.0; 2], &[0.0; 2], "--max-increase cpu.total_s=10%"), 0);
    assert_eq!(status(&[0.0; 2], &[0.1; 2], "--max-increase cpu.total_s=1000%"), 1);
    assert_eq!(status(&[0.0; 2], &[0.1; 2], "--max-increase cpu.total_s=100ms"), 0);
}

#[test]
fn a_rise_from_a_tiny_baseline_is_shown_as_an_amount() {
    let scratch = Scratch::new();
    scratch.write_runs("base", &[0.04]);
    scratch.write_runs("new", &[1.0]);
    let run = scratch.check("new --baseline base --max-increase cpu.mean_pct=10%");
    run.exits(1).prints("points (+2400.0%)").prints("+24");
}

#[test]
fn an_absolute_threshold_applies_to_every_run() {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[1.0, 3.0, 1.0, 1.0, 1.0]);
    scratch.check("runs --max cpu.total_s=3s --min memory.peak_rss_bytes=100MiB").exits(0);
    scratch
        .check("runs --max cpu.total_s=2s")
        .exits(1)
        .prints("1 of 5 runs, first in runs/1.tacho");
    scratch.check("runs --min cpu.total_s=1001ms").exits(1);
    scratch.check("runs --max memory.peak_rss_bytes=100MB").exits(1);
    scratch.check("runs --max cpu.total_s=1.5 --to 2").exits(0);
    scratch.check("runs --max cpu.total_s=1.5 --from 9").exits(3);
}

#[test]
fn a_failed_or_partial_run_passes_no_check() {
    let scratch = Scratch::new();
    for (name, exit) in [("crash", about!(signal = 11)), ("error", about!(code = 7))] {
        let mut script = run_without_exit(1.0, about!());
        script.event(4.0, "exit", exit);
        scratch.write(name, script.bytes());
    }
    scratch.write("good", successful_run(1.0).bytes());
    scratch.write("cut", &successful_run(1.0).chunks()[0]);
    scratch.write("outlived", run_without_exit(1.0, about!()).bytes());
    for gate in
        ["--max cpu.total_s=9", "--forbid paging", "--baseline good --max-increase cpu.total_s=9%"]
    {
        let check = |captures: &str| scratch.check(&format!("{captures} {gate}"));
        check("good").exits(0);
        check("good crash").exits(1).prints("crash: the target was killed by SIGSEGV");
        check("error").exits(1).prints("exited with status 7");
        check("cut").exits(3).prints("incomplete");
        check("outlived").exits(3);
        check("cut crash").exits(1);
    }
    for base in ["crash", "cut"] {
        scratch.check(&format!("good --baseline {base} --max-increase cpu.total_s=9%")).exits(3);
    }
    // Part of a run can already exceed a maximum, but cannot prove that a minimum was missed.
    scratch.check("cut --max memory.peak_rss_bytes=1MiB").exits(1);
    scratch.check("cut --min cpu.total_s=0.9").exits(3);
}

#[test]
fn a_partial_run_fails_if_any_total_already_exceeds_its_maximum() {
    let scratch = Scratch::new();
    let mut script = Script::new(4.0);
    (script.add("tree", about!()))
        .counter("cpu", "us", |t| 1e6 * t)
        .counter("wait", "us", |t| 1e6 * t)
        .counter("major_faults", "count", |t| 10.0 * t);
    script.add("process", about!(pid = 7, name = "job"));
    // The first two seconds hold 2 s of waiting and 20 faults.
    scratch.write("cut", &script.chunks()[0]);
    for (limit, status) in [
        ("cpu.wait_s=1.9", 1),
        ("cpu.wait_s=2.1", 3),
        ("memory.major_faults=19", 1),
        ("memory.major_faults=21", 3),
        ("programs.job.count=0", 1),
        ("cpu.mean_pct=50", 3),
    ] {
        assert_eq!(scratch.check(&format!("cut --max {limit}")).status, Some(status), "{limit}");
    }
}

#[test]
fn an_unreadable_run_is_reported() {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[1.0, 1.0]);
    scratch.write("runs/2.tacho", "");
    scratch.check("runs --max cpu.total_s=9").exits(3).prints("runs/2.tacho cannot be read");
    for path in ["runs/2.tacho", "absent"] {
        scratch.check(&format!("runs/0.tacho {path} --max cpu.total_s=9")).fails_with(&[path]);
    }
}

#[test]
fn a_lower_bound_can_exceed_a_maximum_but_not_meet_it() {
    let scratch = Scratch::new();
    let mut script = run_without_exit(2.0, about!(lower_bound = "SIGCHLD is ignored"));
    script.event(4.0, "exit", about!(code = 0));
    scratch.write("short", script.bytes());
    scratch.write("one", successful_run(1.0).bytes());
    scratch.write("three", successful_run(3.0).bytes());
    scratch.check("short --max cpu.total_s=3").exits(3).prints("SIGCHLD is ignored");
    for (args, status) in [
        ("short --max cpu.total_s=1", 1),
        ("short --min cpu.total_s=1", 0),
        ("short --min cpu.total_s=3", 3),
        ("short --max memory.peak_rss_bytes=1GiB", 0),
        ("short --baseline three --max-increase cpu.total_s=10%", 3),
        ("short --baseline one --max-increase cpu.total_s=10%", 1),
        ("three --baseline short --max-increase cpu.total_s=10%", 3),
        ("one --baseline short --max-increase cpu.total_s=10%", 0),
        ("three --baseline short --max-decrease cpu.total_s=10%", 3),
    ] {
        assert_eq!(scratch.check(args).status, Some(status), "{args}");
    }
}

#[test]
fn a_check_without_thresholds_is_a_usage_error() {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[1.0]);
    scratch.write("empty.toml", "# to do\n[max]\n");
    for args in ["runs", "runs --baseline runs", "runs --budget empty.toml"] {
        scratch.check(args).fails_with(&["no thresholds"]);
    }
    scratch.check("runs --max-increase cpu.total_s=1%").fails_with(&["needs --baseline"]);
}

#[test]
fn real_commands_are_checked_by_their_exit_status() {
    let scratch = Scratch::new();
    for (name, script, status) in [("a", "true", 0), ("b", "exit 3", 1), ("c", "kill -9 $$", 1)] {
        scratch.record(&["-o", name, "--", "sh", "-c", script]);
        scratch.check(&format!("{name} --max cpu.total_s=1min")).exits(status);
    }
    scratch.check("c --forbid killed").prints("FAIL forbid killed: c:");
    scratch.check("b --forbid killed,paging").prints("pass forbid killed");
    let diff = scratch.tacho(&["diff", "a", "c"]);
    diff.exits(0).prints("the target was killed by SIGKILL").prints("New finding killed:");
    scratch.tacho(&["diff", "c", "a"]).prints("Finding gone killed:");
    scratch.record(&["-o", "runs", "--repeat", "3", "--", "sleep", "0.05"]).exits(0);
    scratch.check("runs --min capture.duration_s=50ms").exits(0).prints("runs (3 runs)");
}

#[test]
fn a_strict_check_cannot_tell_if_a_finding_could_not_be_evaluated() {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[1.0]);
    scratch.write("budget.toml", "forbid = [\"throttled\"]\n");
    for forbid in ["--forbid throttled", "--budget budget.toml"] {
        scratch.check(&format!("runs {forbid}")).exits(0).prints("has no temperatures");
        let strict = scratch.check(&format!("runs {forbid} --strict --junit junit.xml"));
        strict.exits(3).prints("CANNOT TELL forbid throttled: runs/0.tacho has no temperatures");
        assert!(scratch.read("junit.xml").contains("<error"));
    }
    scratch.check("runs --forbid data_loss --strict").exits(0);
    scratch.check("runs --forbid throttled --max cpu.total_s=0.5 --strict").exits(1);
}
