//! The real recorder on a copy of the simulated RK3588, whose files change as it reads them.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use super::{recorded, sole};
use crate::harness::{Run, Scratch, fixture, recorder};

const HEAT: &str = "sys/class/thermal/thermal_zone0/temp";
const FAN: &str = "sys/class/thermal/cooling_device4/cur_state";
const NPU_LOAD: &str = "sys/kernel/debug/rknpu/load";
const NPU_HZ: &str = "sys/class/devfreq/fdab0000.npu/cur_freq";
const NPU_CAP: &str = "sys/class/devfreq/fdab0000.npu/max_freq";
const HEALTHY: [(&str, &str); 4] = [
    (NPU_HZ, "1000000000"),
    (NPU_CAP, "1000000000"),
    ("sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq", "1800000"),
    (NPU_LOAD, "NPU load:  Core0: 80%, Core1: 75%, Core2: 70%,"),
];

/// One thread keeps `core` busy throughout. `files` change once the recorder has started.
struct Story {
    core: u32,
    files: &'static [(&'static str, &'static str)],
}

pub fn wait_for_samples(scratch: &Scratch, capture: &str) {
    let started = Instant::now();
    let has_run = || {
        let summary = scratch.tacho(&["summary", capture, "--format=json"]).stdout;
        serde_json::from_str::<Value>(&summary)
            .is_ok_and(|it| it["capture"]["duration_s"].as_f64() > Some(0.2))
    };
    while !has_run() {
        assert!(started.elapsed().as_secs() < 30, "the recorder wrote no samples");
        thread::sleep(Duration::from_millis(50));
    }
}

impl Story {
    fn findings(&self) -> Vec<Value> {
        let scratch = Scratch::new();
        let mut copy = scratch.command("cp");
        Run::from(copy.arg("-r").arg(fixture("boards/rk3588")).arg("root").output().unwrap())
            .exits(0);
        fs::create_dir_all(scratch.path("root/proc/10/task/10")).unwrap();
        HEALTHY.iter().for_each(|(file, text)| put(&scratch, file, text));
        let started = Instant::now();
        self.account(&scratch, started);
        let options = "-o run --sysroot root --procfs root/proc --pid 10 -d 5 --flush 100ms --system-interval 100ms";
        thread::scope(|scope| {
            let recorder =
                scope.spawn(|| scratch.record(&options.split(' ').collect::<Vec<_>>()).exits(0));
            scope.spawn(|| {
                wait_for_samples(&scratch, "run");
                // The first second must be cool, for the tree's own caps to count as the user's.
                thread::sleep(Duration::from_secs(1));
                self.files.iter().for_each(|(file, text)| put(&scratch, file, text));
            });
            while !recorder.is_finished() {
                self.account(&scratch, started);
                thread::sleep(Duration::from_millis(20));
            }
        });
        recorded(&scratch, "run", &["data_loss"])
    }

    /// Brings the counters of the thread and of the cores up to date.
    fn account(&self, scratch: &Scratch, started: Instant) {
        let (ticks, core) = (started.elapsed().as_millis() / 10, self.core);
        let unused = "0 ".repeat(14);
        let stat = format!(
            "10 (decode) R 1 1 1 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 1 0 500 4096 25 {unused}{core}"
        );
        put(scratch, "proc/10/stat", &stat);
        put(scratch, "proc/10/task/10/stat", &stat);
        let line = |cpu| {
            let (busy, idle) = if cpu == core { (ticks, 0) } else { (0, ticks) };
            format!("cpu{cpu} {busy} 0 0 {idle} 0 0 0 0 0 0")
        };
        put(scratch, "proc/stat", &(0..8).map(line).collect::<Vec<_>>().join("\n"));
    }
}

fn put(scratch: &Scratch, file: &str, text: &str) {
    let new = scratch.write(&file.replace('/', "-"), format!("{text}\n"));
    fs::rename(new, scratch.path("root").join(file)).unwrap();
}

/// The findings of the first story. The second, a near miss played beside it, must have none.
#[track_caller]
fn unlike(story: Story, near_miss: Story) -> Vec<Value> {
    let (found, missed) = thread::scope(|scope| {
        let missed = scope.spawn(|| near_miss.findings());
        (story.findings(), missed.join().unwrap())
    });
    assert_eq!(missed, [] as [Value; 0]);
    found
}

#[test]
fn a_cap_while_hot_is_throttling_and_a_spinning_fan_is_not() {
    let capped =
        Story { core: 4, files: &[(HEAT, "87000"), (NPU_CAP, "800000000"), (NPU_HZ, "800000000")] };
    let fanned = Story { core: 4, files: &[(HEAT, "87000"), (FAN, "4")] };
    sole(unlike(capped, fanned), "throttled", &["npu at 800 MHz", "soc-thermal", "87.0 °C"]);
}

#[test]
fn a_low_clock_is_found_on_the_busy_npu_and_not_on_idle_cores() {
    let slow = Story { core: 4, files: &[(NPU_HZ, "300000000")] };
    let idle = Story {
        core: 4,
        files: &[("sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq", "408000")],
    };
    sole(unlike(slow, idle), "clock_low", &["300 MHz of 1000 MHz", "rknpu_ondemand"]);
}

#[test]
fn a_saturated_thread_is_a_fault_only_if_the_npu_waits() {
    let waiting =
        Story { core: 4, files: &[(NPU_LOAD, "NPU load:  Core0: 12%, Core1:  9%, Core2:  0%,")] };
    sole(unlike(waiting, Story { core: 4, files: &[] }), "cpu_bound", &["decode (10)"]);
}

#[test]
fn one_npu_core_is_found_and_two_are_not() {
    let one =
        Story { core: 4, files: &[(NPU_LOAD, "NPU load:  Core0: 91%, Core1:  0%, Core2:  0%,")] };
    let two =
        Story { core: 4, files: &[(NPU_LOAD, "NPU load:  Core0: 91%, Core1: 60%, Core2:  0%,")] };
    sole(unlike(one, two), "npu_one_core", &["npu0 was at"]);
}

#[test]
fn a_busy_thread_is_found_on_a_little_core_and_not_on_a_big_one() {
    let found = unlike(Story { core: 3, files: &[] }, Story { core: 5, files: &[] });
    sole(found, "little_core", &["decode (10)", "taskset -c 4-7"]);
}

#[test]
fn the_governor_that_is_blamed_is_the_one_of_that_time() {
    const GOVERNOR: &str = "sys/class/devfreq/fdab0000.npu/governor";
    let scratch = Scratch::new();
    let mut copy = scratch.command("cp");
    Run::from(copy.arg("-r").arg(fixture("boards/rk3588")).arg("root").output().unwrap()).exits(0);
    put(&scratch, NPU_HZ, "300000000");
    let wait_until = |done: &dyn Fn(&Value) -> bool| {
        let started = Instant::now();
        let summary = || scratch.tacho(&["summary", "run", "--format=json"]).stdout;
        while !serde_json::from_str(&summary()).is_ok_and(|summary| done(&summary)) {
            assert!(started.elapsed().as_secs() < 60, "{}", summary());
            thread::sleep(Duration::from_millis(200));
        }
    };
    // The command ends when its stdin is closed.
    let options = "-o run --sysroot root --flush 100ms --system-interval 100ms -- cat";
    let mut command = scratch.command(recorder());
    command.args(options.split(' ')).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut running = command.spawn().unwrap();
    wait_until(&|summary| summary["capture"]["duration_s"].as_f64() > Some(3.0));
    put(&scratch, NPU_HZ, "1000000000");
    put(&scratch, GOVERNOR, "performance");
    wait_until(&|summary| summary["host"]["governors"]["fdab0000.npu"] == "performance");
    assert!(running.wait().unwrap().success());

    let earlier = scratch.summary("run", &["--to=2"]);
    assert_eq!(earlier["host"]["governors"]["fdab0000.npu"], "rknpu_ondemand");
    let mut found = recorded(&scratch, "run", &[]);
    found.retain(|finding| finding["kind"] == "clock_low");
    sole(found, "clock_low", &["the rknpu_ondemand governor ignores load"]);
}
