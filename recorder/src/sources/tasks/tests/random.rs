//! Random trees that change between any two reads.

use std::cell::Cell;
use std::rc::Rc;

use proptest::prelude::*;

use super::recording::{ROOT, Recording};
use super::scripted::{Process, RECORDER, World};
use crate::sources::tasks::Pid;

/// Does one thing to one process of the tree, and gives the CPU time that this took.
fn act(world: &mut World, (action, choice, ms): (u8, usize, i64)) -> i64 {
    let pids: Vec<Pid> = world.processes.keys().copied().filter(|&pid| pid >= ROOT).collect();
    let pid = pids[choice % pids.len()];
    let (process, next) = (world.process(pid).clone(), world.last_pid + 1);
    let tid = *process.threads.keys().nth(choice / 7 % process.threads.len()).unwrap();
    match action {
        _ if process.is_zombie() && process.parent == RECORDER => {}
        _ if process.is_zombie() => {
            world.reap(pid);
            return spend(world, process.parent, 1);
        }
        0..=3 => return spend(world, tid, ms * 1000),
        4 | 5 => _ = world.fork(pid, next),
        6 => _ = world.spawn(pid, next),
        7 if tid != pid => _ = world.end_thread(pid, tid),
        8 | 9 if pid != ROOT => {
            world.exit(pid);
            return 1;
        }
        _ => {}
    }
    0
}

/// A thread writes a byte for each microsecond that it runs.
fn spend(world: &mut World, tid: Pid, us: i64) -> i64 {
    world.thread(tid).cpu_us += us;
    world.thread(tid).written += us;
    us
}

/// Has the recorder reap a zombie, and gives the bytes that it and its children wrote.
fn reap(recording: &mut Recording, pid: Pid) -> i64 {
    let process = recording.world().process(pid).clone();
    recording.reap(pid);
    process.written_by_others + process.threads[&pid].written
}

proptest! {
    #![proptest_config(super::seeded(150))]

    #[test]
    fn a_launched_tree_adds_up_exactly(
        actions in prop::collection::vec((0..10u8, 0..1000usize, 1..200i64), 150),
    ) {
        let (true_us, mut actions) = (Rc::new(Cell::new(0)), actions.into_iter());
        let mut recording = Recording::launch();
        let (spent_us, mut written) = (true_us.clone(), 0);
        recording.world().meddler = Some(Box::new(move |world| {
            spent_us.set(spent_us.get() + actions.next().map_or(0, |action| act(world, action)));
        }));
        for _ in 0..25 {
            recording.idle(1);
            // Some die between two samples.
            let meddler = recording.world().meddler.take();
            if let Some(mut meddler) = meddler {
                (0..4).for_each(|_| meddler(&mut recording.world()));
                recording.world().meddler = Some(meddler);
            }
            let is_dead_orphan = |(&pid, it): (&Pid, &Process)| (it.parent == RECORDER && it.is_zombie()).then_some(pid);
            let dead: Vec<Pid> = recording.world().processes.iter().filter_map(is_dead_orphan).collect();
            dead.into_iter().for_each(|pid| written += reap(&mut recording, pid));
        }
        recording.world().meddler = None;

        let mut exits_us = 0;
        let left: Vec<Pid> = recording.world().processes.keys().copied().filter(|&pid| pid >= ROOT).collect();
        for pid in left {
            if !recording.world().process(pid).is_zombie() {
                recording.world().exit(pid);
                exits_us += 1;
            }
            written += reap(&mut recording, pid);
        }
        let capture = recording.finish();
        prop_assert_eq!(capture.total(capture.tree(), "cpu"), true_us.get() + exits_us);
        prop_assert_eq!(capture.total(capture.tree(), "write"), written);
        prop_assert!(!capture.is_lower_bound());
    }
}
