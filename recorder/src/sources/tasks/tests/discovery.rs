//! Tests of processes that the last pid does not reveal, that `hidepid` hides, or whose parent is
//! unknown.

use tachograph_schema::Change;
use tachograph_schema::catalogue::{entity, metric};

use super::recording::{DecodedCapture, ROOT, ScriptedRecording};
use super::scripted::{INIT, KernelState, RECORDER};
use crate::sources::tasks::ProcessSelection;

fn with_hidepid() -> KernelState {
    let mut kernel = KernelState::new();
    kernel.procfs_info.hides_processes = true;
    kernel.process(INIT).is_hidden = true;
    kernel
}

fn launch(mut kernel: KernelState, is_hidden: bool) -> ScriptedRecording {
    kernel.fork(RECORDER, ROOT).process(ROOT).is_hidden = is_hidden;
    let scope =
        ProcessSelection::Launched { pid: ROOT, born_us: kernel.now_us, helpers: Vec::new() };
    ScriptedRecording::start(kernel, scope)
}

fn reports_hidden(capture: &DecodedCapture) -> bool {
    let is_missing = capture.missing().contains(&&b"hidden processes"[..]);
    assert_eq!(capture.is_lower_bound(), is_missing);
    is_missing
}

#[test]
fn without_the_last_pid_a_child_is_found_at_once_and_an_exec_in_the_next_sample() {
    let mut kernel = KernelState::new();
    kernel.procfs_info.has_last_pid = false;
    let mut recording = ScriptedRecording::start(kernel, ProcessSelection::Named(b"infer".into()));
    recording.step(|kernel| _ = kernel.fork(INIT, 40));
    recording.step(|kernel| _ = kernel.exec(40, 40, "infer").run(40, 1));
    assert_eq!(recording.tree.live_processes().count(), 1);
    recording.step(|kernel| kernel.fork(40, 41).last_pid = 0);
    assert_eq!(recording.tree.live_processes().count(), 2);
}

#[test]
fn a_search_of_all_processes_is_incomplete_under_hidepid() {
    for scope in [ProcessSelection::All, ProcessSelection::Named(b"infer".into())] {
        assert!(reports_hidden(&ScriptedRecording::start(with_hidepid(), scope.clone()).finish()));
        assert!(!reports_hidden(&ScriptedRecording::start(KernelState::new(), scope).finish()));
    }
}

#[test]
fn a_hidden_process_is_reported_only_if_it_may_belong_to_the_command() {
    let capture = launch(with_hidepid(), true).finish();
    assert!(reports_hidden(&capture));
    assert!(matches!(capture.changes(capture.tree(), metric::RSS)[..], [Change::Gap(_)]));
    for (parent, session) in [(ROOT, INIT), (INIT, 50)] {
        let mut recording = launch(with_hidepid(), false);
        recording.step(|kernel| {
            let child = kernel.fork(parent, 50).process(50);
            (child.is_hidden, child.session) = (true, session);
        });
        assert_eq!(reports_hidden(&recording.finish()), parent == ROOT);
    }
}

#[test]
fn a_process_that_becomes_hidden_has_not_exited_and_counts_once() {
    let mut recording = launch(with_hidepid(), false);
    recording.step(|kernel| _ = kernel.run(ROOT, 100));
    recording.step(|kernel| kernel.run(ROOT, 200).process(ROOT).is_hidden = true);
    recording.step(|kernel| _ = kernel.run(ROOT, 400));
    recording.kernel().exit(ROOT);
    recording.reap(ROOT);
    let capture = recording.finish();
    assert_eq!(capture.total_and_unsampled_ms(), (700, 0));
    assert_eq!(capture.processes(ROOT)[0].attributes.int("exit_code"), Some(3));
    assert!(reports_hidden(&capture));
}

#[test]
fn an_orphan_that_may_belong_to_the_target_is_recorded() {
    for session in [7, 8] {
        let mut recording = ScriptedRecording::attach(|kernel| {
            let target = kernel.fork(INIT, 7).process(ROOT);
            (target.parent, target.session) = (7, 7);
        });
        recording.step(|kernel| {
            kernel.run(ROOT, 1).fork(ROOT, 50).fork(50, 51).exit(50).reap(50);
            kernel.process(51).session = session;
        });
        let orphan = recording.finish().tree().attributes.int("unattributed_orphan");
        assert_eq!(orphan, (session == 7).then_some(51));
    }
}

#[test]
fn a_new_zombie_with_the_name_is_counted() {
    let mut recording =
        ScriptedRecording::start(KernelState::new(), ProcessSelection::Named(b"infer".into()));
    recording.step(|kernel| _ = kernel.fork(INIT, 40).exec(40, 40, "infer").run(40, 30).exit(40));
    recording.idle(12);
    let capture = recording.finish();
    assert_eq!(
        (capture.all(entity::PROCESS).len(), capture.total_and_unsampled_ms()),
        (1, (30, 0))
    );
}

#[test]
fn time_that_other_processes_reap_is_unidentified_unless_its_process_was_seen() {
    let mut recording =
        ScriptedRecording::start(KernelState::new(), ProcessSelection::Named(b"infer".into()));
    recording.step(|kernel| _ = kernel.fork(INIT, 40).exec(40, 40, "infer").run(40, 700));
    recording.step(|kernel| _ = kernel.fork(INIT, 41).exec(41, 41, "make").run(41, 300));
    recording.idle(12);
    for pid in [40, 41] {
        recording.step(|kernel| _ = kernel.run(INIT, 1).exit(pid).reap(pid));
    }
    recording.step(|kernel| {
        _ = kernel.fork(INIT, 42).exec(42, 42, "infer").run(42, 30).exit(42).reap(42)
    });
    let capture = recording.finish();
    let changes = capture.changes(capture.tree(), metric::UNIDENTIFIED_CPU);
    assert!(matches!(changes[..], [Change::Value(0), Change::Value(30_000)]), "{changes:?}");
}
