//! Tests captures that are truncated, damaged, rotated or piped, and files that are not captures.

use std::fs::File;

use crate::harness::{Run, Scratch};
use crate::scripted::about;
use crate::summary::server;

/// Returns three segments of 30 chunks. The tree uses 0.6 s of CPU a second, plus 4 s for a child.
fn chunks() -> Vec<Vec<u8>> {
    server(180.0).chunks()
}

#[test]
fn the_complete_chunks_of_a_truncated_capture_are_read() {
    let scratch = Scratch::new();
    let chunks = chunks();
    scratch.write("cut.tacho", [&chunks[..10].concat(), &chunks[10][..70]].concat());
    let run = scratch.tacho(&["summary", "cut.tacho", "--format", "json"]);
    assert!(run.stderr.contains("nothing after 20.00 s"), "{}", run.stderr);
    let summary = run.json();
    assert_eq!(summary["capture"]["complete"], false);
    assert_eq!(summary["cpu"]["total_s"], 16.0);
    assert!(scratch.tacho(&["verify", "cut.tacho"]).exits(1).stdout.contains("cut short"));

    scratch.write("between.tacho", chunks[..30].concat());
    assert!(scratch.tacho(&["verify", "between.tacho"]).exits(1).stdout.contains("INCOMPLETE"));
}

#[test]
fn totals_survive_damage_and_its_bytes_and_times_are_reported() {
    for (damaged, lost) in [(0, "0.00 s to 60.00 s"), (35, "70.00 s to 120.00 s")] {
        let scratch = Scratch::new();
        let mut chunks = chunks();
        chunks[damaged].fill(0);
        scratch.write("run.tacho", chunks.concat());
        let summary = scratch.summary("run.tacho", &[]);
        assert_eq!([&summary["cpu"]["total_s"], &summary["processes"][0]["cpu_s"]], [112.0, 90.0]);
        assert_eq!(summary["capture"]["complete"], false);

        let verdict = scratch.tacho(&["verify", "run.tacho"]).exits(1).stdout;
        let [from, to] = [damaged, (damaged / 30 + 1) * 30].map(|n| chunks[..n].concat().len());
        assert!(verdict.contains(&format!("bytes {from} to {to} of run.tacho")), "{verdict}");
        assert!(verdict.contains(lost), "{verdict}");
        scratch.tacho(&["verify", "run.tacho", "--from", "121"]).exits(0);
        assert!(scratch.tacho(&["summary", "run.tacho"]).stdout.contains("·····"));
    }
}

#[test]
fn files_that_are_not_captures_get_a_clear_error() {
    let scratch = Scratch::new();
    scratch.write("empty.tacho", "");
    scratch.write("notes.tacho", "These are notes, not samples.\n");
    scratch.write("stub.tacho", &chunks()[0][..90]);
    scratch.write("folder/readme.txt", "");
    for (file, cause) in [
        ("empty.tacho", "empty"),
        ("notes.tacho", "not a Tachograph capture"),
        ("stub.tacho", "cut short"),
        ("absent.tacho", "No such file"),
        ("folder", "no .tacho files"),
        ("/dev/zero", "not a Tachograph capture"),
    ] {
        scratch.tacho(&["summary", file]).fails_with(&[file, cause]);
        assert!(scratch.tacho(&["verify", file]).exits(1).stderr.contains(cause));
    }
}

#[test]
fn a_newer_format_is_refused_with_both_versions() {
    let scratch = Scratch::new();
    let mut chunk = chunks().remove(0);
    chunk[12] = 2;
    let mut crc = flate2::Crc::new();
    crc.update(&chunk[..52]);
    chunk[52..56].copy_from_slice(&crc.sum().to_le_bytes());
    scratch.write("new.tacho", chunk);
    scratch.tacho(&["summary", "new.tacho"]).fails_with(&["new.tacho", "version 2", "version 1"]);
}

#[test]
fn one_bad_file_does_not_stop_verify() {
    let scratch = Scratch::new();
    scratch.write("good.tacho", server(1.0).bytes());
    let run = scratch.tacho(&["verify", "absent.tacho", "good.tacho"]).exits(1);
    assert!(run.stdout.starts_with("good.tacho: whole (1.00 s, 11 samples"), "{}", run.stdout);
}

#[test]
fn a_write_error_turns_only_success_into_exit_status_2() {
    let scratch = Scratch::new();
    scratch.write("good", server(4.0).bytes());
    scratch.write("cut", &server(4.0).chunks()[0]);
    for (capture, if_closed, if_full) in [("good", 0, 2), ("cut", 1, 1)] {
        let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
        tacho.args(["verify", capture]);
        let (_, closed) = std::io::pipe().unwrap();
        Run::from(tacho.stdout(closed).output().unwrap()).exits(if_closed);
        let full = File::options().write(true).open("/dev/full").unwrap();
        Run::from(tacho.stdout(full).output().unwrap()).exits(if_full);
    }
}

#[test]
fn rotated_files_open_alone_and_as_one_recording() {
    let scratch = Scratch::new();
    let mut script = server(180.0);
    script.event(60.0, "rotated", about!());
    script.event(120.0, "rotated", about!());
    let chunks = script.chunks();
    // Neither the order of the file names nor a duplicate file matters.
    for (name, segment) in [("c", 0), ("a", 1), ("b", 2), ("copy", 1)] {
        scratch.write(&format!("ring/{name}.tacho"), chunks[30 * segment..][..30].concat());
    }
    let whole = scratch.summary("ring", &[]);
    assert_eq!(whole["cpu"]["total_s"], 112.0);
    assert_eq!(whole["capture"]["complete"], true);

    let part = scratch.summary("ring/a.tacho", &[]);
    assert_eq!([&part["capture"]["from_s"], &part["cpu"]["total_s"]], [60.0, 36.0]);
    assert_eq!(part["capture"]["complete"], false);
    scratch.tacho(&["verify", "ring/a.tacho", "ring"]).exits(0);
}

#[test]
fn a_folder_that_stops_between_two_files_is_incomplete() {
    let scratch = Scratch::new();
    let mut script = server(180.0);
    script.event(60.0, "rotated", about!());
    scratch.write("ring/1.tacho", script.chunks()[..30].concat());
    scratch.tacho(&["verify", "ring/1.tacho"]).exits(0);
    let verdict = scratch.tacho(&["verify", "ring"]).exits(1).stdout;
    assert!(verdict.contains("INCOMPLETE") && verdict.contains("after 60.00 s"), "{verdict}");

    for (path, out, is_lost) in [("ring", "a", true), ("./ring/1.tacho", "b", false)] {
        for args in [
            &["check", path, "--max=cpu.total_s=1h"][..],
            &["diff", path, path],
            &["batch", path, "-o", out],
        ] {
            let run = scratch.tacho(args);
            let output =
                (run.stdout + &run.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(output.contains("nothing after 60.00 s"), is_lost, "{args:?}: {output}");
        }
    }
}

#[test]
fn the_latest_recording_is_read_unless_a_date_selects_another() {
    let scratch = Scratch::new();
    let mut next_day = server(20.0);
    next_day.id = 2;
    next_day.clock_jumps = |_| (0.0, 86_400.0);
    scratch.write("ring/1.tacho", server(10.0).bytes());
    scratch.write("ring/2.tacho", next_day.bytes());
    assert!(scratch.tacho(&["summary", "ring"]).stderr.contains("holds 2 recordings"));
    assert_eq!(scratch.summary("ring", &[])["capture"]["duration_s"], 20.0);
    let first = scratch.summary("ring", &["--to", "2026-01-01T12:00Z"]);
    assert_eq!(first["capture"]["duration_s"], 10.0);
}

#[test]
fn a_capture_can_be_read_from_stdin() {
    let scratch = Scratch::new();
    let capture = File::open(scratch.write("run.tacho", server(10.0).bytes())).unwrap();
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    let run = tacho.args(["summary", "-", "--format=json"]).stdin(capture).output().unwrap();
    assert_eq!(Run::from(run).json()["cpu"]["total_s"], 10.0);
}
