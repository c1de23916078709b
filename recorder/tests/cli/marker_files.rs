//! Writes to a marker file succeed and are read, whatever happens to the file or its disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Capture, Running, Scratch, expect_exit};
use crate::marks::{as_lines, markers};

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn missing_sources(capture: &Capture) -> String {
    let sources =
        capture.entities("missing").into_iter().filter_map(|it| it.attributes.bytes("source"));
    sources.map(String::from_utf8_lossy).collect()
}

#[test]
fn a_command_that_drops_root_can_write_but_other_users_cannot_find_the_file() {
    if !is_root() {
        return eprintln!("skipped: only root can change user");
    }
    for tmpdir_mode in [0o1777, 0o700] {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("tmp")).unwrap();
        fs::set_permissions(scratch.path("."), PermissionsExt::from_mode(0o755)).unwrap();
        fs::set_permissions(scratch.path("tmp"), PermissionsExt::from_mode(tmpdir_mode)).unwrap();
        let script = r#"set -e; as() { id=$1; shift; setpriv --reuid $id --regid $id --clear-groups "$@"; }
            as 65534 sh -ec 'echo begin a >>$TACHO_MARKS'
            folder=$(dirname "$TACHO_MARKS"); echo "$folder" >folder
            as 65533 sh -c "ls $folder || touch $folder/new || cat /proc/$$/environ || exit 0; exit 1""#;
        expect_exit(scratch.launcher("-o run", script).env("TMPDIR", scratch.path("tmp")), 0);
        assert_eq!(as_lines(&markers(&scratch.capture("run"))), ["Begin a"]);
        assert!(!fs::exists(scratch.text("folder").trim()).unwrap());
    }
}

/// Records a script in a mount namespace in which each of `small` is a tmpfs of 1 MiB, and `tmp` is
/// `$TMPDIR`. `None` if no such namespace can be made here.
fn with_small_disks(scratch: &Scratch, small: &str, setup: &str, script: &str) -> Option<Capture> {
    let unshare = || {
        let mut unshare = scratch.command("unshare");
        unshare.args(["--map-root-user", "--mount"]);
        unshare
    };
    if !unshare().arg("true").status().unwrap().success() {
        eprintln!("skipped: mount namespaces are not allowed");
        return None;
    }
    // The recorder is opened first, since it may be under /tmp.
    let session = format!(
        "mkdir tmp; exec 9<$RECORDER; for folder in {small}; do mount -c -t tmpfs -o size=1M none $folder; done
        {setup}; TMPDIR=$PWD/tmp /proc/self/fd/9 -o run -- sh -ec \"$0\""
    );
    expect_exit(unshare().args(["bash", "-ec", &session, script]), 0);
    Some(scratch.capture("run"))
}

const BURST: &str = r#"seq -f 'count n %.0f' 5000 >>"$TACHO_MARKS""#;

#[test]
fn a_full_or_nearly_full_tmpdir_is_skipped() {
    for filled in ["1024K", "1016K"] {
        let setup = format!("head -c {filled} /dev/zero >tmp/filler");
        let Some(capture) = with_small_disks(&Scratch::new(), "tmp", &setup, BURST) else { return };
        assert_eq!(markers(&capture).len(), 5000);
    }
}

#[test]
fn a_disk_that_fills_during_the_run_still_takes_markers() {
    let script = format!(
        r#"cat /dev/zero >"$(dirname "$TACHO_MARKS")/../filler" || true
        for burst in 1 2 3 4 5 6; do {BURST}; sleep 0.2; done"#
    );
    let capture = with_small_disks(&Scratch::new(), "tmp /dev/shm /tmp", "true", &script);
    assert!(capture.is_none_or(|capture| markers(&capture).len() == 30_000));
}

#[test]
fn with_every_disk_full_markers_are_discarded() {
    let setup = "for folder in tmp /dev/shm /tmp; do head -c 1016K /dev/zero >$folder/filler; done";
    let capture = with_small_disks(&Scratch::new(), "tmp /dev/shm /tmp", setup, BURST);
    assert!(capture.is_none_or(|capture| capture.is_complete() && markers(&capture).is_empty()));
}

#[test]
fn a_command_that_empties_its_tmpdir_can_still_write() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path("."), PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir(scratch.path("tmp")).unwrap();
    let script = r#"set -e; rm -r "$TMPDIR"; mkdir "$TMPDIR"; echo mark after >>"$TACHO_MARKS""#;
    expect_exit(scratch.launcher("-o run", script).env("TMPDIR", scratch.path("tmp")), 0);
    assert_eq!(as_lines(&markers(&scratch.capture("run"))), ["Mark after"]);
}

#[test]
fn a_process_that_outlives_the_recorder_can_still_write() {
    let scratch = Scratch::new();
    let script = r#"(set -e; until [ -e go ]; do sleep 0.02; done
        echo mark late >>"$TACHO_MARKS"; echo "$TACHO_MARKS" >path; mv path wrote) >&- 2>&- &"#;
    expect_exit(&mut scratch.launcher("-o run", script), 0);
    fs::write(scratch.path("go"), "").unwrap();
    scratch.wait_for_file("wrote");
    let left = std::path::PathBuf::from(scratch.text("wrote").trim());
    fs::remove_file(&left).unwrap();
    if is_root() {
        fs::remove_dir(left.parent().unwrap()).unwrap();
    }
}

#[test]
fn a_temporary_file_that_is_deleted_and_made_again_is_still_watched() {
    let scratch = Scratch::new();
    let script = r#"rm "$TACHO_MARKS"; sleep 0.2
        echo begin load >>"$TACHO_MARKS"; sleep 1; echo end load >>"$TACHO_MARKS"; sleep 0.2"#;
    expect_exit(&mut scratch.launcher("-o run -i 1h --system-interval 1h", script), 0);
    let capture = scratch.capture("run");
    let [begin, end] = markers(&capture)[..] else { panic!() };
    assert!(end.time_us - begin.time_us > 700_000);
}

#[test]
fn two_recorders_on_one_file_both_get_every_marker() {
    let scratch = Scratch::new();
    let [mut maker, mut other] = ["maker", "other"].map(|name| {
        let mut recorder = scratch.recorder(&format!("-o {name} --marks marks --flush 50ms"));
        let recorder = Running::start(recorder.stderr(Stdio::null()));
        scratch.wait_for_chunks(name, 1);
        recorder
    });
    // The recorder that made the file reads all of it before the other reads any.
    other.signal(Signal::STOP);
    other.wait_until_stopped();
    expect_exit(&mut scratch.bash("flock marks seq -f 'count n %.0f' 200000 >>marks"), 0);
    maker.signal(Signal::TERM);
    assert!(maker.wait().success());
    other.signal(Signal::CONT);
    other.signal(Signal::TERM);
    assert!(other.wait().success());
    for name in ["maker", "other"] {
        assert_eq!(markers(&scratch.capture(name)).len(), 200_000, "{name}");
    }
}

fn log_watcher(scratch: &Scratch, options: &str, script: &str) -> std::process::Command {
    let mut recorder = scratch.recorder(&format!("{options} --watch-log log"));
    recorder.args(["--mark-on", "done=mark done", "--", "sh", "-c", script]);
    recorder
}

#[test]
fn a_log_that_each_run_rewrites_gives_its_marker_in_every_run() {
    let scratch = Scratch::new();
    expect_exit(&mut log_watcher(&scratch, "-o runs --repeat 3", "echo done >log"), 0);
    for run in 1..=3 {
        let capture = scratch.capture(&format!("runs/run-00{run}.tacho"));
        assert_eq!(as_lines(&markers(&capture)), ["Mark done"], "run {run}");
        assert!(!missing_sources(&capture).contains("markers"));
    }
}

#[test]
fn lines_that_are_overwritten_unread_are_reported() {
    for (before, redirection, lines_read) in [("", ">", 1), ("done\n", ">", 1), ("", ">>", 3)] {
        let scratch = Scratch::new();
        if !before.is_empty() {
            fs::write(scratch.path("log"), before).unwrap();
        }
        let script = format!(
            "touch ready; read go; for n in 1 2 3; do echo done {redirection}log; done; touch written"
        );
        let mut recorder = Running::start(
            log_watcher(&scratch, "-o run", &script).stdin(Stdio::piped()).stderr(Stdio::piped()),
        );
        scratch.wait_for_file("ready");
        recorder.signal(Signal::STOP);
        recorder.wait_until_stopped();
        drop(recorder.0.stdin.take());
        scratch.wait_for_file("written");
        recorder.signal(Signal::CONT);
        assert!(recorder.wait().success());

        let capture = scratch.capture("run");
        let messages = std::io::read_to_string(recorder.0.stderr.take().unwrap()).unwrap();
        assert_eq!(markers(&capture).len(), lines_read);
        assert_eq!(missing_sources(&capture).contains("markers from"), lines_read < 3);
        assert_eq!(messages.contains("lines may have been missed"), lines_read < 3);
    }
}
