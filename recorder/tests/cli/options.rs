//! The options that shape a recording, and the ways it ends.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Running, Scratch, expect_exit, stderr};

#[test]
fn metadata_names_the_host_the_options_and_the_command() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.recorder("-o a/b/run.tacho --tag build=a=7 -- echo hello"), 0);
    let capture = scratch.capture("a/b/run.tacho");
    let text = |name| str::from_utf8(capture.metadata().bytes(name).unwrap()).unwrap();
    for (name, file) in
        [("host", "hostname"), ("kernel", "osrelease"), ("boot_id", "random/boot_id")]
    {
        assert_eq!(
            text(name),
            fs::read_to_string(format!("/proc/sys/kernel/{file}")).unwrap().trim()
        );
    }
    assert_eq!(text("options"), "-o\0a/b/run.tacho\0--tag\0build=a=7\0");
    assert_eq!(
        [text("mode"), text("command"), text("tag.build")],
        ["launch", "echo\0hello\0", "a=7"]
    );
    assert_eq!(capture.metadata().int("simulated"), None);
}

#[test]
fn no_cmdline_keeps_arguments_out_of_the_capture() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.launcher("-o run.tacho --no-cmdline", "sleep 0.3; : hunter2"), 0);
    let plain = expect_exit(scratch.command("zstd").args(["-dc", "run.tacho"]), 0).stdout;
    let plain = String::from_utf8_lossy(&plain);
    assert!(plain.contains("--no-cmdline") && !plain.contains("hunter2"));
}

#[test]
fn only_ordinary_files_make_a_capture_simulated() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.bash("mkdir -p simulated/sys real && ln -s /sys /proc real"), 0);
    for (options, simulated) in [
        ("--sysroot simulated", Some(1)),
        ("--procfs simulated", Some(1)),
        ("--sysroot real --procfs real/proc", None),
    ] {
        expect_exit(&mut scratch.recorder(&format!("--once --force -o run.tacho {options}")), 0);
        assert_eq!(
            scratch.capture("run.tacho").metadata().int("simulated"),
            simulated,
            "{options}"
        );
    }
}

#[test]
fn a_file_is_replaced_only_with_force() {
    let scratch = Scratch::new();
    let earlier = "earlier".repeat(100_000);
    fs::write(scratch.path("run.tacho"), &earlier).unwrap();
    let output = expect_exit(&mut scratch.recorder("-o run.tacho -- touch ran"), 125);
    assert!(stderr(&output).contains("run.tacho exists: add --force"));
    expect_exit(&mut scratch.recorder("-o run.tacho --once"), 1);
    assert!(scratch.text("run.tacho") == earlier && !scratch.path("ran").exists());
    expect_exit(&mut scratch.recorder("-o run.tacho --once --force"), 0);
    assert!(scratch.capture("run.tacho").is_complete());
}

#[test]
fn default_names_are_announced_and_do_not_collide() {
    let scratch = Scratch::new();
    let messages =
        [(); 3].map(|()| stderr(&expect_exit(&mut scratch.recorder("--once"), 0))).concat();
    let names = scratch.list(".");
    assert_eq!(names.len(), 3);
    assert!(
        names.iter().all(|name| messages.contains(name) && scratch.capture(name).is_complete())
    );
}

#[test]
fn bad_usage_is_refused_before_anything_is_written() {
    let scratch = Scratch::new();
    for options in [
        "-i 0",
        "-d soon",
        "--tag bare",
        "--pid 0",
        "--pid 1 -- true",
        "--once -d 1",
        "--keep 5",
        "--repeat 2",
        "--repeat 0 -- true",
        "--repeat 2 --all",
        "--repeat 2 -o - -- true",
        "--keep 1MiB -o -",
        "--warmup 1 -- true",
        "--cool-timeout 1",
    ] {
        expect_exit(&mut scratch.recorder(options), 2);
    }
    let output = expect_exit(&mut scratch.recorder("-o run.tacho sleep 1"), 2);
    assert!(stderr(&output).contains("put -- before it"));
    let output = expect_exit(&mut scratch.recorder("--sysroot absent"), 1);
    assert!(stderr(&output).contains("--sysroot absent is not a folder"));
    let output = expect_exit(&mut scratch.recorder("--pid 2147483647"), 1);
    assert!(stderr(&output).contains("2147483647"));
    assert!(scratch.list(".").is_empty());
}

#[test]
fn once_takes_one_sample() {
    let scratch = Scratch::new();
    expect_exit(
        &mut scratch.recorder(&format!("-o run.tacho --once --pid {}", std::process::id())),
        0,
    );
    let capture = scratch.capture("run.tacho");
    assert_eq!(["tasks", "system"].map(|group| capture.times_us(group).len()), [1, 1]);
}

#[test]
fn each_deadline_has_a_sample_or_is_counted_as_missed() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.recorder("-o run.tacho -i 20ms -d 0.5"), 0);
    let capture = scratch.capture("run.tacho");
    let times_us = capture.times_us("system");
    let recorder = capture.entities("recorder")[0];
    let missed = *capture.values(recorder, "missed_samples").last().unwrap();
    assert!(times_us.last().unwrap() - capture.segments[0].start_us >= 500_000);
    // 25 deadlines and the last sample. A slow start, or a stall at the end, hides a few.
    assert!((10..=26).contains(&(times_us.len() as i64 + missed)), "{times_us:?} {missed}");
    assert_eq!(capture.events("end")[0].attributes.bytes("reason"), Some(&b"duration"[..]));
    assert!(
        capture.values(recorder, "cpu").len() > 1 && capture.values(recorder, "peak_rss")[0] > 100
    );
}

#[test]
fn signals_end_a_recording_cleanly() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let scratch = Scratch::new();
        let mut recorder =
            Running::start(&mut scratch.bash("exec env --default-signal $RECORDER -o run.tacho"));
        scratch.wait_for_chunks("run.tacho", 1);
        recorder.signal(signal);
        assert!(recorder.wait().success());
        assert!(scratch.capture("run.tacho").is_complete());
    }
}

#[test]
fn under_nohup_a_recording_outlives_a_hang_up() {
    let scratch = Scratch::new();
    let recorder = Running::start(
        &mut scratch.bash("exec nohup $RECORDER -o run.tacho -i 20ms --flush 20ms >log"),
    );
    scratch.wait_for_chunks("run.tacho", 1);
    recorder.signal(Signal::HUP);
    scratch.wait_for_chunks("run.tacho", scratch.capture("run.tacho").chunks.len() + 10);
    assert!(!scratch.capture("run.tacho").ended);
}

#[test]
fn quiet_leaves_out_everything_but_errors() {
    let scratch = Scratch::new();
    let mut repeated = scratch.launcher("--quiet --sysroot . --repeat 2", "echo own >&2");
    assert_eq!(stderr(&expect_exit(&mut repeated, 0)), "own\nown\n");
    let full = expect_exit(&mut scratch.launcher("-q -o /dev/full", "true"), 125);
    assert!(stderr(&full).contains("cannot write to /dev/full"), "{}", stderr(&full));
    let absent = expect_exit(&mut scratch.recorder("-q -o run.tacho -- ./absent"), 127);
    assert!(stderr(&absent).contains("cannot run ./absent"));
}
