//! Tests that record real process trees, and compare the totals with `getrusage`.

use std::fs;

use crate::harness::{Capture, Running, Scratch, expect_exit, stderr, wait_until};
use crate::workloads::SOURCES;

fn scratch_with(workload: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(workload, workload);
    scratch
}

/// Returns the capture, and the CPU time that the workload reported.
fn launch(scratch: &Scratch, options: &str, command: &str) -> (Capture, i64) {
    let output =
        expect_exit(&mut scratch.recorder(&format!("-o run.tacho {options} -- ./{command}")), 0);
    (
        scratch.capture("run.tacho"),
        String::from_utf8(output.stdout).unwrap().trim().parse().unwrap(),
    )
}

fn attach(scratch: &Scratch, options: &str, command: &str) -> (Capture, i64) {
    let mut workload = scratch.workload(command);
    let recorder = scratch.watch(&format!("{options} --pid {}", workload.pid()));
    let actual_us = workload.run();
    (scratch.stop(recorder), actual_us)
}

#[track_caller]
fn check_total((capture, actual_us): (Capture, i64)) -> Capture {
    let total_us = capture.counted(capture.tree(), "cpu");
    assert!(
        (total_us - actual_us).abs() <= actual_us / 100,
        "{total_us} us, but the workload used {actual_us}"
    );
    assert!(capture.cpu_us_of_all("process") <= total_us);
    assert!(capture.cpu_us_of_all("thread") <= capture.cpu_us_of_all("process"));
    assert_eq!(capture.tree().attributes.bytes("lower_bound"), None);
    capture
}

/// Prepares a build that compiles one file `objects` times, four at a time.
fn build(objects: usize) -> (Scratch, &'static str) {
    let scratch = scratch_with("measured");
    let names: String = (0..objects).map(|number| format!(" {number}.o")).collect();
    let rules =
        format!(".PHONY: all\nall:{names}\n%.o:\n\tcc -O2 -c -o $@ '{SOURCES}/threads.c'\n");
    fs::write(scratch.path("Makefile"), rules).unwrap();
    (scratch, "measured make -s -j4")
}

#[test]
fn a_parallel_build_adds_up() {
    let (scratch, command) = build(16);
    let capture = check_total(launch(&scratch, "-i 20ms", command));
    let (root, make) =
        (capture.named("process", "measured")[0], capture.named("process", "make")[0]);
    assert_eq!((root.attributes.int("root"), root.attributes.int("exit_code")), (Some(1), Some(0)));
    assert_eq!(make.parent, Some(root.id));
    assert_eq!(make.attributes.bytes("cmdline").unwrap(), b"make\0-s\0-j4\0");
    assert!(make.born_us >= root.born_us && make.ended_us > make.born_us);
}

// When attached, the time of reaped children comes from two counters of 10 ms ticks. The build
// needs two seconds of work for that rounding to stay within 1%.
#[test]
fn a_parallel_build_adds_up_when_attached() {
    let (scratch, command) = build(72);
    check_total(attach(&scratch, "", command));
}

#[test]
fn two_thousand_brief_children_add_up() {
    let capture =
        check_total(launch(&scratch_with("brief_children"), "", "brief_children 2000 100"));
    assert!(capture.cpu_us_of_all("process") < capture.counted(capture.tree(), "cpu") - 150_000);
}

#[test]
fn two_thousand_brief_children_add_up_when_attached() {
    check_total(attach(&scratch_with("brief_children"), "", "brief_children 2000 1000"));
}

#[test]
fn a_double_forked_orphan_adds_up() {
    for record in [launch, attach] {
        check_total(record(&scratch_with("orphan"), "", "orphan 400000"));
    }
}

#[test]
fn a_memory_spike_between_samples_is_recorded() {
    for record in [launch, attach] {
        let (capture, _) = record(&scratch_with("spike"), "-i 1h", "spike 64");
        let (tree, process) = (capture.tree(), capture.entities("process")[0]);
        let peak_kib =
            capture.largest(tree, "reaped_peak_rss").max(capture.largest(process, "peak_rss"));
        assert!((63 << 10..70 << 10).contains(&peak_kib), "{peak_kib} KiB");
        assert!(capture.largest(tree, "rss") < 8 << 10);
    }
}

#[test]
fn a_worker_outlives_the_main_thread_and_calls_exec() {
    let scratch = scratch_with("handover");
    expect_exit(&mut scratch.recorder("-o run.tacho -i 20ms -- ./handover 32 sleep 0.3"), 0);
    let capture = scratch.capture("run.tacho");
    let [process] = capture.entities("process")[..] else { panic!("not one process") };
    assert_eq!(process.attributes.bytes("cmdline").unwrap(), b"sleep\x000.3\0");
    assert!(capture.largest(process, "rss") >= 32 << 10);
    let threads = capture.entities("thread");
    let busy = threads.iter().filter(|thread| capture.counted(thread, "cpu") > 150_000);
    assert_eq!(busy.count(), 1);
}

#[test]
fn more_threads_than_descriptors_are_all_recorded() {
    let scratch = scratch_with("threads");
    let mut workload = scratch.workload("threads 300 4");
    workload.run();
    for limit in [64, 160] {
        let options = format!("--force -o run.tacho -i 20ms -d 0.4 --pid {}", workload.pid());
        let output =
            expect_exit(&mut scratch.bash(&format!("ulimit -n {limit}; $RECORDER {options}")), 0);
        assert!(!stderr(&output).contains("open files"), "{}", stderr(&output));
        let capture = scratch.capture("run.tacho");
        assert_eq!(capture.entities("thread").len(), 300);
        assert!(capture.entities("thread").iter().all(|thread| thread.ended_us.is_none()));
        let active = capture.named("thread", "active");
        assert_eq!(active.iter().filter(|thread| capture.counted(thread, "cpu") > 0).count(), 4);
    }
}

#[test]
fn a_zombie_that_nobody_reaps_ends_the_recording() {
    let scratch = Scratch::new();
    let target = Running::start(scratch.command("sleep").arg("600"));
    let mut recorder = scratch.watch(&format!("--pid {}", target.0.id()));
    target.signal(rustix::process::Signal::KILL);
    assert!(recorder.wait().success());
    assert_eq!(
        scratch.capture("run.tacho").entities("process")[0].attributes.int("signal"),
        Some(9)
    );
}

#[test]
fn ignoring_sigchld_makes_a_lower_bound() {
    let scratch = scratch_with("brief_children");
    let command = "env --ignore-signal=CHLD ./brief_children 1 400000";
    expect_exit(&mut scratch.recorder(&format!("-o run.tacho -i 10ms -- {command}")), 0);
    let capture = scratch.capture("run.tacho");
    assert!((250_000..450_000).contains(&capture.counted(capture.tree(), "cpu")));
    assert!(capture.tree().attributes.bytes("lower_bound").is_some());
}

#[test]
fn threads_and_command_lines_can_be_left_out() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.recorder("-o run.tacho --no-threads --no-cmdline -- sleep 0.2"), 0);
    let capture = scratch.capture("run.tacho");
    assert_eq!(capture.named("process", "sleep")[0].attributes.bytes("cmdline"), None);
    assert!(capture.entities("thread").is_empty());
}

#[test]
fn a_thread_id_or_an_unused_pid_is_refused() {
    let scratch = scratch_with("threads");
    let workload = scratch.workload("threads 2 0");
    let pid = workload.pid().to_string();
    let tids = || scratch.list(&format!("/proc/{pid}/task"));
    wait_until("a second thread", || tids().len() == 2);
    let tid = tids().into_iter().find(|tid| *tid != pid).unwrap();
    for (given, advice) in
        [(&*tid, format!("use --pid {pid}")), ("2147483647", "no process".into())]
    {
        let output = expect_exit(&mut scratch.recorder(&format!("--pid {given}")), 1);
        assert!(stderr(&output).contains(&advice), "{}", stderr(&output));
    }
}

#[test]
fn orphans_are_reaped_without_a_sample_for_each() {
    let scratch = scratch_with("orphans");
    for case in ["zombies", "staggered"] {
        let options = format!("--force -o run.tacho --no-maps -- ./orphans 300 {case}");
        expect_exit(&mut scratch.recorder(&options), 0);
        let capture = scratch.capture("run.tacho");
        let times = capture.times_us("tasks");
        let scheduled = (times[times.len() - 1] - times[0]) / 100_000 + 1;
        assert!(times.len() as i64 <= scheduled + 5, "{} samples", times.len());
        assert!(capture.named("process", "orphans").len() > 300);
        assert!(capture.cpu_us_of_all("process") <= capture.counted(capture.tree(), "cpu"));
        assert_eq!(capture.tree().attributes.bytes("lower_bound"), None);
    }
}

#[test]
fn full_samples_follow_the_name_of_a_thread_that_barely_runs() {
    let scratch = Scratch::new();
    // The process's name comes from another file, which is always read.
    let script = "import ctypes, threading, time
def rename():
    for number in range(10 ** 6):
        ctypes.CDLL(None).prctl(15, str(number).encode())
        open('started', 'w').close()
        time.sleep(0.005)
threading.Thread(target=rename).start()";
    let target = Running::start(scratch.command("python3").args(["-c", script]));
    scratch.wait_for_file("started");
    let names_seen = |option: &str| {
        let options = format!("--pid {} -o - -i 20ms -d 0.8 --flush 20ms {option}", target.0.id());
        let bytes = expect_exit(&mut scratch.recorder(&options), 0).stdout;
        // A capture keeps a thread's latest name, so it is read again after each part.
        let latest_name = |length| {
            let capture = Capture::parse(&bytes[..length]);
            Some(capture.entities("thread").get(1)?.attributes.bytes("name")?.to_owned())
        };
        let names = (0..bytes.len()).step_by(50).filter_map(latest_name);
        names.collect::<std::collections::BTreeSet<_>>().len()
    };
    let (by_default, in_full) = (names_seen(""), names_seen("--full-samples"));
    assert!(in_full > 2 * by_default, "{by_default} names by default, and {in_full} in full");
}
