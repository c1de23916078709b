//! Orphans that the recorder reaps, and zombies that nobody does.

use std::ops::Range;

use super::recording::{ROOT, Recording};
use super::scripted::{RECORDER, World};
use crate::sources::tasks::kernel::View;
use crate::sources::tasks::{Pid, ProcessSelection};

const CHILDREN: Range<Pid> = 100..200;

/// A command with 100 children, each of which has been sampled after 10 ms of work.
fn with_children(view: View) -> Recording {
    let mut world = World::new();
    world.fork(RECORDER, ROOT).reaper = RECORDER;
    world.facts.view = view;
    let scope = ProcessSelection::Launched {
        pid: own_pid(view, ROOT),
        born_us: world.now_us,
        helpers: Vec::new(),
    };
    let mut recording = Recording::start(world, scope);
    recording.step(|world| CHILDREN.for_each(|pid| _ = world.fork(ROOT, pid).run(pid, 10)));
    recording
}

fn own_pid(view: View, pid: Pid) -> Pid {
    if view == View::Foreign { pid + 1000 } else { pid }
}

#[test]
fn reaping_an_orphan_reads_no_other_process_and_adds_no_row() {
    for view in [View::Own, View::Foreign] {
        let mut recording = with_children(view);
        recording.world().exit(ROOT);
        recording.reap_as(ROOT, own_pid(view, ROOT));
        for pid in CHILDREN {
            recording.world().run(pid, 20).exit(pid).questions = 0;
            recording.reap_as(pid, own_pid(view, pid));
            assert!(recording.world().questions <= 3);
        }
        let capture = recording.finish();
        assert_eq!(capture.0.groups[0].times_us.len(), 4);
        assert_eq!(capture.total_and_unseen_ms(), (3000, 0));
        // The command was reaped at 100.101 s, and the orphans a millisecond apart after it.
        let orphan = capture.processes(109)[0];
        assert_eq!((capture.cpu_ms(orphan), orphan.ended_us), (30, Some(100_111_000)));
        assert_eq!(orphan.attributes.int("exit_code"), Some(3));
    }
}

#[test]
fn zombies_are_not_read_again_while_their_parent_reaps_none() {
    let mut recording = with_children(View::Own);
    recording.step(|world| CHILDREN.for_each(|pid| _ = world.exit(pid)));
    recording.world().reads.clear();
    recording.step(|world| _ = world.run(ROOT, 1));
    assert!(recording.world().reads.len() < CHILDREN.len() / 2);
    recording.step(|world| CHILDREN.for_each(|pid| _ = world.run(ROOT, 1).reap(pid)));
    assert_eq!(recording.finish().total_and_unseen_ms(), (1101, 0));
}

#[test]
fn an_orphan_that_reaped_a_sampled_child_counts_it_once() {
    let mut recording = Recording::launch();
    recording.step(|world| _ = world.fork(ROOT, 50).fork(50, 51).fork(51, 52).run(52, 300));
    recording.step(|world| _ = world.run(ROOT, 1).exit(50).reap(50));
    recording.world().run(52, 40).exit(52).reap(52);
    recording.world().exit(51);
    recording.reap(51);
    assert_eq!(recording.finish().total_and_unseen_ms(), (341, 40));
}

#[test]
fn a_pid_that_is_reaped_twice_between_samples_is_two_processes() {
    let mut recording = Recording::launch();
    recording.step(|world| _ = world.fork(RECORDER, 50).run(50, 300));
    recording.world().exit(50);
    recording.reap(50);
    recording.world().fork(RECORDER, 50).run(50, 7).exit(50);
    recording.reap(50);
    assert_eq!(recording.finish().total_and_unseen_ms(), (307, 7));
}
