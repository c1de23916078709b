//! Keys pressed at a terminal, which `script` provides.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Running, Scratch, WITH_AND_WITHOUT_STACKS, wait_until};

/// Runs `session` in bash on a new terminal. `job` is there as job.sh, and once it has run its
/// first lines it writes the recorder's pid to `ready` and idles.
fn on_a_terminal(scratch: &Scratch, session: &str, job: &str) -> (Running, Pid) {
    let idle = "echo $PPID >pid; mv pid ready; while [ -e ready ]; do sleep 0.05; done";
    fs::write(scratch.path("job.sh"), format!("{job}\n{idle}")).unwrap();
    fs::write(scratch.path("session.sh"), session).unwrap();
    let mut script = scratch.command("env");
    script.args([
        "--default-signal",
        "SHELL=/bin/sh",
        "script",
        "-qec",
        "exec bash session.sh",
        "/dev/null",
    ]);
    let terminal = Running::start(script.stdin(Stdio::piped()).stdout(Stdio::null()));
    scratch.wait_for_file("ready");
    (terminal, Pid::from_raw(scratch.text("ready").trim().parse().unwrap()).unwrap())
}

fn press(terminal: &mut Running, key: u8) {
    terminal.0.stdin.as_mut().unwrap().write_all(&[key & 0x1f]).unwrap();
}

#[test]
fn ctrl_c_reaches_the_command_once_and_stops_a_loop() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let session =
            &format!("for n in 1 2; do $RECORDER {stacks} -o runs/$n.tacho -- sh job.sh; done");
        let job = "trap 'echo INT >>got' INT; trap 'trap - INT; kill -INT $$' TERM";
        let (mut terminal, recorder) = on_a_terminal(&scratch, session, job);
        // The recorder is held back, so that a second SIGINT could not merge with the first.
        kill_process(recorder, Signal::STOP).unwrap();
        press(&mut terminal, b'C');
        scratch.wait_for_file("got");
        kill_process(recorder, Signal::CONT).unwrap();
        kill_process(recorder, Signal::TERM).unwrap();

        assert_eq!(terminal.wait().code(), Some(130));
        assert_eq!(scratch.text("got"), "INT\n");
        assert_eq!(scratch.list("runs"), ["1.tacho"]);
        assert!(scratch.capture("runs/1.tacho").is_complete());
    }
}

#[test]
fn ctrl_c_reaches_a_command_that_left_the_process_group() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let session = format!("$RECORDER {stacks} -o run.tacho -- setsid sh job.sh");
        let (mut terminal, _) = on_a_terminal(&scratch, &session, "");
        press(&mut terminal, b'C');
        assert_eq!(terminal.wait().code(), Some(130));
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_resumes_it() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let session = &format!(
            "set -m; $RECORDER {stacks} -o run.tacho -- bash job.sh; echo $? >stopped; rm ready; fg"
        );
        let (mut terminal, _) = on_a_terminal(&scratch, session, "");
        press(&mut terminal, b'Z');
        assert!(terminal.wait().success());
        assert_eq!(scratch.text("stopped"), format!("{}\n", 128 + libc::SIGTSTP));
        assert!(scratch.capture("run.tacho").is_complete());
    }
}

#[test]
fn a_hang_up_reaches_the_command_when_the_recorder_leads_the_session() {
    for stacks in WITH_AND_WITHOUT_STACKS {
        let scratch = Scratch::new();
        let session = &format!("exec $RECORDER {stacks} -o run.tacho -- sh job.sh");
        let (terminal, _) = on_a_terminal(&scratch, session, "");
        terminal.signal(Signal::KILL);
        wait_until("the end of the capture", || scratch.capture("run.tacho").ended);
        let signal = scratch.capture("run.tacho").events("exit")[0].attributes.int("signal");
        assert_eq!(signal, Some(libc::SIGHUP.into()));
    }
}

#[test]
fn a_capture_is_not_written_to_a_terminal() {
    let scratch = Scratch::new();
    let mut script = scratch.command("script");
    let output = script.args(["-qec", "$RECORDER --once -o -", "/dev/null"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("redirect -o -"));
}
