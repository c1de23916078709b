//! Rotation, and the limit on disk usage.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Capture, RECORDER, Running, Scratch, expect_exit, stderr, wait_until};

fn numbers(scratch: &Scratch) -> Vec<u32> {
    let number = |name: &String| name.strip_prefix("flight-")?.strip_suffix(".tacho")?.parse().ok();
    scratch.list("log").iter().filter_map(number).collect()
}

fn file(number: u32) -> String {
    format!("log/flight-{number:08}.tacho")
}

fn contents(scratch: &Scratch) -> Vec<Vec<u8>> {
    numbers(scratch)
        .into_iter()
        .map(|number| fs::read(scratch.path(&file(number))).unwrap())
        .collect()
}

/// Records until the file of that number exists.
fn record_up_to(scratch: &Scratch, options: &str, number: u32) -> Running {
    let recorder = Running::start(&mut scratch.recorder(&format!("-o log -i 5ms {options}")));
    wait_until("rotation", || numbers(scratch).last() >= Some(&number));
    recorder
}

fn stop(mut recorder: Running) {
    recorder.signal(Signal::TERM);
    assert!(recorder.wait().success());
}

#[test]
fn each_file_opens_alone_and_together_they_are_one_capture() {
    let scratch = Scratch::new();
    stop(record_up_to(&scratch, "--rotate 100ms --flush 25ms", 4));
    let files = contents(&scratch);
    for (index, bytes) in files.iter().enumerate() {
        let (capture, is_last) = (Capture::parse(bytes), index == files.len() - 1);
        assert!(capture.damage.is_empty() && !capture.events("anchor").is_empty());
        assert_eq!(
            (capture.ended, capture.events("rotated").len()),
            (is_last, usize::from(!is_last))
        );
        if !is_last {
            let cut = Capture::parse(&bytes[..bytes.len() - 1]);
            assert!(cut.events("rotated").is_empty(), "only the last chunk has the event");
        }
    }
    assert!(Capture::parse(&files.concat()).is_complete());
}

#[test]
fn files_end_near_the_size_asked_for() {
    let scratch = Scratch::new();
    stop(record_up_to(&scratch, "--rotate 32kB --flush 5ms", 3));
    for bytes in &contents(&scratch)[..2] {
        assert!((28_000..=34_000).contains(&bytes.len()), "{}", bytes.len());
    }
}

#[test]
fn the_limit_holds_across_restarts_and_only_own_files_are_deleted() {
    let scratch = Scratch::new();
    let options = "--rotate 5ms --keep 64kB";
    stop(record_up_to(&scratch, "--rotate 5ms", 3));
    let others = "cp flight-00000001.tacho saved.tacho; cp saved.tacho flight-00000001.tacho.bak; \
                  echo not a capture at all >flight-00000002.tacho; ln -sf saved.tacho flight-00000003.tacho";
    expect_exit(scratch.bash(others).current_dir(scratch.path("log")), 0);
    let recorder = record_up_to(&scratch, options, numbers(&scratch).last().unwrap() + 1);
    wait_until("deletion", || numbers(&scratch).get(2) > Some(&10));
    stop(recorder);

    assert_eq!(numbers(&scratch)[..2], [2, 3]);
    assert!(
        scratch.path("log/saved.tacho").exists()
            && scratch.path("log/flight-00000001.tacho.bak").exists()
    );
    let kept_bytes = contents(&scratch)[2..].concat().len();
    assert!((40_000..=64_000).contains(&kept_bytes), "{kept_bytes}");
}

#[test]
fn kill_9_during_rotation_leaves_only_readable_files() {
    let scratch = Scratch::new();
    for round in 0..12 {
        let next = numbers(&scratch).last().map_or(1, |last| last + 1);
        // Every chunk starts a file, so the recorder is nearly always rotating.
        let recorder =
            record_up_to(&scratch, "--system-interval 1ms --rotate 1ms --keep 64kB", next);
        sleep(Duration::from_micros(370 * round));
        drop(recorder);
        let files = contents(&scratch);
        for capture in files.iter().map(|bytes| Capture::parse(bytes)) {
            assert!(!capture.chunks.is_empty() && !capture.ended);
        }
        assert!(files.concat().len() <= 64_000);
    }
    stop(record_up_to(&scratch, "--keep 64kB", numbers(&scratch).last().unwrap() + 1));
    assert_eq!(scratch.list("log").len(), numbers(&scratch).len(), "a stray file was left");
}

#[test]
fn a_folder_takes_one_recorder_at_a_time() {
    let scratch = Scratch::new();
    let _first = record_up_to(&scratch, "--rotate 1h", 1);
    let output = expect_exit(&mut scratch.recorder("-o log --rotate 1h -d 1"), 1);
    assert!(stderr(&output).contains("another tacho-record is writing to log"));
}

#[test]
fn recording_continues_after_the_files_or_the_folder_are_deleted() {
    for removal in ["rm log/*", "mv log gone; rm -r gone"] {
        let scratch = Scratch::new();
        let mut recorder = scratch.recorder("-o log -i 5ms --flush 20ms --keep 100MB");
        let recorder =
            Running::start(recorder.stderr(fs::File::create(scratch.path("messages")).unwrap()));
        scratch.wait_for_chunks(&file(1), 3);
        expect_exit(&mut scratch.bash(removal), 0);
        scratch.wait_for_file(&file(2));
        let second = expect_exit(&mut scratch.recorder("-o log --rotate 1h -d 1"), 1);
        assert!(stderr(&second).contains("another tacho-record"));
        stop(recorder);

        assert_eq!(numbers(&scratch), [2]);
        assert!(scratch.capture(&file(2)).is_complete(), "{removal}");
        assert!(scratch.text("messages").contains("was deleted: continuing in a new file"));
    }
}

#[test]
fn a_folder_in_memory_or_too_small_causes_a_warning() {
    let scratch = Scratch::new();
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let messages = |keep: &str| {
        let options = format!("-o {} -d 1ms --keep {keep}", memory.path().display());
        let messages = stderr(&expect_exit(&mut scratch.recorder(&options), 0));
        [messages.contains("is in memory"), messages.contains("the disk will fill up")]
    };
    assert_eq!(messages("64kB"), [true, false]);
    assert_eq!(messages("100000GB"), [true, true]);
}

#[test]
fn the_systemd_unit_keeps_a_folder_that_has_captures() {
    let unit = include_str!("../../deploy/tacho-record.service");
    assert!(unit.contains("\nStateDirectory=tacho\n"));
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    // systemd splits this line as a shell does, and turns `$$` into `$`.
    let start = start.replace("$$", "$").replace("/var/", "var/");
    let start = start.replace("/usr/local/bin/tacho-record", RECORDER);
    for (setup, folder) in [
        ("mkdir -p var/log/tacho", "var/lib/tacho"),
        ("$RECORDER -o var/log/tacho $OPTIONS", "var/log/tacho"),
    ] {
        let scratch = Scratch::new();
        let mut service = scratch.bash(&format!("{setup}; {start}; {start}"));
        expect_exit(service.env("OPTIONS", "--rotate 1h -d 1ms"), 0);
        assert!(scratch.path(folder).join("flight-00000002.tacho").exists(), "{folder}");
    }
}

#[test]
fn the_init_script_starts_and_stops_one_recorder() {
    let scratch = Scratch::new();
    let init = |action: &str, code| {
        let mut busybox = scratch.command("busybox");
        busybox.args([
            "sh",
            concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/S90tacho-record"),
            action,
        ]);
        busybox.envs([
            ("DAEMON", RECORDER),
            ("FOLDER", "log"),
            ("PIDFILE", "pid"),
            ("LOG", "messages"),
        ]);
        expect_exit(&mut busybox, code);
    };
    init("start", 0);
    init("start", 0);
    scratch.wait_for_file(&file(1));
    init("status", 0);
    init("stop", 0);
    init("status", 3);
    assert_eq!(numbers(&scratch), [1]);
    assert!(scratch.capture(&file(1)).is_complete());
}
