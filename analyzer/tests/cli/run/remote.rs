//! `tacho run --on`, when everything works.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use super::board::Board;
use super::{Job, REPORT_SIGNALS, finish, list, wait_until};

const AWKWARD: &[&[u8]] = &[
    b"two  words",
    b"it's \"quoted\"",
    b"$(touch injected) `touch injected`; $HOME",
    b"*",
    b"",
    b"--on",
    b"line\nbreak\\",
    b"caf\xe9",
];

#[test]
fn arguments_variables_and_stdio_arrive_unchanged() {
    let Some(board) = Board::start() else { return };
    let script =
        r#"printf '[%s]' "$@" "$TEXT" "$FROM_LOGIN" "$PWD"; cat; echo oops >/dev/stderr; exit 3"#;
    // This is several times the flow-control window, and has every byte value.
    let input = Vec::from_iter((0..3_000_000_u32).map(|index| (index % 257) as u8));
    let mut expected = Vec::new();
    for word in AWKWARD.iter().chain(&[&b"$(id)'"[..], b"yes", b"/mnt/home/ada"]) {
        expected.extend([b"[", *word, b"]"].concat());
    }
    expected.extend(&input);
    for sudo in ["", "--sudo"] {
        let options =
            format!("--on board --no-summary -o run.tacho --force --env TEXT=$(id)' {sudo}");
        let mut tacho = board.command(&options, &["sh", "-c", script, "sh"]);
        tacho.args(AWKWARD.iter().map(|word| OsStr::from_bytes(word)));
        let stdin = File::open(board.scratch.write("input", &input)).unwrap();
        let output = tacho.stdin(stdin).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(3), "{stderr}");
        assert!(output.stdout == expected && stderr.contains("\noops\n"), "{sudo}: {stderr}");
        let summary = board.scratch.summary("run.tacho", &[]);
        assert!(summary["capture"]["complete"] == true && summary["exit"]["code"] == 3);
    }
    // The board keeps the recorder and nothing else.
    assert_eq!(list(&board.scratch, "board/tmp"), [".tacho-run-0", ".tacho-run-4001"]);
    assert!(["board/home/ada", "board/shm"].iter().all(|it| list(&board.scratch, it).is_empty()));
    board.expect_no_recorder();
}

#[test]
fn only_changed_files_are_copied() {
    let Some(board) = Board::start() else { return };
    let scratch = &board.scratch;
    let program = scratch.write("build/infer", "#!/bin/sh\ncat data/small\n");
    fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
    scratch.write("data/small", "one\n");
    scratch.write("data/.tacho/old.tacho", "");
    let model = vec![7; 2_000_000];
    for name in AWKWARD.iter().filter(|name| !name.is_empty()) {
        fs::write(scratch.path("data").join(OsStr::from_bytes(name)), name).unwrap();
    }
    scratch.write("data/deep/model", &model);
    let run = || {
        let before = board.bytes_received();
        let options = "--on board --push build/infer --push data --cwd -new/$(dir) --no-summary";
        let run = board.run(&options.replace("--cwd ", "--cwd="), &["./infer"]).exits(0);
        let copied =
            Vec::from_iter(run.stderr.lines().filter_map(|it| it.strip_prefix("tacho: copied ")));
        (run.stdout.clone(), copied.join("\n"), board.bytes_received() - before)
    };
    let pushed = |name: &str| scratch.path("board/home/ada/-new/$(dir)").join(name);

    let (stdout, copied, bytes) = run();
    assert!(stdout == "one\n" && bytes > model.len(), "{stdout} {bytes}");
    assert!(copied.starts_with("10 files") && copied.contains("\ntacho-record ("), "{copied}");
    finish(scratch.command("diff").args(["-r", "-x", ".tacho", "data"]).arg(pushed("data")))
        .exits(0);
    assert!(!pushed("data/.tacho").exists());
    let (stdout, copied, bytes) = run();
    assert!(stdout == "one\n" && copied.is_empty() && bytes < 30_000, "{copied} {bytes}");

    // A change of the same size on either side is noticed, and so is a lost permission.
    scratch.write("data/small", "two\n");
    let (stdout, copied, _) = run();
    assert!(
        stdout == "two\n" && copied.starts_with("data/small (4 B) to board:/mnt/home/ada/"),
        "{copied}"
    );
    fs::write(pushed("data/small"), "six\n").unwrap();
    fs::set_permissions(pushed("infer"), Permissions::from_mode(0o644)).unwrap();
    let (stdout, copied, bytes) = run();
    assert!(
        stdout == "two\n" && copied.starts_with("infer and data/small") && bytes < 30_000,
        "{copied}"
    );
}

#[test]
fn with_sudo_only_the_recorder_is_root() {
    let Some(board) = Board::start() else { return };
    let show = "echo $(id -u) $(id -G) $HOME $LD_LIBRARY_PATH $(env | grep -c ^TACHO_COMMAND); \
                echo $(stat -c %u /proc/$PPID) $(tr '\\0' '\\n' </proc/$PPID/cmdline | head -n 1)";
    let run =
        board.run("--on board --sudo --env LD_LIBRARY_PATH=lib -o run.tacho", &["sh", "-c", show]);
    run.exits(0).prints("4001 4001 4044 /mnt/home/ada lib 0 0 /tmp/.tacho-run-0/");
    let folder = fs::metadata(board.scratch.path("board/tmp/.tacho-run-0")).unwrap();
    assert_eq!((folder.uid(), folder.mode() & 0o777), (0, 0o700));
    // A user who is root already needs no sudo, and sudoers does not allow this one any.
    board.run("--on root@board --sudo --no-summary", &["id", "-u"]).exits(0).prints("0");
    board.run("--on root@board --user bob --no-summary", &["id", "-u"]).exits(0).prints("4002");
}

#[test]
fn the_helper_is_copied_for_stacks_only() {
    let Some(board) = Board::start() else { return };
    assert!(!board.run("--on board", &["true"]).exits(0).stderr.contains("tacho-stacks"));
    let busy = ["sh", "-c", "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done"];
    let run = board.run("--on board --sudo --stacks -o run.tacho", &busy).exits(0);
    assert!(run.stderr.contains("copied tacho-record and tacho-stacks"), "{}", run.stderr);
    let profile = board.scratch.tacho(&["profile", "run.tacho", "--json"]).json();
    assert!(profile["samples"].as_u64() > Some(0), "{profile}");
    board.expect_no_recorder();
}

#[test]
fn repeats_stop_at_a_failure_and_replace_an_earlier_series_whole() {
    let Some(board) = Board::start() else { return };
    let count = ["sh", "-c", "echo >>count; [ $(wc -l <count) != 7 ]"];
    board.run("--on board --repeat 4 --warmup 1 -o runs", &count).exits(0).prints("4 runs");
    assert_eq!(board.scratch.read("board/home/ada/count").len(), 5);
    assert!(
        board.run("--on board --repeat 4 -o runs", &count).exits(125).stderr.contains("--force")
    );
    board.run("--on board --repeat 4 -o runs --force", &["./absent"]).exits(127);
    assert_eq!(list(&board.scratch, "runs").len(), 4);
    board.scratch.tacho(&["verify", "runs"]).exits(0);
    let run = board.run("--on board --repeat 4 -o runs --force", &count).exits(1);
    assert!(run.stderr.contains("run 2 of 4 failed"), "{}", run.stderr);
    assert_eq!(list(&board.scratch, "runs"), ["run-001.tacho", "run-002.tacho"]);
    assert_eq!(board.scratch.summary("runs/run-002.tacho", &[])["exit"]["code"], 1);
}

#[test]
fn last_is_a_run_on_the_same_host() {
    let Some(board) = Board::start() else { return };
    let run =
        |host| board.run(&format!("--on {host} --against last --no-summary"), &["true"]).exits(0);
    assert!(
        run("one").stderr.contains("no earlier run")
            && run("two").stderr.contains("no earlier run")
    );
    assert!(!run("one").prints(".tacho/one-true-").stdout.contains("two-true"));
}

#[test]
fn a_signal_to_the_job_reaches_the_command_once_and_spares_the_connection() {
    let Some(board) = Board::start() else { return };
    for (options, signal) in [
        ("--on board", Signal::SIGINT),
        ("--on board --sudo --stacks", Signal::SIGINT),
        ("--on board", Signal::SIGTERM),
        ("--on shared", Signal::SIGINT),
        ("--on shared", Signal::SIGINT),
    ] {
        let options = format!("{options} --no-summary -o run.tacho --force");
        let mut job = Job::start(&mut board.command(&options, &["sh", "-c", REPORT_SIGNALS]));
        job.signal_group(signal);
        let (status, stdout, stderr) = job.wait();
        let expected = format!("{}\n", &signal.as_str()[3..]);
        assert_eq!((status.code(), stdout), (Some(7), expected), "{options}: {stderr}");
        assert_eq!(board.scratch.summary("run.tacho", &[])["capture"]["complete"], true);
    }
}

#[test]
fn ctrl_c_ends_a_series_even_if_the_command_succeeds() {
    let Some(board) = Board::start() else { return };
    let command = ["sh", "-c", "trap 'exit 0' INT; echo ready; while :; do sleep 0.05; done"];
    let mut job = Job::start(&mut board.command("--on board --repeat 3 -o runs", &command));
    job.signal_group(Signal::SIGINT);
    assert_eq!(job.wait().0.signal(), Some(Signal::SIGINT as i32));
    assert_eq!(list(&board.scratch, "runs"), ["run-001.tacho"]);
}

#[test]
fn unread_streams_hold_up_neither_the_capture_nor_signals() {
    let Some(board) = Board::start() else { return };
    let options = "--on board --flush 0.05 --no-summary -o run.tacho";
    let mut tacho = board.command(options, &["sh", "-c", "echo ready; exec cat /dev/zero"]);
    let mut job = Job::start(tacho.stdin(File::open("/dev/zero").unwrap()));
    wait_until("three seconds of samples", || {
        let run = board.scratch.tacho(&["summary", "run.tacho", "--json"]);
        run.status == Some(0) && run.json()["capture"]["duration_s"].as_f64() > Some(3.0)
    });
    job.signal(Signal::SIGTERM);
    let (status, stdout, _) = job.wait();
    assert_eq!(status.signal(), Some(Signal::SIGTERM as i32));
    assert!(stdout.len() < 2 << 20, "{} bytes were buffered", stdout.len());
}

#[test]
fn a_closed_stdout_ends_the_command_with_sigpipe() {
    let Some(board) = Board::start() else { return };
    let mut tacho = board.command("--on board -o run.tacho", &["yes"]);
    let mut child = tacho.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(128 + Signal::SIGPIPE as i32));
    assert_eq!(board.scratch.summary("run.tacho", &[])["capture"]["complete"], true);
}

#[test]
fn a_dot_pushes_a_folders_contents() {
    let Some(board) = Board::start() else { return };
    board.scratch.write("project/lib/data", "pushed");
    let options = "--on board --push . --push ./lib/data --push lib/. --cwd ~/work --no-summary";
    let mut tacho = board.command(options, &["cat", "lib/data", "data"]);
    finish(tacho.current_dir(board.scratch.path("project"))).exits(0).prints("pushedpushed");
    assert_eq!(list(&board.scratch, "board/home/ada/work"), ["data", "lib"]);
}

#[test]
fn the_command_keeps_the_logins_limits_and_can_reopen_its_stdio() {
    let Some(board) = Board::start() else { return };
    let show = ["sh", "-c", "cat /proc/self/limits >/dev/stdout; umask"];
    let alone = board.run("--on board --no-summary", &show).exits(0).stdout;
    assert!(alone.contains(" 16777216 ") && alone.ends_with("0002\n"), "{alone}");
    for options in ["--on board --sudo", "--on root@board --user bob"] {
        assert_eq!(board.run(&format!("{options} --no-summary"), &show).exits(0).stdout, alone);
    }
}

#[test]
fn typing_does_not_stop_a_background_job() {
    let Some(board) = Board::start() else { return };
    // The job's shell reads nothing, so the typed line stays in the terminal throughout.
    let job =
        format!("set -m; {} run --on board -- sleep 1 & wait $!", env!("CARGO_BIN_EXE_tacho"));
    board.scratch.write("job", job);
    let mut terminal = board.scratch.command("script");
    terminal.args(["--quiet", "--return", "--command", "bash job", "/dev/null"]);
    terminal.envs(board.command("", &[]).get_envs().map(|(name, value)| (name, value.unwrap())));
    finish(terminal.stdin(File::open(board.scratch.write("typed", "typed\n")).unwrap())).exits(0);
}
