//! Targets that the recorder attached to rather than launched, or that no sample saw.

use serde_json::Value;
use tachograph_schema::Attributes;

use crate::harness::Scratch;
use crate::scripted::{Script, about};

/// Scripts a 4 s recording of an existing process that uses 20 MiB.
fn attached(about: Attributes, ends_s: f64) -> Vec<u8> {
    let mut script = Script::new(4.0);
    script.add("tree", about!()).counter("cpu", "us", |t| 1e5 * t);
    let process = script.add("process", about.with("pid", 7).with("name", "server"));
    process.lives(0.0, ends_s).gauge("rss", "kib", |_| 20_480.0);
    script.bytes()
}

#[test]
fn the_exit_of_an_attached_target_counts_whatever_time_is_selected() {
    let scratch = Scratch::new();
    for (about, ends_s, status, words) in [
        (about!(root = 1), 9.0, 0, "PASS"),
        (about!(root = 1, exit_code = 0), 3.0, 0, "PASS"),
        (about!(exit_code = 4), 3.0, 0, "PASS"),
        (about!(root = 1, exit_code = 4), 3.0, 1, "exited with status 4"),
        (about!(root = 1, signal = 11), 3.0, 1, "was killed by SIGSEGV"),
        (about!(root = 1), 3.0, 3, "may have crashed"),
    ] {
        scratch.write("run", attached(about, ends_s));
        for time_filter in ["", " --to 1"] {
            scratch
                .check(&format!("run --max cpu.total_s=1{time_filter}"))
                .exits(status)
                .prints(words);
        }
        scratch.check("run --max cpu.mean_pct=5").exits(1);
    }
}

#[test]
fn an_unknown_status_never_passes() {
    let scratch = Scratch::new();
    scratch.write("unknown", attached(about!(root = 1), 3.0));
    scratch.write("known", attached(about!(root = 1, exit_code = 0), 3.0));
    scratch.check("unknown --forbid killed").exits(3).prints("ended is not known");
    scratch.check("unknown --forbid paging").exits(3);
    scratch.check("known --forbid killed").exits(0);
    scratch.check("known --baseline unknown --max-increase cpu.total_s=1%").exits(3);
}

#[test]
fn a_finding_with_too_little_data_passes_with_a_note() {
    let scratch = Scratch::new();
    let mut script = Script::new(4.0);
    (script.add("tree", about!()))
        .counter("cpu", "us", |t| 1e5 * t)
        .counter("wait", "us", |_| 0.0)
        .gauge("rss", "kib", |_| 20_480.0);
    script.add("process", about!(pid = 7, root = 1));
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", |_| 90e3);
    scratch.write("run", script.bytes());
    for (args, note) in [
        ("memory_growth --to 2.4", Some("run has less than the 2.50 s")),
        ("memory_growth --to 2.6", None),
        ("cpu_starved --to 1.4", Some("run has less than the 1.50 s")),
        ("cpu_starved --to 1.6", None),
        ("paging", Some("run has no counts of major faults")),
        ("throttled", Some("run has no caps")),
        ("little_core", Some("run has no capacities")),
        ("killed,data_loss --to 0.1", None),
    ] {
        let run = scratch.check(&format!("run --forbid {args}")).exits(0);
        match note {
            Some(note) => drop(run.prints(note)),
            None => assert!(!run.stdout.contains("unnoticed"), "{}", run.stdout),
        }
    }
}

#[test]
fn an_oom_kill_outside_the_selected_time_fails_an_attached_run() {
    // A child with an unknown status counts as killed only if it held a tenth of the machine's
    // 1,000 MiB.
    for (peak_mib, status) in [(200.0, 1), (50.0, 0)] {
        let scratch = Scratch::new();
        let mut script = Script::new(6.0);
        script.add("tree", about!()).counter("cpu", "us", |t| 1e5 * t);
        script.add("process", about!(pid = 7, root = 1));
        (script.add("process", about!(pid = 8)).lives(2.0, 5.0))
            .gauge("rss", "kib", |_| 1024.0)
            .gauge("peak_rss", "kib", move |_| 1024.0 * peak_mib);
        (script.add("system", about!())).gauge("total_memory", "kib", |_| 1_024_000.0).counter(
            "oom_kills",
            "count",
            |t| (t / 5.0).floor(),
        );
        scratch.write("run", script.bytes());
        scratch.check("run --max cpu.total_s=1 --to 1").exits(status);
    }
}

#[test]
fn a_name_that_matched_nothing_passes_no_check() {
    let scratch = Scratch::new();
    scratch.record(&["-o", "run", "--name", "no-such-program", "-d", "0.2"]).exits(0);
    scratch.check("run --max cpu.total_s=1").exits(3).prints("no process of the target");
}

#[test]
fn memory_that_no_sample_saw_is_unknown() {
    let scratch = Scratch::new();
    let mut script = Script::new(1.0);
    script.metadata = about!(mode = "launch", simulated = 1);
    script.add("tree", about!()).gauge("rss", "kib", |_| 0.0).gauge("swap", "kib", |_| 0.0);
    script.event(1.0, "exit", about!(code = 0));
    scratch.write("missed", script.bytes());
    let memory = &scratch.summary("missed", &[])["memory"];
    for key in ["peak_rss_bytes", "peak_swap_bytes", "growth_bytes_per_s"] {
        assert_eq!(memory[key], Value::Null, "{key}");
        scratch.check(&format!("missed --max memory.{key}=1")).exits(3).prints("has no value");
    }
    scratch.check("missed --forbid memory_growth").exits(0).prints("could have gone unnoticed");

    // A sample may or may not see this process, but it always uses more than one byte.
    scratch.record(&["-o", "brief", "--", "sh", "-c", "exit 0"]).exits(0);
    let status = scratch.check("brief --max memory.peak_rss_bytes=1").status;
    assert!(matches!(status, Some(1 | 3)), "{status:?}");
}

#[test]
fn each_kind_of_finding_can_be_forbidden_by_itself() {
    let scratch = Scratch::new();
    let mut script = Script::new(20.0);
    script.metadata = about!(mode = "launch", simulated = 1);
    (script.add("tree", about!()))
        .counter("cpu", "us", |t| 0.3e6 * t)
        .counter("wait", "us", |t| 0.7e6 * t)
        .gauge("rss", "kib", |t| 102_400.0 + 2048.0 * t);
    script.event(20.0, "exit", about!(code = 0));
    scratch.write("run", script.bytes());
    let absent = "killed throttled clock_low paging cpu_bound little_core npu_one_core data_loss";
    for (kinds, status) in [("cpu_starved memory_growth", 1), (absent, 0)] {
        for kind in kinds.split(' ') {
            scratch.check(&format!("run --forbid {kind}")).exits(status);
        }
    }
}
