//! A recording in progress, which a test observes through `tacho summary` and ends on a condition.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{Scratch, recorder};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct LiveRecording<'a> {
    scratch: &'a Scratch,
    capture: String,
    recorder: Child,
}

impl<'a> LiveRecording<'a> {
    /// Starts the recorder. A command that it launches must exit when its stdin is closed.
    pub fn start(scratch: &'a Scratch, capture: &str, args: &[&str]) -> Self {
        Self::start_with(scratch, capture, |recorder| recorder.args(args))
    }

    pub fn start_with(
        scratch: &'a Scratch,
        capture: &str,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let mut command = scratch.command(recorder());
        command.args(["-o", capture, "--flush=100ms"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let recorder = configure(&mut command).spawn().unwrap();
        LiveRecording { scratch, capture: capture.to_owned(), recorder }
    }

    /// Returns the first summary that meets the condition.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let run = self.scratch.tacho(&["summary", &self.capture, "--format=json"]);
            if let Some(summary) = serde_json::from_str(&run.stdout).ok().filter(&condition) {
                return summary;
            }
            assert!(started.elapsed() < TIMEOUT, "timed out:\n{}{}", run.stdout, run.stderr);
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Waits until the capture is at least this long, and returns its length.
    #[track_caller]
    pub fn wait_for_duration(&self, duration_s: f64) -> f64 {
        let length = |summary: &Value| summary["capture"]["duration_s"].as_f64();
        length(&self.wait_until(|summary| length(summary) >= Some(duration_s))).unwrap()
    }

    #[track_caller]
    pub fn wait_for_finding(&self, kind: &str) {
        self.wait_until(|summary| {
            summary["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == kind)
        });
    }

    /// Lets a command that waits for a line on its stdin continue.
    pub fn resume_command(&mut self) {
        writeln!(self.recorder.stdin.as_mut().unwrap()).unwrap();
    }

    /// Closes the command's stdin, waits for the recorder, and returns the command's stdout.
    #[track_caller]
    pub fn finish(mut self) -> String {
        drop(self.recorder.stdin.take());
        let mut stdout = String::new();
        self.recorder.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        assert!(self.recorder.wait().unwrap().success());
        stdout
    }
}

/// A failed test must not leave its recorder running.
impl Drop for LiveRecording<'_> {
    fn drop(&mut self) {
        let _ = self.recorder.kill();
        let _ = self.recorder.wait();
    }
}
