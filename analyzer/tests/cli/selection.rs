//! Tests which recording in a folder is read, and how times on the command line are interpreted.

use serde_json::Value;

use crate::harness::{Run, Scratch, fixture};
use crate::scripted::Script;
use crate::summary::server;

/// A recording of 10 s that starts this long after 2026-01-01T00:00:00Z.
fn starting_at(clock_jumps: fn(f64) -> (f64, f64), id: u64) -> Script {
    let mut script = server(10.0);
    (script.clock_jumps, script.id) = (clock_jumps, id);
    script
}

fn selected_name(files: Vec<(&str, Script)>) -> String {
    let scratch = Scratch::new();
    for (name, script) in files {
        scratch.write(&format!("runs/{name}.tacho"), script.bytes());
    }
    let [name, followed] = [&[][..], &["--follow"]]
        .map(|options| scratch.summary("runs", options)["capture"]["name"].take());
    assert_eq!(name, followed);
    name.as_str().unwrap().trim_start_matches("runs/").trim_end_matches(".tacho").to_owned()
}

#[test]
fn the_newest_recording_in_a_folder_is_read() {
    let (old, new) = (|id| starting_at(|_| (0.0, 0.0), id), |id| starting_at(|_| (0.0, 60.0), id));
    assert_eq!(selected_name(vec![("a", new(1)), ("b", old(2))]), "a");
    assert_eq!(selected_name(vec![("a", old(1)), ("b", new(2))]), "b");
    let set_later = starting_at(|t| (0.0, if t < 5.0 { -1e9 } else { 30.0 }), 1);
    assert_eq!(selected_name(vec![("a", set_later), ("b", old(2))]), "a");
    assert_eq!(selected_name(vec![("a", new(1)), ("run-001", new(2)), ("run-002", old(3))]), "a");
}

#[test]
fn a_parameter_in_a_file_name_is_not_a_sequence_number() {
    let (old, new) = (|id| starting_at(|_| (0.0, 0.0), id), |id| starting_at(|_| (0.0, 60.0), id));
    for (first, second) in [("batch16", "batch8"), ("int8", "int4"), ("b32", "b16"), ("O2", "O0")] {
        assert_eq!(selected_name(vec![(first, old(1)), (second, new(2))]), second);
    }
    assert_eq!(selected_name(vec![("take09", new(1)), ("take10", old(2))]), "take10");
}

#[test]
fn a_wrong_date_does_not_reorder_numbered_files_or_one_boot() {
    let (right, wrong) =
        (|id| starting_at(|_| (0.0, 0.0), id), |id| starting_at(|_| (0.0, -1e9), id));
    let flights = vec![("flight-00000001", right(1)), ("flight-00000002", wrong(2))];
    assert_eq!(selected_name(flights), "flight-00000002");
    assert_eq!(selected_name(vec![("run-999", right(1)), ("run-1000", wrong(2))]), "run-1000");

    let (mut later, mut earlier) = (wrong(1), right(2));
    later.start_us += 1;
    [&mut later, &mut earlier].into_iter().for_each(|it| it.metadata.set("boot_id", "same"));
    assert_eq!(selected_name(vec![("a", later), ("b", earlier)]), "a");
}

/// Runs `tacho` eight hours east of UTC.
fn tacho_in_utc_plus_8(scratch: &Scratch, args: &[&str]) -> Run {
    scratch.tacho_in_zone("CST-8", args)
}

fn summarise(script: Script) -> impl Fn(&str) -> Run {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    move |options| {
        let args = ["summary", "run.tacho", "--format=json"].into_iter().chain(options.split(' '));
        tacho_in_utc_plus_8(&scratch, &args.collect::<Vec<_>>())
    }
}

fn window(run: Run) -> [Value; 2] {
    let summary = run.json();
    ["from_s", "to_s"].map(|key| summary["capture"][key].clone())
}

#[test]
fn a_clock_time_is_an_offset_where_that_fits_and_otherwise_a_time_of_day() {
    // From 15:19:15.5 to 15:19:25.5 in UTC+8.
    let summary = summarise(starting_at(|_| (0.0, 7.0 * 3600.0 + 19.0 * 60.0 + 15.5), 1));
    for (options, expected) in [
        ("--from 15:19:17", [1.5, 10.0]),
        ("--from 15:19:15", [0.0, 10.0]),
        ("--to 15:19:20.25", [0.0, 4.75]),
        ("--from 2 --to 15:19:20", [2.0, 4.5]),
        ("--from 15:00:00 --to 15:19:20", [0.0, 4.5]),
        ("--from 15:00:00 --to 16:00:00", [0.0, 10.0]),
        ("--from 00:00:03 --to 15:19:20", [3.0, 10.0]),
        ("--to 01:00:00", [0.0, 10.0]),
    ] {
        assert_eq!(window(summary(options)), expected, "{options}");
    }
    summary("--from 16:00:00").fails_with(&["run.tacho", "2026-01-01 15:19:15 to"]);
    summary("--from 15:19:20 --to 15:19:17").fails_with(&["--from is later"]);
}

#[test]
fn times_of_day_may_span_midnight() {
    // From 23:59:55 to 00:00:05 in UTC+8.
    let summary = summarise(starting_at(|_| (0.0, 16.0 * 3600.0 - 5.0), 1));
    assert_eq!(window(summary("--from 23:59:58 --to 00:00:02")), [3.0, 7.0]);
    assert_eq!(window(summary("--from 23:59:58")), [3.0, 10.0]);
    assert_eq!(window(summary("--from 00:00:02")), [2.0, 10.0]);
}

#[test]
fn memory_at_takes_a_time_of_day() {
    let (scratch, capture) = (Scratch::new(), fixture("captures/simulated-rk3588.tacho"));
    let capture = capture.to_str().unwrap();
    let started_at = scratch.summary(capture, &["--from=20"])["capture"]["started_at"].take();
    let date = started_at.as_str().unwrap();
    let hour = (date[11..13].parse::<u32>().unwrap() + 8) % 24;
    let memory = |at| {
        tacho_in_utc_plus_8(&scratch, &["memory", capture, "--format=json", "--at", at]).json()
    };
    assert_eq!(memory(&format!("{hour}{}", &date[13..19])), memory(date));
}

#[test]
fn a_negative_time_counts_back_from_the_end() {
    let summary = summarise(server(10.0));
    for (options, expected) in [
        ("--from=-3s", [7.0, 10.0]),
        ("--from -4 --to -1500ms", [6.0, 8.5]),
        ("--from 2 --to=-5s", [2.0, 5.0]),
        ("--from=-5s --to 00:00:08", [5.0, 8.0]),
        ("--from=-1h", [0.0, 10.0]),
    ] {
        assert_eq!(window(summary(options)), expected, "{options}");
    }
    summary("--from=-1s --to=-5s").fails_with(&["--from is later"]);
    summary("--to=-11s").fails_with(&["run.tacho", "from 0.00 s to 10.00 s"]);
    summary("--from=-soon").fails_with(&["such as -30s"]);
}
