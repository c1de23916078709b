//! Tests of sensors that change, fail, vanish, appear late or block.

use std::fs;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use crate::harness::{RECORDER, expect_exit, stderr};
use crate::simulated_board::{ROOT_OPTIONS, SimulatedBoard, history, latest, missing};

const ZONE: &str = "sys/class/thermal/thermal_zone0/temp";
const TEMPERATURE: &str = "thermal soc-thermal temperature millicelsius";

#[test]
fn files_may_be_rewritten_replaced_deleted_and_recreated() {
    let board = SimulatedBoard::new("rk3588");
    let running = board.start("");
    for (file, series, text) in [
        (ZONE, TEMPERATURE, "#\n"),
        (
            "sys/kernel/debug/rknpu/load",
            "npu_core npu0 load percent",
            "NPU load: Core0: #%, Core1: 0%, Core2: 0%,\n",
        ),
        ("proc/meminfo", "system total_memory kib", "MemTotal: # kB\n"),
    ] {
        let with_value = |value| text.replace('#', value);
        fs::write(board.path(file), with_value("1")).unwrap();
        board.wait_for_change(series, "1");
        board.replace(file, &with_value("2"));
        board.wait_for_change(series, "2");
        for value in ["3", "4"] {
            fs::remove_file(board.path(file)).unwrap();
            board.wait_for_change(series, "gap");
            board.replace(file, &with_value(value));
            board.wait_for_change(series, value);
        }
    }
    let capture = board.stop(running);
    assert!(missing(&capture).is_empty());
    assert!(capture.entities("missing").len() >= 6, "each absence is in the capture");
    assert_eq!(board.messages().len(), 3, "each source causes one warning");
    assert_eq!((capture.entities("thermal").len(), capture.entities("npu_core").len()), (7, 3));
}

#[test]
fn one_zone_fails_between_two_that_work() {
    let board = SimulatedBoard::new("rk3588");
    let zone = |index| format!("sys/class/thermal/thermal_zone{index}/temp");
    board.replace(&zone(0), "45000\n");
    // A folder behaves like a zone without data: it can be opened, but every read fails.
    fs::remove_file(board.path(&zone(1))).unwrap();
    fs::create_dir(board.path(&zone(1))).unwrap();
    board.replace(&zone(2), "-5000\n");
    let running = board.start("");
    board.wait_for("some retries", |capture| capture.times_us("board").len() > 5);

    let capture = board.stop(running);
    let temperatures =
        |name| history(&capture, &format!("thermal {name}-thermal temperature millicelsius"));
    assert_eq!(
        ["soc", "bigcore0", "bigcore1"].map(|name| temperatures(name).remove(0)),
        ["45000", "gap", "-5000"]
    );
    assert_eq!(temperatures("bigcore0").len(), 1);
    assert_eq!(missing(&capture), ["bigcore0-thermal (zone 1)"]);
    assert_eq!(board.messages().len(), 1);
}

#[test]
fn a_driver_that_loads_late_is_found() {
    let board = SimulatedBoard::new("rk3566");
    fs::remove_dir_all(board.path("sys/kernel")).unwrap();
    let running = board.start("");
    board.replace("proc/rknpu/load", "NPU load: 21%\n");
    board.replace("proc/rk_dmabuf/size", "Total: 64 KiB\n");
    board.wait_for_change("npu_core npu0 load percent", "21");
    board.wait_for_change("sensor dma-buf value kib", "64");
    assert!(!missing(&board.stop(running)).contains(&"NPU load".to_owned()));
}

#[test]
fn a_blocked_read_delays_no_other_sensor_and_may_recover() {
    let board = SimulatedBoard::new("rk3588");
    let running = board.start("");
    board.block(ZONE);
    board.wait_for_change(TEMPERATURE, "gap");
    board.replace("sys/class/thermal/thermal_zone1/temp", "70000\n");
    board.wait_for_change("thermal bigcore0-thermal temperature millicelsius", "70000");
    board.wait_for("the zone to be reported missing", |capture| {
        missing(capture) == ["soc-thermal (zone 0)"]
    });
    let threads = fs::read_dir(format!("/proc/{}/task", running.0.id())).unwrap().count();
    assert!(threads < 10, "a thread is not started for each sample");

    let mut unblock = fs::OpenOptions::new();
    let writer = unblock.write(true).custom_flags(libc::O_NONBLOCK).open(board.path(ZONE)).unwrap();
    board.replace(ZONE, "50000\n");
    drop(writer);
    board.wait_for_change(TEMPERATURE, "50000");
    board.stop(running);
    assert_eq!(board.messages(), ["soc-thermal (zone 0): its read does not return"]);
}

#[test]
fn reads_that_never_return_stop_neither_the_start_nor_the_exit() {
    let board = SimulatedBoard::new("rk3588");
    for file in
        [ZONE, "sys/kernel/debug/rknpu/load", "sys/class/devfreq/dmc/governor", "proc/vmstat"]
    {
        board.block(file);
    }
    let capture = board.stop(board.start(""));
    assert_eq!(missing(&capture), ["NPU load", "soc-thermal (zone 0)", "swapping and OOM kills"]);
    assert_eq!(latest(&capture, "sensor pwmfan-fan1"), ["value rpm 3100"]);
}

#[test]
fn without_root_the_rest_is_recorded_and_the_remedy_is_printed() {
    let board = SimulatedBoard::new("rk3566");
    let set_mode =
        |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    set_mode(board.path("sys/kernel/debug"), 0o000);
    let mut command = board.0.command("setpriv");
    if rustix::process::geteuid().is_root() {
        command.args(["--bounding-set=-all", "--inh-caps=-all"]);
    }
    let output = command
        .args([RECORDER, "--once", "-o", "run.tacho"])
        .args(ROOT_OPTIONS.split(' '))
        .output()
        .unwrap();
    set_mode(board.path("sys/kernel/debug"), 0o755);

    let is_root = rustix::process::geteuid().is_root();
    let remedy = if is_root { "is denied even to root" } else { "needs root: run with sudo" };
    let remedy = &format!("NPU load: reading root/sys/kernel/debug/rknpu/load {remedy}");
    assert!(output.status.success() && stderr(&output).contains(remedy), "{}", stderr(&output));
    assert_eq!(history(&board.0.capture("run.tacho"), TEMPERATURE), ["52000"]);
}

#[test]
fn more_kernel_files_than_descriptors_are_all_read() {
    let board = SimulatedBoard::new("rv1106");
    let sensors: String =
        (0..100).map(|n| format!(" --sensor x{n}=/proc/sys/kernel/pid_max")).collect();
    expect_exit(
        &mut board.0.bash(&format!("ulimit -n 64; $RECORDER --once -o run.tacho {sensors}")),
        0,
    );
    let expected = fs::read_to_string("/proc/sys/kernel/pid_max").unwrap();
    let values = latest(&board.0.capture("run.tacho"), "sensor x");
    assert_eq!(values.iter().filter(|value| value.ends_with(expected.trim())).count(), 100);
}

#[test]
fn a_chip_that_returns_under_another_number_keeps_its_series() {
    let (meter, other) =
        ("sensor ina226-power1 value microwatts", "sensor ina219-power1 value microwatts");
    let board = SimulatedBoard::new("rk3588");
    let running = board.start("");
    fs::rename(board.path("sys/class/hwmon/hwmon0"), board.path("unplugged")).unwrap();
    board.wait_for_change(meter, "gap");
    board.replace("sys/class/hwmon/hwmon0/name", "ina219\n");
    board.replace("sys/class/hwmon/hwmon0/power1_input", "5\n");
    board.wait_for_change(other, "5");
    board.wait_for_change(meter, "gap");
    fs::rename(board.path("unplugged"), board.path("sys/class/hwmon/hwmon9")).unwrap();
    board.wait_for_change(meter, "7250000");
    assert_eq!(history(&board.stop(running), other), ["5"]);
}
