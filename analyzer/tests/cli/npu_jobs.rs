//! Tests the NPU jobs in each command's output, on scripted jobs and on the simulated NPU.

mod live;

use serde_json::{Value, json};
use tachograph_schema::Verb;
use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use crate::harness::{Scratch, assert_near, fixture};
use crate::scripted::npu::{Submitter, call, job, pipeline};
use crate::scripted::stacks::native;
use crate::scripted::{Script, about};
use crate::trace::mark;

fn saved(script: Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch
}

fn with_calls(duration_s: f64, calls: impl IntoIterator<Item = NpuCall>) -> Script {
    let mut script = pipeline(duration_s, &[]);
    script
        .add("thread", about!(tid = 7, name = "worker"))
        .child_of(1)
        .counter("cpu", "us", |_| 0.0);
    script.npu_calls.extend(calls);
    script
}

/// A frame of 1 s: 0.1 s to set the inputs, and a run that has a cache flush and a job. The job runs
/// for 0.4 s on cores 0 and 1, in a call of 0.5 s.
fn frame(at_s: f64) -> [NpuCall; 4] {
    [
        call(CallKind::InputsSet, at_s, 100_000),
        call(CallKind::MemSync, at_s + 0.2, 2_000),
        NpuCall { duration_us: 500_000, ..job(at_s + 0.3, 400_000, 0b11) },
        call(CallKind::Run, at_s + 0.2, 700_000),
    ]
}

fn frames(count: u32) -> Script {
    with_calls(count.into(), (0..count).flat_map(|second| frame(second.into())))
}

fn pick(value: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| value[key].clone()).collect()
}

#[test]
fn jobs_are_summed_by_core_and_calls_by_function() {
    // This is long enough for several segments.
    let jobs = &saved(frames(150)).summary("run.tacho", &[])["npu_jobs"];
    assert_eq!(pick(jobs, "count per_s failed lost untimed"), json!([150, 1.0, 0, 0, 0]));
    assert_eq!(pick(jobs, "busy_s queued_s sync_s max_s"), json!([60.0, 15.0, 0.3, 0.5]));
    let used = json!({"jobs": 150, "busy_s": 60.0, "busy_pct": 40.0});
    assert_eq!(jobs["cores"], json!([used, used, {"jobs": 0, "busy_s": 0.0, "busy_pct": 0.0}]));
    assert_eq!(pick(&jobs["calls"]["rknn_run"], "count total_s max_s"), json!([150, 105.0, 0.7]));
    assert_near(&jobs["calls"]["rknn_inputs_set"]["p50_s"], 0.1, 2e-4);
    assert_eq!(jobs["calls"].as_object().unwrap().len(), 2);
}

#[test]
fn percentiles_are_those_of_the_whole_calls() {
    let script = with_calls(2.0, (1..=200).map(|rank| job(0.009 * f64::from(rank), 10 * rank, 1)));
    let jobs = &saved(script).summary("run.tacho", &[])["npu_jobs"];
    assert_eq!(pick(jobs, "p50_s p95_s p99_s max_s"), json!([0.001, 0.0019, 0.00198, 0.002]));
}

#[test]
fn a_threads_cycle_is_divided_into_cpu_queue_npu_and_other() {
    let paced = Submitter { idle_us: 10_000, ..Submitter::new(4000, 1) };
    let scratch = saved(pipeline(10.0, &[paced]));
    let thread = &scratch.summary("run.tacho", &[])["npu_jobs"]["threads"][0];
    assert_eq!(
        pick(thread, "pid tid name jobs busy_s queued_s"),
        json!([7, 7, "worker", 500, 3.0, 0.0])
    );
    assert_near(&thread["cpu_s"], 2.0, 0.005);
    assert_near(&thread["other_s"], 5.0, 0.005);
    (scratch.tacho(&["summary", "run.tacho"]).exits(0))
        .prints("30% busy · 500 jobs")
        .prints("worker 7 500 4.00 ms 0 s 6.00 ms 9.98 ms")
        .prints("500 jobs (50.0/s) · p50 6.00 ms");
}

#[test]
fn a_phase_gets_exactly_its_own_jobs_even_if_its_markers_are_a_little_late() {
    let mut script = frames(10);
    for second in (0..10).step_by(2).map(f64::from) {
        mark(&mut script, second + 0.31, Verb::Begin, b"even", None);
        mark(&mut script, second + 0.81, Verb::End, b"even", None);
    }
    let scratch = saved(script);
    let in_phase = &scratch.summary("run.tacho", &[])["phases"]["even"]["npu_jobs"];
    assert_eq!(pick(in_phase, "count busy_s sync_s"), json!([5, 2.0, 0.0]));
    assert_eq!(scratch.summary("run.tacho", &["--phase=even"])["npu_jobs"], *in_phase);
    let text = scratch.tacho(&["summary", "run.tacho"]).prints("even 80% 80% 0%").stdout;
    assert!(!text.contains("lags"), "{text}");
}

#[test]
fn what_is_not_known_of_a_job_is_null() {
    let unknown =
        |is_nonblocking, cores| JobDetails { cores, is_nonblocking, ..JobDetails::default() };
    let summary = |details| {
        let script =
            with_calls(2.0, [0.5, 1.0].map(|at_s| NpuCall { job: details, ..job(at_s, 9000, 1) }));
        saved(script).summary("run.tacho", &[])["npu_jobs"].clone()
    };
    let (old_driver, nonblocking) = (summary(unknown(false, 1)), summary(unknown(true, 0)));
    assert_eq!(
        pick(&old_driver, "count untimed busy_s queued_s p50_s"),
        json!([2, 2, null, null, 0.009])
    );
    assert_eq!(old_driver["cores"][0], json!({"jobs": 2, "busy_s": null, "busy_pct": null}));
    assert_eq!(pick(&nonblocking, "count busy_s p50_s max_s"), json!([2, null, null, null]));
    assert_eq!(nonblocking["cores"][0]["busy_pct"], Value::Null);
}

#[test]
fn no_jobs_is_zero_only_if_they_would_have_been_recorded() {
    let old = fixture("captures/simulated-rk3588.tacho");
    let summary = Scratch::new().summary(old.to_str().unwrap(), &[]);
    assert_eq!([&summary["npu_jobs"], &summary["phases"]["load"]["npu_jobs"]], [&Value::Null; 2]);
    assert_eq!(saved(with_calls(1.0, [])).summary("run.tacho", &[])["npu_jobs"]["count"], 0);
    let mut script = with_calls(1.0, []);
    script.add("missing", about!(source = "npu_jobs", reason = "detect is static"));
    assert_eq!(saved(script).summary("run.tacho", &[])["npu_jobs"], Value::Null);
    let runs = [0.1, 0.2, 0.3].map(|at_s| call(CallKind::Run, at_s, 1000));
    let summary = saved(with_calls(1.0, runs)).summary("run.tacho", &[]);
    assert_eq!(summary["npu_jobs"], Value::Null);
    assert!(summary["missing"].to_string().contains("rknn_run was called 3 times"), "{summary}");
}

#[test]
fn interrupts_and_device_memory_are_shown_without_the_option() {
    let mut script = Script::new(4.0);
    for (index, per_s) in [(0, 30.0), (1, 0.0)] {
        let line = script
            .add("npu_interrupt", about!(index = index, name = format!("npu{index}").as_str()));
        line.counter("interrupts", "count", move |t| 1e6 + per_s * t);
    }
    let process = script.add("process", about!(pid = 7, name = "detect"));
    process.gauge("dma_buf", "bytes", |t| if t < 1.0 { 8_388_608.0 } else { 4096.0 });
    let scratch = saved(script);
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(
        summary["npu"]["cores"][0],
        json!({"mean_pct": null, "peak_pct": null, "jobs_per_s": 30.0})
    );
    assert_eq!(summary["processes"][0]["peak_dma_buf_bytes"], 8_388_608);
    scratch
        .tacho(&["summary", "run.tacho"])
        .prints("30.0 jobs/s")
        .prints("8.00 MiB peak in detect");
}

#[test]
fn the_trace_has_each_job_on_its_core_after_its_wait_and_linked_to_its_call() {
    for has_stacks in [false, true] {
        let mut script = pipeline(1.0, &[Submitter::new(1000, 0b10), Submitter::new(2000, 0b10)]);
        if has_stacks {
            script.sample_stacks(|_| vec![native(7, 7, "main")]);
        }
        let trace = saved(script).tacho(&["trace", "run.tacho", "-o", "-"]).json();
        let events = trace["traceEvents"].as_array().unwrap();
        let matching = |key: &'static str, value: &'static str| {
            events.iter().filter(move |it| it[key] == value)
        };
        let track_name = |event: &Value| {
            let name = matching("name", "thread_name").rfind(|it| it["tid"] == event["tid"]);
            name.unwrap()["args"]["name"].clone()
        };
        let jobs = Vec::from_iter(matching("cat", "npu_job"));
        assert_eq!(
            [0, 1].map(|it| pick(jobs[it], "ts dur")),
            [json!([1000, 6000]), json!([7000, 6000])]
        );
        assert_eq!(pick(&jobs[1]["args"], "tid queued_s"), json!([8, 0.005]));
        assert!(
            jobs.iter().all(|job| job["tid"] == jobs[0]["tid"])
                && track_name(jobs[0]) == "NPU core 1"
        );

        let (start, finish) =
            (matching("ph", "s").nth(1).unwrap(), matching("ph", "f").nth(1).unwrap());
        assert_eq!((&start["id"], &finish["tid"]), (&finish["id"], &jobs[1]["tid"]));
        let submit = matching("cat", "npu_call").find(|it| it["tid"] == start["tid"]).unwrap();
        assert_eq!(pick(submit, "ts dur"), json!([2000, 11_000]));
        assert_eq!(track_name(submit), if has_stacks { "NPU calls of 8" } else { "worker" });
    }
}

#[test]
fn the_export_has_each_job_and_each_other_call() {
    let scratch = saved(frames(2));
    scratch.tacho(&["export", "run.tacho", "-o", "out", "--format=csv", "--from=1"]).exits(0);
    let rows = |table: &str| Vec::from_iter(scratch.read(table).lines().skip(1).map(str::to_owned));
    assert_eq!(rows("out/npu_jobs.csv"), [r#"1.3,1.8,0.5,7,7,0,0.4,0.1,1,3,0,"false","true""#]);
    let names =
        rows("out/npu_calls.csv").into_iter().map(|row| row.split(',').nth(6).unwrap().to_owned());
    assert_eq!(Vec::from_iter(names), ["\"rknn_inputs_set\"", "\"mem_sync\"", "\"rknn_run\""]);
}

#[test]
fn diff_and_check_take_the_keys() {
    let scratch =
        saved(pipeline(4.0, &[Submitter { npu_us: |_| 16_000, ..Submitter::new(4000, 1) }]));
    let mut base = pipeline(4.0, &[Submitter::new(4000, 1)]);
    base.id = 2;
    scratch.write("base.tacho", base.bytes());
    let diff = scratch.tacho(&["diff", "base.tacho", "run.tacho"]).exits(0);
    let diff = diff.prints("npu_jobs.p50_s 6.00 ms 16.0 ms").prints("npu_jobs.per_s 100/s 50.0/s");
    assert!(!diff.stdout.contains("npu_jobs.threads"), "{}", diff.stdout);
    let check = |limit| scratch.tacho(&["check", "run.tacho", "--max", limit]);
    check("npu_jobs.p99_s=10ms").prints("FAIL").prints("16.0 ms");
    check("npu_jobs.calls.rknn_rum.p50_s=1").fails_with(&["npu_jobs.calls.rknn_run.p50_s"]);
}

#[test]
fn jobs_that_were_not_recorded_or_not_timed_make_totals_lower_bounds() {
    let status = |script, limit: &str| {
        let (option, limit) = limit.split_once(' ').unwrap();
        saved(script).tacho(&["check", "run.tacho", option, limit]).status.unwrap()
    };
    let damaged = || {
        let mut script = frames(5);
        script.add("missing", about!(source = "npu_jobs", reason = "something overwrote the ring"));
        script
    };
    let limits = [
        "--max npu_jobs.failed=0",
        "--max npu_jobs.lost=0",
        "--min npu_jobs.count=5",
        "--max npu_jobs.count=4",
    ];
    assert_eq!(limits.map(|limit| status(damaged(), limit)), [3, 3, 0, 1]);
    assert_eq!(limits.map(|limit| status(frames(5), limit)), [0, 0, 0, 1]);

    let mixed = || {
        let mut script = frames(5);
        let details = JobDetails { is_nonblocking: true, ..JobDetails::default() };
        script.npu_calls.push(NpuCall { job: details, ..job(1.0, 5, 0) });
        script
    };
    let limits = [
        "--max npu_jobs.cores[2].busy_pct=1",
        "--max npu_jobs.busy_s=9",
        "--max npu_jobs.failed=0",
    ];
    assert_eq!(limits.map(|limit| status(mixed(), limit)), [3, 3, 0]);
}

#[test]
fn the_time_per_job_includes_failed_jobs_and_is_the_same_within_a_phase() {
    let timeout = JobDetails { cores: 1, ..JobDetails::default() };
    let hung = NpuCall { error: 110, job: timeout, ..job(0.2, 800_000, 0) };
    let scratch = saved(with_calls(1.0, [job(0.0, 100_000, 1), job(0.1, 100_000, 1), hung]));
    let text = scratch.tacho(&["summary", "run.tacho"]).prints("NPU Failed jobs Other");
    text.prints("worker 7 3 0 s 0 s 100 ms 400 ms 0 s");

    // The thread runs for 40% of every 10 ms, and the phase is half of every 20 ms.
    let mut script = pipeline(4.0, &[Submitter::new(4000, 1)]);
    for start_s in (0..200).map(|run| 0.02 * f64::from(run)) {
        mark(&mut script, start_s, Verb::Begin, b"frame", None);
        mark(&mut script, start_s + 0.01, Verb::End, b"frame", None);
    }
    let thread = &saved(script).summary("run.tacho", &["--phase=frame"])["npu_jobs"]["threads"][0];
    assert_near(&thread["cpu_s"], 0.8, 0.02);
}

#[test]
fn diff_says_once_that_one_side_has_no_jobs() {
    let scratch = saved(frames(4));
    let mut base = with_calls(4.0, []);
    base.metadata = Script::new(4.0).metadata;
    base.id = 2;
    scratch.write("base.tacho", base.bytes());
    let diff = scratch.tacho(&["diff", "base.tacho", "run.tacho"]);
    let diff = diff.prints("the baseline did not record them: NPU jobs");
    assert!(!diff.stdout.contains("npu_jobs."), "{}", diff.stdout);
}
