//! Running the recorder in a scratch folder, and reading back what it wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tachograph_schema::{Attributes, Change, Damage, Entity, Event, Item, Reader, Segment};
use tempfile::TempDir;

pub const RECORDER: &str = env!("CARGO_BIN_EXE_tacho-record");
/// `--stacks` puts two more processes between the caller and a command, which neither may notice.
pub const WITH_AND_WITHOUT_STACKS: [&str; 2] = ["", "--stacks"];

/// A temporary folder in which a test runs commands.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The sorted names in a subfolder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The recorder, to be run in this folder. `options` is split at spaces.
    pub fn recorder(&self, options: &str) -> Command {
        let mut command = self.command(RECORDER);
        command.args(options.split_whitespace());
        command
    }

    /// The recorder, launching a shell script.
    pub fn launcher(&self, options: &str, script: &str) -> Command {
        let mut command = self.recorder(options);
        command.args(["--", "sh", "-c", script]);
        command
    }

    /// A bash script, in which `$RECORDER` is the recorder.
    pub fn bash(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-c", script]);
        command
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("RECORDER", RECORDER).stdin(Stdio::null());
        command
    }

    pub fn capture(&self, name: &str) -> Capture {
        Capture::open(&self.path(name))
    }

    pub fn wait_for_file(&self, name: &str) {
        wait_until(name, || self.path(name).exists());
    }

    /// Waits until a capture that is being written holds this many chunks.
    pub fn wait_for_chunks(&self, name: &str, chunks: usize) {
        let bytes = || fs::read(self.path(name)).unwrap_or_default();
        wait_until("chunks", || Capture::parse(&bytes()).chunks.len() >= chunks);
    }
}

/// Runs a command to its end, and asserts its exit status.
#[track_caller]
pub fn expect_exit(command: &mut Command, code: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
    output
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A process in the background, which is killed if the test ends first.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Running(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait_until_stopped(&self) {
        waitid(WaitId::Pid(Pid::from_child(&self.0)), WaitIdOptions::STOPPED).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("a process to exit", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Default)]
pub struct Capture {
    pub segments: Vec<Segment>,
    pub damage: Vec<Damage>,
    /// The sequence number of each readable chunk.
    pub chunks: Vec<u64>,
    pub ended: bool,
}

impl Capture {
    pub fn open(path: &Path) -> Self {
        Self::parse(&fs::read(path).unwrap())
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut capture = Capture::default();
        for item in Reader::new(bytes).flatten() {
            match item {
                Item::Segment(stored) => {
                    capture.chunks.extend(stored.sequence());
                    capture.ended = stored.ends_recording();
                    capture.segments.push(stored.decode().unwrap());
                }
                Item::Damage(damage) => capture.damage.push(damage),
                _ => {}
            }
        }
        capture
    }

    /// Whether the recording ended cleanly, with nothing lost.
    pub fn is_complete(&self) -> bool {
        self.ended
            && self.damage.is_empty()
            && self.chunks.iter().copied().eq(0..self.chunks.len() as u64)
    }

    pub fn metadata(&self) -> &Attributes {
        &self.segments[0].metadata
    }

    pub fn events(&self, kind: &str) -> Vec<&Event> {
        self.segments
            .iter()
            .flat_map(|segment| &segment.events)
            .filter(|event| event.kind == kind)
            .collect()
    }

    /// Each entity of a kind, as it was last seen.
    pub fn entities(&self, kind: &str) -> Vec<&Entity> {
        let all = self.segments.iter().flat_map(|segment| &segment.entities);
        let latest: std::collections::BTreeMap<_, _> =
            all.filter(|entity| entity.kind == kind).map(|entity| (entity.id, entity)).collect();
        latest.into_values().collect()
    }

    /// The values that one metric of an entity changed to, in order.
    pub fn values(&self, of: &Entity, metric: &str) -> Vec<i64> {
        let all = self.segments.iter().flat_map(|segment| &segment.series);
        all.filter(|series| series.entity == of.id && series.metric == metric)
            .flat_map(|series| &series.points)
            .filter_map(|point| match point.change {
                Change::Value(value) | Change::Reset(value) => Some(value),
                Change::Gap(_) => None,
            })
            .collect()
    }

    pub fn times_us(&self, group: &str) -> Vec<i64> {
        let all = self.segments.iter().flat_map(|segment| &segment.groups);
        all.filter(|known| known.name == group).flat_map(|group| group.times_us.clone()).collect()
    }
}
