//! Tests the memory maps of real processes, recorded by the real recorder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use super::MIB;
use crate::harness::{Scratch, fixture, recorder};

/// `fixtures/workloads/mappings.c`, which ends when its stdin is closed.
struct Workload(Child);

impl Workload {
    /// The program is static and its files are synced, so that neither another process nor
    /// write-back can change its memory counters between two readings.
    fn build(scratch: &Scratch) {
        let mut cc = scratch.command("cc");
        cc.args(["-O1", "-static", "-pthread", "-o", "app"]).arg(fixture("workloads/mappings.c"));
        assert!(cc.status().unwrap().success());
        scratch.write("weights.bin", vec![1; 3 << 20]);
        for file in ["app", "weights.bin"] {
            File::open(scratch.path(file)).unwrap().sync_all().unwrap();
        }
    }

    fn start(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut workload = Workload(child);
        workload.send("");
        workload
    }

    fn send(&mut self, letter: &str) {
        self.0.stdin.as_mut().unwrap().write_all(letter.as_bytes()).unwrap();
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

type Sums = BTreeMap<&'static str, BTreeMap<String, i64>>;

/// Sums every key of `smaps`, and counts the mappings. `class` maps a mapping's name to its class.
fn sum_smaps(smaps: &str, class: impl Fn(&str) -> &'static str) -> Sums {
    let (mut sums, mut current) = (Sums::new(), "");
    for line in smaps.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (key, amount) = match words[0].strip_suffix(':') {
            Some(key) => (key, words.get(1).and_then(|kib| kib.parse().ok()).unwrap_or(0)),
            None => {
                current = class(words.get(5).unwrap_or(&""));
                ("count", 1)
            }
        };
        *sums.entry(current).or_default().entry(key.to_owned()).or_default() += amount;
    }
    sums
}

#[test]
fn classes_and_audit_json_equal_an_independent_reading_of_smaps() {
    let scratch = Scratch::new();
    Workload::build(&scratch);
    let workload =
        Workload::start(scratch.command(scratch.path("app")).args(["weights.bin", "48"]));
    let pid = workload.0.id().to_string();
    let proc = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let status = || {
        let text = proc("status");
        let lines = text.lines().filter_map(|line| line.split_once(':'));
        let compared =
            lines.filter(|(key, _)| ["VmHWM", "VmRSS", "VmSwap", "Threads"].contains(key));
        compared.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect::<Vec<_>>()
    };
    // The last threads may not be asleep yet, and the kernel may reclaim or move pages.
    let (smaps, status) = loop {
        let before = (proc("smaps"), status());
        let options =
            ["--once", "--model", "weights.bin", "--force", "-o", "run.tacho", "--pid", &pid];
        scratch.record(&options).exits(0);
        if before == (proc("smaps"), status()) {
            break before;
        }
    };

    let by_class = sum_smaps(&smaps, |name| match name {
        "[heap]" => "heap",
        "[stack]" => "stack",
        "/memfd:ring" | "/dev/zero" => "shared",
        _ if name.ends_with("/weights.bin") => "model",
        _ if name.ends_with("/app") => "libraries",
        _ => "anonymous",
    });
    assert_eq!((by_class["model"]["Rss"], by_class["shared"]["Rss"]), (3 << 10, 6 << 10));
    assert!(by_class["heap"]["Rss"] >= 8 << 10 && by_class["anonymous"]["count"] > 48);
    let memory = scratch.memory("json", &[]);
    assert_eq!(memory["classes"].as_object().unwrap().len(), 8);
    for (class, found) in memory["classes"].as_object().unwrap() {
        let sum = |key| by_class.get(class.as_str()).map_or(0, |sums| sums[key]);
        let expected = json!({
            "size_bytes": sum("Size") << 10, "rss_bytes": sum("Rss") << 10,
            "pss_bytes": sum("Pss") << 10, "swap_bytes": sum("Swap") << 10, "mappings": sum("count"),
        });
        assert_eq!(*found, expected, "{class}");
    }

    let by_audit_class = sum_smaps(&smaps, |name| match name {
        _ if name.ends_with("/weights.bin") => "model",
        _ if name.starts_with('/') => "libraries_and_other_files",
        _ => "anonymous",
    });
    let mut expected = json!({"smaps_mib": {}, "mapping_counts": {}, "status": {}});
    for (class, sums) in by_audit_class {
        expected["mapping_counts"][class] = json!(sums["count"]);
        for key in
            "Size Rss Pss Shared_Clean Shared_Dirty Private_Clean Private_Dirty Swap".split(' ')
        {
            expected["smaps_mib"][class][key] = json!(sums[key] as f64 / 1024.0);
        }
    }
    for (key, value) in status {
        expected["status"][key] = json!(value);
    }
    assert_eq!(expected["status"]["Threads"], "49");
    assert_eq!(scratch.memory("audit-json", &[]), expected);
}

#[test]
fn a_launched_program_keeps_its_last_reading_after_it_has_exited() {
    let scratch = Scratch::new();
    Workload::build(&scratch);
    let options = "-o run.tacho --flush 50ms --model weights.bin -- ./app weights.bin 0";
    let mut workload = Workload::start(scratch.command(recorder()).args(options.split(' ')));
    workload.send("g");
    let anonymous = || {
        let run = scratch.tacho(&["memory", "run.tacho", "--format", "json"]);
        (run.status == Some(0)).then(|| run.json()["classes"]["anonymous"]["rss_bytes"].as_i64())?
    };
    // The recorder promises only a reading within a sixteenth of the peak.
    let start = Instant::now();
    while anonymous() < Some(58 * MIB) {
        assert!(start.elapsed() < Duration::from_secs(60), "the peak was never read");
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(workload);

    assert!(anonymous() >= Some(58 * MIB));
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(summary["exit"]["code"], 0);
    assert_eq!(summary["memory"]["classes"]["model"]["peak_rss_bytes"], 3 * MIB);
    let peak_pss = summary["memory"]["peak_pss_bytes"].as_i64().unwrap();
    assert!((75 * MIB..84 * MIB).contains(&peak_pss), "{peak_pss}");
    assert_eq!(scratch.memory("audit-json", &[])["status"]["Threads"], "1");
}
