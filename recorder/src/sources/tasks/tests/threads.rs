//! Tests of thread sampling by the remainder method.

use tachograph_schema::Change::Value;
use tachograph_schema::catalogue::{entity, metric};

use super::recording::{ROOT, ScriptedRecording};
use crate::sources::Source;
use crate::sources::tasks::kernel::ProcFile;

fn with_threads(count: i32) -> ScriptedRecording {
    ScriptedRecording::attach(|kernel| {
        (1..count).for_each(|n| _ = kernel.spawn(ROOT, ROOT + n).run(ROOT + n, 7))
    })
}

#[test]
fn only_threads_that_run_are_read() {
    let mut recording = with_threads(1000);
    let step = |recording: &mut ScriptedRecording| {
        recording.kernel().reads.clear();
        recording.step(|kernel| _ = kernel.run(500, 5).run(900, 5));
        recording.kernel().reads.iter().filter(|file| matches!(file, ProcFile::Thread(..))).count()
    };
    step(&mut recording);
    assert_eq!([step(&mut recording), step(&mut recording)], [2, 2]);
}

#[test]
fn a_thread_that_wakes_is_seen_in_that_sample() {
    let mut recording = with_threads(64);
    recording.step(|kernel| _ = kernel.run(30, 5));
    recording.step(|kernel| kernel.run(30, 5).thread(70).cpu_us += 1);
    recording.step(|kernel| kernel.run(30, 5).thread(30).wait_us = 2500);
    let capture = recording.finish();
    let woken = capture.threads(70)[0];
    let series = capture.0.series.iter().find(|series| series.entity == woken.id).unwrap();
    assert_eq!((series.points[1].row, &series.points[1].change), (2, &Value(7001)));
    assert_eq!(capture.total(capture.tree(), metric::WAIT), 2500);
}

#[test]
fn short_lived_threads_keep_the_total_exact_and_idle_threads_unread() {
    let mut recording = with_threads(10);
    for first in (100..160).step_by(3) {
        recording.step(|kernel| {
            if first > 100 {
                kernel.run(first - 1, 20).end_thread(ROOT, first - 1);
            }
            for tid in [first, first + 1] {
                kernel.spawn(ROOT, tid).run(tid, 30).end_thread(ROOT, tid);
            }
            kernel.spawn(ROOT, first + 2).run(first + 2, 10);
        });
    }
    recording.step(|kernel| _ = kernel.run(159, 20).end_thread(ROOT, 159).run(21, 1));
    recording.kernel().reads.clear();
    recording.step(|kernel| _ = kernel.run(21, 1));
    assert!(!recording.kernel().reads.contains(&ProcFile::Thread(ROOT, 25, "schedstat")));

    let capture = recording.finish();
    assert_eq!(capture.total_and_unsampled_ms(), (60 * 30 + 2, 0));
    let sampled: i64 =
        capture.all(entity::THREAD).iter().map(|thread| capture.cpu_ms(thread)).sum();
    assert_eq!(sampled, 20 * 10 + 2);
    assert_eq!(
        capture.all(entity::THREAD).iter().filter(|thread| thread.ended_us.is_some()).count(),
        20
    );
}

#[test]
fn memory_is_read_through_a_worker_once_the_main_thread_has_exited() {
    let mut recording = with_threads(3);
    recording.step(|kernel| kernel.run(ROOT, 1).thread(ROOT).is_dead = true);
    recording.step(|kernel| kernel.run(22, 50).end_thread(ROOT, 21).process(ROOT).rss_kib = 6000);
    assert!(!recording.tree.has_target_exited());
    let live = recording.tree.live_processes().next().unwrap();
    assert_eq!((live.pid, live.rss_kib, live.faults), (ROOT, Some(6000), 1));
    let capture = recording.finish();
    assert_eq!(live.entity, capture.processes(ROOT)[0].id);
    assert_eq!(capture.changes(capture.tree(), metric::RSS), [Value(400), Value(6000)]);
    assert_eq!(capture.threads(ROOT)[0].ended_us, Some(101_100_000));
}

#[test]
fn an_exec_by_a_worker_does_not_move_cpu_time_between_threads() {
    for (main_ms, worker_ms) in [(100, 5000), (5000, 100)] {
        let mut recording = with_threads(3);
        recording.step(|kernel| _ = kernel.run(ROOT, main_ms).run(21, worker_ms));
        recording.step(|kernel| _ = kernel.exec(ROOT, 21, "next").run(ROOT, 10).spawn(ROOT, 60));
        recording.step(|kernel| _ = kernel.run(ROOT, 40));
        let capture = recording.finish();
        assert_eq!(
            (capture.all(entity::PROCESS).len(), capture.total_and_unsampled_ms()),
            (1, (5150, 0))
        );
        let mains: Vec<_> = capture.threads(ROOT).iter().map(|main| capture.cpu_ms(main)).collect();
        assert_eq!(mains, [main_ms, 40]);
        assert_eq!(capture.cpu_ms(capture.threads(21)[0]), worker_ms);
    }
}

#[test]
fn an_idle_thread_that_is_renamed_gets_its_name() {
    let mut recording = with_threads(2);
    recording.step(|kernel| kernel.thread(21).name = b"decoder".into());
    let capture = recording.finish();
    assert_eq!(capture.threads(21)[0].attributes.bytes("name").unwrap(), b"decoder");
}
