//! Runs `tacho` in a temporary folder, and checks its output.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}

/// `tacho-record` belongs to another package, so cargo builds it only for `--workspace`.
pub fn recorder() -> PathBuf {
    let recorder = Path::new(env!("CARGO_BIN_EXE_tacho")).with_file_name("tacho-record");
    assert!(recorder.exists(), "tacho-record is not built: run `cargo test --workspace`");
    recorder
}

/// `tolerance` is a fraction of `expected`.
#[track_caller]
pub fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    let is_near = |actual: f64| (actual - expected).abs() <= tolerance * expected.abs();
    assert!(
        actual.as_f64().is_some_and(is_near),
        "{actual} is not within {tolerance} of {expected}"
    );
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Scratch(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
    }

    /// Compiles one of the C workloads into the folder.
    pub fn compile(&self, workload: &str) {
        let source = fixture(&format!("workloads/{workload}.c"));
        let mut cc = self.command("cc");
        Run::from(cc.args(["-O2", "-pthread", "-o", workload]).arg(source).output().unwrap())
            .exits(0);
    }

    pub fn tacho(&self, args: &[&str]) -> Run {
        self.command(env!("CARGO_BIN_EXE_tacho")).args(args).output().unwrap().into()
    }

    /// `zone` is a value of `TZ`.
    pub fn tacho_in_zone(&self, zone: &str, args: &[&str]) -> Run {
        let mut tacho = self.command(env!("CARGO_BIN_EXE_tacho"));
        tacho.env("TZ", zone).args(args).output().unwrap().into()
    }

    pub fn record(&self, args: &[&str]) -> Run {
        self.command(recorder()).args(args).output().unwrap().into()
    }

    #[track_caller]
    pub fn summary(&self, capture: &str, options: &[&str]) -> Value {
        self.tacho(&[&["summary", capture, "--format", "json"], options].concat()).json()
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Run {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).expect("stdout is UTF-8"),
            stderr: String::from_utf8(output.stderr).expect("stderr is UTF-8"),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.exits(0).stdout).unwrap()
    }

    /// Asserts that stdout contains `words`. Any sequence of whitespace counts as one space,
    /// because lines are wrapped and columns are padded.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        let printed = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(printed.contains(words), "no {words:?} in:\n{}", self.stdout);
        self
    }

    /// Asserts exit status 2, and an error message that contains each of `words`.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) {
        let run = self.exits(2);
        for word in words {
            assert!(run.stderr.contains(word), "no {word:?} in: {}", run.stderr);
        }
    }
}
