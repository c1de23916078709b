//! A launched command runs as it would alone.

use std::fs;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::{Running, Scratch, WITH_AND_WITHOUT_STACKS, expect_exit, stderr, wait_until};

/// What a command prints after `setup`, which must be the same with and without the recorder.
fn assert_same_without_recorder(setup: &str, command: &str) -> String {
    let scratch = Scratch::new();
    let recorders = ["", "$RECORDER -o run.tacho --", "$RECORDER -o stacks.tacho --stacks --"];
    let [alone, recorded, sampled] = recorders.map(|recorder| {
        let output = expect_exit(&mut scratch.bash(&format!("{setup} {recorder} {command}")), 0);
        String::from_utf8(output.stdout).unwrap()
    });
    assert_eq!([&recorded, &sampled], [&alone; 2]);
    assert!(["run.tacho", "stacks.tacho"].iter().all(|name| scratch.capture(name).is_complete()));
    alone
}

#[test]
fn stdio_passes_through() {
    let scratch = Scratch::new();
    let script = "printf 'a\\0b' | $RECORDER -o run.tacho -- sh -c 'cat; echo oops >&2'";
    let output = expect_exit(&mut scratch.bash(script), 0);
    assert_eq!(output.stdout, b"a\0b");
    assert!(stderr(&output).contains("oops\n"));
}

#[test]
fn closed_stdio_stays_closed_and_no_descriptor_leaks() {
    let list = "sh -c 'for n in 0 1 2 3 4 5 6 7 8 9; do [ -e /proc/$$/fd/$n ] && open=$open$n; done; echo $open >&7'";
    assert_eq!(
        assert_same_without_recorder("exec 7>&1 <&- >&- 2>&- 3>&- 4>&- 5>&- 6>&- 8>&- 9>&-;", list),
        "7\n"
    );
}

#[test]
fn the_signal_mask_and_dispositions_pass_through() {
    let show = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    let plain = assert_same_without_recorder("env --default-signal", show);
    let changed = assert_same_without_recorder(
        "env --default-signal --ignore-signal=PIPE,CHLD --block-signal=USR1",
        show,
    );
    let bits = |text: &str| -> Vec<u64> {
        text.lines()
            .map(|line| u64::from_str_radix(&line[8..], 16).unwrap() & 0x7fff_ffff)
            .collect()
    };
    assert_eq!(bits(&plain), [0, 0]);
    assert_eq!(
        bits(&changed),
        [1 << (libc::SIGUSR1 - 1), 1 << (libc::SIGPIPE - 1) | 1 << (libc::SIGCHLD - 1)]
    );
}

#[test]
fn limits_the_environment_and_the_process_group_pass_through() {
    let limits = assert_same_without_recorder(
        "ulimit -Sn 64; ulimit -Ss 4000; umask 027;",
        "sh -c 'ulimit -n; umask; cat /proc/self/limits'",
    );
    assert!(limits.starts_with("64\n0027\n"));
    assert_eq!(assert_same_without_recorder("KEPT=yes", "printenv KEPT"), "yes\n");
    assert_same_without_recorder("", "cut -d' ' -f5,6 /proc/self/stat");
}

#[test]
fn the_exit_status_passes_through_and_is_recorded() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        expect_exit(&mut scratch.launcher(&format!("-o run.tacho {stacks}"), "exit 42"), 42);
        let capture = scratch.capture("run.tacho");
        assert!(capture.is_complete());
        assert_eq!(capture.events("exit")[0].attributes.int("code"), Some(42));
    }
}

#[test]
fn the_recorder_dies_of_the_commands_signal_without_a_core() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        for signal in [libc::SIGSEGV, libc::SIGPIPE, libc::SIGKILL, libc::SIGRTMIN() + 3] {
            let scratch = Scratch::new();
            let script = format!(
                "ulimit -Sc hard; exec $RECORDER {stacks} -o run.tacho -- sh -c 'ulimit -c 0; kill -{signal} $$'"
            );
            let status = scratch.bash(&script).output().unwrap().status;
            assert_eq!((status.signal(), status.core_dumped()), (Some(signal), false));
            let capture = scratch.capture("run.tacho");
            assert!(capture.is_complete());
            assert_eq!(capture.events("exit")[0].attributes.int("signal"), Some(signal.into()));
        }
    }
}

#[test]
fn a_command_that_cannot_run_leaves_everything_as_it_was() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        fs::write(scratch.path("old.tacho"), "earlier").unwrap();
        let output =
            expect_exit(&mut scratch.recorder(&format!("{stacks} -o new.tacho -- ./absent")), 127);
        assert!(stderr(&output).contains("cannot run ./absent: No such file"));
        expect_exit(&mut scratch.recorder("--force -o old.tacho -- ./old.tacho"), 126);
        assert_eq!(scratch.list("."), ["old.tacho"]);
        assert_eq!(scratch.text("old.tacho"), "earlier");
    }
}

#[test]
fn a_script_without_an_interpreter_line_runs() {
    assert_eq!(
        assert_same_without_recorder("echo 'echo \"$1\"' >job; chmod +x job;", "./job 'a b'"),
        "a b\n"
    );
}

#[test]
fn signals_are_forwarded_even_after_the_recording_has_ended() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let script = "trap 'touch got' USR1; trap 'exit 9' TERM; touch ready; while [ -e ready ]; do sleep 0.05; done";
        let mut recorder =
            Running::start(&mut scratch.launcher(&format!("-o run.tacho -d 0.5 {stacks}"), script));
        scratch.wait_for_file("ready");
        recorder.signal(Signal::USR1);
        scratch.wait_for_file("got");
        wait_until("the end of the capture", || scratch.capture("run.tacho").ended);
        recorder.signal(Signal::TERM);
        assert_eq!(recorder.wait().code(), Some(9));
    }
}

#[test]
fn a_pipe_that_the_command_closes_reaches_end_of_file() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let (mut reader, writer) = io::pipe().unwrap();
        let job = "touch on; exec >&- 5>&-; for i in $(seq 600); do [ -e on ] || exit 0; sleep 0.05; done; exit 1";
        let script = format!("exec $RECORDER {stacks} -o run.tacho -- sh -c '{job}' 5>&1");
        let mut recorder = Running::start(scratch.bash(&script).stdout(writer));
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
        fs::remove_file(scratch.path("on")).unwrap();
        assert!(recorder.wait().success());
    }
}

#[test]
fn after_kill_9_the_command_runs_on_and_every_flush_is_readable() {
    let scratch = Scratch::new();
    let script = "touch on; while [ -e on ]; do sleep 0.05; done; touch finished";
    let mut recorder =
        Running::start(&mut scratch.launcher("-o run.tacho -i 20ms --flush 0.1", script));
    scratch.wait_for_file("on");
    scratch.wait_for_chunks("run.tacho", 5);
    recorder.signal(Signal::KILL);
    recorder.wait();

    let capture = scratch.capture("run.tacho");
    assert!(!capture.ended && capture.chunks.starts_with(&[0, 1, 2, 3, 4]));
    // The fifth flush came no sooner than 0.4 s in, and holds the sample that was taken with it.
    assert!(capture.times_us("tasks").last().unwrap() - capture.segments[0].start_us >= 400_000);
    fs::remove_file(scratch.path("on")).unwrap();
    scratch.wait_for_file("finished");
}

#[test]
fn launching_a_container_client_causes_a_warning() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/bin/sh", scratch.path("docker")).unwrap();
    fs::write(scratch.path("run"), "exit 0").unwrap();
    let output = expect_exit(&mut scratch.recorder("-o run.tacho -- ./docker run image"), 0);
    assert!(stderr(&output).contains("only the docker client"));
    assert!(stderr(&output).contains("docker inspect -f '{{.State.Pid}}' NAME"));
}
