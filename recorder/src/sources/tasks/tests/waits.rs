//! Tests of context switches, and of sampling what threads are blocked on.

use tachograph_schema::Change::{Gap, Value};
use tachograph_schema::catalogue::{entity, metric};

use super::recording::{DecodedCapture, ROOT, ScriptedRecording};
use super::scripted::{INIT, KernelState};
use crate::sources::tasks::kernel::ProcFile;
use crate::sources::tasks::{Pid, ProcessSelection};

fn attach_with_waits() -> ScriptedRecording {
    let mut kernel = KernelState::new();
    kernel.fork(INIT, ROOT);
    ScriptedRecording::start_with(kernel, ProcessSelection::Pids(vec![ROOT]), true)
}

/// Returns a thread's symbol in each wait sample, or `0`.
fn symbols(capture: &DecodedCapture, tid: Pid) -> Vec<&str> {
    let series = capture.series(capture.threads(tid)[0], metric::WCHAN);
    let symbol_in = |row| {
        let point = series.points.iter().rfind(|point| point.row <= row)?;
        let mut channels = capture.all(entity::WAIT_CHANNEL).into_iter();
        let channel = channels.find(|channel| point.change == Value(channel.id.0 as i64))?;
        str::from_utf8(channel.attributes.bytes("name")?).ok()
    };
    let rows = capture.0.groups[series.group].times_us.len();
    (0..rows).map(|row| symbol_in(row).unwrap_or("0")).collect()
}

fn share(symbols: &[&str], wanted: &str) -> f64 {
    symbols.iter().filter(|&&symbol| symbol == wanted).count() as f64 / symbols.len() as f64
}

fn take_wchan_reads(recording: &ScriptedRecording) -> Vec<Pid> {
    let tid = |file| match file {
        ProcFile::Thread(_, tid, "wchan") => Some(tid),
        _ => None,
    };
    std::mem::take(&mut recording.kernel().reads).into_iter().filter_map(tid).collect()
}

#[test]
fn switches_and_the_parent_are_recorded() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.thread(ROOT).switches = 500);
    recording.step(|kernel| _ = kernel.run(ROOT, 1).run(ROOT, 1).run(ROOT, 1));
    let capture = recording.finish();
    assert_eq!(capture.total(capture.threads(ROOT)[0], metric::SWITCHES), 3);
    assert_eq!(capture.processes(ROOT)[0].attributes.int("ppid"), Some(INIT.into()));
}

#[test]
fn an_idle_thread_is_read_once_and_a_busy_one_once_a_second() {
    let mut recording = ScriptedRecording::attach(|kernel| {
        (21..30).for_each(|tid| kernel.spawn(ROOT, tid).thread(tid).wchan = Some("__futex_wait"));
    });
    assert_eq!(take_wchan_reads(&recording).len(), 10);
    recording.run_ms(40_000, |kernel, _| _ = kernel.run(25, 1));
    assert_eq!(take_wchan_reads(&recording), [25; 40]);
    recording.run_ms(3000, |_, _| ());
    take_wchan_reads(&recording);
    recording.run_ms(5000, |_, _| ());
    assert_eq!(take_wchan_reads(&recording).len(), 0);

    let capture = recording.finish();
    assert_eq!(symbols(&capture, 21), ["__futex_wait"; 49]);
    assert_eq!(symbols(&capture, ROOT), ["0"; 49]);
    assert_eq!(capture.all(entity::WAIT_CHANNEL).len(), 1);
}

/// Records a thread that waits for the disk for `disk_ms` in each period, and otherwise sleeps.
fn sampled_disk_share(mut recording: ScriptedRecording, period_ms: i64, disk_ms: i64) -> f64 {
    recording.run_ms(300_000, |kernel, ms| {
        let into_period = (ms - 1) % period_ms;
        if into_period == 0 || into_period == disk_ms {
            kernel.thread(ROOT).cpu_us += 10;
        }
        kernel.thread(ROOT).wchan = Some(if into_period < disk_ms { "disk" } else { "sleep" });
    });
    share(&symbols(&recording.finish(), ROOT), "disk")
}

#[test]
fn a_program_at_the_sampling_rate_is_seen_throughout_its_frame() {
    let by_default = sampled_disk_share(ScriptedRecording::attach(|_| ()), 100, 30);
    assert!((by_default - 0.3).abs() < 0.08, "{by_default}");
    let with_waits = sampled_disk_share(attach_with_waits(), 100, 30);
    assert!((with_waits - 0.3).abs() < 0.03, "{with_waits}");
}

#[test]
fn a_short_wait_after_a_wake_up_is_not_overlooked() {
    // The tree is sampled only after each wait for the disk has ended.
    let sampled = sampled_disk_share(attach_with_waits(), 400, 80);
    assert!((sampled - 0.2).abs() < 0.03, "{sampled}");
}

#[test]
fn another_users_threads_are_missing_rather_than_running() {
    let mut recording = ScriptedRecording::attach(|kernel| {
        kernel.process(ROOT).is_restricted = true;
        kernel.thread(ROOT).wchan = Some("do_wait");
    });
    recording.run_ms(2000, |kernel, _| _ = kernel.run(ROOT, 1));
    assert_eq!(take_wchan_reads(&recording).len(), 0);
    let capture = recording.finish();
    let changes = capture.changes(capture.threads(ROOT)[0], metric::WCHAN);
    assert_eq!(changes, [Gap("permission denied".into())]);
    assert_eq!(capture.missing(), [b"wait reasons"]);
}

#[test]
fn a_kernel_without_wchan_files_is_not_sampled() {
    let mut recording = ScriptedRecording::attach(|kernel| kernel.procfs_info.wchan = false);
    recording.run_ms(2000, |kernel, _| _ = kernel.run(ROOT, 1));
    assert_eq!(take_wchan_reads(&recording).len(), 0);
    assert_eq!(recording.finish().missing(), [b"wait reasons"]);
}
