//! Real programs that write markers, recorded and then summarised.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;

use crate::harness::{Run, Scratch, assert_near, fixture};
use crate::live::LiveRecording;

fn example(name: &str) -> PathBuf {
    fixture("../examples").join(name)
}

fn has_ended(summary: &Value, phase: &str) -> bool {
    summary["phases"][phase]["left_open"] == 0
}

#[test]
fn the_shell_example_is_timed_by_the_recorder() {
    let scratch = Scratch::new();
    // The example's `sleep` lasts until the recorder has seen enough of the first phase.
    let sleep = scratch.write("bin/sleep", "#!/bin/sh\nexec cat\n");
    fs::set_permissions(sleep, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", scratch.path("bin").display(), env::var("PATH").unwrap());
    let recording = LiveRecording::start_with(&scratch, "run", |recorder| {
        recorder.env("PATH", path).arg("--").arg(example("phases.sh"))
    });
    recording.wait_until(|summary| summary["phases"]["prepare"]["duration_s"].as_f64() > Some(0.3));
    recording.finish();

    let summary = scratch.summary("run", &[]);
    let (prepare, compress) = (&summary["phases"]["prepare"], &summary["phases"]["compress"]);
    assert_eq!(prepare["timed_by"], "recorder");
    assert!(has_ended(&summary, "prepare") && prepare["duration_s"].as_f64() > Some(0.3));
    assert_eq!(compress["count"], 3);
    assert_eq!(compress["counts"]["lines"]["total"], 600_000);
}

#[test]
fn the_python_example_gives_its_own_times() {
    let scratch = Scratch::new();
    scratch.record(&["-o", "run", "--", example("phases.py").to_str().unwrap()]).exits(0);
    let summary = scratch.summary("run", &[]);
    let (decode, token) = (&summary["phases"]["decode"], &summary["phases"]["token"]);
    assert_eq!([&token["timed_by"], &token["cpu_from"]], ["writer", "writer"]);
    assert_eq!([&token["count"], &decode["counts"]["tokens"]["total"]], [50, 50]);
    assert!(token["cpu_s"].as_f64() < decode["cpu_s"].as_f64());
}

#[test]
fn three_workers_in_the_c_example_get_their_true_percentiles() {
    let scratch = Scratch::new();
    let mut compiler = scratch.command("cc");
    compiler.args(["-Wall", "-Wextra", "-Werror", "-pthread", "-o", "phases"]);
    Run::from(compiler.arg(example("phases.c")).output().unwrap()).exits(0);
    scratch.record(&["-o", "run.tacho", "--marks", "marks", "--", "./phases"]).exits(0);

    let marks = scratch.read("marks");
    let times_ns = |start: String| -> Vec<f64> {
        let fields = marks.lines().filter_map(|line| line.strip_prefix(&start)?.split(' ').next());
        fields.map(|ns| ns.parse().unwrap()).collect()
    };
    let mut lengths_s = Vec::new();
    for id in ["a", "b", "c"] {
        let [begins, ends] =
            ["begin", "end"].map(|verb| times_ns(format!("{verb} frame id={id} t=")));
        lengths_s.extend(begins.iter().zip(ends).map(|(begin, end)| (end - begin) / 1e9));
    }
    lengths_s.sort_by(f64::total_cmp);

    let frame = &scratch.summary("run.tacho", &[])["phases"]["frame"];
    assert_eq!([&frame["count"], &frame["counts"]["frames"]["total"]], [300, 300]);
    for (key, rank) in [("p50_s", 150), ("p95_s", 285), ("p99_s", 297), ("max_s", 300)] {
        assert_near(&frame[key], lengths_s[rank - 1], 0.0003);
    }
}

#[test]
fn a_phase_without_fields_gets_the_cpu_and_memory_that_it_used() {
    let program = r#"
import os, time
def mark_and_wait(text):
    with open(os.environ["TACHO_MARKS"], "a") as marks:
        print(text, file=marks)
    input()
mark_and_wait("begin busy")
start = time.process_time()
held = bytearray(b"x") * (200 << 20)
del held
while time.process_time() < start + 1:
    pass
print(time.process_time() - start)
mark_and_wait("end busy")
mark_and_wait("begin idle")
mark_and_wait("end idle")
"#;
    let scratch = Scratch::new();
    let mut recording = LiveRecording::start(&scratch, "run", &["--", "python3", "-c", program]);
    for phase in ["busy", "idle"] {
        // The phase has been open for more than a sample interval.
        recording.wait_until(|summary| summary["phases"][phase]["wall_s"].as_f64() > Some(0.15));
        recording.resume_command();
        recording.wait_until(|summary| has_ended(summary, phase));
        recording.resume_command();
    }
    let own_cpu_s = recording.finish();
    let summary = scratch.summary("run", &[]);
    let (busy, idle) = (&summary["phases"]["busy"], &summary["phases"]["idle"]);
    assert_near(&busy["cpu_s"], own_cpu_s.trim().parse().unwrap(), 0.02);
    assert!(busy["peak_rss_bytes"].as_i64() > Some(200 << 20));
    assert!(idle["peak_rss_bytes"].as_i64().unwrap() < 100 << 20);
}

#[test]
fn a_full_board_with_many_phases_fits_a_screen_and_markdown_has_the_rest() {
    let (scratch, board) = (Scratch::new(), fixture("boards/rk3588"));
    let script = r#"for n in $(seq 12); do
        echo begin load part $n >>"$TACHO_MARKS"; read line; echo end load part $n >>"$TACHO_MARKS"
    done"#;
    let options = ["--sysroot", board.to_str().unwrap(), "--", "sh", "-c", script];
    let mut recording = LiveRecording::start(&scratch, "run", &options);
    for part in 1..=12 {
        let phase = format!("load part {part}");
        recording.wait_until(|summary| summary["phases"][&phase]["wall_s"].as_f64() > Some(0.0));
        recording.resume_command();
    }
    recording.finish();
    let summary = scratch.summary("run", &["--phase", "load part 7"]);
    assert_eq!(summary["phases"]["load part 7"]["count"], 1);

    let text = scratch.tacho(&["summary", "run"]).exits(0).stdout;
    assert!(text.lines().count() <= 40, "{text}");
    assert!(text.contains("shorter phases") && text.contains("--format markdown"), "{text}");
    let markdown = scratch.tacho(&["summary", "run", "--format=markdown"]).exits(0).stdout;
    assert!(markdown.contains("Energy") && !markdown.contains("shorter phases"), "{markdown}");
}
