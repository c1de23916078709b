//! Tests the stacks in the summary, the trace, the export, `diff` and `check`.

use serde_json::{Value, json};

use super::{busy, one_thread, saved};
use crate::scripted::about;
use crate::scripted::stacks::native;
use crate::scripted::threads::{Doing, program};

#[test]
fn the_summary_lists_the_first_ten_functions_of_the_profile() {
    const STACKS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    let scratch = saved(one_thread(12.0, |tenth| native(7, 7, STACKS[tenth as usize / 10])));
    let summary = scratch.summary("run.tacho", &[]);
    let profile = scratch.profile("--format json").json();
    assert_eq!(
        summary["functions"].as_array().unwrap()[..],
        profile["functions"].as_array().unwrap()[..10]
    );
    assert_eq!([&summary["stacks"]["samples"], &summary["stacks"]["lost_samples"]], [120, 0]);
    saved(busy()).tacho(&["summary", "run.tacho"]).prints("walk 3.00 s 15% 30 app");
}

#[test]
fn the_trace_has_nested_slices_on_the_sampled_thread() {
    let trace = saved(busy()).tacho(&["trace", "run.tacho", "-o", "-", "--to", "1.05"]).json();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let slices = events.filter(|event| event["cat"] == "sample" && event["tid"] == 7);
    let mut slices = Vec::from_iter(slices.map(|it| {
        let milliseconds = |key: &str| it[key].as_i64().unwrap() / 1000;
        (milliseconds("ts"), -milliseconds("dur"), it["name"].as_str().unwrap())
    }));
    slices.sort();
    let walk = (600, -300, "walk");
    let expected = [
        (0, -1000, "main"),
        (0, -900, "decode"),
        (0, -600, "parse"),
        walk,
        walk,
        walk,
        (900, -100, "app+0x4d2"),
    ];
    assert_eq!(slices, expected);
}

#[test]
fn the_export_has_every_function() {
    let scratch = saved(busy());
    scratch.tacho(&["export", "run.tacho", "-o", "out", "--format=jsonl"]).exits(0);
    let rows = scratch.read("out/functions.jsonl");
    let rows = Vec::from_iter(rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()));
    let walk = json!({
        "name": "walk", "module": "/bin/app", "line": null, "self_s": 3.0, "total_s": 3.0,
        "samples": 30, "total_samples": 30, "simulated": true,
    });
    assert_eq!((rows.len(), &rows[3]), (8, &walk));
}

#[test]
fn diff_lists_the_functions_that_changed_by_more_than_sampling_noise_and_check_limits_them() {
    let scratch =
        saved(one_thread(30.0, |tenth| native(7, 7, if tenth < 112 { "infer" } else { "resize" })));
    let mut base = one_thread(10.0, |_| native(7, 7, "infer"));
    base.id = 2;
    scratch.write("base.tacho", base.bytes());
    let diff = scratch.tacho(&["diff", "base.tacho", "run.tacho", "--format=json"]).json();
    let functions =
        diff["figures"].as_array().unwrap().iter().filter(|it| it["section"] == "functions");
    assert_eq!(
        Value::from_iter(functions.map(|it| json!([it["key"], it["state"]]))),
        json!([["profile.resize.self_s", "changed"], ["profile.infer.self_s", "noise"]])
    );
    scratch.tacho(&["diff", "base.tacho", "run.tacho"]).prints("profile.resize.self_s 0 s 18.8 s");
    let check = scratch.tacho(&["check", "run.tacho", "--max", "profile.resize.total_s=10s"]);
    check.prints("FAIL").prints("18.8 s");
}

#[test]
fn diff_compares_no_functions_if_one_side_has_no_stacks() {
    let scratch = saved(busy());
    let mut base = crate::summary::server(10.0);
    base.id = 2;
    scratch.write("base.tacho", base.bytes());
    let diff = scratch.tacho(&["diff", "base.tacho", "run.tacho", "--all"]).exits(0);
    assert!(!diff.stdout.contains("parse") && !diff.stdout.contains("stacks."), "{}", diff.stdout);
}

#[test]
fn a_profile_that_stops_early_passes_no_limit_and_shows_nothing_as_faster() {
    let mut script = program(10.0, &[("python", |_| Doing::Running)]);
    script.sample_stacks(|t| Vec::from_iter((t < 7.0).then(|| native(7, 7, "main"))));
    script.add("missing", about!(source = "stacks", reason = "tacho-stacks was killed"));
    let scratch = saved(script);
    let mut base = one_thread(10.0, |_| native(7, 7, "main"));
    base.id = 2;
    scratch.write("base.tacho", base.bytes());

    let reason = "of the CPU time was not sampled (tacho-stacks was killed)";
    let check = |limit| scratch.tacho(&["check", "run.tacho", "--max", limit]);
    check("profile.main.self_s=8s").exits(3).prints(reason);
    check("profile.main.self_s=5s").exits(1);
    let diff = scratch.tacho(&["diff", "base.tacho", "run.tacho"]).prints("are not compared");
    assert!(!diff.stdout.contains("profile.main"), "{}", diff.stdout);
    let comparison = scratch.profile("--baseline base.tacho").prints("unclear");
    assert!(comparison.stderr.contains(reason), "{}", comparison.stderr);
}

#[test]
fn text_is_not_written_to_a_file_that_is_named_as_a_picture() {
    let scratch = saved(busy());
    scratch.profile("-o flame.PNG").fails_with(&["flame.PNG", ".svg"]);
    assert!(!scratch.path("flame.PNG").exists());
}
