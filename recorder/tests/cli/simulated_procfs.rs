//! Tests of `--procfs` on a folder that holds little more than PID/stat files.

use std::fs;

use crate::harness::{Scratch, expect_exit};

/// A pid, its parent, its start, its own ticks and its reaped children's.
type StatFields = (u32, u32, u32, u32, u32);

fn write_stat_files(scratch: &Scratch, folder: &str, tasks: &[StatFields]) {
    for &(pid, parent, start, own, children) in tasks {
        let line = format!(
            "{pid} (a) R 9 (b) S {parent} 1 1 0 -1 0 0 0 0 0 {own} 0 {children} 0 20 0 1 0 {start} 4096 25\n"
        );
        fs::create_dir_all(scratch.path(&format!("{folder}/{pid}"))).unwrap();
        fs::write(scratch.path(&format!("{folder}/{pid}/stat")), line).unwrap();
    }
}

/// Runs a fixed sequence of process states, using `change` to write each to the folder.
fn check(change: impl Fn(&Scratch, &[StatFields])) {
    let scratch = Scratch::new();
    write_stat_files(&scratch, "proc", &[(10, 1, 500, 9000, 70), (11, 1, 500, 0, 0)]);
    let recorder = scratch.watch("--procfs proc --pid 10 -i 20ms");
    let steps: [(&[StatFields], i64); 4] = [
        (&[(10, 1, 500, 9100, 70), (50, 10, 1000, 40, 0), (11, 1, 500, 7777, 0)], 1400),
        (&[(10, 1, 500, 9100, 70), (50, 10, 1000, 200, 0)], 3000),
        (&[(50, 10, 1600, 20, 0), (10, 1, 500, 9100, 320)], 3700),
        (&[(10, 1, 500, 9100, 620), (50, 10, 1600, 20, 0)], 6700),
    ];
    for (tasks, total_ms) in steps {
        change(&scratch, tasks);
        scratch.wait_for_capture("the new total", |capture| {
            capture.counted(capture.tree(), "cpu") >= total_ms * 1000
        });
    }
    let capture = scratch.stop(recorder);
    let processes = capture.named("process", "a) R 9 (b");
    let times_ms: Vec<_> =
        processes.iter().map(|each| capture.counted(each, "cpu") / 1000).collect();
    assert_eq!(
        (times_ms, capture.counted(capture.tree(), "cpu")),
        (vec![1000, 2000, 200], 6_700_000)
    );
    assert_eq!(capture.tree().attributes.bytes("cpu_clock").unwrap(), b"ticks");
    assert_eq!(
        capture.values(processes[0], "rss"),
        [25 * rustix::param::page_size() as i64 / 1024]
    );
}

#[test]
fn files_may_be_rewritten_in_place() {
    check(|scratch, tasks| write_stat_files(scratch, "proc", tasks));
}

#[test]
fn the_folder_may_be_swapped_by_rename() {
    check(|scratch, tasks| {
        write_stat_files(scratch, "next", tasks);
        let (cwd, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
        rustix::fs::renameat_with(cwd, scratch.path("next"), cwd, scratch.path("proc"), exchange)
            .unwrap();
        fs::remove_dir_all(scratch.path("next")).unwrap();
    });
}

#[test]
fn a_cpu_quota_above_the_targets_cgroup_is_recorded_in_either_version() {
    let version_1 = (
        "cgroup cgroup rw,cpu,cpuacct",
        "3:cpu,cpuacct:",
        "echo 100000 | tee cpu.cfs_period_us >job/cpu.cfs_period_us
         echo 25000 >cpu.cfs_quota_us; echo -1 >job/cpu.cfs_quota_us",
        ["throttled_time 5000000", "throttled_time 12000000"],
    );
    let version_2 = (
        "cgroup2 cgroup2 rw",
        "0::",
        "echo 25000 100000 >cpu.max; echo max 100000 >job/cpu.max",
        ["throttled_usec 5000", "throttled_usec 12000"],
    );
    for (file_system, hierarchy, limits, [before, after]) in [version_1, version_2] {
        let scratch = Scratch::new();
        write_stat_files(&scratch, "proc", &[(10, 1, 500, 0, 0)]);
        let script = format!(
            "mkdir -p proc/self cpu/unit/job; echo {hierarchy}/ >proc/10/cgroup
             echo \"37 36 0:33 / $PWD/cpu rw - {file_system}\" >proc/self/mountinfo
             cd cpu/unit; {limits}; echo {before} >cpu.stat"
        );
        expect_exit(&mut scratch.bash(&script), 0);
        let recorder = scratch.watch("--procfs proc --pid 10");
        // The target enters the cgroup after the recording has started.
        fs::write(scratch.path("proc/10/cgroup"), format!("{hierarchy}/unit/job\n")).unwrap();
        scratch.wait_for_capture("the quota", |capture| !capture.times_us("quota").is_empty());
        fs::write(scratch.path("cpu/unit/cpu.stat"), after).unwrap();
        let capture = scratch.stop(recorder);
        let [quota] = capture.entities("cpu_quota")[..] else { panic!("not one quota") };
        assert!(quota.attributes.bytes("name").unwrap().ends_with(b"/cpu/unit"));
        assert_eq!(capture.values(quota, "cpu_limit"), [25]);
        assert_eq!(capture.counted(quota, "throttled"), 7000);
    }
}
