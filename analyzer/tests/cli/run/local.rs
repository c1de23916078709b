//! `tacho run` on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use super::{Job, REPORT_SIGNALS, finish, list, tacho_run};
use crate::harness::{Run, Scratch};

fn run(scratch: &Scratch, options: &str, command: &[&str]) -> Run {
    finish(&mut tacho_run(scratch, options, command))
}

#[test]
fn the_commands_output_and_status_come_with_its_summary() {
    let scratch = Scratch::new();
    let script =
        scratch.write("sub/script", "echo $GREETING from ${PWD##*/}; echo oops >&2; exit 3");
    let options = "--cwd sub --env GREETING=a=b --tag build=7 -i 20ms";
    let run =
        run(&scratch, options, &["sh", script.to_str().unwrap()]).exits(3).prints("exit 3 CPU");
    assert!(run.stdout.starts_with("a=b from sub\n") && !run.stdout.contains("oops"));
    let [ignore, capture] = &list(&scratch, ".tacho")[..] else { panic!("{run:?}") };
    assert_eq!(ignore, ".gitignore");
    assert!(
        run.stderr.contains("oops\n") && run.stderr.contains(&format!("recorded .tacho/{capture}"))
    );
    let summary = scratch.summary(&format!(".tacho/{capture}"), &[]);
    assert_eq!(summary["exit"]["code"], 3);
    assert_eq!(summary["capture"]["tags"]["build"], "7");
    assert_eq!(summary["capture"]["complete"], true);
}

#[test]
fn quiet_and_no_summary_leave_only_the_commands_output() {
    let run = run(&Scratch::new(), "-q --no-summary", &["echo", "alone"]).exits(0);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("alone\n", ""));
}

#[test]
fn absent_hardware_takes_one_line_of_the_summary() {
    let run = run(&Scratch::new(), "--sysroot .", &["true"]).exits(0);
    assert_eq!(run.stdout.matches("NPU").count(), 1, "{}", run.stdout);
    run.prints("Missing NPU load, CPU clocks, temperatures: none found");
}

#[test]
fn last_is_the_previous_run_of_the_same_command() {
    let scratch = Scratch::new();
    let against_last =
        |word| run(&scratch, "--against last --no-summary", &["true", word]).exits(0);
    assert!(against_last("a").stderr.contains("no earlier run"));
    let first = list(&scratch, ".tacho").remove(1);
    assert!(against_last("b").stderr.contains("no earlier run"));
    against_last("a").prints(&first).prints(&first.replace("-001.", "-002."));
    let third = against_last("a").prints(&first.replace("-001.", "-002."));
    assert!(!third.stdout.contains(&first));
    assert!(
        run(&scratch, "--against last --cwd /", &["true", "a"]).stderr.contains("no earlier run")
    );
}

#[test]
fn repeats_are_summarised_together_and_can_be_compared() {
    let scratch = Scratch::new();
    let count = ["sh", "-c", "echo >>count"];
    run(&scratch, "--repeat 3 --warmup 1 -o base", &count)
        .exits(0)
        .prints("run-003")
        .prints("3 runs");
    assert_eq!(scratch.read("count").len(), 4);
    assert_eq!(list(&scratch, "base"), ["run-001.tacho", "run-002.tacho", "run-003.tacho"]);
    run(&scratch, "--repeat 2 --against base --no-summary", &count).exits(0).prints("base");
}

#[test]
fn a_run_that_never_starts_shows_and_leaves_nothing() {
    let scratch = Scratch::new();
    run(&scratch, "-o old.tacho", &["true"]).exits(0);
    let started = ["touch", "started"];
    for (options, command, status, message) in [
        ("-o old.tacho", &started[..], 125, "add --force"),
        ("-o old.tacho --force", &["./absent"], 127, "cannot run ./absent"),
        ("", &["./absent"], 127, "cannot run ./absent"),
        ("--repeat 2", &["./absent"], 127, "cannot run ./absent"),
        ("-i never", &started, 2, "never"),
        ("--against absent.tacho", &started, 2, "absent.tacho"),
        ("--against old.tacho -o old.tacho --force", &started, 2, "is the input"),
        ("-o -", &started, 2, "must name a file"),
        ("--push old.tacho", &started, 2, "--on"),
        ("--env PATH", &started, 2, "NAME=VALUE"),
        ("--cwd absent", &started, 125, "--cwd absent"),
        ("./infer model", &[], 2, "put -- before it"),
    ] {
        let run = run(&scratch, options, command).exits(status);
        assert!(run.stdout.is_empty() && run.stderr.contains(message), "{options}: {run:?}");
    }
    assert_eq!(list(&scratch, ""), [".tacho", "old.tacho"]);
    assert_eq!(list(&scratch, ".tacho"), [".gitignore"]);
}

#[test]
fn a_signal_reaches_the_command_once_however_it_is_sent() {
    for options in ["", "--stacks", "--repeat 1"] {
        for send in [Job::signal, Job::signal_group] {
            let scratch = Scratch::new();
            let options = format!("--no-summary {options}");
            let mut job =
                Job::start(&mut tacho_run(&scratch, &options, &["sh", "-c", REPORT_SIGNALS]));
            send(&job, Signal::SIGTERM);
            let (status, stdout, stderr) = job.wait();
            assert_eq!(
                (status.code(), stdout.as_str()),
                (Some(7), "TERM\n"),
                "{options}: {stderr}"
            );
        }
    }
}

#[test]
fn after_ctrl_c_the_summary_is_printed_and_tacho_dies_of_the_signal() {
    let scratch = Scratch::new();
    let mut job =
        Job::start(&mut tacho_run(&scratch, "", &["sh", "-c", "echo ready; exec sleep 60"]));
    job.signal_group(Signal::SIGINT);
    let (status, stdout, _) = job.wait();
    assert_eq!(status.signal(), Some(Signal::SIGINT as i32));
    assert!(stdout.contains("SIGINT"), "{stdout}");
}

#[test]
fn every_option_of_the_recorder_is_accepted() {
    let scratch = Scratch::new();
    let options = |help: Run| -> BTreeSet<String> {
        let lines = help.stdout.lines().map(str::trim_start).filter(|it| it.starts_with('-'));
        lines.map(|line| line.split("  ").next().unwrap().to_owned()).collect()
    };
    let mut absent = &options(scratch.record(&["-h"])) - &options(scratch.tacho(&["run", "-h"]));
    absent.remove("-V, --version");
    assert_eq!(absent, BTreeSet::new());
}

#[test]
fn options_keep_their_order_and_need_no_command_with_a_target() {
    let scratch = Scratch::new();
    let has_threads = |options: &str| {
        let options = format!("--pid {} --once -o run.tacho --force {options}", std::process::id());
        run(&scratch, &options, &[]).exits(0);
        scratch.summary("run.tacho", &[])["processes"][0]["threads"].get(0).is_some()
    };
    assert!(has_threads("--no-threads --threads"));
    assert!(!has_threads("--threads --no-threads"));
    run(&scratch, "", &[]).fails_with(&["COMMAND"]);
}

#[test]
fn other_captures_in_the_output_folder_stay_out_of_the_results() {
    let scratch = Scratch::new();
    run(&scratch, "-o runs/an-older-baseline.tacho", &["true"]).exits(0);
    let single = run(&scratch, "-o runs/new.tacho --against runs", &["true"]).exits(0);
    single.prints("runs → runs/new.tacho");
    let series = run(&scratch, "--repeat 2 -o runs --against runs/new.tacho", &["true"]).exits(0);
    series.prints("runs/run-002.tacho: true").prints("2 runs").prints("→ runs (2 runs)");
    let before = fs::read(scratch.path("runs/run-001.tacho")).unwrap();
    run(&scratch, "--repeat 2 -o runs --force --against runs/run-001.tacho", &["true"])
        .fails_with(&["could replace runs/run-001.tacho"]);
    assert_eq!(fs::read(scratch.path("runs/run-001.tacho")).unwrap(), before);
}

#[test]
fn a_preloaded_library_is_loaded_into_the_command_alone() {
    for options in ["", "--repeat 1", "--stacks"] {
        let options = format!("--env LD_PRELOAD=/absent.so -q --no-summary {options}");
        let run = run(&Scratch::new(), &options, &["true"]).exits(0);
        assert_eq!(run.stderr.matches("/absent.so").count(), 1, "{options}: {}", run.stderr);
    }
}

#[test]
fn a_summary_that_cannot_be_written_turns_only_success_into_failure() {
    for (command, status) in [("true", 125), ("false", 1)] {
        let (scratch, full) = (Scratch::new(), fs::File::create("/dev/full").unwrap());
        finish(tacho_run(&scratch, "", &[command]).stdout(full)).exits(status);
    }
}
