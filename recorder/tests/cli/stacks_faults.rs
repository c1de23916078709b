//! Whatever keeps stacks from being sampled, the target is unharmed, the counters are complete, and
//! the capture says what is missing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};
use tachograph_schema::stacks::protocol::{GREETING, Report};
use tachograph_schema::stacks::{FrameKind, StackSettings};

use crate::harness::{RECORDER, Running, Scratch, expect_exit, stderr, wait_until};
use crate::losses::full_pipe;
use crate::stack_samples::{
    OPTIONS, Sample, Stacks, children_of, helper_of, helper_path, status_field,
};
use crate::workloads::SOURCES;

fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

fn with_awkward_stacks(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile_optimised("awkward_stacks", options);
    scratch
}

/// Records `awkward_stacks` until 40 samples match, and asserts that most do.
#[track_caller]
fn assert_most_samples(scratch: &Scratch, kind: &str, matches: impl Fn(&Sample) -> bool) -> Stacks {
    let count = |stacks: &Stacks| stacks.native().filter(|sample| matches(sample)).count();
    let recorder = scratch.launch_sampled(&format!("./awkward_stacks {kind}"));
    scratch.wait_for_stacks("matching samples", |stacks| count(stacks) >= 40);
    let stacks = scratch.finish_sampled(recorder);
    assert!(count(&stacks) * 4 >= stacks.samples.len() * 3, "{} samples", stacks.samples.len());
    stacks
}

#[test]
fn python_is_still_sampled_when_perf_events_are_refused() {
    let scratch = Scratch::new();
    scratch.compile("deny_perf", "deny_perf");
    let script = format!(
        "exec ./deny_perf $RECORDER {OPTIONS} -- /usr/bin/python3 '{SOURCES}/python_workers.py' 2>log"
    );
    let recorder = Running::with_stdin(&mut scratch.bash(&script));
    scratch.wait_for_calls(&["in_worker"], 1);
    let stacks = scratch.finish_sampled(recorder);
    stacks.assert_missing(&["native_stacks: ", "seccomp", "CAP_PERFMON"]);
    assert_eq!((stacks.settings.unwrap().native_hz, stacks.native().count()), (0, 0));
    assert!(scratch.text("log").contains("not recording native_stacks"));
}

/// Launches and attaches with a copy of the recorder, beside which `helper` is the helper's script.
fn assert_missing_with_helper(scratch: &Scratch, helper: Option<&str>, reason: &[&str]) {
    expect_exit(scratch.command("cp").args([RECORDER, "."]), 0);
    if let Some(script) = helper {
        let install = r#"printf '%s\n' "$SCRIPT" >tacho-stacks; chmod +x tacho-stacks"#;
        expect_exit(scratch.bash(install).env("SCRIPT", script), 0);
    }
    for (target, code) in [("-- sh -c 'sleep 0.2; exit 7'", 7), ("--pid $! -d 0.2", 0)] {
        let script = format!(
            "sleep 600 <&- >&- 2>&- & PATH=/usr/bin:/bin ./tacho-record --force {OPTIONS} {target}
             code=$?; kill $!; exit $code"
        );
        let output = expect_exit(&mut scratch.bash(&script), code);
        assert_eq!(stderr(&output).matches("not recording stacks: ").count(), 1);
        let stacks = scratch.stacks();
        stacks.assert_missing(reason);
        assert!(stacks.capture.is_complete() && !stacks.capture.entities("process").is_empty());
    }
}

#[test]
fn an_absent_helper_is_reported() {
    assert_missing_with_helper(
        &Scratch::new(),
        None,
        &["not found beside tacho-record or on PATH"],
    );
}

#[test]
fn a_helper_of_another_version_is_refused() {
    let script = "#!/bin/sh\necho tacho-stacks 0.0.1 protocol 0; sleep 1";
    let reason = ["is \"tacho-stacks 0.0.1 protocol 0\"", "of this release"];
    assert_missing_with_helper(&Scratch::new(), Some(script), &reason);
}

#[test]
fn a_helper_that_cannot_run_is_reported() {
    assert_missing_with_helper(&Scratch::new(), Some("#!/absent/loader"), &["/tacho-stacks"]);
}

#[test]
fn a_helper_that_never_answers_is_given_up() {
    let script = "#!/bin/sh\nexec sleep 600";
    assert_missing_with_helper(&Scratch::new(), Some(script), &["did not answer"]);
}

#[test]
fn a_helper_that_sends_garbage_is_given_up() {
    let scratch = Scratch::new();
    let ready = Report::Ready(StackSettings::default()).encode();
    fs::write(scratch.path("output"), [GREETING.as_bytes(), &ready, b"garbage"].concat()).unwrap();
    let script = "#!/bin/sh\ncat output; exec sleep 600";
    assert_missing_with_helper(&scratch, Some(script), &["sent bad data"]);
}

#[test]
fn the_helper_is_found_on_the_path() {
    let scratch = Scratch::new();
    scratch.compile_optimised("nested_calls", "");
    let script =
        format!("cp $RECORDER .; PATH=$FOLDER ./tacho-record {OPTIONS} -- ./nested_calls 200000");
    expect_exit(scratch.bash(&script).env("FOLDER", helper_path().parent().unwrap()), 0);
    assert!(!scratch.stacks().with_calls(&["inner"]).is_empty());
}

#[test]
fn another_proc_folder_gives_no_stacks() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("proc")).unwrap();
    expect_exit(&mut scratch.recorder(&format!("{OPTIONS} --procfs proc -- true")), 0);
    scratch.stacks().assert_missing(&["leave out --procfs"]);
}

#[test]
fn killing_the_helper_harms_neither_the_command_nor_its_status_or_signals() {
    let scratch = with_awkward_stacks("");
    let script =
        "trap 'touch got' USR1; ./awkward_stacks plain <&7 & while ! wait; do :; done; exit 7";
    let script = format!("exec 7<&0; {script}");
    let mut recorder = Running::with_stdin(&mut scratch.launcher(OPTIONS, &script));
    scratch.wait_for_calls(&["leaf"], 1);
    send(helper_of(&recorder), Signal::KILL);
    scratch.wait_for_stacks("reason", |stacks| !stacks.missing().is_empty());
    recorder.signal(Signal::USR1);
    scratch.wait_for_file("got");
    assert_eq!(recorder.close_stdin_and_wait(), Some(7));

    let stacks = scratch.stacks();
    stacks.assert_missing(&["stacks: tacho-stacks was killed"]);
    assert!(stacks.capture.is_complete());
    let cost = stacks.capture.entities("recorder")[0];
    assert!(stacks.capture.values(cost, "cpu").is_sorted());
}

#[test]
fn killing_the_helper_does_not_end_an_attached_recording() {
    let scratch = with_awkward_stacks("");
    let mut target = scratch.workload("awkward_stacks plain");
    let recorder = scratch.watch(&format!("--stacks --pid {}", target.pid()));
    send(helper_of(&recorder), Signal::KILL);
    scratch.wait_for_stacks("reason", |stacks| !stacks.missing().is_empty());
    assert_eq!(
        scratch.stop(recorder).events("end")[0].attributes.bytes("reason").unwrap(),
        b"signal"
    );
    scratch.stacks().assert_missing(&["was killed"]);
    assert_eq!(target.0.close_stdin_and_wait(), Some(0));
}

#[test]
fn a_hung_helper_is_reported_until_it_recovers_and_does_not_hold_up_the_end() {
    let scratch = with_awkward_stacks("");
    let recorder = scratch.launch_sampled("./awkward_stacks plain");
    scratch.wait_for_calls(&["leaf"], 1);
    let helper = helper_of(&recorder);
    send(helper, Signal::STOP);
    scratch.wait_for_stacks("reason", |stacks| !stacks.missing().is_empty());
    scratch.stacks().assert_missing(&["stacks: tacho-stacks does not answer"]);

    let before = scratch.stacks().samples.len();
    send(helper, Signal::CONT);
    scratch.wait_for_stacks("recovery", |stacks| stacks.samples.len() > before && stacks.lost > 0);
    send(helper, Signal::STOP);
    assert_eq!(scratch.finish_sampled(recorder).missing().len(), 2);
    assert_eq!(status_field(helper, "Name"), "");
}

#[test]
fn killing_the_recorder_ends_its_other_processes_but_not_the_command() {
    for kills_outer in [true, false] {
        let scratch = Scratch::new();
        let script = "touch on; while [ -e on ]; do sleep 0.05; done; touch finished";
        let mut outer = Running::start(&mut scratch.launcher(OPTIONS, script));
        scratch.wait_for_file("on");
        let helper = helper_of(&outer);
        let inner = children_of(helper)[0];
        send(helper, Signal::STOP);
        send(if kills_outer { outer.0.id() } else { inner }, Signal::KILL);
        assert_eq!(outer.wait().signal(), Some(libc::SIGKILL));
        // A container's first process may leave zombies unreaped.
        let is_gone = |&pid: &u32| matches!(status_field(pid, "State").get(..1), None | Some("Z"));
        wait_until("the others to exit", || [helper, inner].iter().all(is_gone));
        fs::remove_file(scratch.path("on")).unwrap();
        scratch.wait_for_file("finished");
    }
}

#[test]
fn a_stripped_binary_is_unwound_and_gives_addresses_instead_of_names() {
    let scratch = with_awkward_stacks("");
    let symbols = expect_exit(&mut scratch.bash("nm awkward_stacks; strip awkward_stacks"), 0);
    let symbols = String::from_utf8(symbols.stdout).unwrap();
    let addresses = ["leaf", "plain", "main"].map(|name| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    });
    let stacks = assert_most_samples(&scratch, "plain", |sample| {
        let frames = sample.frames.iter().take(3);
        sample.is_complete()
            && frames.clone().all(|frame| frame.function.is_empty() && frame.has_build_id)
            && frames.map(|frame| frame.location).eq(addresses)
    });
    assert_eq!(stacks.missing(), [""; 0]);
}

#[test]
fn a_binary_that_was_deleted_before_attaching_keeps_its_names() {
    let scratch = with_awkward_stacks("");
    let target = scratch.workload("awkward_stacks plain");
    fs::remove_file(scratch.path("awkward_stacks")).unwrap();
    let recorder = scratch.watch(&format!("--stacks --pid {}", target.pid()));
    scratch.wait_for_calls(&["main", "plain", "leaf"], 1);
    assert!(scratch.stop(recorder).is_complete());
}

#[test]
fn damaged_section_headers_are_reported_and_the_code_is_still_unwound() {
    // `e_shoff` of a 64-bit ELF header. The kernel does not read it.
    let scratch = with_awkward_stacks("");
    let damage = r"printf '\377\377\377\377' | dd of=awkward_stacks bs=1 seek=40 conv=notrunc";
    expect_exit(&mut scratch.bash(damage), 0);
    let stacks = assert_most_samples(&scratch, "plain", |sample| {
        sample.is_complete() && sample.frames[0].function.is_empty() && sample.frames.len() > 3
    });
    stacks.assert_missing(&["native_stacks:/", "/awkward_stacks: ", "section headers are damaged"]);
}

#[test]
fn damaged_unwind_tables_give_truncated_stacks() {
    let scratch = with_awkward_stacks("");
    let damage = "objcopy --dump-section .eh_frame=good awkward_stacks
                  tr '\\0-\\377' '\\200-\\377\\0-\\177' <good >bad
                  objcopy --update-section .eh_frame=bad awkward_stacks";
    expect_exit(&mut scratch.bash(damage), 0);
    assert_most_samples(&scratch, "plain", |it| {
        it.frames[0].function == "leaf" && !it.is_complete()
    });
}

#[test]
fn deep_recursion_gives_truncated_stacks() {
    assert_most_samples(&with_awkward_stacks(""), "recursion", |sample| {
        sample.has_calls(&["recurse", "recurse", "leaf"]) && !sample.is_complete()
    });
}

#[test]
fn endless_recursion_crashes_the_command_as_it_would_alone() {
    let scratch = with_awkward_stacks("");
    let script =
        format!("ulimit -c 0 -s 8192; exec $RECORDER {OPTIONS} -- ./awkward_stacks overflow");
    assert_eq!(scratch.bash(&script).output().unwrap().status.signal(), Some(libc::SIGSEGV));
    let stacks = scratch.stacks();
    assert!(stacks.capture.is_complete());
    assert!(stacks.with_calls(&["recurse"; 100]).iter().any(|sample| !sample.is_complete()));
}

#[test]
fn generated_code_is_an_unknown_frame_below_its_caller() {
    assert_most_samples(&with_awkward_stacks(""), "jit", |sample| {
        sample.frames[0].kind == FrameKind::Unknown
            && sample.has_calls(&["main", "call_generated_code", ""])
    });
}

#[test]
fn a_signal_handler_is_unwound_into_the_code_that_it_interrupted() {
    assert_most_samples(&with_awkward_stacks(""), "signal", |sample| {
        sample.has_calls(&["handler", "leaf"]) && sample.has_calls(&["main"])
    });
}

#[test]
fn a_static_program_is_unwound() {
    assert_most_samples(&with_awkward_stacks("-static"), "plain", |sample| {
        sample.has_calls(&["main", "plain", "leaf"]) && sample.is_complete()
    });
}

#[test]
fn a_thousand_threads_are_sampled_after_a_launch_and_after_attaching() {
    let scratch = with_awkward_stacks("");
    let wait_for_many_threads = || {
        scratch.wait_for_stacks("samples of 300 threads", |stacks| {
            let samples = stacks.with_calls(&["take_turns"]);
            BTreeSet::from_iter(samples.iter().map(|sample| sample.raw.tid)).len() >= 300
        });
    };
    let options = "-o run.tacho --stacks=499 -i 0.5";
    let recorder = Running::with_stdin(
        &mut scratch.recorder(&format!("{options} -- ./awkward_stacks threads")),
    );
    wait_for_many_threads();
    assert_eq!(scratch.finish_sampled(recorder).capture.entities("thread").len(), 1000);
    fs::remove_file(scratch.path("run.tacho")).unwrap();

    let mut target = scratch.workload("awkward_stacks threads");
    wait_until("the threads", || status_field(target.pid(), "Threads") == "1000");
    let recorder =
        Running::start(&mut scratch.recorder(&format!("{options} --pid {}", target.pid())));
    wait_for_many_threads();
    assert_eq!(scratch.stop(recorder).entities("thread").len(), 1000);
    assert_eq!(target.0.close_stdin_and_wait(), Some(0));
}

#[test]
fn attaching_says_so_when_descriptors_run_out() {
    let scratch = with_awkward_stacks("");
    let target = scratch.workload("awkward_stacks threads");
    wait_until("the threads", || status_field(target.pid(), "Threads") == "1000");
    let script = format!("ulimit -n 900; exec $RECORDER {OPTIONS} -i 0.5 --pid {}", target.pid());
    let recorder = Running::start(&mut scratch.bash(&script));
    scratch.wait_for_calls(&["take_turns"], 1);
    assert!(scratch.stop(recorder).is_complete());
    scratch.stacks().assert_missing(&["some threads are not sampled", "ulimit -Hn"]);
}

#[test]
fn a_stalled_output_costs_stack_samples_but_no_counters() {
    let scratch = with_awkward_stacks("");
    let (mut reader, writer, filler_bytes) = full_pipe();
    let mut command = scratch.recorder("-o - --stacks=499 -- ./awkward_stacks varied");
    command.stdout(writer).stderr(File::create(scratch.path("log")).unwrap());
    let mut recorder = Running::with_stdin(&mut command);
    drop(command);
    wait_until("samples to be dropped", || scratch.text("log").contains("dropping stack samples"));

    drop(recorder.0.stdin.take());
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    assert!(recorder.wait().success(), "{}", scratch.text("log"));
    let stacks = Stacks::parse(&bytes[filler_bytes..]);
    assert!(stacks.capture.is_complete() && stacks.capture.events("dropped").is_empty());
    assert!(stacks.lost > 0 && !stacks.with_calls(&["branch"]).is_empty());
}
