//! Tests `--process`, which restricts a command to a process and its descendants.

use serde_json::{Value, json};
use tachograph_schema::npu::NpuCall;

use crate::phases::saved;
use crate::scripted::machine::{MIB, Machine, burst};
use crate::scripted::npu::job;
use crate::scripted::stacks::native;
use crate::scripted::{Script, about};

/// Beside the database, `make` runs for the whole time. It starts a shell at 10 s, which starts a
/// compiler that outlives it. Its unsampled children use 3 s, and those of `init` use 50 s.
fn build() -> Machine {
    let mut machine = Machine::with_database();
    (machine.process(20, "make").child_of(1))
        .uses("cpu", |t| 0.1 * t)
        .uses("rss", |t| if t < 50.0 { 10.0 * MIB } else { 30.0 * MIB })
        .uses("write", |t| 1000.0 * t);
    machine.reaped_children_of(20).uses("cpu", burst(0.0, 3.0, 1.0)).uses("write", |t| 5.0 * t);
    machine.reaped_children_of(1).uses("cpu", |t| 0.5 * t);
    machine.process(21, "sh").child_of(20).lives(10.0, 12.0).uses("cpu", burst(10.0, 12.0, 0.5));
    (machine.process(22, "cc1").child_of(21).lives(11.0, 41.0))
        .uses("cpu", burst(11.0, 41.0, 1.0))
        .uses("rss", |_| 100.0 * MIB);
    machine
}

fn pids(summary: &Value) -> Vec<i64> {
    let processes = summary["processes"].as_array().unwrap().iter();
    let mut pids = Vec::from_iter(processes.map(|process| process["pid"].as_i64().unwrap()));
    pids.sort_unstable();
    pids
}

#[test]
fn the_totals_are_those_of_the_process_its_descendants_and_their_unsampled_children() {
    let mut script = build().script(100.0);
    script.add("cgroup", about!(name = "all")).counter("cpu", "us", |t| 9e6 * t);
    let scratch = saved(script);
    for wanted in ["make", "20", "ak"] {
        let summary = scratch.summary("run.tacho", &["--process", wanted]);
        assert_eq!(pids(&summary), [20, 21, 22]);
        assert_eq!(summary["capture"]["process"], wanted);
        assert_eq!(summary["cpu"]["total_s"], 10.0 + 3.0 + 1.0 + 30.0);
        assert_eq!(summary["cpu"]["unseen_s"], 3.0);
        // The peaks of `make` and `cc1` come at different times.
        assert_eq!(summary["memory"]["peak_rss_bytes"], 110 << 20);
        assert_eq!(summary["io"], json!({"read_bytes": null, "write_bytes": 100_500}));
        assert!(summary["cgroup"].is_null());
    }
    assert!(scratch.summary("run.tacho", &[])["capture"]["process"].is_null());
}

#[test]
fn a_descendant_is_found_through_a_parent_that_ended_before_the_window() {
    let scratch = saved(build().script(100.0));
    let total = |window| scratch.summary("run.tacho", &["--process=make", window]);
    let (early, late) = (total("--to=30.05"), total("--from=30.05"));
    assert_eq!(pids(&late), [20, 22]);
    assert_eq!(early["cpu"]["total_s"], 26.055, "3.005 + 3 + 1 + 19.05");
    assert_eq!(late["cpu"]["total_s"], 17.945, "6.995 + 10.95");
}

#[test]
fn the_last_reading_of_memory_counts() {
    let mut machine = Machine::with_database();
    machine.process(20, "leak").uses("rss", |t| MIB * (10.0 * t).round());
    let summary = saved(machine.script(5.0)).summary("run.tacho", &["--process=leak"]);
    assert_eq!(summary["memory"]["peak_rss_bytes"], 50 << 20);
}

#[test]
fn an_old_capture_gives_a_lower_bound() {
    let mut machine = build();
    machine.is_from_old_recorder = true;
    let cpu = saved(machine.script(100.0)).summary("run.tacho", &["--process=make"])["cpu"].take();
    assert_eq!([&cpu["total_s"], &cpu["lower_bound"]], [&json!(41.0), &json!(true)]);
}

#[test]
fn only_the_launched_command_has_its_exit_status_and_the_whole_tree() {
    let mut script = Script::new(10.0);
    script.metadata.set("mode", "launch");
    script.add("tree", about!(reaped_children = 1)).counter("cpu", "us", |t| 1e6 * t);
    let root = script.add("process", about!(pid = 5, name = "sh", root = 1));
    let root = root.counter("cpu", "us", |t| 1e5 * t).id();
    let child = script.add("process", about!(pid = 6, name = "job")).child_of(root);
    child.counter("cpu", "us", |t| 2e5 * t);
    script.event(10.0, "exit", about!(signal = 11));
    let scratch = saved(script);
    let [root, child] = ["sh", "job"].map(|it| scratch.summary("run.tacho", &["--process", it]));
    assert_eq!([&root["cpu"]["total_s"], &child["cpu"]["total_s"]], [10.0, 2.0]);
    assert_eq!(
        (&root["exit"]["signal"], &root["findings"][0]["kind"]),
        (&json!(11), &json!("killed"))
    );
    assert_eq!([&child["exit"], &child["findings"]], [&Value::Null, &json!([])]);
}

#[test]
fn the_stacks_and_npu_jobs_of_other_processes_are_left_out() {
    let mut script = build().script(2.0);
    script.metadata.set("npu_jobs", 1);
    script.sample_stacks(|_| vec![native(10, 10, "query"), native(20, 20, "parse")]);
    let jobs = [(0.5, 10), (1.0, 20), (1.5, 10)];
    script.npu_calls.extend(jobs.map(|(at_s, pid)| NpuCall {
        pid,
        tid: pid,
        ..job(at_s, 1000, 1)
    }));
    let summary = saved(script).summary("run.tacho", &["--process=make"]);
    let functions = summary["functions"].as_array().unwrap().iter();
    assert_eq!(Vec::from_iter(functions.map(|function| &function["name"])), ["parse"]);
    assert_eq!(summary["npu_jobs"]["count"], 1);
}

#[test]
fn every_output_says_that_it_is_filtered_and_has_no_other_process() {
    let mut machine = build();
    machine.process(30, "bystander").uses("cpu", |t| t);
    let scratch = saved(machine.script(20.0));
    let run =
        |args: &[&str]| scratch.tacho(&[args, &["run.tacho", "--process=make"]].concat()).exits(0);
    run(&["plot", "-o", "plots"]);
    let plot = scratch.read("plots/plot-cpu.gnuplot") + &scratch.read("plots/cpu-usage.log");
    for (output, notice) in [
        (run(&["summary"]).stdout, "FILTERED: --process make selects 3 processes"),
        (run(&["summary", "--follow"]).stdout, "process make and its descendants"),
        (run(&["report", "-o", "-"]).stdout, "FILTERED"),
        (run(&["trace", "-o", "-"]).stdout, r#""process_filter":"make""#),
        (plot, "FILTERED"),
    ] {
        assert!(output.contains(notice) && output.contains("cc1"), "{notice}");
        assert!(!output.contains("bystander"), "{notice}");
    }
}

#[test]
fn no_match_is_an_error_that_lists_the_nearest_candidates() {
    let mut machine = build();
    for (pid, name) in (100..).zip("a b c d e f g h i nginx".split(' ')) {
        machine.process(pid, name);
    }
    let scratch = saved(machine.script(20.0));
    let summary = |options: &[&str]| scratch.tacho(&[&["summary", "run.tacho"], options].concat());
    summary(&["--process=ngnix"]).fails_with(&[
        "run.tacho has no process ngnix",
        "it has nginx, ",
        "and 5 more",
    ]);
    summary(&["--process=23"])
        .fails_with(&["no process 23", "it has cc1 (22), sh (21), make (20)"]);
    summary(&["--process=cc1", "--to=5"]).fails_with(&["no process cc1 in the selected time"]);
    summary(&["--process="]).fails_with(&["--process"]);
    saved(Script::new(1.0))
        .tacho(&["summary", "run.tacho", "--process=1"])
        .fails_with(&["it has none"]);
}
