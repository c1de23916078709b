//! `--stacks` samples every part of the target, however the target is chosen.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tachograph_schema::stacks::{FrameKind, SampleKind, ThreadState};

use crate::harness::{RECORDER, Running, Scratch, expect_exit, stderr, wait_until};
use crate::stack_samples::{OPTIONS, Sample, Stacks, helper_of, helper_path, status_field};
use crate::workloads::SOURCES;

const NOBODY: u32 = 65534;
/// Unlike a Python in root's home, any user can run this one.
const PYTHON: &str = "/usr/bin/python3";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The recorder, run by a user without privileges.
fn unprivileged_recorder(scratch: &Scratch, options: &str) -> Command {
    expect_exit(scratch.command("cp").arg(RECORDER).arg(helper_path()).arg("."), 0);
    expect_exit(&mut scratch.bash("chmod -R a+rwX ."), 0);
    let mut command = scratch.command(scratch.path("tacho-record").to_str().unwrap());
    command.args(options.split(' '));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn weight_us<'a>(samples: impl Iterator<Item = &'a Sample>) -> i64 {
    samples.map(|sample| i64::from(sample.raw.weight_us)).sum()
}

#[test]
fn an_ordinary_user_unwinds_optimised_code_to_main_and_the_samples_add_up() {
    let scratch = Scratch::new();
    scratch.compile_optimised("nested_calls", "");
    let options = "-o run.tacho --stacks -- ./nested_calls 2000000";
    expect_exit(&mut unprivileged_recorder(&scratch, options), 0);

    let stacks = scratch.stacks();
    let settings = stacks.settings.unwrap();
    assert_eq!((settings.native_hz, settings.python_hz), (99, 25));
    assert_eq!(stacks.missing(), [""; 0]);
    let unwound = stacks.with_calls(&["main", "outer", "middle", "inner"]);
    assert!(unwound.len() * 100 >= stacks.samples.len() * 95, "{}", unwound.len());
    assert!(unwound.iter().all(|it| it.is_complete() && it.raw.weight_us == 10_101));
    // Two seconds at 99 Hz are 198 samples. Perf's clock also runs while a hypervisor has the core.
    let due = stacks.samples.len() as u32 + stacks.lost;
    assert!((160..400).contains(&due), "{due}");
}

#[test]
fn time_in_the_kernel_is_sampled_only_where_that_is_permitted() {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let is_open_to_all = paranoid.trim().parse::<i32>().unwrap() < 2;
    for as_caller in [true, false] {
        let scratch = Scratch::new();
        scratch.compile_optimised("awkward_stacks", "");
        let options = format!("{OPTIONS} -- ./awkward_stacks syscalls");
        let mut command = if as_caller {
            scratch.recorder(&options)
        } else {
            unprivileged_recorder(&scratch, &options)
        };
        let recorder = Running::with_stdin(&mut command);
        scratch.wait_for_capture("CPU time", |capture| {
            capture.entities("tree").iter().any(|tree| capture.counted(tree, "cpu") > 500_000)
        });
        let stacks = scratch.finish_sampled(recorder);

        let is_permitted = is_open_to_all || (as_caller && is_root());
        assert_eq!(stacks.settings.unwrap().samples_kernel, is_permitted);
        let in_kernel = stacks.with_calls(&["main", "read_zeros"]).into_iter();
        let kernel_us = weight_us(in_kernel.filter(|it| it.frames[0].kind == FrameKind::Kernel));
        if is_permitted {
            assert!(kernel_us * 10 > weight_us(stacks.native()) * 8, "{kernel_us}");
        } else {
            assert!(kernel_us == 0 && weight_us(stacks.native()) < 250_000);
        }
    }
}

fn compile_late_code() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile_optimised("late_code", "");
    scratch.compile_optimised("late_code", "-DLIBRARY -shared -fPIC -o late.so");
    scratch
}

/// `target` holds the workload's stdin.
fn wait_for_late_code(scratch: &Scratch, target: &mut Running) {
    scratch.wait_for_calls(&["in_early_thread"], 1);
    target.send_line();
    scratch.wait_for_calls(&["in_late_thread"], 1);
    for function in ["in_forked_child", "after_exec", "in_library"] {
        scratch.wait_for_calls(&["main", function], 1);
    }
}

fn assert_late_code_is_told_apart(stacks: &Stacks) {
    let functions =
        ["in_library", "in_early_thread", "in_late_thread", "in_forked_child", "after_exec"];
    let threads = functions.map(|function| {
        let samples = stacks.with_calls(&[function]);
        assert!(samples.iter().all(|sample| sample.is_complete()), "{function}");
        let ids = BTreeSet::from_iter(samples.iter().map(|it| (it.raw.pid, it.raw.tid)));
        assert_eq!(ids.len(), 1, "{function}");
        *ids.first().unwrap()
    });
    let (main, _) = threads[0];
    assert_eq!(threads.map(|(pid, _)| pid == main), [true, true, true, false, false]);
    assert_eq!(threads.map(|(pid, tid)| pid == tid), [true, false, false, true, true]);

    // Neither the recorder nor its helpers are sampled or counted.
    let pids = BTreeSet::from(threads.map(|(pid, _)| pid));
    assert_eq!(BTreeSet::from_iter(stacks.samples.iter().map(|it| it.raw.pid)), pids);
    assert_eq!(stacks.capture.entities("process").len(), 3);

    let mut frames = stacks.samples.iter().flat_map(|sample| &sample.frames);
    let in_library = frames.find(|frame| frame.function == "in_library").unwrap();
    assert!(in_library.module.ends_with("/late.so") && in_library.has_build_id);
    assert_eq!(stacks.missing(), [""; 0]);
}

#[test]
fn a_launch_covers_later_threads_children_and_libraries() {
    let scratch = compile_late_code();
    let mut recorder = scratch.launch_sampled("./late_code ./late.so");
    wait_for_late_code(&scratch, &mut recorder);
    assert_late_code_is_told_apart(&scratch.finish_sampled(recorder));
}

#[test]
fn attaching_covers_existing_and_later_threads_children_and_libraries() {
    let scratch = compile_late_code();
    let mut target = scratch.workload("late_code ./late.so");
    wait_until("the early thread", || status_field(target.pid(), "Threads") == "2");
    let mut recorder =
        Running::start(&mut scratch.recorder(&format!("{OPTIONS} --pid {}", target.pid())));
    wait_for_late_code(&scratch, &mut target.0);
    assert_eq!(target.0.close_stdin_and_wait(), Some(0));
    assert!(recorder.wait().success());
    assert_late_code_is_told_apart(&scratch.stacks());
}

#[test]
fn a_name_is_followed_through_a_restart() {
    let scratch = Scratch::new();
    let name = format!("spin{}", scratch.path("").file_name().unwrap().display());
    scratch.compile_optimised("awkward_stacks", &format!("-o {name}"));
    let recorder = scratch.watch(&format!("--stacks=199 --name {name}"));
    for _ in 0..2 {
        let target = scratch.workload(&format!("{name} plain"));
        scratch.wait_for_stacks("sample of the new process", |stacks| {
            let samples = stacks.with_calls(&["main", "plain", "leaf"]);
            samples.iter().any(|sample| sample.raw.pid as u32 == target.pid())
        });
    }
    assert!(scratch.stop(recorder).is_complete());
}

#[test]
fn a_cgroup_is_sampled_without_the_helper_that_it_holds() {
    let scratch = Scratch::new();
    scratch.compile_optimised("awkward_stacks", "");
    expect_exit(&mut scratch.bash("mkdir unit; touch unit/cgroup.procs"), 0);
    let recorder = scratch.watch("--stacks=199 --cgroup unit");
    let target = scratch.workload("awkward_stacks plain");
    let members = format!("{}\n{}\n{}\n", recorder.0.id(), helper_of(&recorder), target.pid());
    fs::write(scratch.path("unit/cgroup.procs"), members).unwrap();
    scratch.wait_for_calls(&["main", "plain", "leaf"], 10);
    assert_eq!(scratch.stop(recorder).entities("process").len(), 1);
    assert!(scratch.stacks().samples.iter().all(|sample| sample.raw.pid as u32 == target.pid()));
}

#[test]
fn each_repeated_run_has_its_own_stacks() {
    let scratch = Scratch::new();
    scratch.compile_optimised("nested_calls", "");
    let options = "-o runs --stacks --repeat 2 --warmup 1 -- ./nested_calls 300000";
    expect_exit(&mut scratch.recorder(options), 0);
    assert_eq!(scratch.list("runs"), ["run-001.tacho", "run-002.tacho"]);
    for name in scratch.list("runs") {
        let stacks = Stacks::parse(&fs::read(scratch.path("runs").join(name)).unwrap());
        let [process] = stacks.capture.entities("process")[..] else { panic!("not one process") };
        assert!(!stacks.with_calls(&["middle", "inner"]).is_empty());
        let pid = process.attributes.int("pid").unwrap();
        assert!(stacks.samples.iter().all(|sample| i64::from(sample.raw.pid) == pid));
    }
}

#[test]
fn a_rotated_file_names_its_functions_without_the_others() {
    let scratch = Scratch::new();
    scratch.compile_optimised("awkward_stacks", "");
    let options = "-o flight --rotate 1s --stacks -- ./awkward_stacks plain";
    let mut recorder = Running::with_stdin(&mut scratch.recorder(options));
    wait_until("three files with stacks", || {
        let files = scratch.list("flight").into_iter().filter(|name| name.ends_with(".tacho"));
        let files = files.map(|name| fs::read(scratch.path("flight").join(name)).unwrap());
        files.filter(|it| !Stacks::parse(it).with_calls(&["plain", "leaf"]).is_empty()).count() >= 3
    });
    assert_eq!(recorder.close_stdin_and_wait(), Some(0));
}

#[test]
fn the_helper_is_the_commands_ancestor_and_the_recorders_cost() {
    let scratch = Scratch::new();
    scratch.compile_optimised("awkward_stacks", "");
    let recorder = scratch.launch_sampled("./awkward_stacks plain");
    scratch.wait_for_calls(&["leaf"], 50);
    let (helper, command) = (helper_of(&recorder), scratch.stacks().samples[0].raw.pid as u32);
    let parent = |pid| status_field(pid, "PPid").parse::<u32>().unwrap();
    assert_eq!(parent(parent(command)), helper);

    let private_kib = |pid| status_field(pid, "RssAnon").replace(" kB", "").parse::<i64>().unwrap();
    let cpu_us = |pid| {
        let schedstat = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
        schedstat.split(' ').next().unwrap().parse::<i64>().unwrap() / 1000
    };
    let helper_kib: i64 = status_field(helper, "VmRSS").replace(" kB", "").parse().unwrap();
    let (least_kib, least_us) =
        (helper_kib + private_kib(parent(command)), cpu_us(helper) + cpu_us(parent(command)));
    let capture = scratch.finish_sampled(recorder).capture;
    let cost = capture.entities("recorder")[0];
    assert!(capture.largest(cost, "peak_rss") >= least_kib);
    assert!(capture.largest(cost, "cpu") >= least_us);
    assert_eq!(status_field(helper, "Name"), "", "the helper has been reaped");
}

fn wait_for_python_workers(scratch: &Scratch) {
    for function in ["in_thread", "in_worker"] {
        scratch.wait_for_stacks(function, |stacks| {
            stacks.with_calls(&[function]).iter().any(|sample| {
                sample.raw.state == ThreadState::Running
                    && sample.thread_name.as_deref() == Some("decoder")
            })
        });
    }
}

#[test]
fn an_ordinary_user_gets_the_lines_and_threads_of_python_and_its_forked_worker() {
    let scratch = Scratch::new();
    let source = fs::read_to_string(format!("{SOURCES}/python_workers.py")).unwrap();
    fs::write(scratch.path("job.py"), &source).unwrap();
    let options = format!("-o run.tacho --flush 0.1 --stacks=50 -- {PYTHON} job.py");
    let recorder = Running::with_stdin(&mut unprivileged_recorder(&scratch, &options));
    wait_for_python_workers(&scratch);
    let stacks = scratch.finish_sampled(recorder);

    let settings = stacks.settings.unwrap();
    assert_eq!((settings.native_hz, settings.python_hz), (50, 50));
    assert_eq!(stacks.missing(), [""; 0]);
    let pids = ["in_thread", "in_worker"].map(|function| {
        let samples = stacks.with_calls(&[function]);
        let first_line = source.lines().position(|it| it.starts_with(&format!("def {function}")));
        let sum_line = first_line.unwrap() as u64 + 3;
        let sample = samples.iter().find(|it| it.frames[0].location == sum_line).unwrap();
        assert!(
            sample.frames[0].module.ends_with("job.py") && sample.raw.kind == SampleKind::Python
        );
        let threads = stacks.capture.entities("thread");
        let tid = Some(sample.raw.tid.into());
        assert!(threads.iter().any(|thread| thread.attributes.int("tid") == tid));
        assert_ne!(sample.raw.pid, sample.raw.tid);
        sample.raw.pid
    });
    assert_ne!(pids[0], pids[1]);
    assert!(!stacks.with_calls(&["_PyEval_EvalFrameDefault"]).is_empty(), "no native stacks");
}

#[test]
fn attaching_to_python_gives_its_stacks_unless_yama_forbids_it() {
    let scratch = Scratch::new();
    let mut target =
        Running::with_stdin(scratch.command(PYTHON).arg(format!("{SOURCES}/python_workers.py")));
    let recorder = scratch.watch(&format!("--stacks --pid {}", target.0.id()));
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    if is_root() || scope.is_err() || scope.unwrap() == "0\n" {
        wait_for_python_workers(&scratch);
    } else {
        scratch.wait_for_stacks("refusal", |stacks| !stacks.missing().is_empty());
        scratch.stacks().assert_missing(&["python_stacks", "may not be read"]);
    }
    assert!(scratch.stop(recorder).is_complete());
    assert_eq!(target.close_stdin_and_wait(), Some(0));
}

#[test]
fn the_option_needs_a_target_and_a_sensible_rate() {
    let scratch = Scratch::new();
    for (options, message) in [
        ("--stacks", "--stacks needs a target"),
        ("--stacks --all", "cannot be used with '--all'"),
        ("--stacks --once --pid 1", "cannot be used with '--once'"),
        ("--stacks=0 -- true", "from 1 to 10000"),
        ("--stacks=1e9 -- true", "from 1 to 10000"),
        ("--stacks 500 -- true", "write --stacks=500"),
    ] {
        let output = expect_exit(&mut scratch.recorder(options), 2);
        assert!(stderr(&output).contains(message), "{options}: {}", stderr(&output));
    }
    assert_eq!(scratch.list("."), [""; 0]);
}
