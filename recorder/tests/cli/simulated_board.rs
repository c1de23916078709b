//! A copy of a simulated board, whose files a test can change while it is being recorded.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tachograph_schema::{Change, Entity};

use crate::harness::{Capture, Running, Scratch, expect_exit, wait_until};

pub const BOARDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/boards");
pub const ROOT_OPTIONS: &str = "--sysroot root --procfs root/proc";

pub struct SimulatedBoard(pub Scratch);

impl SimulatedBoard {
    pub fn new(board: &str) -> Self {
        let scratch = Scratch::new();
        expect_exit(scratch.command("cp").args(["-r", &format!("{BOARDS}/{board}"), "root"]), 0);
        SimulatedBoard(scratch)
    }

    /// Creates a machine that has only these files.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let board = SimulatedBoard(Scratch::new());
        fs::create_dir_all(board.path("proc")).unwrap();
        files.iter().for_each(|(file, text)| board.replace(file, text));
        board
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path("root").join(file)
    }

    /// Replaces a file atomically, by renaming a new one into place.
    pub fn replace(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path("new"), text).unwrap();
        fs::rename(self.path("new"), self.path(file)).unwrap();
    }

    /// Replaces a file with a FIFO, so that opening it blocks until there is a writer.
    pub fn block(&self, file: &str) {
        expect_exit(self.0.command("mkfifo").arg("root/pipe"), 0);
        fs::rename(self.path("pipe"), self.path(file)).unwrap();
    }

    pub fn recorder(&self, options: &str) -> Command {
        let mut command = self.0.recorder(&format!("-o run.tacho {ROOT_OPTIONS} {options}"));
        command.stderr(File::create(self.0.path("stderr")).unwrap());
        command
    }

    pub fn once(&self, options: &str) -> Capture {
        expect_exit(&mut self.recorder(&format!("--once {options}")), 0);
        self.0.capture("run.tacho")
    }

    /// Starts a recording with a short interval, and waits for its first samples.
    pub fn start(&self, options: &str) -> Running {
        let running =
            Running::start(&mut self.recorder(&format!("-i 20ms --flush 20ms {options}")));
        self.wait_for("a first sample", |capture| !capture.times_us("board").is_empty());
        running
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, done: impl Fn(&Capture) -> bool) {
        wait_until(what, || {
            done(&Capture::parse(&fs::read(self.0.path("run.tacho")).unwrap_or_default()))
        });
    }

    /// Waits until the last change in a series, as [`history`] formats it, equals `change`.
    #[track_caller]
    pub fn wait_for_change(&self, series: &str, change: &str) {
        self.wait_for(change, |capture| {
            history(capture, series).last().is_some_and(|last| last == change)
        });
    }

    pub fn stop(&self, mut running: Running) -> Capture {
        running.signal(Signal::TERM);
        assert!(running.wait().success(), "{:?}", self.messages());
        let capture = self.0.capture("run.tacho");
        assert!(capture.is_complete());
        capture
    }

    pub fn messages(&self) -> Vec<String> {
        let text = self.0.text("stderr");
        text.lines()
            .filter_map(|line| line.strip_prefix("tacho-record: not recording "))
            .map(str::to_owned)
            .collect()
    }
}

pub fn text(entity: &Entity, attribute: &str) -> String {
    String::from_utf8_lossy(entity.attributes.bytes(attribute).unwrap_or_default()).into_owned()
}

/// Returns the changes in each series, keyed as `kind name metric unit`. A change is a number,
/// `reset N` or `gap`.
pub fn histories(capture: &Capture) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for segment in &capture.segments {
        for series in &segment.series {
            let entity = segment.entities.iter().find(|entity| entity.id == series.entity).unwrap();
            let name = text(entity, "name");
            let key = [&entity.kind, &name, &series.metric, &series.unit].map(String::as_str);
            all.entry(key.join(" ").replace("  ", " ")).or_default().extend(
                series.points.iter().map(|point| match point.change {
                    Change::Value(value) => value.to_string(),
                    Change::Reset(value) => format!("reset {value}"),
                    Change::Gap(_) => "gap".to_owned(),
                }),
            );
        }
    }
    all.values_mut().for_each(Vec::dedup);
    all
}

pub fn history(capture: &Capture, series: &str) -> Vec<String> {
    histories(capture).remove(series).unwrap_or_default()
}

/// Returns the last value of each series whose key begins with `start`, without that prefix.
pub fn latest(capture: &Capture, start: &str) -> Vec<String> {
    let line = |(key, changes): (String, Vec<String>)| {
        Some(format!("{} {}", key.strip_prefix(start)?.trim_start(), changes.last()?))
    };
    histories(capture).into_iter().filter_map(line).collect()
}

/// Returns the sorted names of the sources that were missing at the end.
pub fn missing(capture: &Capture) -> Vec<String> {
    let still = capture.entities("missing").into_iter().filter(|entity| entity.ended_us.is_none());
    let mut sources: Vec<_> = still.map(|entity| text(entity, "source")).collect();
    sources.sort();
    sources
}
