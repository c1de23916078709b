//! Tests `tacho top` on a scripted machine, and on real processes.

use serde_json::{Value, json};

use crate::harness::{Run, Scratch, assert_near};
use crate::phases::saved;
use crate::scripted::machine::burst;
use crate::scripted::threads::{Doing, LOCK, program};
use crate::scripted::{Script, about};

const MIB: i64 = 1 << 20;
/// A name that would clear the screen and set the title of a terminal.
pub const HOSTILE_NAME: &str = "\x1b[2J\x1b]0;owned\x07";

/// Five minutes of a machine on which `python app.py` uses a fifth of a core and 50 MiB. From 60 s,
/// `python hog.py` takes 200 MiB a second for three seconds, and exits after five. From 120 s,
/// `burner` uses two cores, from 180 s `backup` writes 100 MiB a second, and from 240 s children of
/// `sh` that no sample sees use a core.
pub fn machine() -> Script {
    let hog_kib = |t: f64| {
        let is_alive = (60.0..65.0).contains(&t);
        if is_alive { 1024.0 + 204_800.0 * (t - 60.0).min(3.0) } else { 0.0 }
    };
    let (burner_us, children_us) = (burst(120.0, 125.0, 2e6), burst(240.0, 245.0, 1e6));
    let written = burst(180.0, 185.0, 100.0 * MIB as f64);

    let mut script = Script::new(300.0);
    script.metadata.set("mode", "all");
    script
        .add("tree", about!(reaped_children = 1))
        .counter("cpu", "us", move |t| 0.2e6 * t + burner_us(t) + children_us(t))
        .counter("read", "bytes", |_| 0.0)
        .counter("write", "bytes", written)
        .gauge("rss", "kib", move |t| 51_200.0 + 5120.0 + hog_kib(t));
    let mut process = |pid: i64, parent: Option<usize>, command: &[&str]| {
        let cmdline = command.join("\0") + "\0";
        let about = about!(pid = pid, name = command[0], cmdline = cmdline.as_str());
        let process = script.add("process", about).counter("read", "bytes", |_| 0.0);
        parent.inspect(|&parent| _ = process.child_of(parent));
        process.id()
    };
    let init = process(1, None, &["init"]);
    let app = process(20, Some(init), &["python", "app.py"]);
    let shell = process(21, Some(init), &["sh"]);
    let hog = process(30, Some(shell), &["python", "hog.py"]);
    let burner = process(40, Some(shell), &["burner"]);
    let backup = process(50, Some(init), &["backup"]);
    let hostile = process(60, Some(init), &[HOSTILE_NAME]);
    for idle in [init, shell, hog, backup, hostile] {
        script.entity(idle).counter("cpu", "us", |_| 0.0);
    }
    for small in [init, shell, burner, backup, hostile] {
        script.entity(small).gauge("rss", "kib", |_| 1024.0);
    }
    for reader in [init, app, shell, hog, burner, hostile] {
        script.entity(reader).counter("write", "bytes", |_| 0.0);
    }
    script.entity(app).counter("cpu", "us", |t| 0.2e6 * t).gauge("rss", "kib", |_| 51_200.0);
    script.entity(hog).lives(60.0, 65.0).gauge("rss", "kib", hog_kib);
    script.entity(burner).counter("cpu", "us", burner_us);
    script.entity(backup).counter("write", "bytes", written);
    script.add("reaped_children", about!()).child_of(shell).counter("cpu", "us", children_us);
    script
}

fn top(script: Script, options: &[&str]) -> Run {
    saved(script).tacho_in_zone("UTC", &[&["top", "run.tacho"], options].concat())
}

fn top_json(script: Script, options: &[&str]) -> Value {
    top(script, &[options, &["--format=json"]].concat()).json()
}

fn pids(table: &Value) -> Vec<i64> {
    table["processes"].as_array().unwrap().iter().map(|it| it["pid"].as_i64().unwrap()).collect()
}

#[test]
fn a_moment_has_one_row_for_each_live_process() {
    let table = top_json(machine(), &["--at", "62.05", "--sort", "rss"]);
    assert_eq!(pids(&table), [30, 20, 1, 21, 40, 50, 60]);
    assert_eq!([&table["from_s"], &table["to_s"]], [61.05, 62.05]);
    let [hog, app] = [0, 1].map(|row| &table["processes"][row]);
    assert_eq!([&hog["name"], &hog["label"]], ["python", "python hog.py"]);
    assert_eq!([&hog["ppid"], &hog["command"]], [&json!(21), &json!(["python", "hog.py"])]);
    assert_eq!([&hog["rss_bytes"], &hog["growth_bytes"]], [401 * MIB, 200 * MIB]);
    assert_eq!([&app["cpu_pct"], &hog["cpu_pct"]], [20.0, 0.0]);
    assert!(!pids(&top_json(machine(), &["--at", "70"])).contains(&30));
}

#[test]
fn a_span_shows_the_peak_of_a_process_that_exited_in_it() {
    let table = top_json(machine(), &["--from", "50", "--to", "100", "--sort", "growth"]);
    let hog = &table["processes"][0];
    assert_eq!([&hog["rss_bytes"], &hog["growth_bytes"]], [601 * MIB, 601 * MIB]);
    assert_eq!(hog["exited"], true);
    assert_eq!(table["processes"][1]["growth_bytes"], 0);
}

#[test]
fn rates_are_averaged_over_the_span_and_bytes_are_totals() {
    let table = top_json(machine(), &["--from", "100", "--to", "200", "--sort", "io"]);
    assert_eq!(pids(&table)[..3], [50, 20, 40]);
    let [backup, burner] = [0, 2].map(|row| &table["processes"][row]);
    assert_eq!([&backup["write_bytes"], &backup["read_bytes"]], [500 * MIB, 0]);
    assert_eq!([&burner["cpu_pct"], &table["cpu_pct"]], [10.0, 30.0]);
}

#[test]
fn a_moment_can_be_a_time_of_day_a_date_or_a_time_before_the_end() {
    for time in ["123", "2m3s", "-177s", "00:02:03", "2026-01-01T00:02:03Z"] {
        let burner = &top_json(machine(), &["--at", time])["processes"][0];
        assert_eq!([&burner["pid"], &burner["cpu_pct"]], [&json!(40), &json!(200.0)], "{time}");
    }
    assert_eq!(top_json(machine(), &["--at", "0"])["to_s"], 1.0);
    top(machine(), &["--at", "301"]).fails_with(&["run.tacho", "from 0.00 s to 300.00 s"]);
    top(machine(), &["--at", "1", "--from", "1"]).fails_with(&["--at", "--from"]);
}

#[test]
fn a_clock_time_that_fits_both_ways_is_a_time_of_day_for_at_and_gets_a_warning_for_from() {
    let scratch = Scratch::new();
    let mut script = machine();
    // The recording starts at 23:59:00.
    script.clock_jumps = |_| (0.0, -60.0);
    scratch.write("run.tacho", script.bytes());
    let top = |option: &str| scratch.tacho_in_zone("UTC", &["top", "run.tacho", option]);
    assert_eq!(top("--at=00:01:03").prints("2m02s to 2m03s").stderr, "");
    let elapsed = top("--from=00:01:03").prints("1m03s to 5m00s");
    assert!(elapsed.stderr.contains("For the time of day, add the date"), "{}", elapsed.stderr);
    let whole = top("--to=00:04:30").prints("2025-12-31 23:59:00 to 2026-01-01 00:03:30 UTC");
    assert_eq!(whole.stderr, "", "the recording ends before 00:04:30");
}

#[test]
fn rates_over_lost_or_slow_samples_are_labelled_as_averages() {
    let scratch = Scratch::new();
    let mut chunks = machine().chunks();
    // This loses the samples from 90 s to 120 s.
    chunks[45].fill(0);
    scratch.write("run.tacho", chunks.concat());
    let table =
        scratch.tacho(&["top", "run.tacho", "--from=80", "--to=100", "--format=json"]).json();
    assert_eq!(table["unsampled_s"], 10.0);
    scratch.tacho(&["top", "run.tacho", "--at=100"]).prints("No samples for 1.00 s of this time");
    assert!(!scratch.tacho(&["top", "run.tacho", "--at=80"]).stdout.contains("averages"));

    let mut script = machine();
    script.task_interval_us = 5_000_000;
    top(script, &["--at=100"]).prints("Rates are averages over the 5.00 s between samples");
}

#[test]
fn a_single_sample_has_memory_but_no_changes() {
    let scratch = Scratch::new();
    let pid = std::process::id().to_string();
    scratch.record(&["-o", "once.tacho", "--once", "--no-threads", "--pid", &pid]).exits(0);
    let table = scratch.tacho(&["top", "once.tacho", "--format=json"]).json();
    let mut processes = table["processes"].as_array().unwrap().iter();
    let process = processes.find(|it| it["pid"] == std::process::id()).unwrap();
    assert!(process["rss_bytes"].as_i64() > Some(MIB));
    for key in ["cpu_pct", "growth_bytes", "read_bytes", "write_bytes"] {
        assert_eq!(process[key], Value::Null, "{key}");
    }
    scratch.tacho(&["top", "once.tacho", "--threads"]).prints("No threads were recorded");
}

#[test]
fn a_date_after_a_suspend_is_found_without_reading_every_segment() {
    let mut script = machine();
    script.clock_jumps = |t| if t < 130.0 { (0.0, 0.0) } else { (3600.0, 3600.0) };
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    for (date, expected_s) in [("00:02:05", 125.0), ("00:30:00", 130.0), ("01:03:02", 182.0)] {
        let at = format!("--at=2026-01-01T{date}Z");
        assert_eq!(
            scratch.tacho(&["top", "run.tacho", &at, "--format=json"]).json()["to_s"],
            expected_s
        );
    }
}

#[test]
fn short_lived_children_are_listed_with_their_parent() {
    let table = top_json(machine(), &["--at", "243"]);
    let children = &table["short_lived"][0];
    assert_eq!([&children["ppid"], &children["cpu_pct"]], [&json!(21), &json!(100.0)]);
    assert_eq!([&table["unseen_cpu_pct"], &table["processes"][0]["cpu_pct"]], [100.0, 20.0]);
    top(machine(), &["--at", "243"])
        .prints("6 processes · CPU 120%, of which 100% in short-lived processes")
        .prints("Process - 100% - - - - - - children of 21 sh 20 20%");
}

#[test]
fn the_text_gives_both_kinds_of_time_and_escapes_names() {
    let run = top(machine(), &["--at", "123"])
        .prints("2026-01-01 00:02:02 to 00:02:03 UTC · 2m02s to 2m03s · run.tacho SIMULATED")
        .prints("Pid ▼CPU RSS Growth Read Written Run queue Blocked Process")
        .prints("40 200% 1.00 MiB 0 B 0 B 0 B - - burner");
    assert!(run.stdout.contains(r"\u{1b}[2J") && !run.stdout.contains('\x1b'), "{}", run.stdout);
    top(machine(), &["--at", "123", "--top", "1"]).prints("burner --top 6 lists the other 5.");
}

#[test]
fn a_process_filter_keeps_its_descendants() {
    let table = top_json(machine(), &["--at", "123", "--process", "sh"]);
    assert_eq!((pids(&table), &table["cpu_pct"]), (vec![40, 21], &json!(200.0)));
    assert_eq!(table["process"], "sh");
    top(machine(), &["--process", "sh"]).prints("FILTERED: process sh and its descendants");
    top(machine(), &["--at", "123", "--process", "hog.py"]).fails_with(&["no process hog.py"]);
}

/// In each second, one thread runs, one waits for a core for 0.3 s, and one is blocked for 0.8 s.
pub fn three_threads(duration_s: f64) -> Script {
    let starved = |tenth| if tenth % 10 < 3 { Doing::RunQueue } else { Doing::Running };
    let waiting = |tenth| if tenth % 10 < 8 { LOCK } else { Doing::Running };
    program(duration_s, &[("busy", |_| Doing::Running), ("starved", starved), ("waiting", waiting)])
}

#[test]
fn threads_sort_by_each_kind_of_time() {
    let table = top_json(three_threads(10.0), &["--sort", "blocked"]);
    let process = &table["processes"][0];
    let shares =
        |task: &Value| ["cpu_pct", "runqueue_pct", "blocked_pct"].map(|it| task[it].clone());
    assert_eq!(shares(process), [190.0, 30.0, 80.0]);
    assert_eq!(shares(&process["threads"][0]), [20.0, 0.0, 80.0]);
    assert_eq!(process["threads"][0]["blocked_on"], json!({"lock": 8.0}));
    assert_eq!(process["rss_bytes"], Value::Null);
    for (key, first_row) in [
        ("cpu", "7 100% 0% 0% busy"),
        ("runqueue", "8 70% 30% 0% starved"),
        ("blocked", "9 20% 0% 80% lock waiting"),
    ] {
        top(three_threads(10.0), &["--threads", "--sort", key])
            .prints(&format!("Process {first_row} 7 python app.py"));
    }
}

#[test]
fn a_capture_of_the_system_alone_says_how_to_record_processes() {
    let mut script = Script::new(5.0);
    script.add("system", about!()).gauge("available_memory", "kib", |_| 1.0);
    top(script, &[]).fails_with(&["run.tacho records no process", "--all"]);
}

#[test]
fn two_real_processes_of_one_name_get_their_own_memory() {
    let scratch = Scratch::new();
    scratch.write(
        "hold.py",
        "import sys, time\nheld = b'x' * (int(sys.argv[1]) << 20)\ntime.sleep(1)\n",
    );
    let both = "python3 hold.py 200 & python3 hold.py 50; wait";
    scratch.record(&["-o", "run.tacho", "--", "sh", "-c", both]).exits(0);
    let table = scratch.tacho(&["top", "run.tacho", "--sort=rss", "--format=json"]).json();
    // The interpreter itself takes about 10 MiB.
    assert_near(&table["processes"][0]["rss_bytes"], 210.0 * MIB as f64, 0.05);
    assert_near(&table["processes"][1]["rss_bytes"], 60.0 * MIB as f64, 0.2);
    assert_eq!(table["processes"][0]["command"][2], "200");
}
