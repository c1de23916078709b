//! Tests of a /proc that is mounted with `hidepid`, or whose `loadavg` is not the kernel's. Each
//! test changes the mounts of a private namespace, and is skipped if none can be created.

use crate::harness::{Capture, Scratch, expect_exit, stderr};

const UNSHARE: [&str; 5] = ["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"];

/// Runs `setup` and then `script` as process 1 of a new namespace, and returns its stderr.
fn in_namespace(scratch: &Scratch, setup: &str, script: &str) -> Option<String> {
    let shell = |script: &str| {
        let mut command = scratch.command("unshare");
        command.args(UNSHARE).args(["sh", "-ec", script]);
        command
    };
    if !shell(setup).output().is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: cannot run `{setup}` in a private namespace");
        return None;
    }
    Some(stderr(&expect_exit(&mut shell(&format!("{setup}\n{script}")), 0)))
}

fn reports_hidden(capture: &Capture) -> bool {
    let mut absences = capture.entities("missing").into_iter();
    let is_missing = absences.any(|it| it.attributes.bytes("source") == Some(b"hidden processes"));
    assert_eq!(capture.tree().attributes.bytes("lower_bound").is_some(), is_missing);
    is_missing
}

#[test]
fn a_child_is_found_although_the_last_pid_never_changes() {
    for loadavg in ["0.00 0.00 0.00 0/0 0", "0.20 0.10 0.05 1/40 321"] {
        let scratch = Scratch::new();
        let setup = format!("echo {loadavg} >loadavg; mount --bind loadavg /proc/loadavg");
        let script = "$RECORDER -o run.tacho -i 20ms -- sh -c 'sleep 0.3; sleep 1.01; true'";
        let Some(_) = in_namespace(&scratch, &setup, script) else { return };
        assert_eq!(scratch.capture("run.tacho").named("process", "sleep").len(), 2);
    }
}

#[test]
fn hidepid_is_reported_only_when_it_hides_processes_from_the_recorder() {
    let scratch = Scratch::new();
    // A process without capabilities may not trace one that has them, such as this shell.
    let setup = "mount -o remount,hidepid=ptraceable /proc
                 limited='setpriv --bounding-set=-all --inh-caps=-all'; $limited true";
    let script = "$RECORDER -o exempt --all --once
                  $limited $RECORDER -o all --all --once
                  $limited $RECORDER -o name --name sh --once
                  $limited $RECORDER -o launch -- sleep 0.2
                  $limited $RECORDER probe >probe
                  $limited $RECORDER -o pid --pid 1 --once || true";
    let Some(messages) = in_namespace(&scratch, setup, script) else { return };
    let reported =
        ["exempt", "all", "name", "launch"].map(|it| reports_hidden(&scratch.capture(it)));
    assert_eq!(reported, [false, true, true, false]);
    assert!(messages.contains("not recording hidden processes"), "{messages}");
    assert!(messages.contains("process 1 is hidden"), "{messages}");
    assert!(scratch.text("probe").contains("hidepid"));
}
