//! Tests each finding on runs that must have it, and on similar runs that must not.

mod board;
mod boards_live;
mod clocks;
mod cpu;
mod descriptors;
mod killed_and_data_loss;
mod memory;
mod npu_jobs;
mod slowdown;
mod waits;
mod workloads_live;

use serde_json::Value;

use self::board::Board;
use crate::harness::{Scratch, fixture};
use crate::scripted::Script;

fn findings_in(script: Script, options: &[&str]) -> Vec<Value> {
    findings_in_capture(&script.bytes(), options)
}

fn findings_in_capture(capture: &[u8], options: &[&str]) -> Vec<Value> {
    let scratch = Scratch::new();
    scratch.write("run.tacho", capture);
    scratch.summary("run.tacho", options)["findings"].as_array().unwrap().clone()
}

/// Asserts that there is exactly one finding, and that its text or advice contains each of `words`.
#[track_caller]
fn sole(findings: Vec<Value>, kind: &str, words: &[&str]) -> Value {
    let kinds: Vec<&Value> = findings.iter().map(|finding| &finding["kind"]).collect();
    assert_eq!(kinds, [kind], "{findings:#?}");
    let message = format!("{} {}", findings[0]["text"], findings[0]["advice"]);
    for word in words {
        assert!(message.contains(word), "no {word:?} in {message}");
    }
    findings[0].clone()
}

#[track_caller]
fn assert_finding(script: impl Into<Script>, kind: &str, words: &[&str]) -> Value {
    sole(findings_in(script.into(), &[]), kind, words)
}

#[track_caller]
fn assert_no_finding(script: impl Into<Script>) {
    assert_eq!(findings_in(script.into(), &[]), [] as [Value; 0]);
}

/// The findings of a real recording, without those that a busy machine can cause by itself.
fn recorded(scratch: &Scratch, capture: &str, but: &[&str]) -> Vec<Value> {
    let mut findings = scratch.summary(capture, &[])["findings"].as_array().unwrap().clone();
    findings.retain(|finding| !but.iter().any(|kind| finding["kind"] == *kind));
    findings
}

#[test]
fn a_healthy_run_of_any_length_has_no_findings() {
    for duration_s in [0.0, 0.3, 4.0, 200.0] {
        assert_no_finding(Board { duration_s, ..Board::healthy() });
    }
}

#[test]
fn findings_come_first_and_names_in_them_stay_text() {
    let scratch = Scratch::new();
    let board = Board { name: "<b>\x1b[2J", work: |_| 1.0, npu: |_| [9.0; 3], ..Board::healthy() };
    scratch.write("run.tacho", Script::from(board).bytes());
    for (format, label, name) in
        [("text", "cpu_bound", "<b>"), ("markdown", "cpu\\_bound", "\\<b\\>")]
    {
        let page = scratch.tacho(&["summary", "run.tacho", "--format", format]).exits(0).stdout;
        let (top, _) = page.split_once("NPU core 0").unwrap();
        assert!(top.contains(label) && top.contains(name) && top.contains("Profile"), "{page}");
        assert!(!page.contains('\x1b'));
    }
}

#[test]
fn a_summary_with_five_findings_fits_on_one_screen() {
    let scratch = Scratch::new();
    let board = Board {
        celsius: |t| if t < 5.0 { 50.0 } else { 88.0 },
        npu_cap_mhz: |t| if t < 5.0 { 1000.0 } else { 800.0 },
        npu_mhz: |_| 300.0,
        npu: |t| if t < 5.0 { [90.0, 0.0, 0.0] } else { [10.0; 3] },
        work: |_| 1.0,
        core: |_| 0.0,
        ..Board::healthy()
    };
    scratch.write("run.tacho", Script::from(board).bytes());
    assert_eq!(recorded(&scratch, "run.tacho", &[]).len(), 5);
    let simulated = fixture("captures/simulated-rk3588.tacho");
    let healthy = scratch.tacho(&["summary", simulated.to_str().unwrap(), "--to=60"]).exits(0);
    assert!(healthy.stdout.lines().count() <= 40 && healthy.stdout.contains("NPU clock"));
    for capture in ["run.tacho", simulated.to_str().unwrap()] {
        let text = scratch.tacho(&["summary", capture]).exits(0).stdout;
        assert!(text.lines().count() <= 40 && text.lines().all(|line| line.chars().count() <= 96));
        assert!(text.contains("\nthrottled "), "{text}");
    }
}
