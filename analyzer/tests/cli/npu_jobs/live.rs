//! Analyses real programs on the simulated NPU, recorded by the real recorder.

use serde_json::Value;

use crate::harness::{Run, Scratch, assert_near, fixture, recorder};

/// Records the simulated pipeline. Returns the driver's own figures and the summary.
fn record(options: &str, settings: &str) -> (Value, Value) {
    let scratch = Scratch::new();
    Run::from(scratch.command(fixture("npu/build")).arg(".").output().unwrap()).exits(0);
    let line =
        format!("--sysroot . -o run.tacho --npu-jobs {options} -- ./npu_pipeline {settings}");
    let mut command = scratch.command(recorder());
    command.args(line.split_whitespace()).env("SIMULATED_NPU", "dev/rknpu");
    let driver = Run::from(command.output().unwrap()).json();
    (driver, scratch.summary("run.tacho", &[]))
}

fn npu_findings(summary: &Value) -> Vec<&Value> {
    let findings = summary["findings"].as_array().unwrap().iter();
    findings.filter(|it| it["kind"].as_str().unwrap().starts_with("npu_")).collect()
}

#[test]
fn a_pipelined_run_agrees_with_the_driver_and_has_no_npu_finding() {
    let (driver, summary) = record("", "cpu_ms=0.2 npu_ms=20 threads=9 mask=each frames=70");
    let jobs = &summary["npu_jobs"];
    assert_eq!((&jobs["count"], &driver["jobs"]), (&630.into(), &630.into()));
    let seconds = |value: &Value| value.as_f64().unwrap();
    let (hardware_s, submit_s) = (seconds(&driver["hardware_s"]), seconds(&driver["submit_s"]));
    assert_near(&jobs["busy_s"], hardware_s, hardware_s / 100.0);
    assert_near(&jobs["queued_s"], submit_s - hardware_s, submit_s / 100.0);
    for core in 0..3 {
        assert_eq!(jobs["cores"][core]["jobs"], driver["core_jobs"][core]);
        assert_near(&jobs["cores"][core]["busy_s"], seconds(&driver["core_busy_s"][core]), 0.04);
    }
    assert_eq!(jobs["threads"].as_array().unwrap().len(), 9);
    assert_eq!(jobs["calls"]["rknn_run"]["count"], 630);
    assert_eq!(summary["capture"]["simulated"], true);
    assert_eq!(npu_findings(&summary), Vec::<&Value>::new());
}

#[test]
fn a_serial_pipeline_is_found_with_the_functions_between_its_jobs() {
    let (_, summary) = record("--stacks", "cpu_ms=16 npu_ms=20 frames=110");
    let findings = npu_findings(&summary);
    let serial = findings.iter().find(|it| it["kind"] == "npu_serial");
    let text = serial.unwrap_or_else(|| panic!("{summary:#}")).to_string();
    assert!(text.contains("preprocess") && text.contains("postprocess"), "{text}");
}

#[test]
fn timeouts_are_counted_and_found() {
    let (driver, summary) = record("", "cpu_ms=0 npu_ms=1 frames=30 fail_every=10 mask=2");
    assert_eq!((&summary["npu_jobs"]["failed"], &driver["failed"]), (&3.into(), &3.into()));
    let findings = npu_findings(&summary);
    assert!(findings[0]["kind"] == "npu_errors" && findings[0].to_string().contains("core 1"));
}
