//! A command that is killed by a signal leaves no temporary file, and still dies of that signal.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use walkdir::WalkDir;

use crate::harness::Scratch;
use crate::summary::server;

const SIGHUP: i32 = 1;
const SIGINT: i32 = 2;
const SIGQUIT: i32 = 3;
const SIGTERM: i32 = 15;
const SIGXFSZ: i32 = 25;

/// `tacho` in a process group of its own, after the shell commands in `setup`. No signal is ignored
/// to begin with, however the tests were started.
fn tacho(scratch: &Scratch, setup: &str, args: &str) -> Command {
    let script = format!("ulimit -c 0\n{setup}\nexec \"$0\" {args}");
    let mut command = scratch.command("env");
    command.args(["--default-signal", "sh", "-c", &script, env!("CARGO_BIN_EXE_tacho")]);
    command.process_group(0).stdin(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The paths of all files and folders below `out`, in order.
fn outputs(scratch: &Scratch) -> Vec<String> {
    let out = scratch.path("out");
    let entries = WalkDir::new(&out).min_depth(1).sort_by_file_name().into_iter().flatten();
    entries.map(|it| it.path().strip_prefix(&out).unwrap().display().to_string()).collect()
}

fn wait_for_output(scratch: &Scratch, child: &mut Child, part_of_name: &str) {
    while !outputs(scratch).iter().any(|path| path.contains(part_of_name)) {
        assert_eq!(child.try_wait().unwrap(), None, "it ended without writing {part_of_name}");
        sleep(Duration::from_millis(5));
    }
}

fn signal_group(child: &Child, signal: i32) {
    let kill = format!("kill -{signal} -{}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// `tacho allocs` writes as it reads, so it holds its temporary file while it waits for more input.
fn stalled_conversion(scratch: &Scratch, setup: &str) -> Child {
    let mut child = tacho(scratch, setup, "allocs - -o out/trace.json").spawn().unwrap();
    let start = format!("{{\"measurements\": [{}", " ".repeat(1 << 22));
    child.stdin.as_mut().unwrap().write_all(start.as_bytes()).unwrap();
    wait_for_output(scratch, &mut child, ".tacho-");
    child
}

#[test]
fn each_fatal_signal_removes_the_temporary_file_and_keeps_the_earlier_result() {
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        let scratch = Scratch::new();
        scratch.write("out/trace.json", "earlier");
        let mut child = stalled_conversion(&scratch, "");
        let _still_open = child.stdin.take();
        signal_group(&child, signal);
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(outputs(&scratch), ["trace.json"]);
        assert_eq!(scratch.read("out/trace.json"), "earlier");
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let scratch = Scratch::new();
    let mut child = stalled_conversion(&scratch, "trap '' HUP INT");
    signal_group(&child, SIGHUP);
    signal_group(&child, SIGINT);
    child.stdin.take().unwrap().write_all(b"]}").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(outputs(&scratch), ["trace.json"]);
}

/// With a file size limit of zero, the first write to a temporary file raises SIGXFSZ.
#[test]
fn no_command_leaves_a_file_when_a_signal_comes_during_a_write() {
    for args in [
        "trace run.tacho -o out/trace.json",
        "trace run.tacho -o out/trace.json.gz",
        "export run.tacho -o out",
        "plot run.tacho -o out",
        "report run.tacho -o out/report.html",
        "check run.tacho --max cpu.total_s=99 --junit out/junit.xml",
    ] {
        let scratch = Scratch::new();
        scratch.write("run.tacho", server(1.0).bytes());
        let output = tacho(&scratch, "ulimit -f 0", args).output().unwrap();
        assert_eq!(output.status.signal(), Some(SIGXFSZ), "{args}");
        assert_eq!(outputs(&scratch), [""; 0], "{args}");
    }
}

/// Runs a command whose gnuplot starts an image and never finishes, and presses Ctrl-C.
fn interrupt_gnuplot(args: &str) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(1.0).bytes());
    let script = "#!/bin/sh\n[ $1 = --version ] && exit\necho start >cpu.png\nexec sleep 600\n";
    fs::set_permissions(scratch.write("bin/gnuplot", script), Permissions::from_mode(0o755))
        .unwrap();
    let mut child = tacho(&scratch, "PATH=$PWD/bin:$PATH", args).spawn().unwrap();
    wait_for_output(&scratch, &mut child, "cpu.png");
    signal_group(&child, SIGINT);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(SIGINT), "{output:?}");
    assert!(output.stderr.is_empty(), "{output:?}");
    outputs(&scratch)
}

#[test]
fn ctrl_c_leaves_no_incomplete_image() {
    let whole =
        ["cpu-usage.log", "cpu.dat", "overview.dat", "plot-cpu.gnuplot", "plot-overview.gnuplot"];
    assert_eq!(interrupt_gnuplot("plot run.tacho -o out"), whole);
}

#[test]
fn ctrl_c_leaves_no_temporary_file_of_a_batch() {
    let left = interrupt_gnuplot("batch run.tacho -o out --with trace,plot");
    assert_eq!(left, [".work", ".work/drafts", ".work/users.lock", "runs", "state"]);
}
