//! `tacho run --on`, when something goes wrong.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use nix::sys::signal::Signal;

use super::board::Board;
use super::{Job, list, wait_until};
use crate::harness::Run;

const STARTED: [&str; 2] = ["touch", "/tmp/started"];

/// Asserts that the run failed with this message before its command started, and left nothing.
#[track_caller]
fn expect_refusal(board: &Board, run: Run, words: &[&str]) {
    let run = run.exits(125);
    assert!(words.iter().all(|word| run.stderr.contains(word)), "{}", run.stderr);
    assert!(run.stdout.is_empty() && !board.scratch.path("board/tmp/started").exists());
    assert!(list(&board.scratch, ".tacho").iter().all(|name| !name.starts_with("board-touch")));
    board.expect_no_recorder();
}

/// Starts a command that notes SIGHUP in a file, and returns once some of its capture has arrived.
fn start_recording(board: &Board, options: &str, on_hang_up: &str) -> Job {
    let script = format!(
        "trap 'echo leaving; touch hung-up; {on_hang_up}' HUP; trap 'echo INT' INT; echo ready; \
         while [ -d /mnt/home/ada ] && [ ! -e over ]; do sleep 0.05; done"
    );
    let options = format!("--on board --flush 0.05 -o run.tacho {options}");
    let job = Job::start(&mut board.command(&options, &["sh", "-c", &script]));
    wait_until("a sample", || board.scratch.tacho(&["top", "run.tacho"]).stdout.contains("sh -c"));
    job
}

#[track_caller]
fn expect_lost_connection(board: &Board, mut job: Job, cause: &str) {
    let (status, stdout, stderr) = job.wait();
    assert_eq!(status.code(), Some(125), "{stderr}");
    assert!(stderr.contains(&format!("the recording on board was cut short: {cause}")), "{stderr}");
    assert!(stdout.contains("run.tacho: sh -c"), "{stdout}");
    assert_eq!(board.scratch.summary("run.tacho", &[])["capture"]["complete"], false);
    wait_until("SIGHUP", || board.scratch.path("board/home/ada/hung-up").exists());
    board.expect_no_recorder();
}

#[test]
fn a_closed_connection_hangs_up_the_command_and_keeps_the_capture() {
    for options in ["", "--sudo --stacks"] {
        let Some(board) = Board::start() else { return };
        let job = start_recording(&board, options, "exit");
        board.cut_link();
        expect_lost_connection(&board, job, "the connection was lost");
        assert!(list(&board.scratch, "board/shm").is_empty());
    }
}

#[test]
fn both_ends_notice_a_silent_connection() {
    let Some(board) = Board::start() else { return };
    let job = start_recording(&board, "--disconnect-after 5s", "exit");
    board.freeze_link();
    expect_lost_connection(&board, job, "no answer for 5");
}

#[test]
fn a_command_that_ignores_signals_can_be_left_without_its_recorder() {
    let Some(board) = Board::start() else { return };
    let mut job = start_recording(&board, "--sudo --stacks", ":");
    for _ in 0..2 {
        job.signal_group(Signal::SIGINT);
        job.expect_line("INT");
    }
    job.signal_group(Signal::SIGINT);
    expect_lost_connection(&board, job, "the connection was lost");
    board.scratch.write("board/home/ada/over", "");
}

#[test]
fn a_connection_lost_while_copying_leaves_the_old_file() {
    let Some(board) = Board::start() else { return };
    board.scratch.write("model", "old");
    board.run("--on board --push model", &["true"]).exits(0);
    fs::File::create(board.scratch.path("model")).unwrap().set_len(200 << 20).unwrap();
    let before = board.bytes_received();
    let run = std::thread::scope(|scope| {
        let run = scope.spawn(|| board.run("--on board --push model", &STARTED));
        wait_until("the copy to start", || board.bytes_received() > before + (1 << 20));
        board.cut_link();
        run.join().unwrap()
    });
    expect_refusal(&board, run, &["cannot copy model: the connection was lost"]);
    wait_until("the partial copy to go", || list(&board.scratch, "board/home/ada") == ["model"]);
    assert_eq!(board.scratch.read("board/home/ada/model"), "old");
}

#[test]
fn a_wrong_host_or_user_is_named_with_the_message_of_ssh() {
    let Some(board) = Board::start() else { return };
    let run = board.run("--on eve@board", &STARTED);
    expect_refusal(&board, run, &["Permission denied", "cannot connect to eve@board"]);
    board.refuse_connections();
    expect_refusal(
        &board,
        board.run("--on board", &STARTED),
        &["onnection", "cannot connect to board"],
    );
}

#[test]
fn a_full_or_noexec_folder_is_named_and_another_is_used_if_allowed() {
    let Some(board) = Board::start() else { return };
    let run = board.run("--on board --install-dir /mnt/full", &STARTED);
    expect_refusal(&board, run, &["In /mnt/full", "No space left on device"]);
    let run = board.run("--on board --install-dir /mnt/noexec", &STARTED);
    expect_refusal(&board, run, &["In /mnt/noexec", "as on a noexec mount"]);
    // What does not fit must not reach the shell as commands.
    board.scratch.write("model", "\ntouch /tmp/started\n".repeat(100_000));
    let run = board.run("--on board --push model --cwd /mnt/full", &STARTED);
    expect_refusal(&board, run, &["cannot copy model", "No space left on device"]);
    let run = board.run("--on board --push model --cwd /mnt/home/bob", &STARTED);
    expect_refusal(&board, run, &["cannot copy model", "Permission denied"]);
    let run = board.run("--on board --cwd absent", &STARTED);
    expect_refusal(&board, run, &["cannot use the folder absent"]);

    assert!(
        board.run("--on full", &["true"]).exits(0).stderr.contains("to full:/tmp/.tacho-run-4001/")
    );
    let before = board.bytes_received();
    board.run("--on full", &["true"]).exits(0);
    assert!(board.bytes_received() - before < 30_000);
}

#[test]
fn a_refused_sudo_copies_and_runs_nothing() {
    let Some(board) = Board::start() else { return };
    let run = board.run("--on bob@board --sudo --push known_hosts", &STARTED);
    expect_refusal(&board, run, &["--sudo needs", "a password is required"]);
    assert!(["board/tmp", "board/home/bob"].iter().all(|it| list(&board.scratch, it).is_empty()));
}

#[test]
fn nothing_runs_as_root_from_a_folder_that_another_user_can_change() {
    let Some(board) = Board::start() else { return };
    let scratch = &board.scratch;
    board.run("--on board --sudo", &["true"]).exits(0);
    let own = scratch.path("board/tmp/.tacho-run-0");
    let refuse = |options: &str, reason: &str| {
        expect_refusal(&board, board.run(options, &STARTED), &[reason]);
    };
    let in_tmp = "--on board --sudo --install-dir /tmp";
    chown(&own, Some(4002), None).unwrap();
    refuse(in_tmp, "/tmp/.tacho-run-0 belongs to user 4002");
    chown(&own, Some(0), None).unwrap();
    fs::set_permissions(&own, Permissions::from_mode(0o770)).unwrap();
    refuse(in_tmp, "other users can write to /tmp/.tacho-run-0");
    fs::remove_dir_all(&own).unwrap();
    symlink("/mnt/home/root", &own).unwrap();
    refuse(in_tmp, "/tmp/.tacho-run-0 is a symbolic link");
    let run = board.run("--on board --sudo", &["true"]).exits(0);
    assert!(run.stderr.contains("to board:/dev/shm/.tacho-run-0/"), "{}", run.stderr);

    refuse("--on board --sudo --install-dir /mnt/home/ada", "/mnt/home/ada belongs to user 4001");
    refuse("--on root@board --push known_hosts --cwd /tmp", "other users can write to /tmp");
    refuse("--on root@board --push known_hosts --cwd /mnt/home/bob/work", "belongs to user 4002");
    assert!(list(scratch, "board/home/bob").is_empty());
    board.run("--on root@board --push known_hosts --cwd /tmp/work", &["true"]).exits(0);
}

#[test]
fn a_missing_recorder_or_file_is_explained() {
    let Some(board) = Board::start() else { return };
    board
        .run("--on board --push absent", &STARTED)
        .fails_with(&["cannot push absent: No such file"]);
    board.scratch.write("other/known_hosts", "");
    board
        .run("--on board --push known_hosts --push other/.", &STARTED)
        .fails_with(&["has the same name"]);
    let name = format!("tacho-record-{}", std::env::consts::ARCH);
    let recorder = board.scratch.path("bin").join(&name);
    fs::remove_file(&recorder).unwrap();
    expect_refusal(&board, board.run("--on board", &STARTED), &[&name, "scripts/cross-build"]);
    symlink("/bin/false", recorder).unwrap();
    expect_refusal(&board, board.run("--on board", &STARTED), &["of the same release as tacho"]);
}

#[test]
fn a_connection_that_goes_silent_while_copying_is_given_up() {
    let Some(board) = Board::start() else { return };
    fs::File::create(board.scratch.path("model")).unwrap().set_len(200 << 20).unwrap();
    let run = std::thread::scope(|scope| {
        let run =
            scope.spawn(|| board.run("--on board --push model --disconnect-after 5", &STARTED));
        wait_until("the copy to start", || board.bytes_received() > 1 << 20);
        board.freeze_link();
        run.join().unwrap()
    });
    expect_refusal(&board, run, &["cannot copy model: the connection was lost"]);
}
