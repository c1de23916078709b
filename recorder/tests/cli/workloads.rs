//! Helpers that run the programs in fixtures/workloads, and read their values from a capture.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use tachograph_schema::Entity;

use crate::harness::{Capture, Running, Scratch, expect_exit};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/workloads");

/// A background program that waits for a line on stdin before it starts its work.
pub struct Workload(pub Running);

impl Scratch {
    /// Compiles a workload into this folder as `name`.
    pub fn compile(&self, workload: &str, name: &str) {
        let source = format!("{SOURCES}/{workload}.c");
        expect_exit(self.command("cc").args(["-O1", "-pthread", "-o", name, &source]), 0);
    }

    /// Starts a workload. `command` is split at spaces, and begins with a file in this folder.
    pub fn workload(&self, command: &str) -> Workload {
        let mut words = command.split(' ');
        let mut command = self.command(self.path(words.next().unwrap()).to_str().unwrap());
        Workload(Running::start(command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped())))
    }

    /// Starts the recorder on run.tacho, and waits for its first sample.
    pub fn watch(&self, options: &str) -> Running {
        let recorder =
            Running::start(&mut self.recorder(&format!("-o run.tacho --flush 50ms {options}")));
        self.wait_for_capture("the first sample", |capture| !capture.times_us("tasks").is_empty());
        recorder
    }

    #[track_caller]
    pub fn wait_for_capture(&self, what: &str, has: impl Fn(&Capture) -> bool) {
        let bytes = || std::fs::read(self.path("run.tacho")).unwrap_or_default();
        crate::harness::wait_until(what, || has(&Capture::parse(&bytes())));
    }

    pub fn stop(&self, mut recorder: Running) -> Capture {
        recorder.signal(rustix::process::Signal::TERM);
        assert!(recorder.wait().success());
        self.capture("run.tacho")
    }
}

impl Workload {
    pub fn pid(&self) -> u32 {
        self.0.0.id()
    }

    /// Tells the workload to start, and returns the CPU time that it reports.
    pub fn run(&mut self) -> i64 {
        let child = &mut self.0.0;
        child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().parse().unwrap()
    }
}

impl Capture {
    pub fn tree(&self) -> &Entity {
        self.entities("tree")[0]
    }

    pub fn named(&self, kind: &str, name: &str) -> Vec<&Entity> {
        let mut all = self.entities(kind);
        all.retain(|entity| entity.attributes.bytes("name") == Some(name.as_bytes()));
        all
    }

    pub fn process(&self, pid: u32) -> Option<&Entity> {
        let mut all = self.entities("process").into_iter();
        all.find(|process| process.attributes.int("pid") == Some(pid.into()))
    }

    /// Returns the increase of a counter during the recording, and checks that it never decreased.
    pub fn counted(&self, of: &Entity, metric: &str) -> i64 {
        let values = self.values(of, metric);
        assert!(values.is_sorted(), "{metric} fell: {values:?}");
        let first = values.first().filter(|_| of.born_us.is_none());
        values.last().unwrap_or(&0) - first.unwrap_or(&0)
    }

    pub fn cpu_us_of_all(&self, kind: &str) -> i64 {
        self.entities(kind).iter().map(|entity| self.counted(entity, "cpu")).sum()
    }

    pub fn largest(&self, of: &Entity, metric: &str) -> i64 {
        self.values(of, metric).into_iter().max().unwrap_or(0)
    }
}
