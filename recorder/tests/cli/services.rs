//! Tests of `--name`, `--match`, `--cgroup` and `--all`.

use std::fs;

use tachograph_schema::{Change, Entity};

use crate::harness::{Capture, Running, Scratch, expect_exit, stderr};

fn roots(capture: &Capture) -> Vec<&Entity> {
    let mut processes = capture.entities("process");
    processes.retain(|process| process.attributes.int("root") == Some(1));
    processes
}

fn check_restarts(option: &str) {
    // No other process has this name, which is longer than the kernel keeps.
    let (scratch, name) =
        (Scratch::new(), format!("w{}-{}-server", std::process::id(), &option[2..]));
    scratch.compile("brief_children", &name);
    let recorder = scratch.watch(&format!("-i 20ms {option} {name}"));
    let (mut pids, mut actual_us) = (Vec::new(), 0);
    for _ in 0..2 {
        let mut service = scratch.workload(&format!("{name} 2 100000"));
        scratch.wait_for_capture("the service", |capture| capture.process(service.pid()).is_some());
        actual_us += service.run();
        pids.push(Some(service.pid().into()));
        // Ticks may hide up to 20 ms of each run.
        let min_us = actual_us - 20_000 * pids.len() as i64;
        scratch.wait_for_capture("its work", |capture| {
            capture.counted(capture.tree(), "cpu") >= min_us
        });
    }
    let capture = scratch.stop(recorder);
    assert_eq!(capture.metadata().bytes("mode").unwrap(), b"follow");
    assert_eq!(
        roots(&capture).iter().map(|root| root.attributes.int("pid")).collect::<Vec<_>>(),
        pids
    );
    assert!(roots(&capture).iter().all(|root| root.born_us.is_some()));
    assert!(capture.counted(capture.tree(), "cpu") < actual_us + 40_000);
}

#[test]
fn a_name_is_waited_for_and_followed_across_restarts() {
    check_restarts("--name");
}

#[test]
fn a_command_line_is_waited_for_and_followed_across_restarts() {
    check_restarts("--match");
}

#[test]
fn a_match_finds_a_running_process_but_not_the_recorder_or_its_shell() {
    let (scratch, text) = (Scratch::new(), format!("600.{}", std::process::id()));
    let target = Running::start(scratch.command("sleep").arg(&text));
    expect_exit(
        &mut scratch.bash(&format!("$RECORDER -o run.tacho -d 0.5 --match 'sleep {text}'; true")),
        0,
    );
    let capture = scratch.capture("run.tacho");
    assert_eq!(capture.entities("process"), [capture.process(target.0.id()).unwrap()]);
}

#[test]
fn the_recorder_does_not_match_its_own_name() {
    let (scratch, name) = (Scratch::new(), format!("r{}", std::process::id()));
    let script = format!("ln -s $RECORDER {name}; ./{name} -o run.tacho -d 0.2 --name {name}");
    let output = expect_exit(&mut scratch.bash(&script), 0);
    assert!(stderr(&output).contains("waiting"), "{}", stderr(&output));
    assert!(scratch.capture("run.tacho").entities("process").is_empty());
}

#[test]
fn a_path_given_as_a_name_prints_a_hint() {
    let output = expect_exit(&mut Scratch::new().recorder("-o run.tacho --once --name /bin/sh"), 0);
    assert!(stderr(&output).contains("For a path, use --match"), "{}", stderr(&output));
}

#[test]
fn all_processes_are_recorded_within_64_descriptors() {
    let scratch = Scratch::new();
    scratch.compile("threads", "threads");
    let mut workload = scratch.workload("threads 100 2");
    workload.run();
    expect_exit(&mut scratch.bash("ulimit -n 64; $RECORDER -o run.tacho --all -d 0.5"), 0);
    let capture = scratch.capture("run.tacho");
    let process = capture.process(workload.pid()).unwrap();
    assert!(capture.process(1).is_some() && process.ended_us.is_none());
    assert_eq!(process.parent, capture.process(std::process::id()).map(|test| test.id));
    assert_eq!(capture.values(process, "threads"), [100]);
    assert!(capture.counted(process, "cpu") > 0);
    assert!(capture.counted(capture.tree(), "cpu") >= capture.cpu_us_of_all("process"));
}

#[test]
fn the_processes_and_limits_of_a_cgroup_are_recorded() {
    let scratch = Scratch::new();
    let [inside, below, outside] =
        [(); 3].map(|()| Running::start(scratch.command("sleep").arg("600")));
    let put = |name: &str, text: &str| {
        fs::write(scratch.path("new"), text).unwrap();
        fs::rename(scratch.path("new"), scratch.path(&format!("unit/{name}"))).unwrap();
    };
    fs::create_dir_all(scratch.path("unit/workers")).unwrap();
    put("cgroup.procs", &format!("{}\n0\n", inside.0.id()));
    put("workers/cgroup.procs", &format!("{}\n", below.0.id()));
    put(
        "cpu.stat",
        "usage_usec 1000\nuser_usec 1\nnr_periods 10\nnr_throttled 2\nthrottled_usec 300\n",
    );
    put("cpu.max", "50000 100000\n");
    put("memory.current", "4096\n");
    put("memory.max", "max\n");
    put("memory.events", "oom 5\noom_kill 0\noom_group_kill 9\n");

    let recorder = scratch.watch("--cgroup unit/");
    put(
        "cpu.stat",
        "usage_usec 8000\nuser_usec 2\nnr_periods 30\nnr_throttled 7\nthrottled_usec 900\n",
    );
    put("memory.max", "8192\n");
    put("memory.events", "oom 6\noom_kill 1\n");
    put("cgroup.procs", "");
    let capture = scratch.stop(recorder);

    let [inside, below, outside] =
        [inside, below, outside].map(|each| capture.process(each.0.id()));
    assert!(
        inside.unwrap().ended_us.is_some()
            && below.unwrap().ended_us.is_none()
            && outside.is_none()
    );
    let cgroup = capture.entities("cgroup")[0];
    assert!(cgroup.attributes.bytes("name").unwrap().ends_with(b"/unit"));
    let counters = ["cpu", "periods", "throttled_periods", "throttled", "oom_kills"];
    assert_eq!(counters.map(|metric| capture.counted(cgroup, metric)), [7000, 20, 5, 600, 1]);
    assert_eq!(
        ["cpu_limit", "memory"].map(|metric| capture.values(cgroup, metric)),
        [[50], [4096]]
    );
    let limit = capture.segments[0].series.iter().find(|series| series.metric == "memory_limit");
    let changes: Vec<_> = limit.unwrap().points.iter().map(|point| point.change.clone()).collect();
    assert_eq!(changes, [Change::Gap("no limit".into()), Change::Value(8192)]);
    assert_eq!(capture.metadata().int("simulated"), Some(1));
}

#[test]
fn recording_continues_when_a_cgroup_is_recreated() {
    // The counter is reset whether the new cgroup's usage is below or above the old one's.
    [70, 9000].into_iter().for_each(check_recreated);
}

fn check_recreated(new_usage_us: u32) {
    let scratch = Scratch::new();
    let make = |usage_us: u32| {
        let script = format!(
            "mkdir new; touch new/cgroup.procs; echo usage_usec {usage_us} >new/cpu.stat; mv new unit"
        );
        expect_exit(&mut scratch.bash(&script), 0);
    };
    let is_missing = |capture: &Capture, source: &str| {
        let absences = capture.entities("missing");
        absences.iter().any(|absence| absence.attributes.bytes("source") == Some(source.as_bytes()))
    };
    make(5000);
    let recorder = scratch.watch("--cgroup unit -i 20ms");
    fs::remove_dir_all(scratch.path("unit")).unwrap();
    scratch.wait_for_capture("the loss", |capture| is_missing(capture, "the cgroup"));
    make(new_usage_us);
    let capture = scratch.stop(recorder);
    assert!(is_missing(&capture, "the cgroup's memory"));
    let cgroup = capture.entities("cgroup")[0].id;
    let cpu = capture.segments[0].series.iter().find(|series| series.entity == cgroup).unwrap();
    let changes: Vec<_> = cpu.points.iter().map(|point| point.change.clone()).collect();
    assert_eq!(
        changes,
        [
            Change::Value(5000),
            Change::Gap("no such file".into()),
            Change::Reset(new_usage_us.into())
        ]
    );
}

#[test]
fn anything_but_a_version_2_cgroup_is_refused() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.bash("mkdir old; touch old/cgroup.{procs,clone_children}"), 0);
    for (folder, cause) in [("absent", "no cgroup absent"), ("old", "version 1")] {
        let output = expect_exit(&mut scratch.recorder(&format!("--cgroup {folder}")), 1);
        assert!(stderr(&output).contains(cause), "{}", stderr(&output));
    }
}

#[test]
fn absent_cgroup_files_are_reported_with_their_cause() {
    let scratch = Scratch::new();
    let script = "mkdir -p root/unit; touch root/cgroup.procs root/unit/cgroup.{procs,events}
                  echo usage_usec 1 | tee root/cpu.stat >root/unit/cpu.stat
                  echo memory >root/cgroup.controllers";
    expect_exit(&mut scratch.bash(script), 0);
    let messages = |folder: &str| {
        let options = format!("--force -o run.tacho --once --cgroup {folder}");
        stderr(&expect_exit(&mut scratch.recorder(&options), 0))
    };
    let (root, unit) = (messages("root"), messages("root/unit"));
    assert!(root.contains("CPU limit: the root cgroup") && !root.contains("parent"), "{root}");
    assert!(unit.contains("CPU limit: cgroup version 2 has no cpu controller"), "{unit}");
    assert!(unit.contains("memory: its parent's cgroup.subtree_control"), "{unit}");
}
