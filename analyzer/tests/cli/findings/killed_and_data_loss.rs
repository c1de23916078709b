//! `killed` and `data_loss`.

use tachograph_schema::Attributes;

use super::{assert_finding, assert_no_finding, findings_in, findings_in_capture, sole};
use crate::scripted::{Script, about};

/// A process of 20 MiB that ends at 8 s, and a count of OOM kills that may rise.
fn exiting(about: Attributes, counter: &'static str, oom_at_s: f64) -> Script {
    let mut script = Script::new(10.0);
    let process = script.add("process", about.with("pid", 7).with("name", "server"));
    process.lives(0.0, 8.0).gauge("rss", "kib", |_| 20_480.0);
    script.add(counter, about!()).counter("oom_kills", "count", move |t| f64::from(t >= oom_at_s));
    script
}

#[test]
fn the_oom_killer_is_blamed_only_if_it_was_active_at_the_time() {
    let killed = || about!(root = 1, signal = 9);
    let found = assert_finding(
        exiting(killed(), "system", 8.0),
        "killed",
        &["server (7)", "was active", "20.0 MiB"],
    );
    assert_eq!([&found["from_s"], &found["numbers"]["signal"]], [8.0, 9.0]);
    assert_finding(exiting(killed(), "system", 2.0), "killed", &["SIGKILL", "not active"]);
    assert_finding(exiting(killed(), "sensor", 99.0), "killed", &["not known"]);
    assert_finding(
        exiting(about!(root = 1, signal = 11), "system", 8.0),
        "killed",
        &["SIGSEGV", "crashed"],
    );
    assert!(findings_in(exiting(killed(), "system", 8.0), &["--to=5"]).is_empty());
}

#[test]
fn an_exit_of_unknown_cause_is_matched_with_oom_kills() {
    assert_finding(exiting(about!(root = 1), "system", 8.0), "killed", &["server (7)", "probably"]);
    assert_finding(exiting(about!(), "cgroup", 8.0), "killed", &["server (7)", "probably"]);
    assert_finding(exiting(about!(), "cgroup", 2.0), "killed", &["lost a process"]);
    assert_no_finding(exiting(about!(root = 1), "system", 2.0));
    assert_no_finding(exiting(about!(root = 1, exit_code = 0), "system", 8.0));
    assert_no_finding(exiting(about!(), "system", 8.0));
    assert_no_finding(exiting(about!(signal = 9), "system", 99.0));
}

fn missing_samples(samples: f64) -> Script {
    let mut script = Script::new(200.0);
    script
        .add("recorder", about!())
        .counter("missed_samples", "count", move |t| samples * f64::from(t >= 50.0));
    script
}

#[test]
fn a_few_missed_samples_are_not_reported() {
    let found = assert_finding(missing_samples(400.0), "data_loss", &["missed 400 samples"]);
    assert_eq!([&found["from_s"], &found["to_s"]], [49.0, 50.0]);
    assert_no_finding(missing_samples(20.0));
}

#[test]
fn a_gap_has_a_time_and_is_attributed_to_damage_or_to_the_recorder() {
    let with_gap = |script: Script| {
        let mut chunks = script.chunks();
        chunks.drain(30..60);
        chunks.concat()
    };
    let found =
        sole(findings_in_capture(&with_gap(missing_samples(0.0)), &[]), "data_loss", &["damaged"]);
    assert_eq!(
        [&found["from_s"], &found["to_s"], &found["numbers"]["lost_s"]],
        [60.0, 120.0, 60.0]
    );
    assert!(findings_in_capture(&with_gap(missing_samples(0.0)), &["--from=130"]).is_empty());

    let mut full = missing_samples(0.0);
    full.event(121.0, "dropped", about!(chunks = 30, reason = "No space left on device"));
    sole(findings_in_capture(&with_gap(full), &[]), "data_loss", &["No space left"]);
}

#[test]
fn truncation_and_a_suspend_are_one_finding() {
    let mut script = missing_samples(0.0);
    script.clock_jumps = |t| if t < 5.0 { (0.0, 0.0) } else { (300.0, 300.0) };
    let cut = script.chunks()[..10].concat();
    let found = sole(
        findings_in_capture(&cut, &[]),
        "data_loss",
        &["cut off at 20.0 s", "suspended for 300 s"],
    );
    assert_eq!([&found["from_s"], &found["to_s"]], [5.0, 20.0]);

    let mut date_set = missing_samples(0.0);
    date_set.clock_jumps = |t| (0.0, if t < 5.0 { 0.0 } else { 1e9 });
    assert_no_finding(date_set);
}
