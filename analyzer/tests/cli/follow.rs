//! `tacho summary --follow`, on a file and on a pipe that the test feeds a chunk at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;

use crate::harness::Scratch;
use crate::summary::server;

/// Follows `capture` while the first chunks of a 6 s run are written. Returns the last summary.
fn follow(capture: &str, chunks: usize) -> Value {
    let scratch = Scratch::new();
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    tacho.args(["summary", capture, "--follow", "--format=json"]);
    let mut tacho = tacho.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut feed: Box<dyn Write> = match capture {
        "-" => Box::new(tacho.stdin.take().unwrap()),
        file => Box::new(File::create(scratch.path(file)).unwrap()),
    };
    let lines = BufReader::new(tacho.stdout.take().unwrap()).lines();
    let mut summaries = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut last = Value::Null;
    for (chunk, until_s) in server(6.0).chunks().iter().zip([2.0, 4.0, 6.0]).take(chunks) {
        feed.write_all(chunk).unwrap();
        last = summaries.next().unwrap();
        assert_eq!(last["capture"]["duration_s"], until_s);
    }
    drop(feed);
    let last = summaries.last().unwrap_or(last);
    assert!(tacho.wait().unwrap().success());
    last
}

#[test]
fn a_growing_file_is_shown_until_its_recording_ends() {
    assert_eq!(follow("run.tacho", 3)["capture"]["complete"], true);
}

#[test]
fn a_pipe_that_closes_early_leaves_an_incomplete_summary() {
    let last = follow("-", 2);
    assert!(last["capture"]["losses"][0].as_str().unwrap().contains("nothing after 4.00 s"));
}

#[test]
fn following_what_is_no_capture_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("notes", "Not samples.\n");
    scratch.tacho(&["summary", "notes", "--follow"]).fails_with(&["notes", "not a Tachograph"]);
    scratch.tacho(&["summary", "-", "--follow"]).fails_with(&["stdin", "empty"]);
}
