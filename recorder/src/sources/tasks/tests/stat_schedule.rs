//! Tests of when a thread's `stat` is read.

use tachograph_schema::catalogue::{Metric, metric};
use tachograph_schema::{Change, Entity};

use super::recording::{DecodedCapture, ROOT, ScriptedRecording};
use crate::sources::Source;
use crate::sources::tasks::kernel::ProcFile;

const WORKER: i32 = 21;

fn with_worker() -> ScriptedRecording {
    ScriptedRecording::attach(|kernel| _ = kernel.spawn(ROOT, WORKER))
}

/// The rows in which a series changed after the first, with its new values.
fn changes(capture: &DecodedCapture, entity: &Entity, metric: Metric) -> Vec<(usize, i64)> {
    let points = capture.series(entity, metric).points.iter().skip(1);
    let value = |change: &Change| if let Change::Value(value) = change { *value } else { -1 };
    points.map(|point| (point.row, value(&point.change))).collect()
}

#[test]
fn a_light_thread_is_read_once_a_second_and_a_busy_one_in_every_sample() {
    for (ms_per_sample, expected_reads) in [(1, 2), (10, 5), (40, 20)] {
        let mut recording = with_worker();
        recording.kernel().reads.clear();
        for _ in 0..20 {
            recording.step(|kernel| _ = kernel.run(WORKER, ms_per_sample));
        }
        let count = |file| recording.kernel().reads.iter().filter(|&&it| it == file).count();
        assert_eq!(count(ProcFile::Thread(ROOT, WORKER, "stat")), expected_reads);
        assert_eq!(count(ProcFile::Process(ROOT, "stat")), 20);
        let capture = recording.finish();
        let expected = (1..=20).map(|row| (row, row as i64 * ms_per_sample * 1000));
        assert_eq!(
            changes(&capture, capture.threads(WORKER)[0], metric::CPU),
            Vec::from_iter(expected)
        );
    }
}

#[test]
fn a_thread_is_read_when_it_starts_running_and_just_after_it_stops() {
    let mut recording = with_worker();
    (0..2).for_each(|_| recording.step(|kernel| _ = kernel.run(WORKER, 10)));
    recording.idle(5);
    let capture = recording.finish();
    assert_eq!(
        changes(&capture, capture.threads(WORKER)[0], metric::USER),
        [(1, 10_000), (3, 20_000)]
    );
}

#[test]
fn nothing_is_left_for_later_at_the_edge_of_a_phase() {
    let mut recording = with_worker();
    for row in 1..=3 {
        if row == 2 {
            recording.tree.on_phase_boundary();
        }
        recording.step(|kernel| _ = kernel.run(WORKER, 10));
    }
    let capture = recording.finish();
    assert_eq!(
        changes(&capture, capture.threads(WORKER)[0], metric::USER),
        [(1, 10_000), (2, 20_000), (4, 30_000)]
    );
}

#[test]
fn a_new_thread_that_is_named_while_idle_has_its_name_at_the_next_refresh() {
    let mut recording = with_worker();
    recording.step(|kernel| _ = kernel.spawn(ROOT, 30));
    recording.step(|kernel| kernel.thread(30).name = b"pool".into());
    recording.idle(300);
    recording.step(|kernel| _ = kernel.run(ROOT, 1).end_thread(ROOT, 30));
    let capture = recording.finish();
    assert_eq!(capture.threads(30)[0].attributes.bytes("name").unwrap(), b"pool");
}

#[test]
fn a_brief_thread_keeps_a_name_that_it_sets_late() {
    let mut recording = with_worker();
    recording.step(|kernel| _ = kernel.spawn(ROOT, 30).run(30, 1));
    recording.step(|kernel| kernel.run(30, 1).thread(30).name = b"decoder".into());
    recording.step(|kernel| _ = kernel.run(30, 1).end_thread(ROOT, 30));
    let capture = recording.finish();
    assert_eq!(capture.threads(30)[0].attributes.bytes("name").unwrap(), b"decoder");
}
