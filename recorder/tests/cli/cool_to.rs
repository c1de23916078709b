//! Tests of which thermometers `--cool-to` waits for.

use crate::harness::expect_exit;
use crate::simulated_board::SimulatedBoard;

/// Each zone has a type, a temperature and a mode.
fn board(zones: &[[&str; 3]]) -> SimulatedBoard {
    let board = SimulatedBoard::with_files(&[]);
    for (index, zone) in zones.iter().enumerate() {
        for (file, text) in ["type", "temp", "mode"].iter().zip(zone) {
            board.replace(&format!("sys/class/thermal/thermal_zone{index}/{file}"), text);
        }
    }
    board
}

#[track_caller]
fn expect(board: &SimulatedBoard, timeout: &str, cooled: i64, message: &str) {
    let options =
        format!("-o run.tacho --sysroot root --cool-to 45 --cool-timeout {timeout} -- true");
    let output = expect_exit(&mut board.0.recorder(&options), 0);
    let messages = String::from_utf8(output.stderr).unwrap();
    assert_eq!(messages.matches(message).count(), 1, "{messages}");
    assert_eq!(board.0.capture("run.tacho").metadata().int("cooled"), Some(cooled), "{messages}");
}

#[test]
fn a_zone_without_a_valid_temperature_is_ignored_and_named() {
    for (zone, message) in [
        (["PMIC-Die", "100000", "enabled"], "ignores PMIC-Die (zone 1): it gives a placeholder"),
        (["gpu", "2147483647", "enabled"], "ignores gpu (zone 1): it gives an impossible value"),
        (["gpu", "90000", "disabled"], "ignores gpu (zone 1): it is disabled"),
        (["wifi", "105000", "enabled"], "ignores wifi (zone 1): it looks stuck"),
    ] {
        expect(&board(&[["cpu", "37000", "enabled"], zone]), "60", 1, message);
    }
}

#[test]
fn an_impossibly_low_temperature_does_not_count_as_cool() {
    expect(&board(&[["gpu", "-256000", "enabled"]]), "60", 0, "no temperature can be read");
}

#[test]
fn the_zone_that_stays_hot_is_named() {
    let zones = [["cpu", "37000", "enabled"], ["gpu", "90000", "enabled"]];
    expect(&board(&zones), "0.1", 0, "gpu (zone 1) is still at 90 °C");
}

#[test]
fn a_machine_without_zones_waits_for_hwmon_but_not_for_a_drive() {
    let board = SimulatedBoard::with_files(&[
        ("sys/class/hwmon/hwmon0/name", "nvme"),
        ("sys/class/hwmon/hwmon0/temp1_input", "70000"),
        ("sys/class/hwmon/hwmon1/name", "lm75"),
        ("sys/class/hwmon/hwmon1/temp1_input", "55000"),
    ]);
    expect(&board, "0.1", 0, "lm75-temp1 is still at 55 °C");
}
