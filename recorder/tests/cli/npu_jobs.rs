//! Tests that `--npu-jobs` records what the simulated driver says that it did.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use tachograph_schema::npu::{CallKind, METADATA_KEY, NpuCall};

use crate::harness::{Scratch, expect_exit, stderr};
use crate::simulated_npu::{NPU_OPTIONS, NPU_SOURCES, RecordedCalls, figures};

/// /dev/null plays the NPU's DRM node, and /dev/zero that of a GPU.
const DRM_NODES: &str = "mkdir -p dev/dri sys/dev/char/1:{3,5}/device
    ln -s /dev/zero dev/dri/card0; ln -s ../../bus/drivers/panthor sys/dev/char/1:5/device/driver
    ln -s /dev/null dev/dri/card1; ln -s ../../bus/drivers/RKNPU sys/dev/char/1:3/device/driver";

fn microseconds(seconds: &Value) -> i64 {
    (seconds.as_f64().unwrap() * 1e6).round() as i64
}

fn total_us(calls: &[NpuCall]) -> i64 {
    calls.iter().map(|call| i64::from(call.duration_us)).sum()
}

fn end_us(call: &NpuCall) -> i64 {
    call.start_us + i64::from(call.duration_us)
}

/// Compares one process's calls with the driver's figures. The simulated hardware times are whole
/// microseconds, so they must match exactly.
#[track_caller]
fn assert_matches_driver(recorded: &RecordedCalls, driver: &Value) {
    let [mut jobs, mut syncs] =
        [CallKind::Submit, CallKind::MemSync].map(|it| recorded.of_kind(it));
    jobs.retain(|job| driver["pid"] == job.pid);
    syncs.retain(|sync| driver["pid"] == sync.pid);
    assert_eq!(driver["jobs"], jobs.len());
    assert_eq!(driver["syncs"], syncs.len());
    assert_eq!(driver["failed"], jobs.iter().filter(|job| job.error != 0).count());
    for core in 0..3 {
        let on_core = || jobs.iter().map(|call| call.job).filter(|job| job.cores >> core & 1 == 1);
        assert_eq!(driver["core_jobs"][core], on_core().count());
        let busy_us: u32 = on_core().filter_map(|job| job.hardware_us).sum();
        assert_eq!(microseconds(&driver["core_busy_s"][core]), i64::from(busy_us));
    }
    // A call includes its time in the driver, less up to a microsecond of rounding.
    for (calls, key) in [(jobs, "submit_s"), (syncs, "sync_s")] {
        assert!(total_us(&calls) + calls.len() as i64 >= microseconds(&driver[key]), "{key}");
    }
}

/// The requested cores, the cores used, the hardware time and the error of each job.
fn outcomes(recorded: &RecordedCalls) -> Vec<(u8, u8, Option<u32>, i32)> {
    let outcome = |call: NpuCall| {
        (call.job.requested_cores, call.job.cores, call.job.hardware_us, call.error)
    };
    recorded.jobs().into_iter().map(outcome).collect()
}

#[test]
fn each_thread_of_a_c_program_has_its_jobs_context_and_runtime_calls() {
    let scratch = Scratch::with_npu();
    let (recorded, driver) =
        scratch.record_npu("./npu_pipeline threads=4 frames=25 jobs=2 cpu_ms=0.2 npu_ms=1.5");
    assert_eq!(recorded.counts(), [200, 200, 4, 100, 100, 100]);
    assert_matches_driver(&recorded, &driver[0]);
    assert_eq!(recorded.capture.metadata().int("simulated"), Some(1));

    let (jobs, runs) = (recorded.jobs(), recorded.of_kind(CallKind::Run));
    let owners: BTreeSet<_> = jobs.iter().map(|call| (call.job.context, call.tid)).collect();
    assert_eq!(owners.iter().map(|owner| owner.0).collect::<Vec<_>>(), [1, 2, 3, 4]);
    for run in runs {
        let is_inside =
            |job: &&NpuCall| run.start_us <= job.start_us && end_us(job) <= end_us(&run);
        assert_eq!(jobs.iter().filter(|job| job.tid == run.tid).filter(is_inside).count(), 2);
    }
}

#[test]
fn python_has_its_jobs_although_ctypes_bypasses_the_runtime_wrappers() {
    let scratch = Scratch::with_npu();
    let (recorded, driver) =
        scratch.record_npu(&format!("python3 {NPU_SOURCES}/pipeline.py . 3 20 2"));
    assert_eq!(recorded.counts(), [60, 120, 0, 0, 0, 0]);
    assert_matches_driver(&recorded, &driver[0]);
    assert_eq!(recorded.jobs().iter().map(|job| job.tid).collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn call_times_lie_between_those_of_the_driver_and_of_the_caller() {
    let scratch = Scratch::with_npu();
    let (recorded, printed) = scratch.record_npu("./requests open=dev/rknpu jobs=20,5000 figures");
    assert_matches_driver(&recorded, &printed[0]);
    assert!(total_us(&recorded.jobs()) <= microseconds(&printed[1]["around_jobs_s"]) + 21);
}

#[test]
fn jobs_follow_fork_and_exec() {
    let scratch = Scratch::with_npu();
    let (recorded, printed) =
        scratch.record_npu("./requests open=dev/rknpu jobs=3,10 fork jobs=5,20 sync figures");
    assert_eq!([&printed[0]["jobs"], &printed[2]["jobs"]], [5, 8]);
    assert_matches_driver(&recorded, &printed[0]);
    assert_matches_driver(&recorded, &printed[2]);
    assert!(recorded.calls.iter().all(|call| call.pid == call.tid));

    let (recorded, _) =
        scratch.record_npu("./requests open=dev/rknpu job=10 exec open=dev/rknpu job=20");
    assert_eq!(outcomes(&recorded), [(0, 1, Some(10), 0), (0, 1, Some(20), 0)]);
}

#[test]
fn a_signal_handler_may_interrupt_a_call_with_its_own() {
    let scratch = Scratch::with_npu();
    let (recorded, printed) =
        scratch.record_npu("./requests open=dev/rknpu interrupted=3000 figures");
    assert_eq!(recorded.jobs().len(), 3000);
    assert_matches_driver(&recorded, &printed[0]);
}

#[test]
fn only_the_npus_nodes_count_even_when_a_descriptor_is_reused() {
    let scratch = Scratch::with_npu();
    scratch.set_up(DRM_NODES);
    let steps = ["dev/dri/card1", "dev/dri/card0", "dev/rknpu", "/dev/full", "dev/dri/card1"]
        .iter()
        .zip(1..)
        .map(|(path, us)| format!(" open={path} job={us} sync close"));
    let (recorded, _) =
        scratch.record_npu(&format!("./requests{} job=9", steps.collect::<String>()));
    let lengths: Vec<_> = recorded.jobs().iter().map(|it| it.job.hardware_us).collect();
    assert_eq!(lengths, [Some(1), Some(3), Some(5)]);
    assert_eq!(recorded.counts(), [3, 3, 0, 0, 0, 0]);
}

#[test]
fn multi_core_failed_and_nonblocking_jobs_keep_what_is_known() {
    let scratch = Scratch::with_npu();
    let (recorded, _) = scratch.record_npu(
        "./requests open=dev/rknpu job=100,3 job=200,7 job=300,4 job=9000,0,5,2 job=1,5 \
         bad_address job=400,2,7",
    );
    let expected = [
        (3, 3, Some(100), 0),
        (7, 7, Some(200), 0),
        (4, 4, Some(300), 0),
        (0, 1, None, libc::ETIMEDOUT),
        (5, 5, None, libc::EINVAL),
        (0, 0, None, libc::EFAULT),
        (2, 0, None, 0),
    ];
    assert_eq!(outcomes(&recorded), expected);
    let nonblocking: Vec<_> = recorded.jobs().iter().map(|it| it.job.is_nonblocking).collect();
    assert_eq!(nonblocking, [false, false, false, false, false, false, true]);
}

#[test]
fn a_timeout_is_the_error_of_the_job_and_of_its_run() {
    let scratch = Scratch::with_npu();
    let (recorded, driver) =
        scratch.record_npu("./npu_pipeline frames=4 cpu_ms=0 npu_ms=1 fail_every=2 timeout_ms=3");
    assert_matches_driver(&recorded, &driver[0]);
    let errors: Vec<_> = recorded.of_kind(CallKind::Run).iter().map(|run| run.error).collect();
    assert_eq!(errors, [0, -2, 0, -2]);
}

#[test]
fn an_old_driver_gives_cores_but_no_hardware_time() {
    let scratch = Scratch::with_npu();
    let (recorded, _) =
        scratch.record_npu("env SIMULATED_NPU_OLD_DRIVER=1 ./requests open=dev/rknpu job=500");
    assert_eq!(outcomes(&recorded), [(0, 1, None, 0)]);
}

#[test]
fn repeated_runs_rotated_files_and_stacks_all_have_the_jobs() {
    let scratch = Scratch::with_npu();
    let command = "./npu_pipeline frames=60 cpu_ms=1 npu_ms=5";
    let record = |options: &str| {
        let options = format!("--sysroot . --npu-jobs {options}");
        figures(&expect_exit(&mut scratch.npu_recorder(&options, command), 0).stdout)
    };
    let files = |folder: &str| -> Vec<_> {
        let read = |name| fs::read(scratch.path(&format!("{folder}/{name}"))).unwrap();
        scratch.list(folder).into_iter().filter(|it| it.ends_with(".tacho")).map(read).collect()
    };

    let drivers = record("--repeat 2 --warmup 1 -o runs");
    assert_eq!(files("runs").len(), 2);
    for (file, driver) in files("runs").iter().zip(&drivers[1..]) {
        assert_eq!(RecordedCalls::parse(file).jobs().len(), 60);
        assert_matches_driver(&RecordedCalls::parse(file), driver);
    }

    let drivers = record("--rotate 1kB --flush 50ms -o flight");
    assert!(files("flight").len() > 1);
    assert_matches_driver(&RecordedCalls::parse(&files("flight").concat()), &drivers[0]);
    for file in files("flight") {
        assert_eq!(RecordedCalls::parse(&file).capture.metadata().int(METADATA_KEY), Some(1));
    }

    let drivers = record("--stacks -o run.tacho");
    scratch.npu_calls().assert_whole();
    assert_matches_driver(&scratch.npu_calls(), &drivers[0]);
}

#[test]
fn the_environment_gains_only_what_is_documented_and_the_ring_is_removed() {
    let scratch = Scratch::new();
    let environment = |options: &str| {
        let mut recorder = scratch.recorder(&format!("{options} -- /usr/bin/env"));
        let output = expect_exit(recorder.env_clear().env("ASAN_OPTIONS", "verbosity=0"), 0);
        let text = String::from_utf8(output.stdout).unwrap();
        let pairs = text.lines().map(|line| line.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).unzip()
    };
    let (names, _): (Vec<_>, Vec<_>) = environment("-o run.tacho");
    assert_eq!(names, ["ASAN_OPTIONS", "TACHO_MARKS"]);
    assert_eq!(scratch.capture("run.tacho").metadata().int(METADATA_KEY), None);

    let (names, values) = environment(NPU_OPTIONS);
    let added = ["LD_PRELOAD", "TACHO_MARKS", "TACHO_NPU_RING", "TACHO_NPU_SYSROOT"];
    assert_eq!(names[1..], added);
    assert_eq!(values[0], "verify_asan_link_order=0:verbosity=0");
    assert!(fs::exists(&values[1]).unwrap() && !fs::exists(&values[3]).unwrap());
}

#[test]
fn without_a_command_the_option_is_refused_with_the_alternative() {
    let scratch = Scratch::new();
    for target in ["", "--pid 1", "--name init", "--match init", "--all", "--cgroup ."] {
        let output = expect_exit(&mut scratch.recorder(&format!("--npu-jobs {target}")), 2);
        assert!(stderr(&output).contains("time blocked on the NPU"), "{}", stderr(&output));
    }
    assert!(scratch.list(".").is_empty());
}

#[test]
fn probe_says_whether_the_library_and_the_device_are_there() {
    let scratch = Scratch::new();
    let is_available = || -> Vec<_> {
        let output = expect_exit(&mut scratch.recorder("probe --json --sysroot ."), 0);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let sources = report["sources"].as_array().unwrap().iter();
        sources.filter(|it| it["section"] == "NPU jobs").map(|it| it["missing"].is_null()).collect()
    };
    assert_eq!(is_available(), [true, false]);
    scratch.set_up(DRM_NODES);
    assert_eq!(is_available(), [true, true]);
    scratch.set_up("rm -r sys/dev/char/1:3");
    assert_eq!(is_available(), [true, false]);
    scratch.set_up("touch dev/rknpu");
    assert_eq!(is_available(), [true, true]);
}
