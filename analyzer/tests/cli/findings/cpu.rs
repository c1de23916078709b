//! `cpu_bound`, `npu_one_core`, `little_core` and `cpu_starved`.

use super::board::{Board, integral_us};
use super::{assert_finding, assert_no_finding};
use crate::scripted::{Script, about};

#[test]
fn a_saturated_thread_is_named_only_while_the_npu_waits() {
    let bound = Board { duration_s: 3.0, work: |_| 0.97, npu: |_| [20.0; 3], ..Board::healthy() };
    let found = assert_finding(bound, "cpu_bound", &["feeder (8)", "97%", "20% load", "late"]);
    assert_eq!([&found["numbers"]["cpu_pct"], &found["numbers"]["npu_pct"]], [97.0, 20.0]);
    assert_finding(Board { npu: |_| [0.0; 3], ..bound }, "cpu_bound", &["fallen back"]);
    assert_no_finding(Board { work: |_| 0.7, ..bound });
    assert_no_finding(Board { npu: |_| [70.0; 3], ..bound });
    assert_no_finding(Board { npu: |_| [429_496.0; 3], ..bound });

    let mut two_at_once = Script::from(bound);
    two_at_once.add("thread", about!(tid = 9)).counter("cpu", "us", |t| 1e6 * t);
    assert_no_finding(two_at_once);
}

#[test]
fn loading_a_model_is_not_cpu_bound() {
    let work = |t| if t < 4.0 { 1.0 } else { 0.3 };
    assert_no_finding(Board {
        work,
        npu: |t| if t < 5.0 { [0.0; 3] } else { [80.0; 3] },
        ..Board::healthy()
    });
}

#[test]
fn one_npu_core_must_work_and_all_the_others_idle() {
    let short = Board { duration_s: 3.0, ..Board::healthy() };
    assert_finding(
        Board { npu: |_| [0.0, 88.0, 2.0], ..short },
        "npu_one_core",
        &["npu1", "88%", "3 cores"],
    );
    assert_no_finding(Board { npu: |_| [88.0, 30.0, 0.0], ..short });
    assert_no_finding(Board { npu: |_| [15.0, 0.0, 0.0], ..short });
    assert_no_finding(Board { npu: |_| [88.0, 429_496.0, 0.0], ..short });

    let mut single = Script::new(5.0);
    single.add("npu_core", about!(index = 0)).gauge("load", "percent", |_| 95.0);
    assert_no_finding(single);
}

#[test]
fn a_little_core_is_reported_only_for_a_busy_thread_with_a_big_one_free() {
    let little = Board { duration_s: 4.0, work: |_| 0.9, core: |_| 0.0, ..Board::healthy() };
    assert_finding(little, "little_core", &["feeder (8)", "40% of the capacity", "taskset -c 1 "]);
    assert_no_finding(Board { others: |_| 0.9, ..little });
    assert_no_finding(Board { work: |_| 0.3, ..little });
    assert_no_finding(Board { core: |t| if t < 1.0 { 0.0 } else { 1.0 }, ..little });
}

/// For 6 s on four cores, `threads` at a time share `own_cores` cores, and each lives `life_s`.
fn sharing_cores(threads: i64, own_cores: f64, others: f64, life_s: usize) -> Script {
    let (run, busy) = (own_cores / threads as f64, (own_cores + others) / 4.0);
    let mut script = Script::new(6.0);
    let tree = script.add("tree", about!());
    tree.counter("cpu", "us", integral_us(move |_| own_cores)).counter(
        "wait",
        "us",
        integral_us(move |_| threads as f64 - own_cores),
    );
    for born in (0..6).step_by(life_s).map(f64::from) {
        for tid in 0..threads {
            script
                .add("thread", about!(tid = tid, name = "worker"))
                .lives(born, born + life_s as f64)
                .counter("cpu", "us", move |t| 1e6 * run * (t - born))
                .counter("wait", "us", move |t| 1e6 * (1.0 - run) * (t - born));
        }
    }
    for index in 0..4 {
        let cpu = script.add("cpu", about!(index = index));
        cpu.counter("busy", "us", integral_us(move |_| busy)).counter(
            "idle",
            "us",
            integral_us(move |_| 1.0 - busy),
        );
    }
    script
}

#[test]
fn waiting_for_a_core_is_attributed_to_its_cause() {
    let found = assert_finding(
        sharing_cores(4, 2.0, 2.0, 6),
        "cpu_starved",
        &["other programs used 2.00 of 4"],
    );
    assert_eq!([&found["numbers"]["wait_s"], &found["numbers"]["cpu_s"]], [12.0, 12.0]);
    assert_finding(
        sharing_cores(2, 1.0, 0.0, 6),
        "cpu_starved",
        &["3.00 of 4 cores were idle", "taskset"],
    );
    assert_finding(
        sharing_cores(16, 4.0, 0.0, 6),
        "cpu_starved",
        &["about 16 of them shared 4 cores"],
    );
    assert_no_finding(sharing_cores(2, 1.6, 2.4, 6));
}

#[test]
fn a_parallel_build_is_not_starved_by_itself() {
    for (jobs, life_s) in [(4, 6), (8, 6), (6, 2), (16, 2)] {
        assert_no_finding(sharing_cores(jobs, 3.9, 0.1, life_s));
    }
}

#[test]
fn a_saturated_machine_is_starved_when_every_process_is_recorded() {
    let of_all = |mut script: Script| {
        script.metadata.set("mode", "all");
        script
            .add("process", about!(pid = 1, name = "encoder"))
            .counter("cpu", "us", |t| 1.95e6 * t);
        script
    };
    for (jobs, life_s) in [(6, 6), (8, 6), (16, 2)] {
        let words = ["saturated", "3.90 of 4 cores", "waited", "encoder (50%)"];
        let found =
            assert_finding(of_all(sharing_cores(jobs, 3.9, 0.1, life_s)), "cpu_starved", &words);
        crate::harness::assert_near(&found["numbers"]["wait_s"], 6.0 * (jobs as f64 - 3.9), 1e-4);
    }
    assert_no_finding(of_all(sharing_cores(4, 3.9, 0.1, 6)));

    // Threads that are too short-lived to be sampled have no run-queue time.
    let with_pressure = |share: f64| {
        let mut script = of_all(sharing_cores(4, 3.9, 0.1, 6));
        script.add("system", about!()).counter("cpu_pressure", "us", move |t| 1e6 * share * t);
        script
    };
    assert_finding(with_pressure(0.8), "cpu_starved", &["CPU pressure was 80%"]);
    assert_no_finding(with_pressure(0.1));
}

#[test]
fn a_quota_on_any_target_is_named_while_the_target_waits() {
    let limited = |mut script: Script, version: i64, throttled_share: f64| {
        for (name, limit, throttled_share) in
            [("/cpu/a", 300.0, 0.0), ("/cpu/a/job", 25.0, throttled_share)]
        {
            script
                .add("cpu_quota", about!(name = name, version = version))
                .counter("throttled", "us", move |t| 1e6 * throttled_share * t)
                .gauge("cpu_limit", "percent", move |_| limit);
        }
        script
    };
    for (version, file) in [(1, "cpu.cfs_quota_us"), (2, "cpu.max")] {
        let script = limited(sharing_cores(1, 0.25, 3.0, 6), version, 0.75);
        let found =
            assert_finding(script, "cpu_starved", &["cgroup job", "quota (25% of a core)", file]);
        assert_eq!(found["subject"], "/cpu/a/job");
        assert_eq!(found["numbers"]["throttled_s"], 4.5);
    }
    assert_finding(
        limited(sharing_cores(4, 2.0, 2.0, 6), 1, 0.02),
        "cpu_starved",
        &["other programs"],
    );
    assert_no_finding(limited(sharing_cores(1, 0.95, 0.0, 6), 1, 0.75));
}

#[test]
fn a_quota_that_throttles_is_the_only_cause_reported() {
    let limited = |mut script: Script, throttled_share: f64| {
        let cgroup = script.add("cgroup", about!(name = "unit"));
        cgroup.counter("throttled", "us", integral_us(move |_| throttled_share)).gauge(
            "cpu_limit",
            "percent",
            |_| 50.0,
        );
        script
    };
    let found = assert_finding(
        limited(sharing_cores(1, 0.5, 0.0, 6), 0.5),
        "cpu_starved",
        &["quota (50% of a core)"],
    );
    assert_eq!(found["numbers"]["throttled_s"], 3.0);
    assert_no_finding(limited(Script::new(6.0), 0.02));
}
