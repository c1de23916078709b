//! `--user` runs the command as another user, while the recorder stays root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::harness::{RECORDER, Scratch, WITH_AND_WITHOUT_STACKS, expect_exit, stderr};

/// Returns a folder that any user can enter, or `None` if the tests cannot change user.
fn scratch_for_root() -> Option<Scratch> {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path(""), Permissions::from_mode(0o755)).unwrap();
    rustix::process::geteuid().is_root().then_some(scratch)
}

fn words(command: &mut Command) -> String {
    let output = String::from_utf8(expect_exit(command, 0).stdout).unwrap();
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn ids_groups_and_capabilities_are_all_dropped() {
    let Some(scratch) = scratch_for_root() else { return };
    let none = "0".repeat(16);
    let expected = format!(
        "Uid: 4321 4321 4321 4321 Gid: 100 100 100 100 Groups: 44 100 \
         CapInh: {none} CapPrm: {none} CapEff: {none} CapAmb: {none}"
    );
    // With these secure bits, a change of user alone would keep every capability.
    let privileged = "setpriv --groups 0,6,27 --inh-caps +chown --ambient-caps +chown \
                      --securebits +no_setuid_fixup";
    let show = "grep -E '^(Uid|Gid|Groups|Cap(Inh|Prm|Eff|Amb))' /proc/self/status";
    for options in WITH_AND_WITHOUT_STACKS {
        let recorder = format!("$RECORDER -o run.tacho --force --user 4321:100,44 {options}");
        assert_eq!(
            words(&mut scratch.bash(&format!("{privileged} {recorder} -- {show}"))),
            expected
        );
        assert!(scratch.capture("run.tacho").is_complete());
    }
}

#[test]
fn a_named_user_gets_its_own_groups_and_home_in_warm_ups_too() {
    let Some(scratch) = scratch_for_root() else { return };
    let account = "echo $(id -u daemon) $(id -G daemon) daemon daemon ~daemon 0";
    let expected = words(&mut scratch.bash(account));
    let show = "echo $(id -u) $(id -G) $USER $LOGNAME $HOME $(stat -c %u /proc/$PPID)";
    for (index, user) in ["daemon", expected.split(' ').next().unwrap()].into_iter().enumerate() {
        let options = format!("-o runs{index} --user {user} --warmup 1 --repeat 1");
        assert_eq!(words(&mut scratch.launcher(&options, show)), format!("{expected} {expected}"));
    }
}

#[test]
fn the_user_can_write_markers() {
    let Some(scratch) = scratch_for_root() else { return };
    for marks in ["", "--marks new/marks"] {
        let options = format!("-o run.tacho --force --user 4321:100 {marks}");
        expect_exit(&mut scratch.launcher(&options, r#"echo begin load >>"$TACHO_MARKS""#), 0);
        let capture = scratch.capture("run.tacho");
        assert_eq!(capture.entities("process")[0].attributes.bytes("name"), Some(&b"sh"[..]));
        assert!(!capture.events("markers").is_empty(), "{marks}");
    }
}

#[test]
fn the_command_does_not_start_if_the_user_cannot_be_changed() {
    let scratch = Scratch::new();
    let mut ordinary = scratch.command("setpriv");
    if rustix::process::geteuid().is_root() {
        fs::set_permissions(scratch.path(""), Permissions::from_mode(0o777)).unwrap();
        ordinary.args(["--reuid", "4321", "--regid", "100", "--clear-groups"]);
    }
    fs::copy(RECORDER, scratch.path("recorder")).unwrap();
    ordinary.args(["./recorder", "--user", "daemon", "--", "touch", "started"]);
    assert!(stderr(&expect_exit(&mut ordinary, 125)).contains("--user needs root"));
    let unknown = expect_exit(&mut scratch.launcher("--user no-such-user", "touch started"), 2);
    assert!(stderr(&unknown).contains("no such user"));
    let attached = expect_exit(&mut scratch.recorder("--user daemon --all"), 2);
    assert!(stderr(&attached).contains("--user needs a command"));
    assert_eq!(scratch.list(""), ["recorder"]);
}
