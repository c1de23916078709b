//! Tests the contents of the page that `tacho report` writes. `web/tests` tests it in a browser.

use serde_json::{Value, json};

use crate::harness::Scratch;
use crate::phases::{batch, run, saved};
use crate::scripted::{START_UNIX_S, Script, about};
use crate::summary::server;
use crate::trace::{HOSTILE, HOSTILE_SHOWN, hostile, with_phases};

fn page(script: Script) -> String {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch.tacho(&["report", "run.tacho", "-o", "-"]).exits(0).stdout
}

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn lines<'a>(data: &'a Value, title: &str) -> &'a [Value] {
    let mut charts = data["charts"].as_array().unwrap().iter();
    charts.find(|chart| chart["title"] == title).expect(title)["lines"].as_array().unwrap()
}

#[test]
fn a_long_run_keeps_its_spike_and_its_gap() {
    let mut script = Script::new(3_000.0);
    let rss = |t: f64| (t < 2_900.0).then_some(if t == 1234.5 { 921_600.0 } else { 102_400.0 });
    script.add("tree", about!()).gauge("rss", "kib", rss);
    let data = data(&page(script));
    let max = lines(&data, "Memory, MiB")[0]["max"].as_array().unwrap();
    assert!(max.len() < 30_000 / 3);
    let spike = max.iter().position(|value| value == 900).unwrap();
    assert!((spike as f64 * data["runs"][0]["step"].as_f64().unwrap() - 1234.5).abs() < 0.5);
    assert_eq!([&max[0], &max[max.len() - 1]], [&json!(100), &Value::Null]);
}

#[test]
fn phases_and_throughput_are_charted() {
    let page = page(with_phases());
    assert!(
        page.contains(">p95<") && page.contains("30.0 tokens") && !page.contains(">Peak temp<")
    );
    let data = data(&page);
    let phases = &data["phases"];
    assert_eq!([&phases[0]["label"], &phases[0]["spans"]], [&json!("load"), &json!([[0.0, 2.0]])]);
    assert_eq!(phases[1]["spans"], json!([[2.0, 8.0]]));
    let tokens = &lines(&data, "Throughput, per s")[0]["mean"];
    assert_eq!([&tokens[10], &tokens[25], &tokens[55], &tokens[90]], [0, 30, 30, 0]);
}

#[test]
fn runs_share_charts_and_keep_their_own_lengths() {
    let scratch = Scratch::new();
    scratch.write("old.tacho", server(10.0).bytes());
    scratch.write("new.tacho", server(20.0).bytes());
    let run = scratch.tacho(&["report", "old.tacho", "new.tacho", "-o", "-"]).exits(0);
    let data = data(&run.stdout);
    let run_label = |line: &Value| &data["runs"][line["run"].as_u64().unwrap() as usize]["label"];
    let shape = |line: &Value| {
        (json!([run_label(line), line["label"]]), line["mean"].as_array().unwrap().len())
    };
    let cpu: Vec<_> = lines(&data, "CPU, %").iter().map(shape).collect();
    assert_eq!(cpu, [(json!(["old", "running"]), 100), (json!(["new", "running"]), 200)]);

    let over_input = ["report", "old.tacho", "new.tacho", "-o", "new.tacho"];
    scratch.tacho(&over_input).fails_with(&["is the input"]);
    let too_many = [&["report", "-o", "-"], &["old.tacho"; 33][..]].concat();
    scratch.tacho(&too_many).fails_with(&["at most 32"]);
}

#[test]
fn a_long_table_keeps_the_busiest_tasks_and_gets_a_note() {
    let mut script = Script::new(0.2);
    for pid in 1..=1_001 {
        let process = script.add("process", about!(pid = pid, name = &*format!("job-{pid}-")));
        process.counter("cpu", "us", move |t| pid as f64 * 100.0 * t);
    }
    let page = page(script);
    assert!(page.contains("only the 100 of 1,001"));
    assert!(page.contains("1,000 of 1,001") && page.contains("job-2-") && !page.contains("job-1-"));
}

#[test]
#[cfg(unix)]
fn a_private_page_stays_private_when_it_is_replaced() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(1.0).bytes());
    let page = scratch.write("run.html", "");
    fs::set_permissions(&page, fs::Permissions::from_mode(0o600)).unwrap();
    scratch.tacho(&["report", "run.tacho", "-o", "run.html"]).exits(0);
    assert_eq!(fs::metadata(page).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn names_are_escaped() {
    let page = page(hostile());
    assert!(!page.contains("<b>") && !page.contains('\x1b'));
    assert!(page.contains("SIMULATED"));
    assert_eq!(data(&page)["phases"][0]["label"], HOSTILE_SHOWN);
}

#[test]
fn reads_and_writes_differ_in_colour_and_short_repeated_phases_are_not_shaded() {
    let mut script = Script::new(10.0);
    let disk = script.add("disk", about!(name = "vda"));
    disk.counter("read", "bytes", |t| 1e3 * t).counter("write", "bytes", |t| 2e3 * t);
    let repeats = (0..100).map(|n| 0.1 * f64::from(n)).flat_map(|t| run("batch", t, t + 0.099));
    script.event(10.0, "markers", batch(run("serve", 0.0, 10.0).into_iter().chain(repeats)));
    let data = data(&page(script));
    assert_eq!([0, 1].map(|at| &data["phases"][at]["is_shaded"]), [true, false]);
    let mut charts = data["charts"].as_array().unwrap().iter();
    let disk = &charts.find(|it| it["lines"][1]["label"] == "vda write").unwrap()["lines"];
    assert_ne!(disk[0]["colour"], disk[1]["colour"]);
}

/// Returns the value of each time step of a task.
fn task_values(task: &Value, metric: &str) -> Vec<Option<f64>> {
    let repeated = |item: &Value| match item.as_array() {
        Some(run) => vec![run[0].as_f64(); run[1].as_u64().unwrap() as usize],
        None => vec![item.as_f64()],
    };
    task["values"][metric].as_array().unwrap().iter().flat_map(repeated).collect()
}

fn process<'a>(data: &'a Value, label: &str) -> &'a Value {
    let mut processes = data["tasks"][0]["processes"].as_array().unwrap().iter();
    processes.find(|process| process["label"] == label).expect(label)
}

#[test]
fn a_task_has_values_only_while_it_lives() {
    let data = data(&page(server(10.0)));
    assert_eq!(data["tasks"][0]["step"], 0.1);
    let child = task_values(process(&data, "child"), "cpu_ms");
    assert_eq!(child, [vec![None; 20], vec![Some(100.0); 40]].concat());
    let worker = &data["tasks"][0]["threads"][0];
    assert_eq!([&worker["label"], &worker["process"]], ["worker", "server"]);
    assert_eq!(task_values(worker, "cpu_ms"), [Some(40.0); 100]);
}

#[test]
fn tasks_count_only_the_time_of_the_chosen_phase() {
    let mut script = server(10.0);
    script.event(9.0, "markers", batch([run("work", 1.0, 3.0), run("work", 5.0, 8.0)].concat()));
    let options = ["report", "run.tacho", "-o", "-", "--phase", "work"];
    let data = data(&saved(script).tacho(&options).exits(0).stdout);
    let total_ms =
        |label| task_values(process(&data, label), "cpu_ms").iter().flatten().sum::<f64>();
    assert_eq!([total_ms("server"), total_ms("child")], [2_500.0, 2_000.0]);
}

#[test]
fn a_brief_burst_and_a_brief_allocation_get_lanes_among_many_busier_processes() {
    let mut script = Script::new(20.0);
    for pid in 1..=150 {
        let process = script.add("process", about!(pid = pid, name = "steady"));
        process.counter("cpu", "us", |t| 2e5 * t).gauge("rss", "kib", |_| 900_000.0);
    }
    let burst = script.add("process", about!(pid = 200, name = "burst"));
    burst.counter("cpu", "us", |t| 1e6 * (t - 10.0).clamp(0.0, 1.0));
    let hog = script.add("process", about!(pid = 201, name = "hog"));
    hog.gauge("rss", "kib", |t| if t == 15.0 { 500_000.0 } else { 1_000.0 });
    let data = data(&page(script));
    assert_eq!(task_values(process(&data, "burst"), "cpu_ms")[105], Some(100.0));
    assert_eq!(task_values(process(&data, "hog"), "rss_kib")[150], Some(500_000.0));
}

#[test]
fn the_time_of_day_jumps_in_a_suspend() {
    let mut script = server(10.0);
    script.clock_jumps = |t| if t < 4.0 { (0.0, 0.0) } else { (600.0, 600.0) };
    let start = START_UNIX_S as f64;
    assert_eq!(
        data(&page(script))["runs"][0]["clock"],
        json!([[0.0, start], [4.0, start + 600.0]])
    );
}

#[test]
fn tags_and_the_chosen_phase_are_escaped() {
    let scratch = Scratch::new();
    for (name, tag) in [("a.tacho", HOSTILE), ("b.tacho", b"plain")] {
        let mut script = hostile();
        script.metadata.set("tag.x", tag);
        scratch.write(name, script.bytes());
    }
    let phase = String::from_utf8_lossy(HOSTILE).replace('\u{fffd}', r"\xff");
    let options = ["report", "a.tacho", "b.tacho", "-o", "-", "--phase", &phase];
    let page = scratch.tacho(&options).exits(0).stdout;
    assert!(!page.contains("<b>") && !page.contains('\x1b'));
    let quoted = r#"--phase=$'\"`touch hit`\'\n\x1b[2J\\xff</script><b>@x%s'"#;
    assert_eq!(data(&page)["filter_arguments"], json!([quoted]));
}

#[test]
fn unsampled_children_have_a_lane_and_forks_a_chart() {
    let mut script = crate::top::machine();
    script
        .add("system", about!())
        .counter("forks", "count", |t| 200.0 * (t - 240.0).clamp(0.0, 5.0));
    let page = page(script);
    assert!(page.contains(r#""label":"children of 21 sh","id":null"#));
    assert_eq!(lines(&data(&page), "Forks, per s")[0]["label"], "whole system");
}
