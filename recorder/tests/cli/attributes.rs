//! Tests of device attributes that change, or first become readable, during a recording.

use std::fs;

use tachograph_schema::{Attributes, Value};

use crate::simulated_board::{SimulatedBoard, text};

#[track_caller]
fn wait_for(board: &SimulatedBoard, entity: &str, key: &str, value: impl Into<Value>) {
    let value = value.into();
    board.wait_for(&format!("{key} of {entity}"), |capture| {
        let entities = capture.segments.iter().flat_map(|segment| &segment.entities);
        let mut named = entities.filter(|it| text(it, "name") == entity);
        named.any(|it| it.attributes.iter().any(|known| known == (key, &value)))
    });
}

#[test]
fn a_changed_attribute_is_updated_and_a_change_of_text_is_an_event() {
    let board = SimulatedBoard::new("rk3588");
    let zone = "sys/class/thermal/thermal_zone0";
    board.replace(&format!("{zone}/mode"), "enabled\n");
    let running = board.start("");
    wait_for(&board, "policy0", "governor", "schedutil");
    for (file, text) in [
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "userspace\n"),
        ("sys/devices/system/cpu/cpufreq/policy4/cpuinfo_max_freq", "2400000\n"),
        ("sys/class/devfreq/fdab0000.npu/governor", "performance\n"),
        (&format!("{zone}/mode"), "disabled\n"),
        (&format!("{zone}/trip_point_1_temp"), "95000\n"),
        ("sys/class/thermal/cooling_device4/max_state", "9\n"),
        ("sys/module/rknpu/version", "0.9.9\n"),
    ] {
        board.replace(file, text);
    }
    wait_for(&board, "policy0", "governor", "userspace");
    wait_for(&board, "policy4", "top_hz", 2_400_000_000);
    wait_for(&board, "fdab0000.npu", "governor", "performance");
    wait_for(&board, "soc-thermal", "mode", "disabled");
    wait_for(&board, "soc-thermal", "trip.1.millicelsius", 95_000);
    wait_for(&board, "pwm-fan", "max_state", 9);
    wait_for(&board, "npu0", "driver", "0.9.9");

    let capture = board.stop(running);
    let events = capture.events("attribute");
    let change = Attributes::new().with("name", "governor").with("value", "userspace");
    let change = change.with("previous", "schedutil");
    assert_eq!(events.iter().filter(|event| event.attributes == change).count(), 1);
    assert_eq!(events.len(), 6, "two governors, a mode, and the driver of three cores");
    assert_eq!(capture.entities("clock").len(), 6);
}

#[test]
fn a_cluster_that_comes_online_is_described() {
    let board = SimulatedBoard::new("rk3588");
    let cores = "sys/devices/system/cpu";
    let policy = [
        ("related_cpus", "6 7"),
        ("scaling_governor", "ondemand"),
        ("cpuinfo_max_freq", "2256000"),
        ("scaling_max_freq", "2256000"),
        ("scaling_cur_freq", "408000"),
    ];
    let policy = policy.map(|(file, text)| (format!("{cores}/cpufreq/policy6/{file}"), text));
    policy.iter().for_each(|(file, _)| fs::remove_file(board.path(file)).unwrap());
    let capacity = format!("{cores}/cpu6/cpu_capacity");
    fs::remove_file(board.path(&capacity)).unwrap();
    board.replace("proc/stat", "cpu0 0 0 0 0 0 0 0 0\n");
    let running = board.start("");

    policy.iter().for_each(|(file, text)| board.replace(file, text));
    board.replace(&capacity, "1024");
    board.replace("proc/stat", "cpu0 0 0 0 0 0 0 0 0\ncpu6 0 0 0 0 0 0 0 0\n");
    wait_for(&board, "policy6", "top_hz", 2_256_000_000);
    wait_for(&board, "policy6", "cpus", "6 7");
    wait_for(&board, "policy6", "governor", "ondemand");
    wait_for(&board, "cpu6", "capacity", 1024);
    board.stop(running);
}
