//! Tests that a program behaves the same with `--npu-jobs` as alone, whatever goes wrong.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::process::{Output, Stdio};

use rustix::process::Signal;
use tachograph_schema::npu::METADATA_KEY;

use crate::harness::{Running, Scratch, expect_exit, stderr, wait_until};
use crate::losses::full_pipe;
use crate::simulated_npu::{NPU_OPTIONS, RecordedCalls};

/// These steps succeed and fail in several ways. They submit three jobs and flush one cache.
const STEPS: &str = "open=dev/rknpu job=100 job=9000,2,5,1 bad_address sync unrelated exit=7";
const STEP_COUNTS: [usize; 6] = [3, 1, 0, 0, 0, 0];

/// The status and the output, without the recorder's own messages.
fn behaviour(output: &Output) -> (Option<i32>, String, Vec<String>) {
    let errors = stderr(output);
    let errors = errors.lines().filter(|line| !line.starts_with("tacho-record: "));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    (output.status.code(), printed, errors.map(str::to_owned).collect())
}

impl Scratch {
    /// Runs a command alone and then recorded, and asserts that it behaves the same. `prefix`
    /// is shell text that precedes both.
    #[track_caller]
    fn compare(&self, prefix: &str, command: &str, code: i32) -> RecordedCalls {
        let run = |recorder: &str| {
            let script = format!("export SIMULATED_NPU=dev/rknpu; {prefix} {recorder} {command}");
            behaviour(&expect_exit(&mut self.bash(&script), code))
        };
        assert_eq!(run(""), run(&format!("$RECORDER {NPU_OPTIONS} --")));
        self.npu_calls()
    }

    /// Records `./requests BEFORE` and `AFTER`, and calls `interfere` between the two. Asserts that
    /// the program behaves as it does alone.
    #[track_caller]
    fn compare_interrupted(&self, before: &str, after: &str, interfere: impl FnOnce(&Running)) {
        let script = |name| {
            format!(
                "echo $TACHO_NPU_RING >ring; ./requests {before} create=ready await=go {after} \
                 >{name} 2>&1; echo status $? >>{name}; touch {name}.done"
            )
        };
        let mut recorder = self.start_quietly(&script("recorded"));
        self.wait_for_file("ready");
        interfere(&recorder);
        self.set_up("touch go");
        self.wait_for_file("recorded.done");
        recorder.signal(Signal::CONT);
        let status = recorder.wait();
        assert!(status.code().is_none_or(|code| code == 0), "{status}");

        // A recorder that was killed has left its ring, which as root has a folder of its own.
        self.set_up(
            "ring=$(<ring); rm -f $ring; [[ $ring != */.tacho-npu-* ]] || rm -rf ${ring%/*}",
        );
        expect_exit(&mut self.bash(&script("alone")), 0);
        assert_eq!(self.text("recorded"), self.text("alone"));
        assert!(self.text("alone").ends_with("status 7\n"));
    }

    fn start_quietly(&self, script: &str) -> Running {
        let mut command = self.launcher(NPU_OPTIONS, script);
        Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()))
    }

    fn open_ring(&self) -> File {
        File::options().write(true).open(self.text("ring").trim()).unwrap()
    }

    /// Runs the steps in a mount namespace in which /tmp and /dev/shm have these options.
    fn with_temporary_folders(&self, tmp: &str, shm: &str) -> Option<RecordedCalls> {
        let unshare = "unshare --map-root-user --mount";
        if !self.bash(&format!("{unshare} true")).status().unwrap().success() {
            eprintln!("skipped: mount namespaces are not allowed");
            return None;
        }
        // This folder and the recorder may both be under /tmp.
        let mounts = format!(
            "mount -t tmpfs -o {tmp} none /tmp; mount -t tmpfs -o {shm} none /dev/shm
            mkdir -p $PWD; mount -c --bind . $PWD; unset TMPDIR; \"$@\""
        );
        fs::write(self.path("mounts"), mounts).unwrap();
        let prefix = format!("exec 9<$RECORDER; RECORDER=/proc/self/fd/9; {unshare} sh -e mounts");
        Some(self.compare(&prefix, &format!("./requests {STEPS}"), 7))
    }
}

#[test]
fn results_errno_and_descriptors_are_unchanged() {
    let recorded = Scratch::with_npu().compare("", &format!("./requests {STEPS}"), 7);
    recorded.assert_whole();
    assert_eq!(recorded.counts(), STEP_COUNTS);
}

#[test]
fn a_program_that_closes_every_descriptor_is_still_recorded() {
    let command = format!("./requests open=dev/rknpu close_all job=1 {STEPS}");
    assert_eq!(Scratch::with_npu().compare("", &command, 7).counts(), STEP_COUNTS);
}

#[test]
fn a_program_that_drops_root_is_recorded_before_and_after_exec() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can drop root");
    }
    let scratch = Scratch::with_npu();
    scratch.set_up("chmod 666 dev/rknpu");
    let command = format!("./requests drop_root open=dev/rknpu job=1 exec {STEPS}");
    // This umask would hide the recorder's files from other users.
    let recorded = scratch.compare("umask 077;", &command, 7);
    recorded.assert_whole();
    assert_eq!(recorded.counts(), [4, 1, 0, 0, 0, 0]);
}

#[test]
fn the_users_preloaded_library_still_gets_the_calls() {
    let scratch = Scratch::with_npu();
    // This build of the driver answers only the calls that reach its own ioctl.
    scratch.set_up("$NPU/build wrapping -DWITHOUT_SECCOMP");
    let preload = "LD_PRELOAD=$PWD/wrapping/libnpu_driver.so";
    let recorded = scratch.compare(preload, &format!("./requests {STEPS}"), 7);
    assert_eq!(recorded.counts(), STEP_COUNTS);
    assert_eq!(recorded.jobs()[0].job.hardware_us, Some(100));
}

#[test]
fn an_address_sanitizer_build_runs_and_is_recorded() {
    let scratch = Scratch::with_npu();
    scratch.set_up("cc -fsanitize=address -o checked $NPU/requests.c $LINK -lnpu_driver");
    // Older sanitizers crash at random under a kernel with wide address randomisation.
    let command = format!("setarch -R ./checked {}", STEPS.replace("bad_address", "job=1"));
    assert_eq!(scratch.compare("ASAN_OPTIONS=detect_leaks=0", &command, 7).counts(), STEP_COUNTS);
    let launcher = format!("env ASAN_OPTIONS=detect_leaks=0 {command}");
    assert_eq!(scratch.compare("", &launcher, 7).counts(), STEP_COUNTS);
}

#[test]
fn another_librarys_function_of_the_same_name_may_return_a_pointer() {
    let scratch = Scratch::with_npu();
    scratch.set_up(
        "echo 'int *rknn_init(void) { static int seven = 7; return &seven; }' >other.c
        echo 'int *rknn_init(void); int main(void) { return *rknn_init(); }' >user.c
        cc -shared -fPIC -o libother.so other.c
        cc -o user user.c $LINK -lother",
    );
    assert_eq!(scratch.compare("", "./user", 7).counts(), [0, 0, 1, 0, 0, 0]);
}

#[test]
fn an_npu_that_is_not_recognised_is_missing_rather_than_idle() {
    let scratch = Scratch::with_npu();
    scratch.set_up("mv dev/rknpu dev/other");
    let recorded = scratch.compare("", "./requests open=dev/other job=100", 0);
    recorded.assert_missing("no DRM node whose driver is RKNPU");
}

#[test]
fn each_plugin_reaches_its_own_private_runtime() {
    let scratch = Scratch::with_npu();
    scratch.set_up(
        "cc -o host $NPU/plugin_host.c -ldl
        echo 'int rknn_init(void) { return -42; }' >other.c
        for name in inputs_set run outputs_get; do echo \"void rknn_$name(void) {}\" >>other.c; done
        cc -shared -fPIC -o libother.so other.c
        cc -O2 -shared -fPIC -o first.so $NPU/plugin.c $LINK -lnpu_runtime
        cc -O2 -shared -fPIC -o second.so $NPU/plugin.c $LINK -lother",
    );
    // The driver's signal handler must outlive the plug-ins.
    let driver = "LD_PRELOAD=$PWD/libnpu_driver.so";
    let recorded = scratch.compare(driver, "./host ./first.so ./second.so", 0);
    assert_eq!(recorded.counts(), [2, 4, 6, 2, 2, 2]);
    let errors = recorded.calls.iter().map(|call| call.error).filter(|&error| error != 0);
    assert_eq!(errors.collect::<Vec<_>>(), [-6, -42, -6, -42]);
}

#[test]
fn a_killed_recorder_goes_unnoticed() {
    let scratch = Scratch::with_npu();
    let after = format!("jobs=20000 exec {STEPS}");
    scratch.compare_interrupted("open=dev/rknpu job=1", &after, |it| it.signal(Signal::KILL));
    assert!(!scratch.npu_calls().capture.ended);
}

#[test]
fn a_full_ring_loses_its_oldest_calls_and_counts_them() {
    let scratch = Scratch::with_npu();
    scratch.compare_interrupted("open=dev/rknpu", &format!("jobs=20000 {STEPS}"), |recorder| {
        recorder.signal(Signal::STOP);
        recorder.wait_until_stopped();
    });
    let recorded = scratch.npu_calls();
    assert!(recorded.capture.is_complete());
    assert_eq!((recorded.calls.len(), recorded.lost), (16_384, 20_004 - 16_384));
}

#[test]
fn a_scribbled_ring_is_reported_and_recording_resumes() {
    let scratch = Scratch::with_npu();
    scratch.compare_interrupted("", STEPS, |_| {
        let ring = scratch.open_ring();
        let noise = (0..ring.metadata().unwrap().len()).map(|index| (index * 151 + 89) as u8);
        ring.write_all_at(&noise.collect::<Vec<_>>(), 0).unwrap();
        wait_until("the damage to be seen", || !scratch.npu_calls().missing().is_empty());
    });
    let recorded = scratch.npu_calls();
    assert!(recorded.capture.is_complete());
    recorded.assert_missing("overwrote the ring");
    assert_eq!((recorded.counts(), recorded.lost), (STEP_COUNTS, 0));
}

#[test]
fn scribbled_calls_are_counted_as_lost() {
    let scratch = Scratch::with_npu();
    let after = format!("jobs=100 create=submitted await=scribbled {STEPS}");
    scratch.compare_interrupted("open=dev/rknpu", &after, |recorder| {
        recorder.signal(Signal::STOP);
        recorder.wait_until_stopped();
        scratch.set_up("touch go");
        scratch.wait_for_file("submitted");
        // This covers the first ten slots, which follow the header.
        scratch.open_ring().write_all_at(&[0xff; 480], 64).unwrap();
        scratch.set_up("touch scribbled");
    });
    let recorded = scratch.npu_calls();
    assert_eq!((recorded.jobs().len(), recorded.lost), (93, 10));
}

#[test]
fn a_noexec_temporary_folder_is_passed_over() {
    let scratch = Scratch::with_npu();
    let Some(recorded) = scratch.with_temporary_folders("noexec", "exec") else { return };
    recorded.assert_whole();
    assert_eq!(recorded.counts(), STEP_COUNTS);
}

#[test]
fn without_a_usable_folder_the_jobs_are_missing() {
    let scratch = Scratch::with_npu();
    for (options, reason) in [("noexec", "not mounted noexec"), ("size=256k", "1 MiB free")] {
        let Some(recorded) = scratch.with_temporary_folders(options, options) else { return };
        recorded.assert_missing(reason);
        assert!(recorded.capture.is_complete() && recorded.calls.is_empty());
        assert_eq!(recorded.capture.metadata().int(METADATA_KEY), None);
    }
}

#[test]
fn a_static_command_is_missing_however_briefly_it_runs() {
    let scratch = Scratch::with_npu();
    scratch.set_up("cc -static -pthread -o alone $NPU/requests.c $NPU/driver.c");
    let recorded = scratch.compare("", &format!("./alone {STEPS}"), 7);
    recorded.assert_missing("alone is statically linked");
    assert!(recorded.capture.is_complete() && recorded.calls.is_empty());
}

#[test]
fn descendants_without_the_library_are_missing() {
    let scratch = Scratch::with_npu();
    scratch.set_up("cc -static -pthread -o alone $NPU/requests.c $NPU/driver.c");
    let mut cases = vec![
        ("./alone await=go", "alone is statically linked"),
        ("env -i ./requests await=go", "requests has not loaded the library"),
    ];
    let mount_flags = rustix::fs::statvfs(scratch.path(".")).unwrap().f_flag;
    if rustix::process::geteuid().is_root()
        && !mount_flags.contains(rustix::fs::StatVfsMountFlags::NOSUID)
        && rustix::thread::no_new_privs() == Ok(false)
    {
        scratch.set_up("cp /bin/sh privileged; chown 65534 privileged; chmod u+s privileged");
        cases.push(("./privileged -pc 'read line <pipe'", "privileged is setuid"));
    }
    scratch.set_up("mkfifo -m 666 pipe");
    for (descendant, reason) in cases {
        scratch.set_up("rm -f go run.tacho");
        let mut recorder = scratch.start_quietly(&format!("{descendant}; true"));
        wait_until(reason, || !scratch.npu_calls().missing().is_empty());
        scratch.set_up("touch go; echo 1<>pipe");
        assert!(recorder.wait().success());
        scratch.npu_calls().assert_missing(reason);
    }
}

#[test]
fn a_command_of_another_class_is_refused_before_it_starts() {
    let scratch = Scratch::new();
    let mut program = fs::read("/bin/sh").unwrap();
    // The class is 1 for 32 bits, and 2 for 64.
    program[4] ^= 3;
    fs::write(scratch.path("other"), program).unwrap();
    scratch.set_up("chmod +x other");
    let output = expect_exit(&mut scratch.npu_recorder(NPU_OPTIONS, "./other"), 125);
    assert!(stderr(&output).contains("another architecture"), "{}", stderr(&output));
    assert_eq!(scratch.list("."), ["other"]);
}

#[test]
fn a_stalled_output_costs_calls_but_no_counters() {
    let scratch = Scratch::with_npu();
    let (mut reader, writer, filler_bytes) = full_pipe();
    let script = "until [ -e go ]; do ./requests open=dev/rknpu jobs=3000 >>out; sleep 0.1; done";
    let mut command = scratch.launcher("--sysroot . --npu-jobs -o - --flush 100ms", script);
    command.stdout(writer).stderr(File::create(scratch.path("log")).unwrap());
    let mut recorder = Running::start(&mut command);
    drop(command);
    wait_until("calls to be dropped", || scratch.text("log").contains("output is too slow"));

    scratch.set_up("touch go");
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    assert!(recorder.wait().success(), "{}", scratch.text("log"));
    let recorded = RecordedCalls::parse(&bytes[filler_bytes..]);
    assert!(recorded.capture.is_complete() && recorded.capture.events("dropped").is_empty());
    let submitted = scratch.text("out").matches("jobs: 3000,").count() * 3000;
    assert!(recorded.lost > 0);
    assert_eq!(recorded.calls.len() + recorded.lost, submitted);
}
