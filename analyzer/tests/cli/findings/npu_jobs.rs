//! Tests the findings that use NPU jobs or device memory.

use serde_json::Value;
use tachograph_schema::npu::{JobDetails, NpuCall};

use super::{assert_finding, assert_no_finding, findings_in, sole};
use crate::harness::assert_near;
use crate::scripted::npu::{Submitter, job, pipeline};
use crate::scripted::stacks::native;
use crate::scripted::threads::tenth;
use crate::scripted::{Script, about};

/// Two threads for each core, so that one prepares a frame while the other's job runs.
fn well_pipelined() -> [Submitter; 6] {
    [1, 1, 2, 2, 4, 4].map(|cores| Submitter::new(4000, cores))
}

#[track_caller]
fn finding(script: Script, kind: &str, words: &[&str]) -> Value {
    let mut findings = findings_in(script, &[]);
    findings.retain(|finding| finding["kind"] == kind);
    sole(findings, kind, words)
}

fn kinds(script: Script) -> Vec<Value> {
    findings_in(script, &[]).iter().map(|finding| finding["kind"].clone()).collect()
}

#[test]
fn a_well_pipelined_run_on_three_cores_has_no_finding() {
    assert_no_finding(pipeline(10.0, &well_pipelined()));
    assert_no_finding(pipeline(10.0, &[1, 2, 4].map(|cores| Submitter::new(2000, cores))));
}

#[test]
fn a_thread_that_alternates_is_serial_and_its_functions_are_named() {
    let mut script = pipeline(10.0, &[Submitter::new(9000, 1)]);
    script.sample_stacks(|t| {
        vec![native(7, 7, if tenth(t) % 10 < 7 { "main;resize" } else { "main;nms" })]
    });
    let words = [
        "worker (7) alternated 9.00 ms of CPU work with jobs of 6.00 ms",
        "idle 60%",
        "resize (app) for 70% and nms (app) for 30%",
    ];
    // A cycle of 15 ms could shrink to the 9 ms of CPU work.
    assert_eq!(assert_finding(script, "npu_serial", &words)["numbers"]["gain_pct"], 67.0);
}

#[test]
fn little_cpu_work_a_wait_for_the_camera_and_a_second_thread_are_not_serial() {
    assert_eq!(kinds(pipeline(10.0, &[Submitter::new(500, 1)])), ["npu_one_core"]);
    assert_no_finding(pipeline(10.0, &[Submitter { idle_us: 18_000, ..Submitter::new(9000, 1) }]));
    assert_eq!(kinds(pipeline(10.0, &[Submitter::new(6000, 1); 2])), ["npu_one_core"]);
}

#[test]
fn three_threads_on_one_core_queue_unless_the_others_are_busy_or_absent() {
    let queued = || pipeline(10.0, &[Submitter::new(1000, 2); 3]);
    let words = [
        "for core 1, which was 100% busy, while cores 0 and 2 were mostly idle",
        "rknn_set_core_mask",
    ];
    let numbers = &finding(queued(), "npu_queueing", &words)["numbers"];
    // Each cycle of 18 ms has 11 ms in the queue.
    assert_near(&numbers["queued_s"], 30.0 * 11.0 / 18.0, 0.01);
    assert_near(&numbers["gain_pct"], 100.0 * 11.0 / 7.0, 0.02);

    let mut shared = queued();
    for index in 0..3 {
        shared.add("npu_core", about!(index = index)).gauge("load", "percent", |_| 90.0);
    }
    assert!(!kinds(shared).contains(&"npu_queueing".into()));
    let mut single_core = pipeline(10.0, &[Submitter::new(1000, 1); 3]);
    single_core.metadata.set("soc", "rk3566");
    assert_no_finding(single_core);
}

#[test]
fn a_slow_wake_up_is_not_queueing() {
    let mut script = pipeline(10.0, &[]);
    let late = |frame| NpuCall { duration_us: 9000, ..job(0.01 * f64::from(frame), 1000, 1) };
    script.npu_calls.extend((0..999).map(late));
    assert_no_finding(script);
}

#[test]
fn failed_jobs_are_given_with_their_time_and_core_and_a_failed_flush_is_not() {
    let failed = |at_s, error, cores| NpuCall {
        error,
        job: JobDetails { cores, ..JobDetails::default() },
        ..job(at_s, 50_000, 0)
    };
    let mut script = pipeline(10.0, &[]);
    script.npu_calls.extend([
        job(1.0, 10, 1),
        failed(3.0, 110, 4),
        failed(5.0, 22, 0),
        failed(7.0, 110, 4),
    ]);
    let words = ["3 of 4 NPU jobs failed: 2 timed out on core 2 and 1 gave EINVAL", "took 150 ms"];
    let found = assert_finding(script, "npu_errors", &words);
    assert_eq!([&found["from_s"], &found["to_s"]], [3.0, 7.05]);

    let mut script = pipeline(10.0, &[]);
    script
        .npu_calls
        .push(NpuCall { kind: tachograph_schema::npu::CallKind::MemSync, ..failed(3.0, 22, 0) });
    assert_no_finding(script);
}

#[test]
fn cpu_bound_needs_no_load_file_if_there_are_jobs() {
    let words = ["worker (7) used 94% of a core", "jobs kept the NPU only 6"];
    assert_finding(pipeline(10.0, &[Submitter::new(94_000, 1)]), "cpu_bound", &words);
}

#[test]
fn jobs_stand_in_for_throughput_when_the_npu_is_throttled() {
    let slowed = well_pipelined()
        .map(|it| Submitter { npu_us: |t| if t < 10.0 { 6000 } else { 10_000 }, ..it });
    let script = || {
        let mut script = pipeline(20.0, &slowed);
        let zone = script.add("thermal", about!(name = "npu-thermal"));
        zone.gauge("temperature", "millicelsius", |t| if t < 10.0 { 60_000.0 } else { 86_000.0 });
        let clock = script.add("clock", about!(name = "fdab0000.npu", class = "npu"));
        clock.gauge("cap", "khz", |t| if t < 10.0 { 1e6 } else { 6e5 });
        script
    };
    finding(script(), "throttled", &["fell 40%, from 500 to 300 NPU jobs a second"]);
    finding(script(), "slowdown", &["NPU jobs a second", "cap on clock npu"]);
}

#[test]
fn device_memory_that_keeps_rising_is_found_and_a_pool_that_fills_is_not() {
    let holding = |mebibytes: fn(f64) -> f64| {
        let mut script = Script::new(20.0);
        let process = script.add("process", about!(pid = 7, name = "detect"));
        process.gauge("dma_buf", "bytes", move |t| 1_048_576.0 * mebibytes(t.floor()));
        script
    };
    let found = assert_finding(
        holding(|t| 30.0 + 2.0 * t),
        "dma_buf_growth",
        &["detect (7)", "2.00 MiB a second"],
    );
    assert_eq!(found["numbers"]["growth_bytes_per_s"], 2_097_152.0);
    assert_no_finding(holding(|t| 20.0 * t.min(5.0)));
    assert_no_finding(holding(|t| 30.0 + 9.0 * (t % 3.0)));
}

#[test]
fn a_pipeline_that_keeps_up_with_its_camera_can_gain_only_latency() {
    let paced = Submitter { npu_us: |_| 18_000, idle_us: 8333, ..Submitter::new(7000, 1) };
    assert_no_finding(pipeline(10.0, &[paced]));

    // Three frames arrive together every 33 ms, and queue for 0, 8 and 16 ms.
    let mut script =
        pipeline(10.0, &[Submitter { idle_us: 20_000_000, ..Submitter::new(0, 1) }; 3]);
    script.npu_calls = Vec::from_iter((3..900).map(|index: u32| NpuCall {
        tid: 7 + (index % 3) as i32,
        duration_us: 8000 * (index % 3 + 1),
        ..job(0.033 * f64::from(index / 3) + 1e-6 * f64::from(index % 3), 8000, 1)
    }));
    let found = finding(script, "npu_queueing", &["cut the mean latency by up to 8.0"]);
    assert_eq!(found["numbers"]["gain_pct"], 0.0);
}

#[test]
fn a_queue_is_found_if_the_driver_takes_time_between_jobs_and_in_every_segment() {
    let mut script = pipeline(150.0, &[Submitter::new(1000, 2); 3]);
    script.npu_calls.iter_mut().for_each(|call| call.job.hardware_us = Some(5800));
    let numbers = &finding(script, "npu_queueing", &[])["numbers"];
    assert_near(&numbers["queued_s"], 450.0 * 11.0 / 18.0, 0.01);
}

#[test]
fn the_gain_from_more_cores_ignores_idle_threads_and_allows_for_jobs_on_two_cores() {
    let gain_pct = |threads: &[Submitter]| {
        finding(pipeline(10.0, threads), "npu_queueing", &[])["numbers"]["gain_pct"].clone()
    };
    let (busy, once) =
        (Submitter::new(1000, 1), Submitter { idle_us: 20_000_000, ..Submitter::new(0, 1) });
    // Each cycle of 12 ms has 5 ms in the queue.
    assert_near(&gain_pct(&[busy, busy, once, once, once]), 100.0 * 5.0 / 7.0, 0.02);
    assert_near(&gain_pct(&[Submitter::new(1000, 3); 2]), 50.0, 0.02);
}

#[test]
fn a_rejected_mask_adds_no_cores_and_a_hung_job_is_not_load() {
    let mut script = pipeline(10.0, &[Submitter::new(1000, 1); 3]);
    script.metadata.set("soc", "rk3566");
    let mask = JobDetails { cores: 6, requested_cores: 6, ..JobDetails::default() };
    script.npu_calls.push(NpuCall { error: 22, job: mask, ..job(1.0, 5, 0) });
    assert_finding(script, "npu_errors", &["1 gave EINVAL with core mask 6"]);

    let mut script = pipeline(10.0, &[]);
    let core_0 = JobDetails { cores: 1, ..JobDetails::default() };
    let hung = |second| NpuCall { error: 110, job: core_0, ..job(f64::from(second), 990_000, 0) };
    script.npu_calls.extend((0..9).map(hung));
    assert_finding(script, "npu_errors", &["9 timed out on core 0"]);
}
