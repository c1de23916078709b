//! A mistyped key, unit or kind is an error, while a metric that a capture lacks is "cannot tell".

use serde_json::{Value, json};

use super::successful_run;
use crate::harness::{Scratch, fixture};
use crate::scripted::about;

fn bare_and_board() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("bare", successful_run(1.0).bytes());
    let mut board = successful_run(1.0);
    board.add("npu_core", about!(index = 0)).gauge("load", "percent", |_| 60.0);
    board.add("clock", about!(name = "fdab0000.npu")).gauge("frequency", "hz", |_| 8e8);
    board
        .add("thermal", about!(name = "soc-thermal"))
        .gauge("temperature", "millicelsius", |_| 5e4);
    board.add("sensor", about!(name = "rail")).gauge("value", "microwatts", |_| 2e6);
    scratch.write("board", board.bytes());
    scratch
}

#[test]
fn a_valid_key_is_checked_if_present_and_gives_no_verdict_if_absent() {
    let scratch = bare_and_board();
    for (key, enough, too_much) in [
        ("npu.cores[0].mean_pct", "60%", "61"),
        ("clocks.\"fdab0000.npu\".min_hz", "800MHz", "1GHz"),
        // This is the previous key after a shell has removed its quotes.
        ("clocks.fdab0000.npu.min_hz", "800mhz", "801MHz"),
        ("thermal.soc-thermal.peak_c", "50C", "51"),
        ("sensors.rail.mean", "2", "2.1"),
    ] {
        scratch.check(&format!("board --min {key}={enough}")).exits(0);
        scratch.check(&format!("board --min {key}={too_much}")).exits(1);
        scratch
            .check(&format!("board bare --min {key}={enough}"))
            .exits(3)
            .prints("bare has no value");
    }
    scratch.check("board --max sensors.rail.max=1900mW").exits(1);
    for key in [
        "phases.decode.p95_s",
        "phases.decode.clocks.fdab0000.npu.min_hz",
        "npu.cores[1].mean_pct",
        "io.read_bytes",
    ] {
        scratch.check(&format!("board --max {key}=1")).exits(3);
    }
    let misnamed = scratch.check("board --max thermal.soc_thermal.peak_c=90");
    misnamed.exits(3).prints("though it has thermal.soc-thermal.peak_c");
    scratch.check("board --baseline bare --max-decrease npu.cores[0].mean_pct=5%").exits(3);
}

#[test]
fn a_mistyped_key_or_kind_is_an_error_that_suggests_the_right_one() {
    let scratch = bare_and_board();
    for (typed, meant) in [
        ("cpu.totl_s", "cpu.total_s"),
        ("CPU.Total_s", "cpu.total_s"),
        ("cpu", "cpu.total_s"),
        ("memory.peak_rss", "memory.peak_rss_bytes"),
        ("memory.rss", "memory.peak_rss_bytes"),
        ("duration_s", "capture.duration_s"),
        ("npu.coers[2].mean_pct", "npu.cores[2].mean_pct"),
        ("npu.cores.0.mean_pct", "npu.cores[0].mean_pct"),
        ("memory.classes.heep.peak_rss_bytes", "memory.classes.heap.peak_rss_bytes"),
        ("phases.decode.p95", "phases.decode.p95_s"),
        ("phase.decode.p95_s", "phases.decode.p95_s"),
    ] {
        scratch.check(&format!("bare --max {typed}=1")).fails_with(&[&format!("mean {meant}?")]);
    }
    scratch.check("bare --max threads.main.peak_rss_bytes=1").fails_with(&["is not a key"]);
    scratch.check("bare --max capture.name=1").fails_with(&["not a number"]);
    scratch.check("bare --forbid throtled").fails_with(&["did you mean throttled?"]);
}

#[test]
fn a_unit_must_fit_its_key() {
    let scratch = bare_and_board();
    for (limit, words) in [
        ("--max memory.peak_rss_bytes=2s", "is a size"),
        ("--max cpu.total_s=10%", "is a time"),
        ("--max sensors.rail.max=2V", "is a power"),
        ("--max cpu.total_s=NaN", "expected a number"),
        ("--max cpu.total_s", "KEY=VALUE"),
        ("--max-increase cpu.total_s=10", "write 10%"),
        ("--max-decrease cpu.total_s=-10%", "minus"),
    ] {
        scratch.check(&format!("board --baseline board {limit}")).fails_with(&[words]);
    }
}

#[test]
fn an_undetectable_finding_passes_with_a_note() {
    let run = bare_and_board().check("bare --forbid Throttled");
    run.exits(0).prints("bare has no temperatures");
}

fn paths_of_numbers(path: String, value: &Value) -> Vec<String> {
    match value {
        Value::Number(_) => vec![path],
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(index, item)| paths_of_numbers(format!("{path}[{index}]"), item))
            .collect(),
        Value::Object(fields) => (fields.iter().filter(|(name, _)| *name != "findings"))
            .flat_map(|(name, field)| paths_of_numbers(format!("{path}.{}", json!(name)), field))
            .collect(),
        _ => Vec::new(),
    }
}

/// A failure with status 2 means that the summary's derived schema differs from its real JSON.
#[test]
fn every_number_of_a_full_summary_is_a_known_key_even_where_it_is_absent() {
    let scratch = bare_and_board();
    let work = r#"say() { echo "$*" >> "$TACHO_MARKS"; }
        for n in 1 2; do say begin decode; sleep 0.6; say count tokens 5; say end decode; done
        say mark done"#;
    let board = fixture("boards/rk3588");
    let record = ["-o", "full", "--sysroot", board.to_str().unwrap(), "--", "sh", "-c", work];
    scratch.record(&record).exits(0);
    let keys = paths_of_numbers(String::new(), &scratch.summary("full", &[]));
    assert!(keys.len() > 100, "{keys:?}");
    let limits: Vec<String> = keys.iter().map(|key| format!("--max={key}=1e18")).collect();
    for (capture, status) in [("full", 0), ("bare", 3)] {
        let args = ["check", capture].into_iter().chain(limits.iter().map(String::as_str));
        scratch.tacho(&args.collect::<Vec<_>>()).exits(status);
    }
}

#[test]
fn a_very_long_key_is_rejected_without_a_suggestion() {
    let scratch = Scratch::new();
    scratch.write("run", std::fs::read(crate::harness::fixture("captures/v1.tacho")).unwrap());
    for (length, advice) in [(100, "did you mean"), (900, "shows the keys")] {
        let limit = format!("threads.{}.cpu=1", "a".repeat(length));
        scratch.tacho(&["check", "run", "--max", &limit]).fails_with(&["is not a key", advice]);
    }
}
