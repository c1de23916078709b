//! When memory maps are read, and what a read that fails or blocks does to a recording.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use crate::harness::{Capture, RECORDER, Scratch, expect_exit, stderr, wait_until};
use crate::workloads::Workload;

const SMAPS: &[u8] = b"1000-2000 rw-p 00000000 00:00 0  [heap]\nSize: 400 kB\nRss: 100 kB\n";

fn start_mappings(scratch: &Scratch) -> Workload {
    scratch.compile("mappings", "mappings");
    fs::write(scratch.path("net.rknn"), vec![1; 1 << 20]).unwrap();
    let mut workload = scratch.workload("mappings net.rknn 0");
    send_command(&mut workload, "");
    workload
}

/// Sends a one-letter command, and waits until the workload is ready for another.
fn send_command(workload: &mut Workload, letter: &str) {
    let child = &mut workload.0.0;
    child.stdin.as_mut().unwrap().write_all(letter.as_bytes()).unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
}

fn simulate_process(scratch: &Scratch, rss_pages: u32) {
    let stat = format!("10 (app) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 4096 {rss_pages}\n");
    fs::create_dir_all(scratch.path("proc/10")).unwrap();
    fs::write(scratch.path("stat"), stat).unwrap();
    fs::rename(scratch.path("stat"), scratch.path("proc/10/stat")).unwrap();
}

/// A process whose `smaps` does not open until the test writes to it.
fn simulate_blocked_process() -> Scratch {
    let scratch = Scratch::new();
    simulate_process(&scratch, 25);
    expect_exit(scratch.command("mkfifo").arg("proc/10/smaps"), 0);
    scratch
}

impl Capture {
    /// The last value of a metric, for each process that had this class.
    fn last_values_of_class(&self, class: &str, metric: &str) -> Vec<i64> {
        let mut classes = self.entities("map_class");
        classes.retain(|it| it.attributes.bytes("class") == Some(class.as_bytes()));
        classes.iter().filter_map(|class| self.values(class, metric).pop()).collect()
    }

    fn reader_total(&self, metric: &str) -> i64 {
        self.entities("maps_reader").iter().map(|reader| self.counted(reader, metric)).sum()
    }

    fn smaps_missing_reason(&self) -> Option<String> {
        let missing = self.entities("missing");
        let smaps = missing.iter().find(|it| it.attributes.bytes("source") == Some(b"smaps"))?;
        Some(String::from_utf8_lossy(smaps.attributes.bytes("reason")?).into_owned())
    }
}

#[test]
fn memory_that_does_not_change_is_read_once_and_wakes_nothing() {
    let scratch = Scratch::new();
    let workload = start_mappings(&scratch);
    let recorder = scratch.watch(&format!("--pid {} -i 10ms", workload.pid()));
    scratch.wait_for_capture("a reading", |capture| capture.reader_total("readings") > 0);
    let switches = || {
        let threads = fs::read_dir(format!("/proc/{}/task", recorder.0.id())).unwrap().flatten();
        let mut statuses =
            threads.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
        let status = statuses.find(|status| status.starts_with("Name:\tmaps")).unwrap();
        status.lines().find(|line| line.starts_with("voluntary")).unwrap().to_owned()
    };
    scratch.wait_for_capture("a pause", |capture| capture.times_us("tasks").len() > 20);
    let before = switches();
    scratch.wait_for_capture("a second more", |capture| capture.times_us("tasks").len() > 140);
    assert_eq!(switches(), before);

    let capture = scratch.stop(recorder);
    assert_eq!(capture.reader_total("readings"), 1);
    assert!(capture.reader_total("cpu") > 0);
    assert_eq!(capture.last_values_of_class("shared", "rss"), [6 << 10]);
}

#[test]
fn maps_are_read_through_a_worker_once_the_main_thread_has_exited() {
    let scratch = Scratch::new();
    let mut workload = start_mappings(&scratch);
    send_command(&mut workload, "x");
    let stat = format!("/proc/{}/stat", workload.pid());
    wait_until("a dead leader", || fs::read_to_string(&stat).unwrap().contains(") Z "));
    expect_exit(&mut scratch.recorder(&format!("-o run.tacho --once --pid {}", workload.pid())), 0);
    let capture = scratch.capture("run.tacho");
    assert_eq!(capture.last_values_of_class("model", "rss"), [1024]);
    let executable = scratch.path("mappings").canonicalize().unwrap();
    let named = capture.named("mapping", executable.to_str().unwrap());
    assert_eq!(named[0].attributes.bytes("class").unwrap(), b"libraries");
}

#[test]
fn a_fork_halves_the_pss_of_a_parent_that_has_not_changed() {
    let scratch = Scratch::new();
    let mut workload = start_mappings(&scratch);
    send_command(&mut workload, "g");
    let recorder = scratch.watch(&format!("--pid {} -i 20ms", workload.pid()));
    scratch.wait_for_capture("the parent", |capture| capture.entities("maps").len() == 1);
    send_command(&mut workload, "f");
    scratch.wait_for_capture("the child", |capture| capture.entities("maps").len() == 2);
    let halves = scratch.stop(recorder).last_values_of_class("anonymous", "pss");
    assert!(halves.iter().all(|kib| (32 << 10..33 << 10).contains(kib)), "{halves:?}");
}

#[test]
fn processes_that_exit_at_any_moment_cause_no_error() {
    let scratch = Scratch::new();
    let script = "for n in $(seq 150); do sleep 0.002; done";
    let output = expect_exit(&mut scratch.launcher("-o run.tacho -i 1ms", script), 0);
    let capture = scratch.capture("run.tacho");
    assert!(capture.reader_total("readings") > 0);
    assert_eq!(capture.smaps_missing_reason(), None, "{}", stderr(&output));
    assert!(capture.entities("map_class").iter().all(|class| class.ended_us >= class.born_us));
}

#[test]
fn a_slow_read_is_recorded_and_delays_the_next() {
    let scratch = simulate_blocked_process();
    let recorder = scratch.watch("--procfs proc --pid 10 -i 20ms");
    let mut pipe = File::options().write(true).open(scratch.path("proc/10/smaps")).unwrap();
    std::thread::sleep(Duration::from_millis(200));
    fs::remove_file(scratch.path("proc/10/smaps")).unwrap();
    fs::write(scratch.path("proc/10/smaps"), SMAPS).unwrap();
    pipe.write_all(SMAPS).unwrap();
    drop(pipe);
    scratch.wait_for_capture("the reading", |capture| {
        capture.last_values_of_class("heap", "rss") == [100]
    });

    simulate_process(&scratch, 25_000);
    let seen = scratch.capture("run.tacho").times_us("tasks").len();
    scratch.wait_for_capture("more samples", |capture| capture.times_us("tasks").len() > seen + 30);
    let capture = scratch.stop(recorder);
    assert_eq!(capture.reader_total("readings"), 1);
    assert!(capture.reader_total("elapsed") >= 200_000);
}

#[test]
fn a_read_that_never_returns_delays_neither_samples_nor_the_exit() {
    let scratch = simulate_blocked_process();
    let recorder = scratch.watch("--procfs proc --pid 10 -i 20ms");
    scratch.wait_for_capture("more samples", |capture| capture.times_us("tasks").len() > 20);
    let stopping = Instant::now();
    let capture = scratch.stop(recorder);
    assert!(stopping.elapsed() < Duration::from_secs(5));
    assert!(capture.is_complete());
    assert_eq!(capture.smaps_missing_reason().unwrap(), "the read of process 10 does not return");
}

#[test]
fn no_maps_never_opens_smaps() {
    let scratch = simulate_blocked_process();
    expect_exit(&mut scratch.recorder("-o run.tacho --procfs proc --pid 10 --once --no-maps"), 0);
    let capture = scratch.capture("run.tacho");
    assert_eq!((capture.smaps_missing_reason(), capture.entities("maps_reader").len()), (None, 0));
}

#[test]
fn a_kernel_without_smaps_is_named_and_the_rest_is_recorded() {
    let scratch = Scratch::new();
    simulate_process(&scratch, 25);
    expect_exit(&mut scratch.recorder("-o run.tacho --procfs proc --pid 10 --once"), 0);
    let capture = scratch.capture("run.tacho");
    assert!(capture.smaps_missing_reason().unwrap().contains("CONFIG_PROC_PAGE_MONITOR"));
    assert!(capture.process(10).is_some() && capture.entities("map_class").is_empty());
}

#[test]
fn a_denied_read_gives_advice_that_fits_the_user() {
    let scratch = Scratch::new();
    simulate_process(&scratch, 25);
    fs::write(scratch.path("proc/10/smaps"), SMAPS).unwrap();
    fs::set_permissions(scratch.path("proc/10/smaps"), fs::Permissions::from_mode(0o000)).unwrap();
    let mut command = scratch.command("setpriv");
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        command.args(["--bounding-set=-all", "--inh-caps=-all"]);
    }
    let options = "-o run.tacho --procfs proc --pid 10 --once";
    expect_exit(command.arg(RECORDER).args(options.split(' ')), 0);
    let reason = scratch.capture("run.tacho").smaps_missing_reason().unwrap();
    assert_eq!(reason.contains("CAP_SYS_PTRACE"), is_root, "{reason}");
    assert_eq!(reason.contains("as root"), !is_root, "{reason}");
}
