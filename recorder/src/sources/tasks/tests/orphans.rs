//! Tests of orphans that the recorder reaps, and of zombies that nobody reaps.

use std::ops::Range;

use super::recording::{ROOT, ScriptedRecording};
use super::scripted::{KernelState, RECORDER};
use crate::sources::tasks::kernel::ProcfsKind;
use crate::sources::tasks::{Pid, ProcessSelection};

const CHILDREN: Range<Pid> = 100..200;

/// Launches a command with 100 children, and samples each after 10 ms of work.
fn with_children(kind: ProcfsKind) -> ScriptedRecording {
    let mut kernel = KernelState::new();
    kernel.fork(RECORDER, ROOT).reaper = RECORDER;
    kernel.procfs_info.kind = kind;
    let scope = ProcessSelection::Launched {
        pid: own_pid(kind, ROOT),
        born_us: kernel.now_us,
        helpers: Vec::new(),
    };
    let mut recording = ScriptedRecording::start(kernel, scope);
    recording.step(|kernel| CHILDREN.for_each(|pid| _ = kernel.fork(ROOT, pid).run(pid, 10)));
    recording
}

fn own_pid(kind: ProcfsKind, pid: Pid) -> Pid {
    if kind == ProcfsKind::ForeignNamespace { pid + 1000 } else { pid }
}

#[test]
fn reaping_an_orphan_reads_no_other_process_and_adds_no_row() {
    for kind in [ProcfsKind::OwnNamespace, ProcfsKind::ForeignNamespace] {
        let mut recording = with_children(kind);
        recording.kernel().exit(ROOT);
        recording.reap_as(ROOT, own_pid(kind, ROOT));
        for pid in CHILDREN {
            recording.kernel().run(pid, 20).exit(pid).calls = 0;
            recording.reap_as(pid, own_pid(kind, pid));
            assert!(recording.kernel().calls <= 3);
        }
        let capture = recording.finish();
        assert_eq!(capture.0.groups[0].times_us.len(), 4);
        assert_eq!(capture.total_and_unsampled_ms(), (3000, 0));
        // The command was reaped at 100.101 s, and the orphans a millisecond apart after it.
        let orphan = capture.processes(109)[0];
        assert_eq!((capture.cpu_ms(orphan), orphan.ended_us), (30, Some(100_111_000)));
        assert_eq!(orphan.attributes.int("exit_code"), Some(3));
    }
}

#[test]
fn zombies_are_not_read_again_while_their_parent_reaps_none() {
    let mut recording = with_children(ProcfsKind::OwnNamespace);
    recording.step(|kernel| CHILDREN.for_each(|pid| _ = kernel.exit(pid)));
    recording.kernel().reads.clear();
    recording.step(|kernel| _ = kernel.run(ROOT, 1));
    assert!(recording.kernel().reads.len() < CHILDREN.len() / 2);
    recording.step(|kernel| CHILDREN.for_each(|pid| _ = kernel.run(ROOT, 1).reap(pid)));
    assert_eq!(recording.finish().total_and_unsampled_ms(), (1101, 0));
}

#[test]
fn an_orphan_that_reaped_a_sampled_child_counts_it_once() {
    let mut recording = ScriptedRecording::launch();
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).fork(50, 51).fork(51, 52).run(52, 300));
    recording.step(|kernel| _ = kernel.run(ROOT, 1).exit(50).reap(50));
    recording.kernel().run(52, 40).exit(52).reap(52);
    recording.kernel().exit(51);
    recording.reap(51);
    assert_eq!(recording.finish().total_and_unsampled_ms(), (341, 40));
}

#[test]
fn a_pid_that_is_reaped_twice_between_samples_is_two_processes() {
    let mut recording = ScriptedRecording::launch();
    recording.step(|kernel| _ = kernel.fork(RECORDER, 50).run(50, 300));
    recording.kernel().exit(50);
    recording.reap(50);
    recording.kernel().fork(RECORDER, 50).run(50, 7).exit(50);
    recording.reap(50);
    assert_eq!(recording.finish().total_and_unsampled_ms(), (307, 7));
}
