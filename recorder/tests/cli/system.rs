//! Tests of the system-wide counters, on the real kernel and with faulty simulated values.

use std::fs;

use procfs::{Current, CurrentSI, KernelStats, Meminfo};

use crate::harness::{Scratch, expect_exit};
use crate::simulated_board::{SimulatedBoard, history, latest};

#[test]
fn values_from_the_real_kernel_agree_with_the_procfs_crate() {
    let scratch = Scratch::new();
    let busy_us = || {
        let cores = KernelStats::current().unwrap().cpu_time;
        let ticks = cores
            .iter()
            .map(|it| it.user + it.nice + it.system + it.irq.unwrap() + it.softirq.unwrap());
        (ticks.sum::<u64>() * 1_000_000 / procfs::ticks_per_second()) as i64
    };
    let before_us = busy_us();
    expect_exit(&mut scratch.recorder("-o run.tacho --once"), 0);
    let after_us = busy_us();

    let capture = scratch.capture("run.tacho");
    let cores = capture.entities("cpu");
    let recorded_us = cores.iter().map(|core| capture.values(core, "busy")[0]).sum();
    assert!((before_us..=after_us).contains(&recorded_us));
    let total_kib = Meminfo::current().unwrap().mem_total / 1024;
    assert_eq!(latest(&capture, "system total_memory"), [format!("kib {total_kib}")]);
}

#[test]
fn every_system_file_is_recorded() {
    let capture = SimulatedBoard::new("rk3588").once("");
    assert_eq!(
        latest(&capture, "system"),
        [
            "available_memory kib 6000000",
            "cached_memory kib 2000000",
            "cpu_pressure us 30000",
            "forks count 900",
            "free_memory kib 4000000",
            "free_swap kib 4000000",
            "io_pressure us 12000",
            "load_average hundredths 125",
            "memory_pressure us 0",
            "oom_kills count 0",
            "swap_in kib 0",
            "swap_out kib 0",
            "total_memory kib 8000000",
            "total_swap kib 4000000",
        ]
    );
    assert_eq!(
        latest(&capture, "disk"),
        ["mmcblk0 read bytes 20480000", "mmcblk0 write bytes 4096000"]
    );
    assert_eq!(
        latest(&capture, "network"),
        ["eth0 received bytes 700000", "eth0 sent bytes 90000"]
    );
}

#[test]
fn iowait_never_decreases_and_an_offline_core_has_a_gap() {
    let board = SimulatedBoard::new("rk3566");
    let write_counters = |busy: i64, iowait: i64, cpu2: &str| {
        board.replace(
            "proc/stat",
            &format!("cpu  0 0 0 0 0 0 0 0\n{cpu2}cpu3 {busy} 0 0 500 {iowait} 0 0 0\n"),
        );
    };
    write_counters(10, 50, "cpu2 7 0 0 100 0 0 0 0\n");
    let running = board.start("");
    write_counters(11, 49, "");
    board.wait_for_change("cpu cpu3 busy us", "110000");
    write_counters(12, 52, "cpu2 8 0 0 900000 0 0 0 0\n");
    board.wait_for_change("cpu cpu3 busy us", "120000");

    let capture = board.stop(running);
    assert_eq!(history(&capture, "cpu cpu3 iowait us"), ["500000", "520000"]);
    assert_eq!(history(&capture, "cpu cpu3 busy us"), ["100000", "110000", "120000"]);
    assert_eq!(history(&capture, "cpu cpu2 idle us"), ["1000000", "gap", "reset 9000000000"]);
    assert_eq!(capture.entities("cpu").len(), 2);
}

#[test]
fn an_interface_counts_from_its_first_byte_until_it_is_removed() {
    let board = SimulatedBoard::new("rk3566");
    let write_counters = |bytes| {
        board.replace("proc/net/dev", &format!("usb0: {bytes} 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"))
    };
    write_counters(0);
    let running = board.start("");
    write_counters(4_294_967_000_i64);
    board.wait_for_change("network usb0 received bytes", "4294967000");
    write_counters(200);
    board.wait_for_change("network usb0 received bytes", "reset 200");
    fs::write(board.path("proc/net/dev"), "Inter-|\n").unwrap();
    board.wait_for("its end", |capture| capture.entities("network")[0].ended_us.is_some());

    let capture = board.stop(running);
    assert!(capture.entities("network")[0].born_us.is_some());
    assert_eq!(history(&capture, "network usb0 sent bytes")[0], "0");
}

#[test]
fn idle_time_that_decreases_by_seconds_is_stored_as_a_reset() {
    let board = SimulatedBoard::new("rk3566");
    let write_counters =
        |idle: i64| board.replace("proc/stat", &format!("cpu0 0 0 0 {idle} 0 0 0 0\n"));
    write_counters(900);
    let running = board.start("");
    write_counters(600);
    board.wait_for_change("cpu cpu0 idle us", "reset 6000000");
    write_counters(680);
    board.wait_for_change("cpu cpu0 idle us", "6800000");
    board.stop(running);
}
