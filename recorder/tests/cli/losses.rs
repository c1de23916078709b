//! Whatever happens to the output or the recorder, the target is unharmed and any loss is reported.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::harness::{Capture, RECORDER, Running, Scratch, expect_exit, stderr, wait_until};

/// Runs until the file `on` is removed.
const TARGET: &str = "touch on; while [ -e on ]; do sleep 0.05; done; touch finished";

/// Lets the target finish, and returns the recorder's exit status.
fn finish(scratch: &Scratch, mut recorder: Running) -> Option<i32> {
    scratch.wait_for_file("on");
    fs::remove_file(scratch.path("on")).unwrap();
    let code = recorder.wait().code();
    assert!(scratch.path("finished").exists());
    code
}

fn log(scratch: &Scratch) -> File {
    File::create(scratch.path("log")).unwrap()
}

/// A pipe on which the next write blocks, and how many bytes it was filled with.
pub fn full_pipe() -> (PipeReader, PipeWriter, usize) {
    let (reader, mut writer) = io::pipe().unwrap();
    let size = rustix::pipe::fcntl_getpipe_size(&writer).unwrap();
    writer.write_all(&vec![0; size]).unwrap();
    (reader, writer, size)
}

fn drain(mut reader: PipeReader, filler_bytes: usize) -> std::thread::JoinHandle<Capture> {
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        Capture::parse(&bytes[filler_bytes..])
    })
}

/// The drops that the capture reports must match the gaps in its sequence numbers.
fn assert_losses_are_reported(capture: &Capture, cause: &str, messages: &str) {
    let holes = (capture.chunks.last().unwrap() + 1) as i64 - capture.chunks.len() as i64;
    let dropped = capture.events("dropped");
    assert!(holes > 0 && capture.ended && capture.damage.is_empty());
    assert_eq!(
        dropped.iter().map(|event| event.attributes.int("chunks").unwrap()).sum::<i64>(),
        holes
    );
    assert!(
        String::from_utf8_lossy(dropped[0].attributes.bytes("reason").unwrap()).contains(cause)
    );
    assert_eq!(messages.matches(cause).count(), 1, "{messages}");
    assert!(messages.contains(&format!("incomplete: {holes} chunk")), "{messages}");
}

#[test]
fn a_disk_that_is_full_from_the_start_fails_the_recording_only() {
    let scratch = Scratch::new();
    let output =
        expect_exit(&mut scratch.launcher("-o /dev/full", "sleep 0.3; touch finished"), 125);
    assert!(stderr(&output).contains("cannot write to /dev/full: No space left"));
    assert!(scratch.path("finished").exists());
    expect_exit(&mut scratch.launcher("-o /dev/full", "exit 3"), 3);
    expect_exit(&mut scratch.recorder("-o /dev/full"), 1);
}

/// A limit on file size fills the disk for one process, and needs no privileges.
#[test]
fn recording_resumes_when_a_full_disk_has_room_again() {
    let scratch = Scratch::new();
    let mut command = scratch.launcher("-o run.tacho -i 20ms --flush 20ms", TARGET);
    let recorder = Running::start(command.stderr(log(&scratch)));
    let limit = |current| {
        prlimit(
            Some(Pid::from_child(&recorder.0)),
            Resource::Fsize,
            Rlimit { current, maximum: None },
        )
        .unwrap()
    };
    scratch.wait_for_chunks("run.tacho", 3);
    limit(Some(fs::metadata(scratch.path("run.tacho")).unwrap().len() + 4000));
    wait_until("the disk to fill", || scratch.text("log").contains("cannot write"));
    sleep(Duration::from_millis(200));
    limit(None);
    wait_until("recording to resume", || {
        !scratch.capture("run.tacho").events("dropped").is_empty()
    });

    assert_eq!(finish(&scratch, recorder), Some(125));
    assert_losses_are_reported(
        &scratch.capture("run.tacho"),
        "File too large",
        &scratch.text("log"),
    );
}

/// Records `TARGET` to a file, some of whose system calls strace makes fail or wait.
fn start_on_faulty_disk(scratch: &Scratch, fault: &str) -> Running {
    let script = format!(
        "exec strace -f -o calls -P \"$(pwd -P)/run.tacho\" -e inject={fault} \
         \"$RECORDER\" -o run.tacho -i 50ms --flush 0.1 -- sh -c '{TARGET}'"
    );
    Running::start(scratch.bash(&script).stderr(log(scratch)))
}

#[test]
fn a_signal_at_the_moment_when_the_file_appears_ends_the_recording_cleanly() {
    let scratch = Scratch::new();
    let script = "exec strace -o calls -e inject=flock:signal=TERM \"$RECORDER\" -o run.tacho";
    expect_exit(&mut scratch.bash(script), 0);
    let capture = scratch.capture("run.tacho");
    assert_eq!(capture.events("end")[0].attributes.bytes("reason"), Some(&b"signal"[..]));
}

#[test]
fn a_disk_that_runs_out_of_space_for_a_while_loses_only_those_chunks() {
    let scratch = Scratch::new();
    let recorder = start_on_faulty_disk(&scratch, "write:error=ENOSPC:when=3..5");
    scratch.wait_for_chunks("run.tacho", 4);
    assert_eq!(finish(&scratch, recorder), Some(125));
    assert_losses_are_reported(
        &scratch.capture("run.tacho"),
        "No space left",
        &scratch.text("log"),
    );
}

#[test]
fn a_disk_that_stalls_for_ten_seconds_loses_nothing() {
    let scratch = Scratch::new();
    let recorder = start_on_faulty_disk(&scratch, "fdatasync:delay_enter=10s:when=1");
    wait_until("the stall to end", || scratch.text("calls").contains("(DELAYED)"));
    assert_eq!(finish(&scratch, recorder), Some(0));

    let capture = scratch.capture("run.tacho");
    let times_us = capture.times_us("tasks");
    assert!(capture.is_complete() && times_us.last().unwrap() - times_us[0] > 9_000_000);
    assert!(times_us.windows(2).all(|pair| pair[1] - pair[0] < 5_000_000), "sampling waited");
}

#[test]
fn a_pipe_that_stalls_for_ten_seconds_loses_nothing() {
    let scratch = Scratch::new();
    let (reader, writer, filler_bytes) = full_pipe();
    let recorder = Running::start(scratch.launcher("-o -", TARGET).stdout(writer));
    scratch.wait_for_file("on");
    sleep(Duration::from_secs(10));
    let capture = drain(reader, filler_bytes);
    assert_eq!(finish(&scratch, recorder), Some(0));

    let capture = capture.join().unwrap();
    assert!(capture.is_complete());
    assert!(capture.times_us("tasks").len() > 50, "sampling waited for the output");
}

#[test]
fn a_stall_that_outlasts_the_queue_drops_chunks() {
    let scratch = Scratch::new();
    let (reader, writer, filler_bytes) = full_pipe();
    let mut command = scratch.launcher("-o - -i 1ms --system-interval 1ms --flush 1ms", TARGET);
    let recorder = Running::start(command.stdout(writer).stderr(log(&scratch)));
    drop(command);
    wait_until("the queue to fill", || scratch.text("log").contains("cannot write"));
    let capture = drain(reader, filler_bytes);
    assert_eq!(finish(&scratch, recorder), Some(125));
    assert_losses_are_reported(&capture.join().unwrap(), "stalled", &scratch.text("log"));
}

#[test]
fn a_closed_pipe_ends_the_recording_and_not_the_command() {
    let scratch = Scratch::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = scratch.launcher("-o - --flush 0.1", TARGET);
    let recorder = Running::start(command.stdout(writer).stderr(log(&scratch)));
    reader.read_exact(&mut [0; 100]).unwrap();
    drop(reader);
    wait_until("the loss to be stated", || {
        scratch.text("log").contains("the capture is incomplete")
    });
    assert!(scratch.text("log").contains("cannot write to stdout: Broken pipe"));
    assert_eq!(finish(&scratch, recorder), Some(125));

    expect_exit(&mut scratch.bash("set -o pipefail; $RECORDER -o - -i 0.1 --flush 0.1 | true"), 1);
}

#[test]
fn a_streamed_capture_is_separate_from_the_commands_output() {
    let output = expect_exit(&mut Scratch::new().launcher("-o -", "echo printed"), 0);
    assert!(Capture::parse(&output.stdout).is_complete());
    assert!(stderr(&output).contains("printed\n"));
}

#[test]
fn a_streamed_recording_keeps_its_markers_off_the_flash() {
    let scratch = Scratch::new();
    let mut command = scratch.launcher("-o -", "echo $TACHO_MARKS");
    let output = expect_exit(command.env_remove("TMPDIR"), 0);
    assert!(stderr(&output).contains("/dev/shm/"), "{}", stderr(&output));
}

#[test]
fn a_blocked_stderr_delays_neither_sampling_nor_the_exit() {
    let scratch = Scratch::new();
    let (_reader, writer, _) = full_pipe();
    // Without -o, the recorder has to print the name of the capture.
    let recorder = Running::start(scratch.launcher("--flush 0.1", TARGET).stderr(writer));
    scratch.wait_for_file("on");
    scratch.wait_for_chunks(scratch.list(".").last().unwrap(), 5);
    assert_eq!(finish(&scratch, recorder), Some(0));
}

#[test]
fn a_stopped_recorder_counts_the_samples_that_it_missed() {
    let scratch = Scratch::new();
    let recorder =
        Running::start(&mut scratch.launcher("-o run.tacho -i 50ms --flush 0.1", TARGET));
    scratch.wait_for_chunks("run.tacho", 2);
    recorder.signal(Signal::STOP);
    sleep(Duration::from_millis(1200));
    let chunks = scratch.capture("run.tacho").chunks.len();
    recorder.signal(Signal::CONT);
    scratch.wait_for_chunks("run.tacho", chunks + 3);
    assert_eq!(finish(&scratch, recorder), Some(0));

    let capture = scratch.capture("run.tacho");
    let missed = *capture.values(capture.entities("recorder")[0], "missed_samples").last().unwrap();
    let mut times_us = capture.times_us("tasks");
    // A sample takes two rows if a series is read and then lost within it.
    times_us.dedup();
    let deadlines = (times_us.last().unwrap() - capture.segments[0].start_us) / 50_000 + 1;
    assert!(capture.is_complete() && missed >= 15, "{missed}");
    // The command's death and the end of the recording each add a row.
    assert!(times_us.len() as i64 + missed <= deadlines + 2, "made up: {missed}, {times_us:?}");
}

#[test]
fn without_root_a_command_is_recorded_and_a_forbidden_file_is_named() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path("."), fs::Permissions::from_mode(0o777)).unwrap();
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let prefix = if rustix::process::geteuid().is_root() { as_nobody } else { "" };
    // The build folder may be closed to other users.
    expect_exit(scratch.command("cp").args([RECORDER, "recorder"]), 0);
    expect_exit(&mut scratch.bash(&format!("{prefix} ./recorder -o run.tacho -- sleep 0.3")), 0);
    let capture = scratch.capture("run.tacho");
    assert!(capture.is_complete());
    assert_eq!(capture.entities("process")[0].attributes.bytes("name"), Some(&b"sleep"[..]));

    let script = format!("mkdir -m 555 closed; {prefix} ./recorder -o closed/run.tacho -- true");
    let output = expect_exit(&mut scratch.bash(&script), 125);
    assert!(stderr(&output).contains("cannot write to closed/run.tacho: Permission denied"));
}
