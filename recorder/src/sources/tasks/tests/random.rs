//! A property test with random trees that change between any two reads.

use std::cell::Cell;
use std::rc::Rc;

use proptest::prelude::*;
use tachograph_schema::catalogue::metric;

use super::recording::{ROOT, ScriptedRecording};
use super::scripted::{KernelState, RECORDER, ScriptedProcess};
use crate::sources::tasks::Pid;

/// Applies one action to one process of the tree, and returns the CPU time that the action used.
fn apply_action(kernel: &mut KernelState, (action, choice, ms): (u8, usize, i64)) -> i64 {
    let pids: Vec<Pid> = kernel.processes.keys().copied().filter(|&pid| pid >= ROOT).collect();
    let pid = pids[choice % pids.len()];
    let (process, next) = (kernel.process(pid).clone(), kernel.last_pid + 1);
    let tid = *process.threads.keys().nth(choice / 7 % process.threads.len()).unwrap();
    match action {
        _ if process.is_zombie() && process.parent == RECORDER => {}
        _ if process.is_zombie() => {
            kernel.reap(pid);
            return run_and_write(kernel, process.parent, 1);
        }
        0..=3 => return run_and_write(kernel, tid, ms * 1000),
        4 | 5 => _ = kernel.fork(pid, next),
        6 => _ = kernel.spawn(pid, next),
        7 if tid != pid => _ = kernel.end_thread(pid, tid),
        8 | 9 if pid != ROOT => {
            kernel.exit(pid);
            return 1;
        }
        _ => {}
    }
    0
}

/// Runs a thread, which writes one byte for each microsecond of CPU time.
fn run_and_write(kernel: &mut KernelState, tid: Pid, us: i64) -> i64 {
    kernel.thread(tid).cpu_us += us;
    kernel.thread(tid).written += us;
    us
}

/// Makes the recorder reap a zombie, and returns the bytes that the zombie and its children wrote.
fn reap(recording: &mut ScriptedRecording, pid: Pid) -> i64 {
    let process = recording.kernel().process(pid).clone();
    recording.reap(pid);
    process.written_by_others + process.threads[&pid].written
}

proptest! {
    #![proptest_config(crate::sources::tasks::seeded(150))]

    #[test]
    fn a_launched_tree_adds_up_exactly(
        actions in prop::collection::vec((0..10u8, 0..1000usize, 1..200i64), 150),
    ) {
        let (actual_us, mut actions) = (Rc::new(Cell::new(0)), actions.into_iter());
        let mut recording = ScriptedRecording::launch();
        let (hook_actual_us, mut written) = (actual_us.clone(), 0);
        recording.kernel().hook = Some(Box::new(move |kernel| {
            hook_actual_us.set(hook_actual_us.get() + actions.next().map_or(0, |action| apply_action(kernel, action)));
        }));
        for _ in 0..25 {
            recording.idle(1);
            // Some processes exit between two samples.
            let hook = recording.kernel().hook.take();
            if let Some(mut hook) = hook {
                (0..4).for_each(|_| hook(&mut recording.kernel()));
                recording.kernel().hook = Some(hook);
            }
            let is_dead_orphan = |(&pid, it): (&Pid, &ScriptedProcess)| (it.parent == RECORDER && it.is_zombie()).then_some(pid);
            let dead: Vec<Pid> = recording.kernel().processes.iter().filter_map(is_dead_orphan).collect();
            dead.into_iter().for_each(|pid| written += reap(&mut recording, pid));
        }
        recording.kernel().hook = None;

        let mut exits_us = 0;
        let left: Vec<Pid> = recording.kernel().processes.keys().copied().filter(|&pid| pid >= ROOT).collect();
        for pid in left {
            if !recording.kernel().process(pid).is_zombie() {
                recording.kernel().exit(pid);
                exits_us += 1;
            }
            written += reap(&mut recording, pid);
        }
        let capture = recording.finish();
        prop_assert_eq!(capture.total(capture.tree(), metric::CPU), actual_us.get() + exits_us);
        prop_assert_eq!(capture.total(capture.tree(), metric::WRITE), written);
        prop_assert!(!capture.is_lower_bound());
    }
}
