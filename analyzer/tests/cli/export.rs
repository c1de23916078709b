//! Tests `tacho export` on scripted captures. `scripts/tests` reads its tables with other programs.

use serde_json::{Value, json};

use crate::harness::Scratch;
use crate::scripted::{Script, UNREADABLE, about};
use crate::summary::server;

fn export(capture: Vec<u8>, options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", capture);
    let command = ["export", "run.tacho", "-o", "out", "--format", "JSONL"];
    scratch.tacho(&[&command, options].concat()).exits(0);
    scratch
}

/// Returns these columns of the rows of one kind.
fn select(scratch: &Scratch, table: &str, kind: &str, columns: &[&str]) -> Value {
    let text = scratch.read(&format!("out/{table}.jsonl"));
    let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cells = |row: Value| Value::from_iter(columns.iter().map(|&column| row[column].clone()));
    rows.filter(|row| row["kind"] == kind).map(cells).collect()
}

#[test]
fn a_gap_is_a_null_with_its_reason() {
    let mut script = Script::new(6.0);
    let heat = |t: f64| (t != 2.0).then_some(if t < 2.0 { 45_500.0 } else { -5_000.0 });
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", heat);
    let load = |t: f64| if t == 1.0 { 429_496.0 } else { 30.0 };
    script.add("npu_core", about!(index = 0)).gauge("load", "percent", load);
    script.add("missing", about!(source = "rga", reason = "needs root"));
    let out = export(script.bytes(), &[]);
    assert_eq!(
        select(&out, "samples", "thermal", &["from_s", "to_s", "value_c", "gap"]),
        json!([[0.0, 2.0, 45.5, null], [2.0, 3.0, null, UNREADABLE], [3.0, 6.0, -5.0, null]])
    );
    let invalid = "the driver gave an impossible load";
    assert_eq!(
        select(&out, "samples", "npu_core", &["to_s", "value_pct", "gap"]),
        json!([[1.0, 30.0, null], [1.5, null, invalid], [6.0, 30.0, null]])
    );
    assert_eq!(
        select(&out, "samples", "missing", &["name", "gap"]),
        json!([["rga", "needs root"]])
    );
}

#[test]
fn unknown_kinds_metrics_and_units_are_exported() {
    let mut script = Script::new(4.0);
    script
        .add("pump", about!(name = &b"p\xff"[..], stages = 3))
        .gauge("speed", "rpm", |_| 900.0)
        .counter("moved", "kib", |t| 7.0 + 2.0 * t);
    let out = export(script.bytes(), &["--from", "1"]);
    let columns = ["metric", "counter", "unit", "value_bytes", "value_other", "simulated"];
    assert_eq!(
        select(&out, "samples", "pump", &columns),
        json!([
            ["speed", false, "rpm", null, 900.0, true],
            ["moved", true, "bytes", 6144.0, null, true]
        ])
    );
    assert_eq!(
        select(&out, "entities", "pump", &["name", "attributes"]),
        json!([[r"p\xff", r#"{"name":"p\\xff","stages":3}"#]])
    );
}

#[test]
fn tasks_join_their_samples_by_id() {
    let out = export(server(10.0).bytes(), &[]);
    assert_eq!(
        select(&out, "tasks", "process", &["pid", "name", "from_s", "cpu_s"]),
        json!([[50, "server", 0.0, 5.0], [60, "child", 2.0, 4.0]])
    );
    let threads = select(&out, "tasks", "thread", &["entity_id", "cpu_s"]);
    assert_eq!(threads[0][1], 4.0);
    assert_eq!(threads, select(&out, "samples", "thread", &["entity_id", "value_s"]));
}

#[test]
fn lost_time_has_a_row_and_totals_survive_it() {
    let mut chunks = server(130.0).chunks();
    chunks.remove(10);
    let out = export(chunks.concat(), &[]);
    assert_eq!(select(&out, "samples", "capture", &["from_s", "to_s"]), json!([[20.0, 60.0]]));
    let threads = select(&out, "samples", "thread", &["value_s"]);
    let cpu_s: f64 = threads.as_array().unwrap().iter().filter_map(|row| row[0].as_f64()).sum();
    assert_eq!(cpu_s, 0.4 * 130.0);
}

#[test]
fn the_capture_is_never_overwritten() {
    let (scratch, capture) = (Scratch::new(), server(1.0).bytes());
    let path = scratch.write("tasks.csv", &capture);
    scratch.tacho(&["export", "tasks.csv", "-o.", "--format=csv"]).fails_with(&["is the input"]);
    scratch.tacho(&["export", "tasks.csv", "-o", "tasks.csv"]).fails_with(&["cannot write"]);
    scratch.tacho(&["export", "tasks.csv", "-o", "-"]).fails_with(&["folder"]);
    assert_eq!(std::fs::read(path).unwrap(), capture);
    assert!(!scratch.path("samples.csv").exists());
}
