//! `tacho allocs`

use std::fs::{self, File};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::harness::{Run, Scratch, fixture};

const FIELDS: [&str; 6] = ["added", "nAlloc", "nDealloc", "max1Alloc", "minTemp", "maxTemp"];

fn sample(name: &str) -> String {
    fs::read_to_string(fixture(&format!("allocs/{name}.json"))).unwrap()
}

fn parsed(name: &str) -> Value {
    serde_json::from_str(&sample(name)).unwrap()
}

fn allocs(contents: impl AsRef<[u8]>, options: &[&str]) -> Run {
    let scratch = Scratch::new();
    scratch.write("in.json", contents);
    scratch.tacho(&[&["allocs", "in.json"], options].concat())
}

fn measurement(label: &str, start: i64, end: i64, added: i64) -> Value {
    json!({"label": label, "activity": "a", "transition": "t", "timeRange": [start, end],
           "alloc": {"added": added}})
}

fn profile(measurements: &[Value]) -> String {
    json!({"measurements": measurements}).to_string()
}

/// Returns the value of `key` in every event after `program start`.
fn column(trace: &Value, key: &str) -> Value {
    trace["traceEvents"].as_array().unwrap()[1..].iter().map(|event| event[key].clone()).collect()
}

#[test]
fn every_field_gives_its_expected_trace() {
    assert_eq!(allocs(sample("timeOrdered"), &[]).json(), parsed("expected.added"));
    for field in FIELDS {
        let trace = allocs(sample("timeOrdered"), &["-f", field]).json();
        assert_eq!(trace, parsed(&format!("expected.{field}")), "{field}");
    }
}

#[test]
fn grouped_and_packed_profiles_are_sorted_by_start() {
    let mut sorted = parsed("timeOrdered");
    let measurements = sorted["measurements"].as_array_mut().unwrap();
    measurements.sort_by_key(|each| each["timeRange"][0].as_i64());
    for field in FIELDS {
        let expected = allocs(sorted.to_string(), &["--field", field]).json();
        assert_eq!(allocs(sample("grouped"), &["-f", field]).json(), expected);
        assert_eq!(allocs(sample("timeOrdered"), &["-f", field, "--pack"]).json(), expected);
    }
}

#[test]
fn packing_needs_fewer_lanes() {
    let calls =
        [(0, 0), (5, 6), (3, 4), (1, 2)].map(|(start, end)| measurement("m", start, end, 0));
    assert_eq!(column(&allocs(profile(&calls), &[]).json(), "tid"), json!([2, 1, 2, 3]));
    assert_eq!(column(&allocs(profile(&calls), &["--pack"]).json(), "tid"), json!([2, 1, 1, 1]));
}

#[test]
fn digits_are_counted_exactly_and_labels_are_escaped() {
    let label = "a\"\\\n\u{1b}é";
    let cases = [(0, 0), (9, 1), (-10, 2), (999_999_999_999_999_999, 18), (i64::MIN, 19)];
    for (value, digits) in cases {
        let trace = allocs(profile(&[measurement(label, 1, 2, value)]), &[]).json();
        let names = [vec![label], vec![if value < 0 { "neg" } else { "pos" }; digits]].concat();
        assert_eq!(column(&trace, "name"), json!(names));
        assert_eq!(column(&trace, "cat")[digits], format!("{label},a,t"));
        assert_eq!(column(&trace, "args")[digits], json!({"added": value}));
    }
}

#[test]
fn encoding_notation_and_extra_keys_do_not_change_the_trace() {
    let clean = sample("timeOrdered");
    let other_keys = format!(r#"{{"source": "x", "big": [{}0],"#, "\"padding\",".repeat(120_000));
    let variants = [
        format!("\u{feff}\r\n{}\r\n", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        clean.replace("151200", "1.512e5").replace("5744", "5744.0").into_bytes(),
        clean.replacen('{', &other_keys, 1).into_bytes(),
        zstd::encode_all(clean.as_bytes(), 1).unwrap(),
    ];
    for variant in variants {
        assert_eq!(allocs(variant, &[]).json(), parsed("expected.added"));
    }
}

#[test]
fn a_long_profile_loses_nothing_between_reads() {
    let label = "m".repeat(1000);
    let calls = Vec::from_iter((1..=5000).map(|start| measurement(&label, start, start, 0)));
    let trace = allocs(profile(&calls), &[]).json();
    assert_eq!(column(&trace, "ts"), Value::from_iter(1..=5000));
}

#[test]
fn stdin_can_be_converted_to_a_gzipped_file() {
    let scratch = Scratch::new();
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    tacho.args(["allocs", "-", "-o", "out/t.json.gz"]);
    tacho.stdin(File::open(fixture("allocs/timeOrdered.json")).unwrap());
    assert_eq!(Run::from(tacho.output().unwrap()).exits(0).stdout, "");
    let written = GzDecoder::new(File::open(scratch.path("out/t.json.gz")).unwrap());
    assert_eq!(serde_json::from_reader::<_, Value>(written).unwrap(), parsed("expected.added"));
}

#[test]
fn a_failure_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.write("cut.json", &sample("timeOrdered")[..3000]);
    scratch.write("old.json", "old");
    scratch.tacho(&["allocs", "cut.json", "-o", "old.json"]).fails_with(&["cut short"]);
    scratch.tacho(&["allocs", "old.json", "-o", "./old.json"]).fails_with(&["is the input"]);
    assert_eq!(scratch.read("old.json"), "old");
    assert_eq!(scratch.tacho(&["allocs", "cut.json"]).exits(2).stdout, "");
}

#[test]
fn text_ranks_the_modules() {
    let rows = |name: &str, options: &[&str]| -> Vec<String> {
        let text = allocs(sample(name), &[&["--format", "text"], options].concat()).exits(0).stdout;
        let rows = text.lines().skip(3).take_while(|line| !line.is_empty());
        rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    };
    assert_eq!(
        rows("timeOrdered", &["--top", "2"]),
        [
            "WhatsItESProducer 1 9.54 MiB 300 20 8.00 MiB 0 B 12.0 MiB",
            "source 7 1.08 MiB 5,246 4,128 256 KiB -64 B 1.25 MiB",
            "(4 more) 9 -74.1 KiB 306 353 4.00 MiB -4.00 MiB 4.00 MiB",
            "Total 17 10.5 MiB 5,852 4,501 8.00 MiB -4.00 MiB 12.0 MiB",
        ]
    );
    assert_eq!(rows("grouped", &[]), rows("timeOrdered", &[]));
    assert!(rows("grouped", &["-f", "nalloc"])[0].starts_with("source "));
    assert!(rows("grouped", &["-f", "minTemp"])[0].starts_with("gpuTracks "));
}

#[test]
fn invalid_input_is_rejected_with_its_position() {
    let (good, backwards) = (measurement("m", 1, 2, 3), measurement("m", 9, 8, 0));
    let one = profile(std::slice::from_ref(&good));
    let cases: [(String, &[&str]); 16] = [
        (" \n".into(), &["empty"]),
        ("[1, 2]".into(), &["edmModuleAllocMonitorAnalyze", "line 1, column 1"]),
        (sample("expected.added"), &["neither `measurements` nor `modules`"]),
        (
            format!("{{\"measurements\": [\n{good},\n {backwards}]}}"),
            &["measurement 2: line 3, column ", "it ends at 8, before its start at 9"],
        ),
        (json!({"modules": {"x": [backwards]}}).to_string(), &["measurement 1 of \"x\""]),
        (profile(&[measurement("m", -1, 2, 0)]), &["starts at -1"]),
        (one.replace("added", "other"), &["has no `alloc.added`"]),
        (one.replace("label", "other"), &["has no `label`"]),
        (one.replace(":3", ":1e30"), &["whole number"]),
        (one.replace(":3", ":1.5"), &["whole number"]),
        (one.replace("[1,2]", "[1]"), &["not a start and an end"]),
        (one.repeat(2), &["more follows"]),
        (profile(&[measurement(&"m".repeat(1 << 20), 1, 2, 0)]), &["limit", "1 MiB"]),
        (json!({"modules": {"m".repeat(4097): [good]}}).to_string(), &["label", "4 KiB"]),
        (json!({"source": [good], "modules": [good]}).to_string(), &["`modules` does not hold"]),
        (json!({"source": [good], "measurements": []}).to_string(), &["one form only"]),
    ];
    for (contents, phrases) in cases {
        allocs(contents, &[]).fails_with(&[phrases, &["in.json"]].concat());
    }
}

#[test]
fn a_truncated_file_is_rejected_wherever_it_ends() {
    for whole in [sample("timeOrdered"), sample("grouped")] {
        for bytes in (1..whole.len() - 1).step_by(499).chain([whole.trim_end().len() - 1]) {
            let line = format!("line {},", whole[..bytes].split('\n').count());
            allocs(&whole[..bytes], &[]).fails_with(&["cut short", &line]);
        }
    }
}
