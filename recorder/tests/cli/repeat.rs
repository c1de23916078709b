//! Repeated runs, and waiting for the board to cool.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::{Running, Scratch, expect_exit, stderr, wait_until};

fn set_zone(scratch: &Scratch, zone: u32, millicelsius: &str) {
    let folder = scratch.path(&format!("board/sys/class/thermal/thermal_zone{zone}"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(scratch.path("next"), millicelsius).unwrap();
    fs::rename(scratch.path("next"), folder.join("temp")).unwrap();
}

#[test]
fn each_run_is_a_recording_of_its_own_and_warm_ups_leave_none() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.launcher("-o runs --repeat 3 --warmup 2", "printf x >>count"), 0);
    assert_eq!(scratch.text("count"), "xxxxx");
    assert_eq!(scratch.list("runs"), ["run-001.tacho", "run-002.tacho", "run-003.tacho"]);
    for run in 1..=3 {
        let capture = scratch.capture(&format!("runs/run-00{run}.tacho"));
        assert!(capture.is_complete());
        assert_eq!(["run", "runs"].map(|name| capture.metadata().int(name)), [Some(run), Some(3)]);
        assert!(capture.metadata().bytes("options").unwrap().starts_with(b"-o\0runs\0"));
    }
}

#[test]
fn what_one_run_leaves_behind_is_not_counted_in_the_next() {
    let scratch = Scratch::new();
    let script = "[ -e started ] && exec sleep 0.4; touch started; tail -f /dev/null --pid $(cut -d' ' -f4 /proc/$PPID/stat) >&- 2>&- &";
    expect_exit(&mut scratch.launcher("-o runs --repeat 2", script), 0);
    assert_eq!(scratch.capture("runs/run-002.tacho").entities("process").len(), 1);
}

#[test]
fn a_failing_run_is_kept_and_ends_the_series() {
    let scratch = Scratch::new();
    let output =
        expect_exit(&mut scratch.launcher("-o runs --repeat 5", "mkdir once || exit 7"), 7);
    assert!(stderr(&output).contains("run 2 of 5 failed"));
    assert_eq!(scratch.list("runs"), ["run-001.tacho", "run-002.tacho"]);
}

#[test]
fn a_signal_ends_the_series_even_if_the_command_handles_it() {
    let scratch = Scratch::new();
    let script = "trap 'exit 0' TERM; touch ready; while [ -e ready ]; do sleep 0.05; done";
    let mut recorder = Running::start(&mut scratch.launcher("-o runs --repeat 5", script));
    scratch.wait_for_file("ready");
    recorder.signal(Signal::TERM);
    assert_eq!(recorder.wait().signal(), Some(libc::SIGTERM));
    assert_eq!(scratch.list("runs"), ["run-001.tacho"]);
}

#[test]
fn earlier_runs_are_replaced_only_with_force_and_then_all_of_them() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.recorder("-o runs --repeat 3 -- true"), 0);
    fs::write(scratch.path("runs/notes.txt"), "").unwrap();
    let output = expect_exit(&mut scratch.recorder("-o runs --repeat 1 -- true"), 125);
    assert!(stderr(&output).contains("runs/run-001.tacho exists: add --force"));
    expect_exit(&mut scratch.recorder("-o runs --repeat 1 --force -- ./mistyped"), 127);
    assert_eq!(scratch.list("runs").len(), 4);
    expect_exit(&mut scratch.recorder("-o runs --repeat 1 --force -- true"), 0);
    assert_eq!(scratch.list("runs"), ["notes.txt", "run-001.tacho"]);
}

#[test]
fn a_run_waits_for_the_hottest_zone() {
    let scratch = Scratch::new();
    set_zone(&scratch, 0, "40000\n");
    set_zone(&scratch, 1, "70500\n");
    let mut command =
        scratch.recorder("-o runs --repeat 1 --sysroot board --cool-to 45 -- touch ran");
    let mut recorder =
        Running::start(command.stderr(fs::File::create(scratch.path("log")).unwrap()));
    wait_until("the wait to start", || scratch.text("log").contains("from 70.5 °C to 45 °C"));
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert!(!scratch.path("ran").exists());
    set_zone(&scratch, 1, "45000\n");
    assert!(recorder.wait().success());
    assert_eq!(scratch.capture("runs/run-001.tacho").metadata().int("cooled"), Some(1));
}

#[test]
fn a_board_that_stays_hot_or_cannot_be_read_is_run_with_a_warning() {
    for (reading, warning) in [("70000", "still at 70 °C"), ("", "no temperature can be read")] {
        let scratch = Scratch::new();
        set_zone(&scratch, 0, reading);
        let options = "-o run.tacho --sysroot board --cool-to 45 --cool-timeout 0.1 -- true";
        assert!(stderr(&expect_exit(&mut scratch.recorder(options), 0)).contains(warning));
        assert_eq!(scratch.capture("run.tacho").metadata().int("cooled"), Some(0));
    }
}
