//! Tests blocked time and its reasons, open descriptors and labels.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::harness::{Scratch, assert_near, fixture};
use crate::live::LiveRecording;
use crate::scripted::threads::Doing::{self, BlockedIn, RunQueue, Running};
use crate::scripted::threads::{LOCK, SLEEP, program};
use crate::scripted::{Script, about};

/// In every second, this runs for 0.2 s, is runnable for 0.1 s, sleeps for 0.3 s and waits for the
/// NPU for 0.4 s.
fn frame(tenth: u32) -> Doing {
    match tenth % 10 {
        0 => RunQueue,
        1 | 2 => Running,
        3..6 => SLEEP,
        _ => BlockedIn("rknpu_job_wait"),
    }
}

/// Its second thread runs for 0.3 s, and then waits for a lock.
fn pipeline(duration_s: f64) -> Scratch {
    let scratch = Scratch::new();
    let stuck = |tenth| if tenth < 3 { Running } else { LOCK };
    scratch.write("run.tacho", program(duration_s, &[("feeder", frame), ("stuck", stuck)]).bytes());
    scratch
}

fn threads_by_name(summary: &Value) -> HashMap<&str, &Value> {
    let processes = summary["processes"].as_array().unwrap().iter();
    let threads = processes.flat_map(|process| process["threads"].as_array().unwrap());
    threads.map(|thread| (thread["name"].as_str().unwrap(), thread)).collect()
}

#[test]
fn a_threads_life_is_divided_into_running_run_queue_and_blocked() {
    // This is long enough for several segments.
    let summary = pipeline(150.0).summary("run.tacho", &[]);
    let threads = threads_by_name(&summary);
    let times = |name| ["cpu_s", "wait_s", "blocked_s"].map(|key| threads[name][key].clone());
    assert_eq!(times("feeder"), [30.0, 15.0, 105.0]);
    assert_eq!(threads["feeder"]["blocked_on"], json!({"npu": 60.0, "sleep": 45.0}));
    assert_eq!(
        [&threads["feeder"]["switches"], &threads["feeder"]["blocked_samples"]],
        [150, 1050]
    );
    assert_eq!(times("stuck"), [0.3, 0.0, 149.7]);
    assert_eq!(threads["stuck"]["blocked_on"], json!({"lock": 149.7}));
}

#[test]
fn the_summary_and_the_report_show_what_threads_were_blocked_on() {
    let scratch = pipeline(8.0);
    (scratch.tacho(&["summary", "run.tacho"]).exits(0))
        .prints("python app.py 7 1.90 s")
        .prints("feeder 7 1.60 s 800 ms 5.60 s npu 57%, sleep 43% 8")
        .prints("stuck 8 300 ms 0 s 7.70 s lock 0")
        .prints("lock 7.70 s · npu 3.20 s · sleep 2.40 s · reasons from 133 samples");
    let report = scratch.tacho(&["report", "run.tacho", "-o", "-"]).exits(0);
    report.prints(">npu 57%, sleep 43%<").prints("Blocked threads").prints(">python app.py<");
}

#[test]
fn a_capture_of_the_first_release_has_blocked_time_but_no_reasons() {
    let capture = fixture("captures/simulated-rk3588.tacho");
    let summary = Scratch::new().summary(capture.to_str().unwrap(), &[]);
    for thread in threads_by_name(&summary).into_values() {
        let time_s = |key: &str| thread[key].as_f64().unwrap();
        let life_s = time_s("to_s") - time_s("from_s");
        assert_near(&thread["blocked_s"], life_s - time_s("cpu_s") - time_s("wait_s"), 1e-3);
        let added = ["blocked_on", "blocked_samples", "switches"].map(|key| thread[key].is_null());
        assert_eq!(added, [true; 3]);
    }
}

#[test]
fn blocked_time_is_unknown_without_the_time_in_the_run_queue() {
    let (scratch, mut script) = (Scratch::new(), Script::new(3.0));
    let process = script.add("process", about!(pid = 7, name = "app")).id();
    let thread = script.add("thread", about!(tid = 7, name = "app")).child_of(process);
    thread.counter("cpu", "us", |t| 1e5 * t).counter("wait", "us", |_| None);
    scratch.write("run.tacho", script.bytes());
    let summary = scratch.summary("run.tacho", &[]);
    let thread = threads_by_name(&summary)["app"];
    assert_eq!([&thread["blocked_s"], &thread["blocked_on"]], [&Value::Null; 2]);
}

#[test]
fn a_kernel_that_names_no_function_gives_unknown_reasons() {
    let scratch = Scratch::new();
    let mut script = program(3.0, &[("app", |_| LOCK)]);
    script.entity(2).wait_channel(|_| None);
    scratch.write("run.tacho", script.bytes());
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(threads_by_name(&summary)["app"]["blocked_on"], json!({"unknown": 3.0}));
    let check = scratch.tacho(&["check", "run.tacho", "--max", "threads.app.blocked_on.lock=1s"]);
    check.prints("has no value for this key");
}

#[test]
fn check_limits_blocked_time_by_reason_and_a_reason_that_never_occurred_is_zero() {
    let scratch = pipeline(8.0);
    let check = |limit| scratch.tacho(&["check", "run.tacho", "--max", limit]);
    check("threads.stuck.blocked_on.lock=500ms").prints("7.70 s");
    check("threads.feeder.blocked_on.lock=500ms").prints("0 s");
    check("threads.feeder.blocked_on.lok=1s").fails_with(&["threads.feeder.blocked_on.lock"]);
    let statuses = ["threads.feeder.blocked_s=5.6s", "threads.feeder.switches=7"];
    assert_eq!(statuses.map(|limit| check(limit).stdout.contains("FAIL")), [false, true]);
}

#[test]
fn diff_shows_a_new_wait_and_never_compares_parents_or_limits() {
    let scratch = Scratch::new();
    for (name, id, limit, thread) in [
        (
            "base.tacho",
            1,
            1024.0,
            (|tenth| if tenth % 2 == 0 { Running } else { SLEEP }) as fn(_) -> _,
        ),
        ("new.tacho", 2, 4096.0, |tenth| if tenth % 2 == 0 { Running } else { LOCK }),
    ] {
        let mut script = program(8.0, &[("worker", thread)]);
        script.id = id;
        let process = script.entity(1).gauge("open_files_limit", "count", move |_| limit);
        process.gauge("open_files", "count", move |_| limit / 16.0);
        scratch.write(name, script.bytes());
    }
    let diff = scratch.tacho(&["diff", "base.tacho", "new.tacho"]).exits(0);
    diff.prints("threads.worker.blocked_on.lock 0 s 4.00 s")
        .prints(r#"programs."python app.py".peak_open_files 64 256"#);
    let all = scratch.tacho(&["diff", "base.tacho", "new.tacho", "--format=json"]).exits(0).stdout;
    assert!(!all.contains("ppid") && !all.contains("open_files_limit"), "{all}");
}

#[test]
fn the_trace_and_the_export_have_each_wait() {
    let scratch = pipeline(2.0);
    let trace = scratch.tacho(&["trace", "run.tacho", "-o", "-"]).json();
    let events = trace["traceEvents"].as_array().unwrap();
    let times = |name: &str| {
        Value::from_iter(events.iter().filter(|it| it["name"] == name).map(|it| it["ts"].clone()))
    };
    assert_eq!(times("blocked: lock"), json!([300_000, 2_000_000]));
    assert_eq!(times("blocked: sleep"), json!([300_000, 600_000, 1_300_000, 1_600_000]));
    assert_eq!(times("stuck 8 waits"), json!([300_000, 2_000_000]));
    assert!(events.iter().any(|event| event["args"]["labels"] == "python app.py"));

    scratch.tacho(&["export", "run.tacho", "-o", "out", "--format=csv"]).exits(0);
    let waits = scratch.read("out/waits.csv");
    assert!(waits.contains(r#",0.3,2.0,1.7,"lock","__futex_wait","#), "{waits}");
    let tasks = scratch.read("out/tasks.csv");
    assert!(tasks.contains(r#""stuck",1,,,,1.7,0,"{""lock"":1.7}",17"#), "{tasks}");
}

#[test]
fn real_threads_that_block_for_known_times_get_those_times_and_their_reasons() {
    let scratch = Scratch::new();
    scratch.compile("blocking");
    let args = ["-o", "run.tacho", "--waits", "-i", "20ms", "--", "./blocking", "5000"];
    let measured = scratch.record(&args).exits(0).stdout;
    let summary = scratch.summary("run.tacho", &[]);
    // The forked child has the name of its thread.
    let summary = json!({"processes": [summary["processes"].as_array().unwrap().iter().find(|it| it["root"] == true)]});
    let threads = threads_by_name(&summary);
    assert_eq!(measured.lines().count(), 6);
    for (name, blocked_us) in measured.lines().filter_map(|line| line.split_once(' ')) {
        let (thread, blocked_s) = (threads[name], blocked_us.parse::<f64>().unwrap() / 1e6);
        assert_near(&thread["blocked_s"], blocked_s, 0.02);
        let (reason, share) = if name == "mixed" { ("sleep", 0.73) } else { (name, 1.0) };
        let actual = thread["blocked_on"][reason].as_f64().unwrap_or(0.0) / blocked_s;
        assert!((actual - share).abs() < 0.1, "{thread}");
    }
}

#[test]
fn real_interpreters_are_told_apart_and_have_their_parents_and_descriptors() {
    let scratch = Scratch::new();
    scratch
        .write("hold.sh", "ulimit -n 99; exec 3</dev/null 4</dev/null; touch held; read line; :");
    scratch.write("main.sh", "sh hold.sh; :");
    let recording = LiveRecording::start(&scratch, "run", &["--", "sh", "main.sh"]);
    let by_label = |summary: &Value, label: &str| {
        summary["processes"].as_array()?.iter().find(|it| it["label"] == label).cloned()
    };
    let summary = recording.wait_until(|summary| {
        by_label(summary, "sh hold.sh").is_some_and(|child| child["open_files_limit"] == 99)
            && scratch.path("held").exists()
    });
    let [parent, child] = ["sh main.sh", "sh hold.sh"].map(|it| by_label(&summary, it).unwrap());
    assert_eq!([&child["ppid"], &child["name"]], [&parent["pid"], &parent["name"]]);
    let open = std::fs::read_dir(format!("/proc/{}/fd", child["pid"])).unwrap().count();
    recording.wait_until(|summary| {
        by_label(summary, "sh hold.sh").unwrap()["peak_open_files"].as_u64() >= Some(open as u64)
    });
    recording.finish();
}
