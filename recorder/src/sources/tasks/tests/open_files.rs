//! Tests of counting open descriptors.

use tachograph_schema::Change::{Gap, Value};
use tachograph_schema::catalogue::metric;

use super::recording::{ROOT, ScriptedRecording};
use crate::sources::tasks::kernel::ProcFile;

/// Returns how often the descriptors are counted in the next `seconds`.
fn counts_during(recording: &mut ScriptedRecording, seconds: usize, runs: bool) -> usize {
    recording.kernel().reads.clear();
    (0..10 * seconds).for_each(|_| recording.step(|kernel| _ = kernel.run(ROOT, runs.into())));
    recording.kernel().reads.iter().filter(|&&file| file == ProcFile::Process(ROOT, "fd")).count()
}

#[test]
fn descriptors_are_counted_once_a_second_while_the_process_runs() {
    let mut recording = ScriptedRecording::attach(|_| ());
    assert_eq!(counts_during(&mut recording, 40, false), 0);
    counts_during(&mut recording, 1, true);
    assert_eq!(counts_during(&mut recording, 10, true), 10);
}

#[test]
fn a_change_is_seen_even_if_the_process_is_idle_when_the_count_is_due() {
    let mut recording = ScriptedRecording::attach(|_| ());
    recording.step(|kernel| {
        let process = kernel.run(ROOT, 1).process(ROOT);
        (process.open_files, process.open_files_limit) = (300, 65_536);
    });
    recording.idle(10);
    recording.step(|kernel| _ = kernel.exit(ROOT));
    let capture = recording.finish();
    let changes = |metric| capture.changes(capture.processes(ROOT)[0], metric);
    assert_eq!(changes(metric::OPEN_FILES), [Value(3), Value(300)]);
    assert_eq!(changes(metric::OPEN_FILES_LIMIT), [Value(1024), Value(65_536)]);
}

#[test]
fn a_leak_is_followed_closely_as_it_nears_the_limit() {
    let mut recording = ScriptedRecording::attach(|_| ());
    (0..34)
        .for_each(|_| recording.step(|kernel| kernel.run(ROOT, 1).process(ROOT).open_files += 30));
    recording.step(|kernel| _ = kernel.exit(ROOT));
    let capture = recording.finish();
    let counts = capture.changes(capture.processes(ROOT)[0], metric::OPEN_FILES);
    assert_eq!(counts.last(), Some(&Value(1023)));
}

#[test]
fn descriptors_are_counted_through_a_worker_once_the_main_thread_has_exited() {
    let mut recording = ScriptedRecording::attach(|kernel| _ = kernel.spawn(ROOT, 21));
    recording.step(|kernel| kernel.run(ROOT, 1).thread(ROOT).is_dead = true);
    recording.step(|kernel| kernel.run(21, 1).process(ROOT).open_files = 9);
    let capture = recording.finish();
    let counts = capture.changes(capture.processes(ROOT)[0], metric::OPEN_FILES);
    assert_eq!(counts, [Value(3), Value(9)]);
}

#[test]
fn an_old_kernel_lists_many_descriptors_less_often() {
    let mut recording = ScriptedRecording::attach(|kernel| {
        kernel.procfs_info.counts_descriptors = false;
        kernel.process(ROOT).open_files = 4500;
    });
    assert_eq!(counts_during(&mut recording, 20, true), 4);
}

#[test]
fn an_old_kernel_hides_another_users_descriptors() {
    let recording = ScriptedRecording::attach(|kernel| {
        kernel.procfs_info.counts_descriptors = false;
        kernel.process(ROOT).is_restricted = true;
    });
    let capture = recording.finish();
    let counts = capture.changes(capture.processes(ROOT)[0], metric::OPEN_FILES);
    assert_eq!(counts, [Gap("permission denied".into())]);
    assert!(capture.missing().contains(&&b"open files"[..]));
}

#[test]
fn a_fast_leak_is_followed_closely_from_its_first_count() {
    let mut recording = ScriptedRecording::attach(|_| ());
    (0..17)
        .for_each(|_| recording.step(|kernel| kernel.run(ROOT, 1).process(ROOT).open_files += 60));
    recording.step(|kernel| _ = kernel.exit(ROOT));
    let capture = recording.finish();
    let counts = capture.changes(capture.processes(ROOT)[0], metric::OPEN_FILES);
    assert_eq!(counts.last(), Some(&Value(1023)));
}

fn dma_buf_readings(recording: &mut ScriptedRecording) -> usize {
    let reads = &recording.kernel().reads;
    reads.iter().filter(|&&file| file == ProcFile::Process(ROOT, "fdinfo")).count()
}

#[test]
fn a_process_without_dma_bufs_is_examined_only_when_its_descriptors_change() {
    let mut recording = ScriptedRecording::attach(|_| ());
    counts_during(&mut recording, 10, true);
    assert_eq!(dma_buf_readings(&mut recording), 0);
    recording.step(|kernel| {
        let process = kernel.run(ROOT, 1).process(ROOT);
        (process.open_files, process.dma_buf_bytes) = (4, 4096);
    });
    counts_during(&mut recording, 10, true);
    assert!((10..=11).contains(&dma_buf_readings(&mut recording)));
}

#[test]
fn dma_bufs_are_read_later_if_that_is_too_costly_now() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.process(ROOT).open_files = 320);
    recording.step(|kernel| {
        let process = kernel.run(ROOT, 1).process(ROOT);
        (process.open_files, process.dma_buf_bytes) = (321, 4096);
    });
    counts_during(&mut recording, 8, false);
    assert_eq!(dma_buf_readings(&mut recording), 0);
    counts_during(&mut recording, 8, false);
    assert_eq!(dma_buf_readings(&mut recording), 1);
    recording.step(|kernel| _ = kernel.exit(ROOT));
    let capture = recording.finish();
    let sizes = capture.changes(capture.processes(ROOT)[0], metric::DMA_BUF);
    assert_eq!(sizes, [Value(0), Value(4096)]);
}

#[test]
fn another_users_dma_bufs_are_missing_rather_than_zero() {
    let recording = ScriptedRecording::attach(|kernel| kernel.process(ROOT).is_restricted = true);
    let capture = recording.finish();
    let sizes = capture.changes(capture.processes(ROOT)[0], metric::DMA_BUF);
    assert_eq!(sizes, [Gap("permission denied".into())]);
}
