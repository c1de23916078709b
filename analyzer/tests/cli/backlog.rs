//! Runs whose markers were still being stored after the last sample.

use serde_json::json;
use tachograph_schema::{Marker, Stamp, Verb, Writer};

use crate::harness::Scratch;
use crate::phases::{at, batch};
use crate::scripted::{START_US, about};

/// The target uses a core until 0.3 s, when the last sample is taken. The recorder then works
/// until 1.3 s, and fills two more segments with markers that it timestamps as it reads them.
fn capture_with_backlog(mode: &str) -> Vec<Vec<u8>> {
    let mut writer = Writer::new(1, START_US, about!(mode = mode, simulated = 1)).unwrap();
    let (tasks, own) = (writer.group("tasks", Some(100_000)), writer.group("recorder", None));
    let [tree, recorder] =
        ["tree", "recorder"].map(|kind| writer.entity(kind, None, None, about!()));
    let (cpu, rss) =
        (writer.counter(tasks, tree, "cpu", "us"), writer.gauge(tasks, tree, "rss", "kib"));
    let own_cpu = writer.counter(own, recorder, "cpu", "us");
    let own_peak = writer.gauge(own, recorder, "peak_rss", "kib");
    let sample_cost = |writer: &mut Writer, time_us: i64| {
        writer.sample(own, START_US + time_us);
        writer.set(own_cpu, time_us / 2);
        writer.set(own_peak, time_us / 1000);
    };
    sample_cost(&mut writer, 0);
    for time_us in [0, 100_000, 200_000, 300_000] {
        writer.sample(tasks, START_US + time_us);
        writer.set(cpu, time_us);
        writer.set(rss, time_us / 100);
    }
    if mode == "launch" {
        writer.event(START_US + 299_900, "exit", None, about!(code = 7));
    }
    let mut chunks = Vec::new();
    for (time_s, phase, amount) in [(0.4_f64, "a", 1), (0.8, "b", 10), (1.3, "a", 100)] {
        let lines = [
            (0.03, Verb::Begin, phase),
            (0.02, Verb::Count(amount), "n"),
            (0.01, Verb::End, phase),
            (0.0, Verb::Mark, "done"),
        ];
        let read =
            |(ago_s, verb, name)| Marker { stamp: Stamp::Polled, ..at(time_s - ago_s, verb, name) };
        let time_us = (time_s * 1e6).round() as i64;
        writer.event(START_US + time_us, "markers", None, batch(lines.map(read)));
        sample_cost(&mut writer, time_us);
        let seal = if chunks.len() == 2 { Writer::finish } else { Writer::seal };
        seal(&mut writer, START_US + time_us, chunks.push_mut(Vec::new())).unwrap();
        writer.end_segment();
    }
    chunks
}

#[test]
fn the_run_ends_with_its_last_sample_and_keeps_all_that_was_stored_later() {
    for mode in ["launch", "attach"] {
        let scratch = Scratch::new();
        scratch.write("run.tacho", capture_with_backlog(mode).concat());
        let summary = scratch.summary("run.tacho", &[]);
        for (path, expected) in [
            ("/capture/duration_s", 0.3),
            ("/capture/samples", 4.0),
            ("/cpu/mean_pct", 100.0),
            ("/memory/peak_rss_bytes", 3000.0 * 1024.0),
            ("/recorder/cpu_s", 0.65),
            ("/recorder/peak_rss_bytes", 1300.0 * 1024.0),
            ("/markers/counts/n/total", 111.0),
            ("/markers/instants/done/count", 3.0),
            ("/markers/instants/done/last_s", 0.3),
            ("/phases/a/count", 2.0),
            ("/phases/a/counts/n/total", 101.0),
            ("/phases/b/counts/n/total", 10.0),
        ] {
            assert_eq!(summary.pointer(path).and_then(|it| it.as_f64()), Some(expected), "{path}");
        }
        let total = |window| {
            scratch.summary("run.tacho", &[window])["markers"]["counts"]["n"]["total"].take()
        };
        assert_eq!(["--to=0.2", "--from=0.2"].map(total), [0, 111]);
    }
}

#[test]
fn the_exit_status_is_found_in_an_earlier_segment() {
    let (scratch, chunks) = (Scratch::new(), capture_with_backlog("launch"));
    // The recorder may also be killed before it has stored the whole backlog.
    for stored in [3, 2] {
        scratch.write("run.tacho", chunks[..stored].concat());
        for window in [&[][..], &["--to=0.1"]] {
            assert_eq!(
                scratch.summary("run.tacho", window)["exit"],
                json!({"code": 7, "signal": null})
            );
        }
        assert_eq!(scratch.summary("run.tacho", &[])["capture"]["duration_s"], 0.3);
        let check = scratch.tacho(&["check", "run.tacho", "--max", "cpu.total_s=1"]).exits(1);
        assert!(check.stdout.contains("exited with status 7"), "{}", check.stdout);
    }
}

#[test]
fn a_real_backlog_loses_neither_the_exit_status_nor_a_marker() {
    // Long ids fill several segments with few lines.
    const RUNS: usize = 30_000;
    let scratch = Scratch::new();
    let run = |id| format!("begin job id={id:0200}\ncount n 1\nend job id={id:0200}\n");
    scratch.write("lines", (0..RUNS).map(run).collect::<String>());
    let command = r#"cat lines >>"$TACHO_MARKS"; exit 7"#;
    scratch.record(&["-o", "run.tacho", "--", "sh", "-c", command]).exits(7);
    let summary = scratch.summary("run.tacho", &[]);
    let job = &summary["phases"]["job"];
    assert_eq!(summary["exit"]["code"], 7);
    assert_eq!([&job["count"], &job["counts"]["n"]["total"]], [RUNS, RUNS]);
    assert_eq!(job["left_open"], 0);
}
