//! Findings about a copy of the simulated RK3588, whose files change while the real recorder reads.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use super::{recorded, sole};
use crate::harness::{Run, Scratch, fixture};
use crate::live::LiveRecording;

const TEMPERATURE: &str = "sys/class/thermal/thermal_zone0/temp";
const FAN: &str = "sys/class/thermal/cooling_device4/cur_state";
const LITTLE_CORE_KHZ: &str = "sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq";
const NPU_LOAD: &str = "sys/kernel/debug/rknpu/load";
const NPU_HZ: &str = "sys/class/devfreq/fdab0000.npu/cur_freq";
const NPU_CAP: &str = "sys/class/devfreq/fdab0000.npu/max_freq";
const HEALTHY: [(&str, &str); 4] = [
    (NPU_HZ, "1000000000"),
    (NPU_CAP, "1000000000"),
    (LITTLE_CORE_KHZ, "1800000"),
    (NPU_LOAD, "NPU load:  Core0: 80%, Core1: 75%, Core2: 70%,"),
];

/// The board starts healthy, with one thread that keeps `core` busy. Then `changes` are written.
struct Scenario {
    core: u32,
    changes: &'static [(&'static str, &'static str)],
}

impl Scenario {
    /// Records for at least four seconds after the changes, and until `expected` is found.
    fn findings(&self, expected: Option<&str>) -> Vec<Value> {
        let scratch = &copy_of_board();
        fs::create_dir_all(scratch.path("root/proc/10/task/10")).unwrap();
        HEALTHY.iter().for_each(|(file, text)| replace_file(scratch, file, text));
        let started = Instant::now();
        self.update_counters(scratch, started);
        let options = "--sysroot root --procfs root/proc --pid 10 --system-interval 100ms";
        let recording = LiveRecording::start(scratch, "run", &Vec::from_iter(options.split(' ')));
        thread::scope(|scope| {
            // The updates stop when the sender is dropped, even by a failed assertion.
            let (_running, stop) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stop.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
                {
                    self.update_counters(scratch, started);
                }
            });
            // Caps that are seen while the board is still cool count as the user's own.
            recording.wait_for_duration(1.2);
            self.changes.iter().for_each(|(file, text)| replace_file(scratch, file, text));
            recording.wait_for_duration(started.elapsed().as_secs_f64() + 4.0);
            if let Some(kind) = expected {
                recording.wait_for_finding(kind);
            }
        });
        // The simulated process exits.
        fs::rename(scratch.path("root/proc/10"), scratch.path("exited")).unwrap();
        recording.finish();
        recorded(scratch, "run", &["data_loss"])
    }

    /// Brings the CPU times of the thread and of the cores up to date.
    fn update_counters(&self, scratch: &Scratch, started: Instant) {
        let (ticks, core) = (started.elapsed().as_millis() / 10, self.core);
        let unused = "0 ".repeat(14);
        let stat = format!(
            "10 (decode) R 1 1 1 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 1 0 500 4096 25 {unused}{core}"
        );
        replace_file(scratch, "proc/10/stat", &stat);
        replace_file(scratch, "proc/10/task/10/stat", &stat);
        let line = |cpu| {
            let (busy, idle) = if cpu == core { (ticks, 0) } else { (0, ticks) };
            format!("cpu{cpu} {busy} 0 0 {idle} 0 0 0 0 0 0")
        };
        replace_file(scratch, "proc/stat", &(0..8).map(line).collect::<Vec<_>>().join("\n"));
    }
}

fn copy_of_board() -> Scratch {
    let scratch = Scratch::new();
    let mut copy = scratch.command("cp");
    Run::from(copy.arg("-r").arg(fixture("boards/rk3588")).arg("root").output().unwrap()).exits(0);
    scratch
}

fn replace_file(scratch: &Scratch, file: &str, text: &str) {
    let new = scratch.write(&file.replace('/', "-"), format!("{text}\n"));
    fs::rename(new, scratch.path("root").join(file)).unwrap();
}

/// Asserts that `faulty` has just this finding, with these words, and that `near_miss` has none.
#[track_caller]
fn assert_only_in_first(faulty: Scenario, near_miss: Scenario, kind: &str, words: &[&str]) {
    let (found, false_positives) = thread::scope(|scope| {
        let near_miss = scope.spawn(|| near_miss.findings(None));
        (faulty.findings(Some(kind)), near_miss.join().unwrap())
    });
    assert_eq!(false_positives, [] as [Value; 0]);
    sole(found, kind, words);
}

#[test]
fn a_cap_while_hot_is_throttling_and_a_spinning_fan_is_not() {
    let changes = &[(TEMPERATURE, "87000"), (NPU_CAP, "800000000"), (NPU_HZ, "800000000")];
    assert_only_in_first(
        Scenario { core: 4, changes },
        Scenario { core: 4, changes: &[(TEMPERATURE, "87000"), (FAN, "4")] },
        "throttled",
        &["npu at 800 MHz", "soc-thermal", "87.0 °C"],
    );
}

#[test]
fn a_low_clock_is_found_on_the_busy_npu_and_not_on_idle_cores() {
    assert_only_in_first(
        Scenario { core: 4, changes: &[(NPU_HZ, "300000000")] },
        Scenario { core: 4, changes: &[(LITTLE_CORE_KHZ, "408000")] },
        "clock_low",
        &["300 MHz of 1000 MHz", "rknpu_ondemand"],
    );
}

#[test]
fn a_saturated_thread_is_a_finding_only_if_the_npu_is_idle() {
    let changes = &[(NPU_LOAD, "NPU load:  Core0: 12%, Core1:  9%, Core2:  0%,")];
    assert_only_in_first(
        Scenario { core: 4, changes },
        Scenario { core: 4, changes: &[] },
        "cpu_bound",
        &["decode (10)"],
    );
}

#[test]
fn one_busy_npu_core_is_found_and_two_are_not() {
    let one = &[(NPU_LOAD, "NPU load:  Core0: 91%, Core1:  0%, Core2:  0%,")];
    let two = &[(NPU_LOAD, "NPU load:  Core0: 91%, Core1: 60%, Core2:  0%,")];
    assert_only_in_first(
        Scenario { core: 4, changes: one },
        Scenario { core: 4, changes: two },
        "npu_one_core",
        &["npu0 was at"],
    );
}

#[test]
fn a_busy_thread_is_found_on_a_little_core_and_not_on_a_big_one() {
    assert_only_in_first(
        Scenario { core: 3, changes: &[] },
        Scenario { core: 5, changes: &[] },
        "little_core",
        &["decode (10)", "taskset -c 4-7"],
    );
}

#[test]
fn a_low_clock_is_blamed_on_the_governor_of_that_time() {
    const GOVERNOR: &str = "sys/class/devfreq/fdab0000.npu/governor";
    let scratch = copy_of_board();
    replace_file(&scratch, NPU_HZ, "300000000");
    let options = ["--sysroot", "root", "--system-interval", "100ms", "--", "cat"];
    let recording = LiveRecording::start(&scratch, "run", &options);
    recording.wait_for_duration(3.0);
    recording.wait_for_finding("clock_low");
    replace_file(&scratch, NPU_HZ, "1000000000");
    replace_file(&scratch, GOVERNOR, "performance");
    recording.wait_until(|summary| summary["host"]["governors"]["fdab0000.npu"] == "performance");
    recording.finish();

    let earlier = scratch.summary("run", &["--to=2"]);
    assert_eq!(earlier["host"]["governors"]["fdab0000.npu"], "rknpu_ondemand");
    let mut found = recorded(&scratch, "run", &[]);
    found.retain(|finding| finding["kind"] == "clock_low");
    sole(found, "clock_low", &["the rknpu_ondemand governor ignores load"]);
}
