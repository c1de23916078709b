//! Tests of processes that start and exit during a recording.

use tachograph_schema::Change::Value;
use tachograph_schema::catalogue::{entity, metric};

use super::recording::{ROOT, ScriptedRecording};
use super::scripted::{INIT, KernelState, RECORDER};
use crate::sources::Source;
use crate::sources::tasks::ProcessSelection;

#[test]
fn a_reused_pid_is_another_process() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).run(50, 5000));
    recording.step(|kernel| {
        kernel.exit(50).reap(50);
        kernel.fork(ROOT, 50).run(50, 200);
    });
    let capture = recording.finish();
    let times: Vec<_> = capture.processes(50).iter().map(|each| capture.cpu_ms(each)).collect();
    assert_eq!(times, [5000, 200]);
    assert_eq!(capture.total_and_unsampled_ms(), (5200, 0));
}

#[test]
fn unsampled_usage_is_recorded_under_the_parent_that_reaped_it() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).fork(ROOT, 51));
    recording.step(|kernel| _ = kernel.fork(50, 60).run(60, 300).exit(60).reap(60));
    recording.step(|kernel| _ = kernel.fork(50, 61).run(61, 400).run(50, 10));
    recording.step(|kernel| _ = kernel.run(50, 10).run(61, 200).exit(61).reap(61));
    let capture = recording.finish();
    let [children] = capture.all(entity::REAPED_CHILDREN)[..] else { panic!("not one parent") };
    assert_eq!(children.parent, Some(capture.processes(50)[0].id));
    assert_eq!(capture.cpu_ms(children), 300 + 200);
}

#[test]
fn a_renamed_process_keeps_its_entity() {
    let name = b"a) R 9 (b\n\xc3";
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| kernel.run(ROOT, 10).thread(ROOT).name = name.into());
    let capture = recording.finish();
    let [process] = capture.all(entity::PROCESS)[..] else { panic!("not one process") };
    assert_eq!(process.attributes.bytes("name").unwrap(), name);
    let exec = &capture.0.events[0];
    assert_eq!((&*exec.kind, exec.entity), ("exec", Some(process.id)));
    assert_eq!(exec.attributes.bytes("previous_name").unwrap(), b"task");
}

#[test]
fn a_new_process_counts_from_zero_and_a_preexisting_one_from_the_first_sample() {
    let mut recording = ScriptedRecording::attach(|kernel| {
        kernel.run(ROOT, 90_000).process(ROOT).children_us = 7_000_000
    });
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).run(50, 400));
    recording.step(|kernel| _ = kernel.run(50, 1000).run(ROOT, 1000));
    let capture = recording.finish();
    let (root, child) = (capture.processes(ROOT)[0], capture.processes(50)[0]);
    assert_eq!((capture.cpu_ms(root), root.born_us), (1000, None));
    assert_eq!((capture.cpu_ms(child), child.born_us), (1400, Some(101_050_000)));
    assert_eq!(child.parent, Some(root.id));
    assert_eq!(capture.total_and_unsampled_ms(), (2400, 0));
}

#[test]
fn a_reaped_child_is_counted_once_even_if_its_time_arrives_late() {
    for is_late in [false, true] {
        let mut recording = ScriptedRecording::attach(|_| ());
        recording.step(|kernel| _ = kernel.fork(ROOT, 50).run(50, 2000));
        recording.step(|kernel| {
            kernel.run(ROOT, 1).run(50, 500).exit(50).reap(50);
            kernel.process(ROOT).children_us *= i64::from(!is_late);
        });
        recording.step(|kernel| kernel.run(ROOT, 1).process(ROOT).children_us = 2_500_000);
        let capture = recording.finish();
        assert_eq!(capture.total_and_unsampled_ms(), (2502, 500));
        assert!(!capture.is_lower_bound());
    }
}

#[test]
fn usage_from_before_the_recording_is_not_counted() {
    let mut recording = ScriptedRecording::attach(|kernel| _ = kernel.fork(ROOT, 50).run(50, 9000));
    recording.step(|kernel| _ = kernel.run(ROOT, 1).run(50, 100).exit(50).reap(50));
    assert_eq!(recording.finish().total_and_unsampled_ms(), (101, 100));
}

#[test]
fn short_lived_children_count_as_unsampled_time() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| _ = kernel.run(ROOT, 1).fork(ROOT, 50).run(50, 3000).exit(50).reap(50));
    assert_eq!(recording.finish().total_and_unsampled_ms(), (3001, 3000));
}

#[test]
fn three_generations_that_end_together_are_counted_once() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.last_pid = 32_766);
    // The pids wrap around, so a child has a lower pid than its parent.
    recording.step(|kernel| _ = kernel.fork(ROOT, 32_767).fork(32_767, 300).fork(300, 301));
    recording.step(|kernel| _ = kernel.run(32_767, 100).run(300, 200).run(301, 400));
    recording.step(|kernel| {
        for pid in [301, 300, 32_767] {
            kernel.run(pid, 10).exit(pid).reap(pid);
        }
        kernel.run(ROOT, 1);
    });
    assert_eq!(recording.finish().total_and_unsampled_ms(), (731, 30));
}

#[test]
fn an_orphan_is_still_tracked() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| _ = kernel.fork(ROOT, 50).fork(50, 51).run(51, 300));
    recording.step(|kernel| _ = kernel.exit(50).reap(50));
    recording.step(|kernel| _ = kernel.run(51, 1000));
    recording.step(|kernel| _ = kernel.exit(51).reap(51));
    // Init reaped the orphan, so this child's time must not be offset against the orphan's.
    recording.step(|kernel| _ = kernel.run(ROOT, 1).fork(ROOT, 52).run(52, 70).exit(52).reap(52));
    let capture = recording.finish();
    assert_eq!(capture.cpu_ms(capture.processes(51)[0]), 1300);
    assert_eq!(capture.total_and_unsampled_ms(), (1371, 70));
}

#[test]
fn an_orphan_never_seen_under_its_parent_is_identified_by_its_session() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.process(ROOT).session = ROOT);
    recording.step(|kernel| {
        kernel.fork(ROOT, 50).fork(50, 51).run(51, 300).exit(50).reap(50);
        kernel.fork(INIT, 52).run(52, 5000);
    });
    assert_eq!(recording.finish().total_and_unsampled_ms(), (300, 0));
}

#[test]
fn a_child_is_found_without_children_files_even_if_its_pid_comes_first() {
    let mut recording = ScriptedRecording::attach(|kernel| _ = kernel.spawn(ROOT, 21));
    recording.kernel().listings = 0;
    recording.step(|kernel| kernel.last_pid = 22);
    recording.step(|kernel| _ = kernel.fork(ROOT, 22).run(22, 30));
    assert_eq!(
        recording.tree.live_processes().map(|live| live.pid).collect::<Vec<_>>(),
        [ROOT, 22]
    );
    assert_eq!(recording.kernel().listings, 1, "only the child's threads are listed");
}

#[test]
fn a_zombie_that_nobody_reaps_ends_the_recording() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| _ = kernel.run(ROOT, 10));
    assert!(!recording.tree.has_target_exited());
    recording.step(|kernel| kernel.run(ROOT, 25).exit(ROOT).process(ROOT).wait_status = 9);
    assert!(recording.tree.has_target_exited());
    let capture = recording.finish();
    let root = capture.processes(ROOT)[0];
    assert_eq!((capture.cpu_ms(root), root.attributes.int("signal")), (35, Some(9)));
    assert_eq!(root.ended_us, Some(101_200_000));
}

#[test]
fn discarded_child_usage_makes_the_total_a_lower_bound() {
    for ignores_sigchld in [true, false] {
        let mut recording = ScriptedRecording::attach(|kernel| {
            kernel.process(ROOT).ignores_sigchld = ignores_sigchld
        });
        recording.step(|kernel| _ = kernel.fork(ROOT, 50).run(50, 300));
        recording.step(|kernel| _ = kernel.run(50, 100).processes.remove(&50));
        (0..3).for_each(|_| recording.step(|kernel| _ = kernel.run(ROOT, 1)));
        let capture = recording.finish();
        assert_eq!(capture.total_and_unsampled_ms(), (303, 0));
        assert!(capture.is_lower_bound());
    }
}

#[test]
fn wait4_makes_a_launched_tree_exact_to_the_microsecond() {
    let mut recording = ScriptedRecording::launch();
    recording.step(|kernel| _ = kernel.run(ROOT, 13).fork(ROOT, 50).fork(50, 51).run(51, 27));
    recording.step(|kernel| _ = kernel.run(50, 4).exit(50).reap(50));
    recording.kernel().run(51, 5).fork(51, 52).run(52, 2).exit(51).exit(52);
    recording.reap(51);
    recording.reap(52);
    recording.kernel().exit(ROOT);
    recording.reap(ROOT);
    let capture = recording.finish();
    assert_eq!(capture.total(capture.tree(), metric::CPU), 51_004);
    assert_eq!(capture.total(capture.tree(), metric::MINOR_FAULTS), 4);
    let root = &capture.processes(ROOT)[0].attributes;
    assert_eq!((root.int("root"), root.int("exit_code")), (Some(1), Some(3)));
}

#[test]
fn processes_started_before_a_late_first_sample_count_from_zero() {
    let mut kernel = KernelState::new();
    let scope =
        ProcessSelection::Launched { pid: ROOT, born_us: kernel.now_us, helpers: Vec::new() };
    kernel.fork(RECORDER, ROOT).fork(ROOT, 50).fork(RECORDER, 51).run(50, 70).run(51, 5);
    kernel.now_us += 80_000;
    assert_eq!(ScriptedRecording::start(kernel, scope).finish().total_and_unsampled_ms(), (75, 0));
}

#[test]
fn bytes_that_a_child_wrote_are_not_its_parents() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.thread(ROOT).written = 999);
    recording.step(|kernel| kernel.fork(ROOT, 50).thread(50).written = 4000);
    recording.step(|kernel| {
        kernel.thread(50).written += 300;
        kernel.thread(ROOT).written += 20;
        kernel.run(ROOT, 1).exit(50).reap(50);
    });
    let capture = recording.finish();
    let owners = [capture.tree(), capture.processes(ROOT)[0], capture.processes(50)[0]];
    assert_eq!(owners.map(|owner| capture.total(owner, metric::WRITE)), [4320, 20, 4000]);
}

#[test]
fn an_idle_process_is_rarely_read_but_its_rss_is_refreshed() {
    let mut recording = ScriptedRecording::attach(|kernel| _ = kernel.fork(ROOT, 50));
    recording.kernel().reads.clear();
    recording.step(|kernel| kernel.process(50).rss_kib = 100);
    recording.idle(20);
    let of_tasks =
        recording.kernel().reads.iter().filter(|file| file.to_string() != "loadavg").count();
    assert!(of_tasks <= 5, "{of_tasks} reads");
    let capture = recording.finish();
    assert_eq!(capture.changes(capture.tree(), metric::RSS), [Value(800), Value(500)]);
    assert_eq!(capture.changes(capture.tree(), metric::SWAP), [Value(16)]);
}

#[test]
fn a_name_is_followed_across_restarts_and_late_execs() {
    let mut kernel = KernelState::new();
    kernel.fork(INIT, 30).fork(30, 31).run(30, 8000);
    let mut recording = ScriptedRecording::start(kernel, ProcessSelection::Named(b"infer".into()));
    recording.step(|kernel| _ = kernel.fork(INIT, 40).exec(40, 40, "infer").run(40, 100));
    recording.step(|kernel| _ = kernel.exit(40).reap(40));
    assert!(!recording.tree.has_target_exited());
    // A wrapper that is slow to exec counts from its birth, and a preexisting process from when it
    // matches.
    recording.step(|kernel| _ = kernel.fork(INIT, 41).run(41, 20));
    recording.idle(4);
    recording.step(|kernel| {
        _ = kernel.exec(41, 41, "infer").run(41, 200).exec(30, 30, "infer").run(30, 1)
    });
    recording.idle(10);
    recording.step(|kernel| _ = kernel.run(30, 3).run(31, 4000));
    let capture = recording.finish();
    let times = [40, 41, 30, 31].map(|pid| capture.cpu_ms(capture.processes(pid)[0]));
    assert_eq!((times, capture.all(entity::PROCESS).len()), ([100, 220, 3, 4000], 4));
}
