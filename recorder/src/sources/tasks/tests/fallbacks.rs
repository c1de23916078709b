//! Tests of kernels that lack a feature, and of reads that fail.

use tachograph_schema::Change::{Gap, Value};
use tachograph_schema::catalogue::{entity, metric};

use super::recording::{ROOT, ScriptedRecording};
use super::scripted::{KernelState, RECORDER};
use crate::sources::Source;
use crate::sources::tasks::ProcessSelection;
use crate::sources::tasks::kernel::ProcfsKind;

#[test]
fn without_io_and_schedstat_the_rest_is_recorded() {
    let mut recording = ScriptedRecording::attach(|kernel| {
        kernel.spawn(ROOT, 21).procfs_info.schedstat = false;
        kernel.failing_files.extend([("io", libc::ENOENT), ("schedstat", libc::ENOENT)]);
    });
    (0..5).for_each(|_| recording.step(|kernel| _ = kernel.run(21, 33)));
    let capture = recording.finish();
    assert_eq!(capture.total_and_unsampled_ms(), (165, 0));
    assert_eq!(capture.cpu_ms(capture.threads(21)[0]), 160);
    assert_eq!(capture.missing(), [&b"I/O bytes"[..], b"run-queue wait"]);
    for metric in [metric::READ, metric::WRITE, metric::WAIT] {
        assert_eq!(capture.changes(capture.tree(), metric), [Gap("no such file".into())]);
    }
}

#[test]
fn io_counts_are_kept_when_the_io_file_fails_later() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| kernel.run(ROOT, 1).thread(ROOT).written = 1 << 20);
    recording.step(|kernel| kernel.run(ROOT, 1).thread(ROOT).written = 4 << 20);
    recording.step(|kernel| _ = kernel.run(ROOT, 1).failing_files.insert("io", libc::EACCES));
    let capture = recording.finish();
    let expected = [Value(0), Value(1 << 20), Value(4 << 20), Gap("permission denied".into())];
    assert_eq!(capture.changes(capture.processes(ROOT)[0], metric::WRITE), expected);
    assert_eq!(capture.changes(capture.tree(), metric::WRITE), expected);
}

#[test]
fn running_out_of_descriptors_is_not_an_exit_and_counts_nothing_twice() {
    let mut recording = ScriptedRecording::attach(|kernel| _ = kernel.fork(ROOT, 50));
    recording.step(|kernel| _ = kernel.run(50, 500));
    recording.step(|kernel| _ = kernel.run(ROOT, 1).failing_files.insert("stat", libc::EMFILE));
    assert!(!recording.tree.has_target_exited());
    recording.step(|kernel| {
        kernel.failing_files = [("50/stat", libc::EMFILE)].into();
        kernel.run(50, 100).exit(50).reap(50);
    });
    recording.step(|kernel| kernel.failing_files.clear());
    let capture = recording.finish();
    assert_eq!((capture.all(entity::PROCESS).len(), capture.all(entity::THREAD).len()), (2, 2));
    assert_eq!(capture.total_and_unsampled_ms(), (601, 100));
}

#[test]
fn another_namespaces_proc_is_read_in_ticks_and_under_its_own_pids() {
    let mut kernel = KernelState::new();
    kernel.fork(RECORDER, ROOT).procfs_info.kind = ProcfsKind::ForeignNamespace;
    let scope = ProcessSelection::Launched {
        pid: ROOT + 1000,
        born_us: kernel.now_us,
        helpers: Vec::new(),
    };
    let mut recording = ScriptedRecording::start(kernel, scope);
    recording.step(|kernel| _ = kernel.run(ROOT, 105).fork(ROOT, 50).run(50, 200));
    recording.step(|kernel| _ = kernel.exit(50).reap(50));
    recording.kernel().exit(ROOT);
    recording.reap_as(ROOT, ROOT + 1000);
    let capture = recording.finish();
    assert_eq!(capture.tree().attributes.bytes("cpu_clock").unwrap(), b"ticks");
    assert_eq!(capture.processes(ROOT)[0].attributes.int("root"), Some(1));
    assert_eq!(capture.total_and_unsampled_ms(), (305, 5));
}

#[test]
fn a_briefly_absent_simulated_file_is_not_an_exit() {
    let mut recording =
        ScriptedRecording::attach(|kernel| kernel.procfs_info.kind = ProcfsKind::Simulated);
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).run(50, 400));
    recording.step(|kernel| _ = kernel.failing_files.insert("stat", libc::ENOENT));
    assert!(!recording.tree.has_target_exited());
    recording.step(|kernel| kernel.run(50, 1000).failing_files.clear());
    recording.kernel().run(50, 100).exit(50).reap(50);
    let capture = recording.finish();
    assert_eq!(
        (capture.all(entity::PROCESS).len(), capture.total_and_unsampled_ms()),
        (2, (1500, 100))
    );
}
