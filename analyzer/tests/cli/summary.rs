//! Tests `tacho summary` on scripted captures, whose expected values are known exactly.

use serde_json::{Value, json};

use crate::harness::{Scratch, assert_near};
use crate::phases;
use crate::scripted::{START_UNIX_S, Script, about};

fn summarise(script: Script, options: &[&str]) -> Value {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch.summary("run.tacho", options)
}

/// A server that is older than the capture uses half a core throughout. Its child, from 2 s to
/// 6 s, uses a whole one. Children that were never seen use a tenth.
pub fn server(duration_s: f64) -> Script {
    let child_us = |t: f64| (t - 2.0).clamp(0.0, 4.0) * 1e6;
    let mut script = Script::new(duration_s);
    script
        .add("tree", about!())
        .counter("cpu", "us", move |t| 0.6e6 * t + child_us(t))
        .counter("user", "us", |t| 3e4 * t)
        .counter("system", "us", |t| 1e4 * t)
        .counter("write", "bytes", |t| (t < 3.0).then_some(1048576.0 * t.floor().powi(2)))
        .gauge("rss", "kib", |t| 1000.0 + 100.0 * t);
    let root = script
        .add("process", about!(pid = 50, name = "server", root = 1))
        .counter("cpu", "us", |t| 90e6 + 0.5e6 * t)
        .gauge("rss", "kib", |_| 900.0)
        .gauge("peak_rss", "kib", |t| if t < 8.0 { 500_000.0 } else { 600_000.0 })
        .id();
    script.add("thread", about!(tid = 51, name = "worker")).child_of(root).counter(
        "cpu",
        "us",
        |t| 0.4e6 * t,
    );
    script
        .add("process", about!(pid = 60, name = "child"))
        .child_of(root)
        .lives(2.0, 6.0)
        .counter("cpu", "us", child_us);
    script
}

#[test]
fn processes_and_unseen_time_add_up() {
    let summary = summarise(server(10.0), &[]);
    let cpu = &summary["cpu"];
    assert_eq!([&cpu["total_s"], &cpu["user_s"], &cpu["system_s"]], [10.0, 7.5, 2.5]);
    assert_eq!([&cpu["mean_pct"], &cpu["unseen_s"]], [100.0, 1.0]);
    let [server, child] = [0, 1].map(|index| &summary["processes"][index]);
    assert_eq!(
        [&server["cpu_s"], &server["exited_threads_cpu_s"], &child["cpu_s"]],
        [5.0, 1.0, 4.0]
    );
    assert_eq!(server["threads"][0]["name"], "worker");
    assert_eq!(summary["capture"]["samples"], 101);
    assert_eq!(summary["capture"]["complete"], true);
    assert_eq!(summary["memory"]["peak_rss_bytes"], 600_000 * 1024);
    assert_near(&summary["memory"]["growth_bytes_per_s"], 102_400.0, 0.01);
}

#[test]
fn unread_metrics_are_null() {
    let summary = summarise(server(10.0), &[]);
    assert_eq!(summary["io"], json!({"read_bytes": null, "write_bytes": 4 << 20}));
    for unknown in [&summary["npu"], &summary["exit"], &summary["cpu"]["wait_s"]] {
        assert!(unknown.is_null());
    }
}

#[test]
fn enabling_or_disabling_swap_does_not_count_as_using_it() {
    // There are 1,000 KiB of swap from 3 s on, of which 100 are used from 5 s on.
    for off_s in [8.0, 10.0, 11.0] {
        let total = move |t: f64| if (3.0..off_s).contains(&t) { 1000.0 } else { 0.0 };
        let free = move |t: f64| total(t) * if t < 5.0 { 1.0 } else { 0.9 };
        let mut script = Script::new(10.0);
        script.add("system", about!()).gauge("total_swap", "kib", total).gauge(
            "free_swap",
            "kib",
            free,
        );
        assert_eq!(summarise(script, &[])["system"]["peak_swap_bytes"], 100 * 1024);
    }
}

#[test]
fn a_window_has_its_own_totals_and_ignores_earlier_high_water_marks() {
    let summary = summarise(server(10.0), &["--from", "5", "--to", "7500ms"]);
    assert_eq!([&summary["capture"]["duration_s"], &summary["cpu"]["total_s"]], [2.5, 2.5]);
    assert_eq!(summary["memory"]["peak_rss_bytes"], 1740 * 1024);
    let later = summarise(server(10.0), &["--from", "2026-01-01T00:00:07Z"]);
    assert_eq!(later["capture"]["from_s"], 7.0);
    assert_eq!(later["processes"].as_array().unwrap().len(), 1);
}

/// Only `wait4`, at the end, reports that a child used 200,000 KiB at some time.
pub fn with_a_reaped_peak() -> Script {
    let mut script = Script::new(10.0);
    let reaped = |t: f64| (t >= 9.9).then_some(200_000.0);
    let tree = script.add("tree", about!());
    tree.gauge("rss", "kib", |_| 1024.0).gauge("reaped_peak_rss", "kib", reaped);
    script
}

#[test]
fn a_peak_of_unknown_time_counts_only_for_the_whole_run() {
    let peak = |window| summarise(with_a_reaped_peak(), window)["memory"]["peak_rss_bytes"].take();
    assert_eq!([&[][..], &["--from=5"], &["--to=5"]].map(peak), [200_000 << 10, 1 << 20, 1 << 20]);
}

#[test]
fn a_command_that_exited_before_the_first_sample_has_no_peak() {
    let mut script = Script::new(0.1);
    script.add("tree", about!()).gauge("rss", "kib", |_| 0.0);
    script.add("process", about!(pid = 50)).lives(0.0, 0.0).counter("cpu", "us", |_| 900.0);
    assert_eq!(summarise(script, &[])["memory"]["peak_rss_bytes"], Value::Null);
}

#[test]
fn an_empty_window_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(10.0).bytes());
    scratch.tacho(&["summary", "run.tacho", "--from", "11"]).fails_with(&["run.tacho", "10.00 s"]);
    scratch.tacho(&["summary", "run.tacho", "--from=3", "--to=2"]).fails_with(&["--from is later"]);
}

#[test]
fn windows_across_segments_add_up_to_the_whole() {
    let total = |options| summarise(server(200.0), options)["cpu"]["total_s"].as_f64().unwrap();
    let parts = [&["--to=59.95"][..], &["--from=59.95", "--to=120"], &["--from=120"]].map(total);
    assert_eq!(parts, [39.97, 36.03, 48.0]);
}

#[test]
fn wall_clock_jumps_change_no_metric() {
    let mut script = server(10.0);
    script.clock_jumps = |t| (0.0, [0.0, 1.6e9, 1.6e9 - 3600.0][(t as usize / 4).min(2)]);
    let summary = summarise(script, &[]);
    assert_eq!([&summary["capture"]["duration_s"], &summary["cpu"]["mean_pct"]], [10.0, 100.0]);
    assert_eq!(summary["capture"]["suspended_s"], 0.0);
}

#[test]
fn a_suspend_is_reported_and_has_no_samples() {
    let mut script = server(10.0);
    script.clock_jumps = |t| if t < 5.0 { (0.0, 0.0) } else { (600.0, 600.0) };
    let capture = &summarise(script, &[])["capture"];
    assert_eq!([&capture["suspended_s"], &capture["duration_s"]], [600.0, 10.0]);
    assert_eq!(capture["samples"], 101);
}

#[test]
fn a_core_keeps_its_number_and_no_rate_is_negative() {
    let mut script = Script::new(10.0);
    let online = |t: f64| t.min(3.0) + (t - 6.0).max(0.0);
    let unless_offline = |t: f64, ticks: f64| (t <= 3.0 || t >= 7.0).then_some(ticks);
    script
        .add("cpu", about!(index = 2))
        .counter("busy", "ticks", move |t| unless_offline(t, 25.0 * online(t)))
        .counter("idle", "ticks", move |t| unless_offline(t, 75.0 * online(t)));
    script
        .add("cpu", about!(index = 3))
        .counter("busy", "ticks", |t| 50.0 * t)
        .counter("idle", "ticks", |t| 50.0 * t)
        .counter("iowait", "ticks", |t| if t < 5.0 { 8.0 } else { 7.0 });
    let means = [None, None, Some(25.0), Some(50.0)].map(|mean| json!({"mean_pct": mean}));
    assert_eq!(summarise(script, &[])["system"]["cores"], json!(means));
}

pub fn board() -> Script {
    let mut script = server(10.0);
    script.add("npu_core", about!(index = 0, name = "npu0")).gauge(
        "load",
        "percent",
        |t| match t {
            ..2.0 => 0.0,
            ..8.0 => 80.0,
            ..9.0 => 429_496.0,
            _ => 60.0,
        },
    );
    script.add("npu_core", about!(index = 1, name = "npu1")).gauge("load", "percent", |_| 0.0);
    for (index, (name, temperature)) in
        (0..).zip([("soc", Some(45e3)), ("npu", None), ("soc", Some(-5e3))])
    {
        let zone = script.add("thermal", about!(index = index, name = name));
        zone.gauge("temperature", "millicelsius", move |_| temperature);
    }
    script
        .add("clock", about!(name = "policy4", class = "cpu", cpus = "4 5", governor = "ondemand"))
        .gauge("frequency", "khz", |t| if t < 1.0 { 408_000.0 } else { 2_256_000.0 });
    script.add("clock", about!(name = "fdab0000.npu", class = "npu")).gauge(
        "frequency",
        "hz",
        |_| 1e9,
    );
    script
}

#[test]
fn board_means_are_weighted_by_time_and_exclude_invalid_loads() {
    let summary = summarise(board(), &[]);
    assert_eq!(
        summary["npu"]["cores"][0],
        json!({"mean_pct": 60.0, "peak_pct": 80.0, "jobs_per_s": null})
    );
    assert_eq!(summary["npu"]["invalid_samples"], 2);
    assert_near(&summary["npu"]["idle_fraction"], 2.0 / 9.0, 1e-5);
    let peaks = ["soc", "npu", "soc-2"].map(|zone| summary["thermal"][zone]["peak_c"].as_f64());
    assert_eq!(peaks, [Some(45.0), None, Some(-5.0)]);
    assert_eq!(summary["clocks"]["policy4"]["mean_hz"], 2_071_200_000_i64);
    assert_eq!(summary["host"]["governors"], json!({"policy4": "ondemand"}));
}

#[test]
fn sample_json_has_the_legacy_format() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", board().bytes());
    let legacy = scratch.tacho(&["summary", "run.tacho", "--format", "sample-json"]).json();
    let summary = &legacy["summary"];
    assert_eq!([&summary["elapsed_s"], &summary["process_cpu_pct"]], [10.0, 50.0]);
    assert_eq!(summary["threads"], json!([{"tid": 51, "name": "worker", "cpu_pct": 40.0}]));
    assert_eq!(summary["npu_peak_pct"], json!([80, 0]));
    assert_eq!(summary["frequencies_khz"], json!({"cpu4": "2256000"}));
    assert_eq!(summary["npu_frequency_hz"], "1000000000");
    assert_eq!(summary["cpu_temperature_millic"], "45000");
    let timestamp = START_UNIX_S as f64 + 2.3;
    let expected = json!({"elapsed_s": 2.3, "timestamp": timestamp, "npu_load_pct": [80, 0]});
    assert_eq!(legacy["samples"][23], expected);
    assert_eq!(legacy["samples"].as_array().unwrap().len(), 101);
}

#[test]
fn the_text_fits_a_screen_and_says_that_it_is_simulated() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", board().bytes());
    let text = scratch.tacho(&["summary", "run.tacho"]).exits(0).stdout;
    assert!(text.lines().count() <= 40 && text.lines().all(|line| line.chars().count() <= 96));
    for part in ["SIMULATED", "NPU core 0", "60% mean · 80% peak", "(short-lived processes)"] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn a_downsampled_recording_has_exact_totals_and_peaks() {
    const THREADS: i64 = 100;
    let mut script = Script::new(2400.0);
    // A rate that differs from sample to sample, and averages a hundredth of a core.
    let uneven = |t: f64| 1e4 * t + ((t * 10.0).round() % 2.0) * 300.0;
    let spike = |t: f64| if (t - 777.7).abs() < 0.01 { 9000.0 } else { (t * 10.0).round() % 7.0 };
    let tree = script.add("tree", about!());
    tree.counter("cpu", "us", move |t| THREADS as f64 * uneven(t)).gauge("rss", "kib", spike);
    let process = script.add("process", about!(pid = 1)).id();
    for tid in 0..THREADS {
        script.add("thread", about!(tid = tid)).child_of(process).counter("cpu", "us", uneven);
    }
    let runs = (0..2400).map(f64::from).flat_map(|t| phases::run("busier", t, t + 0.1));
    script.event(2400.0, "markers", phases::batch(runs));
    let summary = summarise(script, &[]);
    assert_eq!(summary["phases"]["busier"]["cpu_s"], 312.0, "2400 times 100 threads' 1.3 ms");
    assert_eq!(summary["cpu"]["total_s"], 2400.0);
    assert_eq!(summary["processes"][0]["threads"][57]["cpu_s"], 24.0);
    assert_eq!(summary["memory"]["peak_rss_bytes"], 9000 * 1024);
}

/// Returns the Markdown summary of processes that each have a unique name and two busy threads.
fn markdown(processes: i64) -> String {
    let mut script = Script::new(0.2);
    for pid in 1..=processes {
        let process = script.add("process", about!(pid = pid, name = &*format!("job{pid}")));
        let process = process.counter("cpu", "us", |t| 2e4 * t).id();
        for tid in [1000 + pid, 2000 + pid] {
            let thread = script.add("thread", about!(tid = tid, name = "worker")).child_of(process);
            thread.counter("cpu", "us", |t| 1e4 * t);
        }
        script
            .add("disk", about!(name = &*format!("sd{pid}")))
            .counter("read", "bytes", |t| 1e4 * t);
    }
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch.tacho(&["summary", "run.tacho", "--format", "markdown"]).exits(0).stdout
}

fn rows(page: &str, start: &str) -> usize {
    page.lines().filter(|line| line.starts_with(start)).count()
}

#[test]
fn in_markdown_every_task_has_a_row_and_no_list_is_truncated() {
    let page = markdown(90);
    assert_eq!([rows(&page, "| job"), rows(&page, "| worker")], [90, 180]);
    assert_eq!(page.matches(" read").count(), 90, "{page}");
    assert!(!page.contains("others") && !page.contains("More"), "{page}");
}

#[test]
fn a_markdown_table_is_truncated_at_200_rows_with_a_note() {
    let page = markdown(250);
    assert_eq!([rows(&page, "| job"), rows(&page, "| worker")], [200, 200]);
    assert!(page.contains("50 others") && page.contains("json lists all tasks"), "{page}");
}
