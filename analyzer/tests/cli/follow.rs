//! Tests `tacho summary --follow` on a file and on a pipe, which receive one chunk at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::harness::Scratch;
use crate::scripted::about;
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
fn following_a_file_that_is_not_a_capture_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("notes", "Not samples.\n");
    scratch.tacho(&["summary", "notes", "--follow"]).fails_with(&["notes", "not a Tachograph"]);
    scratch.tacho(&["summary", "-", "--follow"]).fails_with(&["stdin", "empty"]);
}

#[test]
fn a_file_is_followed_until_it_is_rotated() {
    let scratch = Scratch::new();
    let mut script = server(70.0);
    script.event(60.0, "rotated", about!());
    scratch.write("1.tacho", script.chunks()[..30].concat());
    assert_eq!(scratch.summary("1.tacho", &["--follow"])["capture"]["duration_s"], 60.0);
}

#[test]
fn following_a_growing_file_stops_when_stdout_is_closed() {
    let scratch = Scratch::new();
    let chunks = server(10.0).chunks();
    let path = scratch.write("run.tacho", &chunks[0]);
    let (_, closed) = io::pipe().unwrap();
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    let mut tacho =
        tacho.args(["summary", "run.tacho", "--follow"]).stdout(closed).spawn().unwrap();
    let mut file = File::options().append(true).open(path).unwrap();
    let has_exited = (0..1000).any(|_| {
        file.write_all(&[0]).unwrap();
        thread::sleep(Duration::from_millis(20));
        tacho.try_wait().unwrap().is_some()
    });
    assert!(tacho.wait().unwrap().success() && has_exited);
}
