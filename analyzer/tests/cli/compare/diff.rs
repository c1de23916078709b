//! The changes and warnings that `tacho diff` reports.

use serde_json::Value;

use super::successful_run;
use crate::harness::Scratch;
use crate::scripted::{Script, about};

/// Scripts a run with these threads. Ids differ from run to run, as they do in real recordings.
fn with_threads(run: i64, threads: &[(&'static str, f64)]) -> Script {
    let cpu_s: f64 = threads.iter().map(|(_, cpu_s)| cpu_s).sum();
    let mut script = successful_run(cpu_s);
    let process = script.add("process", about!(pid = run, name = "app"));
    let process = process.counter("cpu", "us", move |t| cpu_s * 1e6 * t / 4.0).id();
    for (tid, &(name, cpu_s)) in (10 * run..).zip(threads) {
        let thread = script.add("thread", about!(tid = tid, name = name)).child_of(process);
        thread.counter("cpu", "us", move |t| cpu_s * 1e6 * t / 4.0);
    }
    script
}

fn states(diff: &Value, section: &str) -> Vec<String> {
    let figures = diff["figures"].as_array().unwrap().iter().filter(|it| it["section"] == section);
    figures.map(|it| format!("{} {}", it["key"], it["state"]).replace('"', "")).collect()
}

#[test]
fn threads_are_matched_by_name_and_ranked_by_cpu_time() {
    let scratch = Scratch::new();
    for (run, jitter) in [(1, 0.1), (2, 0.5), (3, 0.9)] {
        let base = [("pool", 1.0), ("pool", 1.0), ("log", 0.1), ("gc", jitter), ("tiny", 0.001)];
        let new =
            [("pool", 3.0), ("log", 0.4), ("gc", jitter + 0.2), ("tiny", 0.004), ("jit", 0.5)];
        scratch.write(&format!("base/{run}.tacho"), with_threads(run, &base).bytes());
        scratch.write(&format!("new/{run}.tacho"), with_threads(run + 5, &new).bytes());
    }
    let diff = scratch.tacho(&["diff", "base", "new", "--format=json"]).json();
    let expected = [
        "threads.pool.cpu_s changed",
        "threads.jit.cpu_s only_new",
        "threads.log.cpu_s changed",
        "threads.gc.cpu_s noise",
        "threads.tiny.cpu_s same",
    ];
    assert_eq!(states(&diff, "threads"), expected);
    assert_eq!(diff["warnings"].as_array().unwrap().len(), 0);
    let text = scratch.tacho(&["diff", "base", "new"]).exits(0);
    assert!(!text.prints("threads.pool.cpu_s 2.00 s 3.00 s +50.0% ±0.0%").stdout.contains("gc"));
    scratch.tacho(&["diff", "base", "new", "--all"]).prints("threads.gc.cpu_s");
    scratch.check("new --baseline base --max-increase threads.pool.cpu_s=49%").exits(1);
}

#[test]
fn different_conditions_cause_warnings() {
    let scratch = Scratch::new();
    for (name, board, governor, millicelsius) in [
        ("a", "Rock 5B", "performance", 40e3),
        ("b", "Orange Pi 5", "ondemand", 62e3),
        ("c", "Rock 5B", "performance", 43e3),
    ] {
        let mut script = successful_run(1.0);
        script.metadata = script.metadata.with("board", board);
        script.add("clock", about!(name = "policy4", governor = governor));
        let zone = script.add("thermal", about!(name = "soc"));
        zone.gauge("temperature", "millicelsius", move |_| millicelsius);
        scratch.write(name, script.bytes());
    }
    let check = scratch.check("b --baseline a --max-increase cpu.total_s=1%");
    for run in [scratch.tacho(&["diff", "a", "b"]), check] {
        run.exits(0)
            .prints("boards differ: Rock 5B in the baseline, Orange Pi 5 now")
            .prints("governors of policy4 differ: performance in the baseline, ondemand now")
            .prints("soc was at 40.0 °C in the baseline, 62.0 °C now")
            .prints("one run on each side");
    }
    let heat = scratch.tacho(&["diff", "a", "b"]).prints("40.0 °C 62.0 °C +22.0 °C").stdout;
    assert_eq!(heat.matches("thermal.soc.").count(), 1, "{heat}");
    assert!(!scratch.tacho(&["diff", "a", "c"]).stdout.contains("differ"));
    scratch.tacho(&["diff", "a", "a"]).prints("same recording").prints("0 of");
}

#[test]
fn a_truncated_run_is_compared_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("whole", successful_run(1.0).bytes());
    scratch.write("cut", &successful_run(1.0).chunks()[0]);
    scratch.tacho(&["diff", "whole", "cut"]).exits(0).prints("cut: the capture is incomplete");
    scratch.tacho(&["diff", "whole", "absent"]).fails_with(&["absent"]);
}

#[test]
fn phases_of_real_runs_are_compared_and_checked() {
    let scratch = Scratch::new();
    let work = r#"for phase in "$@"; do
        echo "begin $phase" >> "$TACHO_MARKS"; sleep "$0"
        printf 'count tokens 10\nend %s\n' "$phase" >> "$TACHO_MARKS"
    done"#;
    scratch.record(&["-o", "a", "--", "sh", "-c", work, "0.1", "net.decode"]).exits(0);
    scratch.record(&["-o", "b", "--", "sh", "-c", work, "1", "net.decode", "warm"]).exits(0);
    let text =
        scratch.tacho(&["diff", "a", "b"]).exits(0).prints(r#"phases."net.decode".duration_s"#);
    assert_eq!(text.stdout.matches("phases.warm.").count(), 1, "{}", text.stdout);
    assert!(!text.stdout.contains("p99_s"), "{}", text.stdout);
    for (args, status) in [
        ("b --baseline a --max-increase phases.net.decode.p95_s=10%", 1),
        ("b --baseline a --max-decrease phases.net.decode.counts.tokens.per_s=10%", 1),
        ("a --baseline b --max-increase capture.duration_s=0 --phase net.decode", 0),
        ("b --baseline a --max-increase phases.warm.p95_s=10%", 3),
    ] {
        scratch.check(args).exits(status);
    }
    scratch
        .check("a b --max cpu.total_s=9 --phase warm")
        .exits(3)
        .prints("a: it has no phase warm");
}

#[test]
fn a_change_from_near_zero_is_an_amount_and_not_a_percentage() {
    // Over four seconds, these are 0.03%, 2.1%, 25% and 50% of a core.
    let scratch = Scratch::new();
    for (name, cpu_s) in [("idle", 0.0012), ("light", 0.084), ("busy", 1.0), ("busier", 2.0)] {
        scratch.write(name, successful_run(cpu_s).bytes());
    }
    scratch
        .tacho(&["diff", "idle", "light"])
        .prints("cpu.mean_pct 0.03% 2.1% +2.1 points")
        .prints("cpu.total_s 1.20 ms 84.0 ms +82.8 ms");
    scratch.tacho(&["diff", "busy", "busier"]).prints("cpu.mean_pct 25% 50% +100.0%");
    // A relative threshold applies to the percentage, so `check` shows both forms of the change.
    let check = scratch.check("light --baseline idle --max-increase cpu.mean_pct=10%");
    check.exits(1).prints("0.03% → 2.1%, +2.1 points (+6900.0%)");
}
