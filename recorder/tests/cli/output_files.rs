//! A capture survives other recorders, and programs that delete or truncate it.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Running, Scratch, expect_exit, stderr};

#[test]
fn force_does_not_replace_a_capture_that_is_being_written() {
    for (first, capture, second) in [
        ("-o run", "run", "-o run"),
        ("-o - >run", "run", "-o run"),
        ("-o log --rotate 1h", "log/flight-00000001.tacho", "-o log/flight-00000001.tacho"),
        ("-o runs --repeat 1", "runs/run-001.tacho", "-o runs --repeat 1"),
    ] {
        let scratch = Scratch::new();
        let script = format!("exec $RECORDER --flush 20ms {first} -- cat");
        let mut recorder = Running::start(scratch.bash(&script).stdin(Stdio::piped()));
        scratch.wait_for_chunks(capture, 1);
        let output = expect_exit(&mut scratch.launcher(&format!("--force {second}"), ">ran"), 125);
        assert!(stderr(&output).contains("another tacho-record is writing to"), "{first}");
        drop(recorder.0.stdin.take());
        assert!(recorder.wait().success());
        assert!(scratch.capture(capture).is_complete() && !scratch.path("ran").exists());
    }
}

#[test]
fn recorders_that_start_together_get_different_default_names() {
    for options in ["", "--force", "--rotate 1h", "--repeat 1"] {
        let scratch = Scratch::new();
        let start =
            |_| Running::start(scratch.launcher(options, "printf x >>ran").stderr(Stdio::null()));
        for mut recorder in Vec::from_iter((0..12).map(start)) {
            assert!(recorder.wait().success(), "{options}");
        }
        assert_eq!((scratch.text("ran").len(), scratch.list(".").len()), (12, 13), "{options}");
    }
}

#[test]
fn a_capture_that_the_command_deletes_is_restored_at_the_end() {
    let scratch = Scratch::new();
    let script = "until [ -s out/run ]; do sleep 0.01; done; rm -r out; sleep 0.1; [ ! -e out ]";
    let output = expect_exit(&mut scratch.launcher("-o out/run --flush 20ms", script), 0);
    assert!(stderr(&output).contains("out/run was deleted while recording: restored it"));
    assert!(scratch.capture("out/run").is_complete());
}

#[test]
fn a_capture_that_was_replaced_is_reported_and_the_other_file_left_alone() {
    let scratch = Scratch::new();
    let output = expect_exit(&mut scratch.launcher("-o run", "echo other >new; mv new run"), 125);
    assert!(stderr(&output).contains("it was deleted or replaced"), "{}", stderr(&output));
    assert_eq!(scratch.text("run"), "other\n");
}

#[test]
fn a_truncated_capture_continues_with_a_new_segment() {
    let scratch = Scratch::new();
    let mut recorder =
        Running::start(scratch.recorder("-o run -i 5ms --flush 50ms").stderr(Stdio::null()));
    scratch.wait_for_chunks("run", 2);
    recorder.signal(Signal::STOP);
    recorder.wait_until_stopped();
    fs::write(scratch.path("run"), "").unwrap();
    recorder.signal(Signal::CONT);
    scratch.wait_for_chunks("run", 1);
    recorder.signal(Signal::TERM);
    assert_eq!(recorder.wait().code(), Some(1));
    let capture = scratch.capture("run");
    assert!(capture.ended && capture.damage.is_empty());
    let reason = capture.events("dropped")[0].attributes.bytes("reason");
    assert_eq!(reason, Some(&b"another program truncated the file"[..]));
}
