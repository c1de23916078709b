//! `tacho run`, on this machine and through ssh.

mod board;
mod faults;
mod local;
mod remote;

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Run, Scratch};

/// Prints `ready`, and then each signal's name. A second later it exits with status 7.
const REPORT_SIGNALS: &str = "for s in INT TERM HUP; do trap \"echo $s; n=0\" $s; done; echo ready; \
    while [ \"$n\" != 20 ]; do sleep 0.05; [ -z \"$n\" ] || n=$((n + 1)); done; exit 7";

/// `options` is split at spaces.
fn tacho_run(scratch: &Scratch, options: &str, command: &[&str]) -> Command {
    // The tests may have been started with signals ignored, as a background job is.
    let mut tacho = scratch.command("env");
    tacho.args(["--default-signal", env!("CARGO_BIN_EXE_tacho"), "run"]);
    tacho.args(options.split_whitespace()).arg("--").args(command);
    tacho.stdin(Stdio::null());
    tacho
}

fn finish(command: &mut Command) -> Run {
    command.output().unwrap().into()
}

/// The sorted names in a folder of the scratch folder.
fn list(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).into_iter().flatten();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[track_caller]
fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "timed out waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A `tacho run` in a process group of its own, like a shell's job. It is killed if the test ends
/// first.
struct Job {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// Unless this is dropped in time, a thread kills the job, so that a test fails instead of hanging.
    _watchdog: mpsc::Sender<()>,
}

impl Job {
    /// Returns once the command has printed `ready`.
    fn start(tacho: &mut Command) -> Self {
        let piped = tacho.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let ((_watchdog, dropped), group) = (mpsc::channel(), Pid::from_raw(-(child.id() as i32)));
        thread::spawn(move || {
            if dropped.recv_timeout(Duration::from_secs(180)) == Err(RecvTimeoutError::Timeout) {
                let _ = kill(group, Signal::SIGKILL);
            }
        });
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut job = Job { stdout, child, _watchdog };
        job.expect_line("ready");
        job
    }

    #[track_caller]
    fn expect_line(&mut self, expected: &str) {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert_eq!(line.trim_end(), expected);
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    fn signal_group(&self, signal: Signal) {
        kill(Pid::from_raw(-(self.child.id() as i32)), signal).unwrap();
    }

    /// Returns the status, the rest of stdout, and stderr.
    fn wait(&mut self) -> (ExitStatus, String, String) {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        (self.child.wait().unwrap(), stdout, stderr)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal_group(Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
