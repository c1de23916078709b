//! `tacho diff` with a window of its own for each side.

use serde_json::Value;

use crate::harness::{Run, Scratch, assert_near};
use crate::phases;
use crate::scripted::stacks::native;
use crate::scripted::{Script, about};

/// Scripts 40 s in which a thread uses a quarter of a core until 30 s, and then half. The program
/// always has 100 MiB, and makes 100 faults a second. The phase `serve` lasts throughout, `early`
/// from 0 s to 20 s and `late` from 32 s to 37 s.
fn slowing_run() -> Script {
    let cpu_us = |t: f64| 0.25e6 * (t + (t - 30.0).max(0.0));
    let mut script = Script::new(40.0);
    let tree = script.add("tree", about!()).counter("cpu", "us", cpu_us);
    tree.counter("minor_faults", "count", |t| 100.0 * t).gauge("rss", "kib", |_| 102_400.0);
    let process = script.add("process", about!(pid = 7, name = "app")).counter("cpu", "us", cpu_us);
    let process = process.id();
    script
        .add("thread", about!(tid = 7, name = "main"))
        .child_of(process)
        .counter("cpu", "us", cpu_us);
    let runs = [("serve", 0.0, 40.0), ("early", 0.0, 20.0), ("late", 32.0, 37.0)];
    let mut markers = runs.map(|(name, from_s, to_s)| phases::run(name, from_s, to_s)).concat();
    markers.sort_by_key(|marker| marker.time_us);
    script.event(40.0, "markers", phases::batch(markers));
    script
}

fn diff(scratch: &Scratch, args: &str) -> Run {
    scratch.tacho(&Vec::from_iter(["diff"].into_iter().chain(args.split(' '))))
}

fn figure<'a>(diff: &'a Value, key: &str) -> &'a Value {
    let found = diff["figures"].as_array().unwrap().iter().find(|figure| figure["key"] == key);
    found.unwrap_or_else(|| panic!("no {key} in {diff:#}"))
}

#[track_caller]
fn assert_figure(diff: &Value, key: &str, base: f64, new: f64, state: &str) {
    let figure = figure(diff, key);
    assert_near(&figure["base"]["mean"], base, 1e-6);
    assert_near(&figure["new"]["mean"], new, 1e-6);
    assert_eq!(figure["state"], state, "{figure}");
}

#[test]
fn windows_of_equal_length_are_compared_as_measured() {
    let scratch = phases::saved(slowing_run());
    for paths in ["run.tacho", "run.tacho run.tacho"] {
        let json = diff(&scratch, &format!("{paths} --base-to 10 --from -10s --json")).json();
        assert_figure(&json, "cpu.total_s", 2.5, 5.0, "changed");
        assert_eq!(json["scaled_to_s"], Value::Null);
        assert_eq!(json["base"]["name"], "run.tacho from 0 s to 10.0 s");
        assert_eq!(json["new"]["name"], "run.tacho from 30.0 s to 40.0 s");
        let warnings = json["warnings"].to_string();
        assert!(!warnings.contains("both sides"), "{warnings}");
    }
}

#[test]
fn totals_are_scaled_to_the_shorter_window() {
    let scratch = phases::saved(slowing_run());
    // The 7.5 s of CPU time in the first 30 s are more than the 5 s in the last 10, but the load
    // doubled.
    let json = diff(&scratch, "run.tacho --base-to 30 --from 30 --json").json();
    assert_eq!(json["scaled_to_s"], 10.0);
    assert_figure(&json, "cpu.total_s", 2.5, 5.0, "changed");
    assert_figure(&json, "threads.main.cpu_s", 2.5, 5.0, "changed");
    assert_figure(&json, "cpu.mean_pct", 25.0, 50.0, "changed");
    assert_figure(&json, "memory.minor_faults", 1000.0, 1000.0, "same");
    assert_figure(&json, "memory.peak_rss_bytes", 104_857_600.0, 104_857_600.0, "same");
    assert_figure(&json, "phases.serve.count", 1.0, 1.0, "same");
    assert_figure(&json, "phases.serve.wall_s", 10.0, 10.0, "same");
    diff(&scratch, "run.tacho --base-from 30 --to 30")
        .prints("The windows last 10.0 s and 30.0 s")
        .prints("cpu.total_s 5.00 s 2.50 s -50.0%");
}

#[test]
fn a_steady_program_has_no_changes_whatever_the_lengths() {
    let mut script = slowing_run();
    script.sample_stacks(|_| vec![native(7, 7, "main;work")]);
    let scratch = phases::saved(script);
    let json =
        diff(&scratch, "run.tacho --base-from 1 --base-to 15 --from 15 --to 19 --json").json();
    assert_eq!(figure(&json, "profile.work.self_s")["state"], "same");
    for figure in json["figures"].as_array().unwrap() {
        assert_eq!(figure["state"], "same", "{figure}");
    }
}

#[test]
fn each_side_can_have_its_own_phase() {
    let scratch = phases::saved(slowing_run());
    let json = diff(&scratch, "run.tacho --base-phase early --phase late --json").json();
    assert_figure(&json, "cpu.total_s", 1.25, 2.5, "changed");
    assert_eq!(json["base"]["name"], "run.tacho in early");
    // Without --base-phase, the phase restricts both windows: to 16 s to 20 s, and to 0 s to 8 s.
    let json = diff(&scratch, "run.tacho --phase early --base-from 16 --to 8 --json").json();
    assert_figure(&json, "cpu.total_s", 1.0, 1.0, "same");
}

#[test]
fn from_and_to_alone_still_apply_to_both_sides() {
    let scratch = phases::saved(slowing_run());
    let json = diff(&scratch, "run.tacho run.tacho --from 30 --json").json();
    assert_figure(&json, "cpu.total_s", 5.0, 5.0, "same");
    assert_figure(&json, "capture.duration_s", 10.0, 10.0, "same");
}

#[test]
fn stdin_can_hold_both_windows() {
    let scratch = phases::saved(slowing_run());
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    tacho.args(["diff", "-", "--base-to=10", "--from=30", "--json"]);
    tacho.stdin(std::fs::File::open(scratch.path("run.tacho")).unwrap());
    assert_figure(&Run::from(tacho.output().unwrap()).json(), "cpu.total_s", 2.5, 5.0, "changed");
}

#[test]
fn overlapping_windows_cause_a_warning_and_empty_ones_an_error() {
    let scratch = phases::saved(slowing_run());
    diff(&scratch, "run.tacho --base-to 25 --from 20").prints("overlap: 5.00 s of run.tacho");
    for (args, words) in [
        ("run.tacho", "nothing to compare run.tacho with"),
        ("run.tacho --from 5", "nothing to compare run.tacho with"),
        ("run.tacho --base-from 9 --base-to 3", "--base-from is later than --base-to"),
        ("run.tacho --base-to 3 --from 9 --to 5", "--from is later than --to"),
        ("run.tacho --base-from 50", "it runs from 0.00 s to 40.00 s"),
        ("run.tacho --base-from 5 --base-to 5", "the window has no length"),
        ("run.tacho --base-phase earl", "did you mean early?"),
    ] {
        diff(&scratch, args).fails_with(&[words]);
    }
}

#[test]
fn a_finding_is_not_simply_gone_from_a_window_that_is_too_short_for_it() {
    let capture = crate::harness::fixture("captures/simulated-rk3588.tacho");
    let args = ["diff", capture.to_str().unwrap(), "--base-from=20", "--from=179"];
    Scratch::new().tacho(&args).exits(0).prints("so slowdown could have gone unnoticed");
}
