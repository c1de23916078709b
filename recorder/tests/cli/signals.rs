//! A launched command receives each signal once, however the signal is addressed.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::iter::successors;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::{Running, Scratch, expect_exit, wait_until};
use crate::stack_samples::helper_path;

const COUNTED: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1];

/// The processes that a signal is sent to.
#[derive(Clone, Copy, Debug)]
enum SignalAddressing {
    Recorder,
    Group,
    /// The recorder and then its group, as `timeout` does.
    RecorderThenGroup,
    /// Every process of the job, as systemd does.
    EachInTurn,
    /// The processes with the recorder's name, as `killall` does.
    RecordersName,
    /// As `pkill -f` does, with the name of the command.
    CommandLine,
}

/// `count_signals` under the recorder, in a process group of its own.
struct SignalCountingJob {
    leader: Running,
    output: Lines<BufReader<ChildStdout>>,
    /// A name for the recorder that no other process has.
    name: String,
    scratch: Scratch,
}

fn cmdline(pid: Pid) -> String {
    fs::read_to_string(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default()
}

impl SignalCountingJob {
    /// In `script`, `$RECORDER` is the recorder.
    fn start(script: &str) -> Self {
        let scratch = Scratch::new();
        scratch.compile("count_signals", "count_signals");
        let name = format!("rec{}", scratch.path("").file_name().unwrap().display());
        expect_exit(&mut scratch.bash(&format!("cp $RECORDER {name}")), 0);
        std::os::unix::fs::symlink(helper_path(), scratch.path("tacho-stacks")).unwrap();
        let mut job = scratch.bash(&format!("exec {script}"));
        job.env("RECORDER", scratch.path(&name)).process_group(0);
        let mut leader =
            Running::start(job.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut output = BufReader::new(leader.0.stdout.take().unwrap()).lines();
        assert_eq!(output.next().unwrap().unwrap(), "ready");
        SignalCountingJob { leader, output, name, scratch }
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.leader.0)
    }

    /// The job's process and those that it started, with their command lines.
    fn members(&self) -> Vec<(Pid, String)> {
        let process = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            Some((pid, Pid::from_raw(stat.rsplit_once(')')?.1.split(' ').nth(2)?.parse().ok()?)?))
        };
        let parents: HashMap<_, _> =
            fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect();
        let is_member = |&pid: &Pid| {
            successors(Some(pid), |it| parents.get(it).copied()).any(|it| it == self.pid())
        };
        let mut members = Vec::from_iter(parents.keys().copied().filter(is_member));
        members.sort_by_key(|pid| pid.as_raw_pid());
        members.into_iter().map(|pid| (pid, cmdline(pid))).collect()
    }

    fn members_with(&self, text: &str) -> Vec<Pid> {
        let members = self.members().into_iter();
        members.filter(|(_, cmdline)| cmdline.contains(text)).map(|(pid, _)| pid).collect()
    }

    /// The processes that are signalled one by one, and whether the group is signalled afterwards.
    fn recipients(&self, address: SignalAddressing) -> (Vec<Pid>, bool) {
        match address {
            SignalAddressing::Recorder => (vec![self.pid()], false),
            SignalAddressing::Group => (Vec::new(), true),
            SignalAddressing::RecorderThenGroup => (vec![self.pid()], true),
            SignalAddressing::EachInTurn => (self.members_with(""), false),
            SignalAddressing::CommandLine => (self.members_with("count_signals"), false),
            SignalAddressing::RecordersName => {
                let found =
                    expect_exit(self.scratch.command("busybox").args(["pidof", &self.name]), 0);
                let pids = String::from_utf8(found.stdout).unwrap();
                let pid = |word: &str| Pid::from_raw(word.parse().unwrap()).unwrap();
                (pids.split_whitespace().map(pid).collect(), false)
            }
        }
    }

    /// The command's counts. The request is forwarded after every signal that came before it.
    fn counts(&mut self, recorder: Pid) -> String {
        let request = format!("kill -s RTMAX {}", recorder.as_raw_pid());
        expect_exit(&mut self.scratch.bash(&request), 0);
        self.output.next().unwrap().unwrap()
    }
}

fn assert_once_in_fifty_rounds(options: &str, address: SignalAddressing) {
    let mut job = SignalCountingJob::start(&format!("$RECORDER {options} -- ./count_signals"));
    let (pids, is_for_group) = job.recipients(address);
    for round in 1..=50 {
        for signal in COUNTED {
            pids.iter().for_each(|&pid| kill_process(pid, signal).unwrap());
            if is_for_group {
                kill_process_group(job.pid(), signal).unwrap();
            }
        }
        let expected = format!("{round} {round} {round} {round}");
        assert_eq!(job.counts(job.pid()), expected, "{address:?} with {options}");
    }
    assert_eq!(job.members_with("tacho-stacks").len(), usize::from(options.contains("--stacks")));
}

#[test]
fn the_handler_runs_once_for_each_signal_on_a_busy_machine() {
    use SignalAddressing::*;

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let plain = ["-o run.tacho", "-o runs --repeat 1", "-o runs --repeat 1 --warmup 1"];
        let with_stacks = ["-o run.tacho --stacks", "-o runs --repeat 1 --stacks"];
        let mut failed = 0;
        // With all the jobs at once, a sender could be preempted for longer than the grace period.
        for batch in [&plain[..], &with_stacks] {
            let mut cases = Vec::new();
            for &options in batch {
                for address in
                    [Recorder, Group, RecorderThenGroup, EachInTurn, RecordersName, CommandLine]
                {
                    cases.push(scope.spawn(move || assert_once_in_fifty_rounds(options, address)));
                }
            }
            failed += cases.into_iter().filter_map(|case| case.join().err()).count();
        }
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(failed, 0);
    });
}

#[test]
fn a_command_under_timeout_receives_one_signal() {
    let mut job = SignalCountingJob::start("timeout 1h $RECORDER -o run.tacho -- ./count_signals");
    let members = job.members();
    let recorder = members
        .iter()
        .find(|(_, cmdline)| cmdline.starts_with(job.scratch.path("rec").to_str().unwrap()));
    let recorder = recorder.unwrap().0;
    job.leader.signal(Signal::ALARM);
    wait_until("the timeout", || job.counts(recorder) != "0 0 0 0");
    assert_eq!(job.counts(recorder), "1 0 0 0");
}

#[test]
fn a_command_that_left_the_group_receives_each_signal_once() {
    for options in ["-o run.tacho", "-o runs --repeat 1", "-o run.tacho --stacks"] {
        let mut job =
            SignalCountingJob::start(&format!("$RECORDER {options} -- setsid ./count_signals"));
        kill_process_group(job.pid(), Signal::TERM).unwrap();
        job.members_with("").iter().for_each(|&pid| kill_process(pid, Signal::HUP).unwrap());
        assert_eq!(job.counts(job.pid()), "1 0 1 0", "{options}");
    }
}

#[test]
fn a_signal_by_the_launch_line_reaches_a_command_that_has_replaced_itself() {
    for (command, pattern) in [
        ("sh -c 'exec ./count_signals' wrapper", "wrapper"),
        ("env A=1 ./count_signals", "count_signals"),
    ] {
        let mut job = SignalCountingJob::start(&format!("$RECORDER -o run.tacho -- {command}"));
        job.members_with(pattern).iter().for_each(|&pid| kill_process(pid, Signal::TERM).unwrap());
        assert_eq!(job.counts(job.pid()), "1 0 0 0", "{command}");
    }
}

#[test]
fn the_first_process_of_a_pid_namespace_forwards_signals() {
    let unshare = "unshare --map-root-user --pid --fork --mount-proc";
    if !Scratch::new().bash(&format!("{unshare} true")).status().unwrap().success() {
        return eprintln!("skipped: pid namespaces are not allowed");
    }
    let mut job =
        SignalCountingJob::start(&format!("{unshare} $RECORDER -o run.tacho -- ./count_signals"));
    let recorder = job.members_with("run.tacho").into_iter().find(|&it| it != job.pid()).unwrap();
    kill_process(recorder, Signal::HUP).unwrap();
    // `unshare` ignores SIGTERM while it waits.
    kill_process_group(job.pid(), Signal::TERM).unwrap();
    assert_eq!(job.counts(recorder), "1 0 1 0");
}

#[test]
fn signals_are_forwarded_when_the_monitors_are_stopped_or_dead() {
    let mut job = SignalCountingJob::start("$RECORDER -o run.tacho -- ./count_signals");
    let monitors = job.members_with("signal-monitor");
    for (fault, expected) in [(Signal::STOP, "1 0 0 0"), (Signal::KILL, "2 0 0 0")] {
        monitors.iter().for_each(|&monitor| kill_process(monitor, fault).unwrap());
        job.leader.signal(Signal::TERM);
        assert_eq!(job.counts(job.pid()), expected);
    }
    drop(job.leader.0.stdin.take());
    assert!(job.leader.wait().success());
    assert_eq!(job.scratch.capture("run.tacho").entities("process").len(), 1);
}

#[test]
fn the_monitors_hold_no_inherited_descriptor_and_die_with_the_recorder() {
    let job = SignalCountingJob::start("$RECORDER -o run.tacho -- ./count_signals 7>held");
    let monitors = job.members_with("signal-monitor");
    assert_eq!(monitors.len(), 2);
    for monitor in &monitors {
        let descriptors = job.scratch.list(&format!("/proc/{}/fd", monitor.as_raw_pid()));
        assert_eq!(descriptors, ["0", "1", "2"]);
    }
    job.leader.signal(Signal::KILL);
    wait_until("the monitors to exit", || monitors.iter().all(|&it| cmdline(it).is_empty()));
}

/// The capture goes to a pipe that nobody reads, so the backlog cannot be drained.
#[test]
fn a_backlog_of_markers_does_not_delay_a_signal() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.bash("mkfifo pipe"), 0);
    let _unread = fs::File::options().read(true).write(true).open(scratch.path("pipe")).unwrap();
    let script = r#"trap 'touch got; exit' TERM
        seq -f 'count n %.0f' 1000000 | shuf >>"$TACHO_MARKS"; touch flooded
        while [ -e flooded ]; do sleep 0.05; done"#;
    let recorder = Running::start(
        scratch
            .launcher("-o pipe -d 2", script)
            .stderr(fs::File::create(scratch.path("log")).unwrap()),
    );
    scratch.wait_for_file("flooded");
    thread::sleep(std::time::Duration::from_secs(2));
    recorder.signal(Signal::TERM);
    scratch.wait_for_file("got");
    // The recorder gives up on the backlog, and says so, only after waiting ten seconds for the pipe.
    assert!(!scratch.text("log").contains("stalled"), "{}", scratch.text("log"));
}
