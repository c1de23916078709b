//! Helpers that record stacks, and read them from a capture.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tachograph_schema::stacks::{FrameKind, SampleKind, StackBlock, StackSample, StackSettings};
use tachograph_schema::{Item, Reader};

use crate::harness::{Capture, RECORDER, Running, Scratch, expect_exit};
use crate::workloads::SOURCES;

/// A high rate keeps the tests short.
pub const OPTIONS: &str = "-o run.tacho --flush 0.1 --stacks=199";

pub fn helper_path() -> PathBuf {
    let path = Path::new(RECORDER).with_file_name("tacho-stacks");
    assert!(path.exists(), "tacho-stacks is not built: test with --workspace");
    path
}

pub struct Sample {
    pub raw: StackSample,
    /// From the innermost to the outermost.
    pub frames: Vec<NamedFrame>,
    pub thread_name: Option<String>,
}

#[derive(Debug)]
pub struct NamedFrame {
    pub kind: FrameKind,
    pub function: String,
    pub module: String,
    pub has_build_id: bool,
    pub location: u64,
}

impl Sample {
    /// Whether the stack has these functions in a row, from the caller to the callee.
    pub fn has_calls(&self, calls: &[&str]) -> bool {
        let matches = |frames: &[NamedFrame]| frames.iter().rev().map(|it| &it.function).eq(calls);
        self.frames.windows(calls.len()).any(matches)
    }

    pub fn is_complete(&self) -> bool {
        self.frames.last().unwrap().kind != FrameKind::Truncated
    }
}

/// Everything that a capture says about stacks.
pub struct Stacks {
    pub capture: Capture,
    pub settings: Option<StackSettings>,
    pub samples: Vec<Sample>,
    pub lost: u32,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Stacks {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut stacks =
            Stacks { capture: Capture::parse(bytes), settings: None, samples: Vec::new(), lost: 0 };
        for item in Reader::new(bytes).flatten() {
            if let Item::Segment(stored) = item
                && let Some(segment) = stored.stacks().unwrap()
            {
                stacks.settings = Some(segment.settings);
                stacks.add(&segment.block);
            }
        }
        stacks
    }

    fn add(&mut self, block: &StackBlock) {
        self.lost += block.losses.iter().map(|lost| lost.count).sum::<u32>();
        let name_frame = |index: u32| {
            let frame = block.frames[index as usize];
            let module = &block.modules[frame.module as usize];
            NamedFrame {
                kind: frame.kind,
                function: text(&block.functions[frame.function as usize]),
                module: text(&module.path),
                has_build_id: !module.build_id.is_empty(),
                location: frame.location,
            }
        };
        self.samples.extend(block.samples.iter().map(|&raw| Sample {
            raw,
            frames: block.frames_of(raw.stack).map(name_frame).collect(),
            thread_name:
                block.thread_names.iter().rfind(|it| it.tid == raw.tid).map(|it| text(&it.name)),
        }));
    }

    pub fn native(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.raw.kind == SampleKind::Native)
    }

    pub fn with_calls(&self, calls: &[&str]) -> Vec<&Sample> {
        self.samples.iter().filter(|sample| sample.has_calls(calls)).collect()
    }

    /// The source and the reason of each period in which some stacks were missing.
    pub fn missing(&self) -> Vec<String> {
        let missing = self.capture.entities("missing").into_iter().map(|entity| {
            ["source", "reason"].map(|key| text(entity.attributes.bytes(key).unwrap()))
        });
        missing.filter(|[source, _]| source.contains("stacks")).map(|it| it.join(": ")).collect()
    }

    /// Asserts that one thing is missing, and that its source and reason have each of these parts.
    #[track_caller]
    pub fn assert_missing(&self, parts: &[&str]) {
        let missing = self.missing();
        let has_parts = |reason: &String| parts.iter().all(|part| reason.contains(part));
        assert!(matches!(&missing[..], [only] if has_parts(only)), "{missing:?}");
    }
}

impl Scratch {
    /// Compiles a workload as a release would be: optimised, without frame pointers or debug info.
    pub fn compile_optimised(&self, workload: &str, options: &str) {
        let command = format!(
            "cc -O2 -fomit-frame-pointer -pthread -Wl,--build-id -o {workload} \
             '{SOURCES}/{workload}.c' -ldl {options}"
        );
        expect_exit(&mut self.bash(&command), 0);
    }

    pub fn stacks(&self) -> Stacks {
        Stacks::parse(&fs::read(self.path("run.tacho")).unwrap_or_default())
    }

    /// Reading the stacks is slow, so this looks less often than `wait_until` does.
    #[track_caller]
    pub fn wait_for_stacks(&self, what: &str, has: impl Fn(&Stacks) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !has(&self.stacks()) {
            assert!(Instant::now() < deadline, "no {what}; missing: {:?}", self.stacks().missing());
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    #[track_caller]
    pub fn wait_for_calls(&self, calls: &[&str], count: usize) {
        self.wait_for_stacks(&calls.join(" > "), |stacks| stacks.with_calls(calls).len() >= count);
    }

    /// Launches a workload that runs until its stdin is closed.
    pub fn launch_sampled(&self, command: &str) -> Running {
        Running::with_stdin(&mut self.recorder(&format!("{OPTIONS} -- {command}")))
    }

    /// Ends the workload, and asserts that it and the recording succeeded.
    #[track_caller]
    pub fn finish_sampled(&self, mut recorder: Running) -> Stacks {
        assert_eq!(recorder.close_stdin_and_wait(), Some(0));
        let stacks = self.stacks();
        assert!(stacks.capture.is_complete() && stacks.capture.events("dropped").is_empty());
        assert!(stacks.capture.counted(stacks.capture.tree(), "cpu") > 0);
        stacks
    }
}

impl Running {
    pub fn with_stdin(command: &mut Command) -> Self {
        Running::start(command.stdin(Stdio::piped()))
    }

    pub fn send_line(&mut self) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
    }

    #[track_caller]
    pub fn close_stdin_and_wait(&mut self) -> Option<i32> {
        drop(self.0.stdin.take());
        self.wait().code()
    }
}

/// The pids of a process's children, from the oldest.
pub fn children_of(parent: u32) -> Vec<u32> {
    let child = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        let start_ticks: u64 = fields[19].parse().ok()?;
        (fields[1].parse() == Ok(parent))
            .then_some((start_ticks, entry.file_name().to_str()?.parse().ok()?))
    };
    let mut children: Vec<(u64, u32)> =
        fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect();
    children.sort_unstable();
    children.into_iter().map(|(_, pid)| pid).collect()
}

/// A field of a process's `status` file, which is empty if the process is gone.
pub fn status_field(pid: u32, key: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(":\t"));
    value.unwrap_or_default().trim().to_owned()
}

/// The helper of a recorder that is sampling.
pub fn helper_of(recorder: &Running) -> u32 {
    let mut children = children_of(recorder.0.id()).into_iter();
    children.find(|&pid| status_field(pid, "Name") == "tacho-stacks").unwrap()
}
