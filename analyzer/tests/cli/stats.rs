//! Tests `tacho stats` on scripted captures, whose expected values are worked out by hand.
//! `scripts/tests` compares it with DuckDB.

use std::fs;

use serde_json::{Value, json};
use tachograph_schema::Verb;

use crate::harness::{Scratch, assert_near, fixture};
use crate::phases::{at, batch, run};
use crate::scripted::{Script, about};

/// A launched run of four seconds. It has a run of `decode` for each length, and counts a frame for
/// each.
pub fn frames(id: u64, build: Option<&str>, lengths_ms: &[u32]) -> Script {
    let mut script = Script::new(4.0);
    script.id = id;
    script.metadata.set("mode", "launch");
    build.into_iter().for_each(|build| script.metadata.set("tag.build", build));
    script.add("tree", about!()).counter("cpu", "us", move |t| id as f64 * 0.25e6 * t);
    let (mut markers, mut now_ms) = (Vec::new(), 0);
    for length_ms in lengths_ms {
        let [from_s, to_s] = [now_ms, now_ms + length_ms].map(|ms| f64::from(ms) / 1e3);
        markers.extend(run("decode", from_s, to_s));
        markers.push(at(to_s, Verb::Count(1), "frames"));
        now_ms += length_ms;
    }
    script.event(3.9, "markers", batch(markers));
    script
}

/// Saves each run under `in`, and the results of a batch in `out`.
fn saved(scripts: impl IntoIterator<Item = Script>) -> Scratch {
    let scratch = Scratch::new();
    for script in scripts {
        scratch.write(&format!("in/{}.tacho", script.id), script.bytes());
    }
    scratch.tacho(&["batch", "in", "-o", "out"]).exits(0);
    scratch
}

/// The runs use 1, 2, 3, 4 and 5 s of CPU time. Only one run of build 10 has a slow tail.
fn builds() -> Scratch {
    saved([
        frames(1, Some("10"), &[10; 20]),
        frames(2, Some("10"), &[20; 10]),
        frames(3, Some("10"), &[30, 30, 30, 30, 30, 30, 30, 100, 200, 300]),
        frames(4, Some("9"), &[]),
        frames(5, None, &[7, 5]),
    ])
}

/// Returns the result for the captures, which the batch's folder must give too.
#[track_caller]
fn stats(scratch: &Scratch, options: &str) -> Value {
    let options = Vec::from_iter(options.split_whitespace());
    let of = |path| scratch.tacho(&[&["stats", path, "--json"], &options[..]].concat()).json();
    let result = of("in");
    assert_eq!(result, of("out"));
    result
}

fn each_group(result: &Value, pointer: &str) -> Value {
    let groups = result["groups"].as_array().unwrap();
    groups.iter().map(|group| group.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn latency_is_pooled_and_values_are_spread_over_the_runs_that_have_them() {
    let options = "--by tag.build --latency decode --value cpu.total_s --value phases.decode.p95_s";
    let result = stats(&builds(), options);
    assert_eq!(each_group(&result, "/by/tag.build"), json!(["9", "10", null]));
    assert_eq!(each_group(&result, "/runs"), json!([1, 3, 1]));
    let (nine, ten) = (&result["groups"][0], &result["groups"][1]);
    // Of 40 lengths, these are the 20th, the 38th and the 40th. The runs' own p95 have a median of
    // 20 ms.
    let pooled = json!({
        "count": 40, "unfinished": 0, "missing": 0,
        "p50_s": 0.01, "p95_s": 0.1, "p99_s": 0.3, "max_s": 0.3,
    });
    assert_eq!(ten["latency"]["decode"], pooled);
    let cpu =
        [("mean", 2.0), ("min", 1.0), ("max", 3.0), ("p50", 2.0), ("p95", 2.9), ("stddev", 1.0)];
    cpu.iter()
        .for_each(|(field, it)| assert_near(&ten["values"]["cpu.total_s"][field], *it, 1e-12));

    assert_eq!(nine["values"]["cpu.total_s"]["stddev"], Value::Null);
    assert_eq!(each_group(&result, "/values/phases.decode.p95_s/missing"), json!([1, 0, 0]));
    assert_eq!(each_group(&result, "/values/phases.decode.p95_s/p50"), json!([null, 0.02, 0.007]));
    assert_eq!(each_group(&result, "/latency/decode/missing"), json!([1, 0, 0]));
    assert_eq!(each_group(&result, "/latency/decode/max_s"), json!([null, 0.3, 0.007]));
}

#[test]
fn a_group_of_one_run_agrees_with_its_summary() {
    let mut script = frames(1, None, &Vec::from_iter((1..=61).map(|it| it * 7 % 62)));
    script.event(3.9, "markers", batch([at(3.0, Verb::Begin, "decode")]));
    let scratch = saved([script]);
    let (result, summary) = (stats(&scratch, "--latency decode"), scratch.summary("in", &[]));
    let latency = &result["groups"][0]["latency"]["decode"];
    assert_eq!([&latency["count"], &latency["unfinished"]], [61, 1]);
    for (field, length_s) in
        [("p50_s", 0.031), ("p95_s", 0.058), ("p99_s", 0.061), ("max_s", 0.061)]
    {
        assert_eq!([&latency[field], &summary["phases"]["decode"][field]], [length_s; 2]);
    }
}

#[test]
fn runs_are_selected_and_grouped_by_several_keys() {
    let scratch = builds();
    let options =
        "--by day --by host.name --by build --by tag.build --where build=9 --where build=10";
    let by = |build| json!({"day": "2026-01-01", "host.name": "scripted", "tag.build": build});
    assert_eq!(each_group(&stats(&scratch, options), "/by"), json!([by("9"), by("10")]));

    // A recording counts once however it is named, but a copy is a run of its own, as in a batch.
    assert_eq!(scratch.tacho(&["stats", "in", "in/1.tacho", "out", "--json"]).json()["runs"], 5);
    scratch.write("copy/1.tacho", fs::read(scratch.path("in/1.tacho")).unwrap());
    scratch.tacho(&["stats", "out", "copy"]).exits(0).prints("6 runs").prints("include 1 copy of");
}

#[test]
fn without_a_value_the_usual_ones_are_shown() {
    let run = builds().tacho(&["stats", "out", "--by", "build"]).exits(0);
    run.prints("5 runs in 3 groups, by tag.build SIMULATED")
        .prints("markers.counts.frames.per_s tag.build Runs Missing Mean Stddev Min p50 p95 Max")
        .prints(
            "9 1 1 - - - - - - 10 3 3.33/s 1.44/s 2.50/s 2.50/s 4.75/s 5.00/s (none) 1 0.50/s -",
        )
        .prints("cpu.total_s tag.build Runs Mean")
        .prints("add --latency PHASE. The runs have decode.");
}

#[test]
fn failed_incomplete_and_simulated_runs_are_counted() {
    let (mut failed, mut real) = (frames(2, None, &[]), frames(3, None, &[]));
    failed.event(4.0, "exit", about!(code = 3));
    real.metadata.set("simulated", 0);
    let scratch = saved([frames(1, None, &[]), failed, real]);
    scratch.write("in/cut.tacho", frames(4, None, &[]).chunks().swap_remove(0));
    scratch.tacho(&["batch", "in", "-o", "out"]).exits(1);

    let counts = |result: Value| {
        let fields = ["runs", "failed_runs", "incomplete_runs", "simulated_runs"];
        json!([fields.map(|field| &result["groups"][0][field]), result["excluded_runs"]])
    };
    assert_eq!(counts(stats(&scratch, "")), json!([[4, 1, 1, 3], 0]));
    assert_eq!(counts(stats(&scratch, "--exclude-failed")), json!([[2, 0, 0, 1], 2]));
    let run =
        scratch.tacho(&["stats", "in"]).exits(0).prints("1 failed, 1 incomplete, 3 simulated");
    run.prints("mixes simulated runs with real ones").prints("--exclude-failed");
    scratch.tacho(&["stats", "in/2.tacho", "--exclude-failed"]).fails_with(&["every run failed"]);
}

#[test]
fn every_key_of_check_is_accepted() {
    let mut script = crate::summary::server(10.0);
    script.add("clock", about!(name = "fdab0000.npu")).gauge("frequency", "hz", |_| 8e8);
    // So many threads make their sections of the summary large enough to be stored compressed.
    for tid in 100..200 {
        let name = format!("idle-{tid}");
        let thread = script.add("thread", about!(tid = tid, name = name.as_str())).child_of(1);
        thread.counter("cpu", "us", |_| 0.0);
    }
    let options = "--value threads.worker.cpu_s --value processes[0].pid --value npu_jobs.count \
                   --value clocks.fdab0000.npu.min_hz";
    let result = stats(&saved([script]), options);
    let values = result["groups"][0]["values"].as_object().unwrap();
    let means: Value = values.iter().map(|(key, it)| (key, it["mean"].clone())).collect();
    let expected = json!({
        "threads.worker.cpu_s": 4.0, "processes[0].pid": 50.0, "npu_jobs.count": null,
        "clocks.\"fdab0000.npu\".min_hz": 8e8,
    });
    assert_eq!(means, expected);
    assert_eq!(result["warnings"], json!(["No run has a value for npu_jobs.count."]));
}

#[test]
fn mistakes_get_a_suggestion() {
    let scratch = builds();
    scratch.write("empty/state/notes.txt", "");
    for (arguments, message) in [
        ("out --by biuld", "no run has the tag biuld: did you mean build?"),
        ("out --by host.colour", "host.name"),
        ("out --where build=11", "the values of tag.build are"),
        ("out --latency decod", "no run has the phase decod: did you mean decode?"),
        ("in --latency zzz", "the runs have decode"),
        ("out --value cpu.totl_s", "did you mean cpu.total_s?"),
        ("out --value phases.decod.p95_s", "did you mean decode?"),
        ("out --value markers.counts.frame.per_s", "did you mean markers.counts.frames.per_s?"),
        ("in --value host.name", "host.name is not a number"),
        ("in absent", "cannot read absent"),
        ("empty", "found no .tacho files and no results of tacho batch in empty"),
        ("-", "cannot read stdin"),
    ] {
        let arguments = Vec::from_iter(["stats"].into_iter().chain(arguments.split(' ')));
        scratch.tacho(&arguments).fails_with(&[message]);
    }
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_used() {
    let scratch = builds();
    let runs_despite = |path, bad_file: &str| {
        let run = scratch.tacho(&["stats", path, "--latency", "decode", "--json"]).exits(1);
        assert!(run.stderr.contains(bad_file), "{}", run.stderr);
        serde_json::from_str::<Value>(&run.stdout).unwrap()["runs"].clone()
    };
    let files = fs::read_dir(scratch.path("out/state")).unwrap().map(|file| file.unwrap().path());
    for file in Vec::from_iter(files) {
        let (intact, name) =
            (fs::read(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        // This spoils a state's syntax. In a file of run data, it changes a value and keeps the
        // syntax.
        let mut changed = intact.clone();
        let flag = memchr::memmem::find(&intact, br#""complete":true"#).unwrap();
        changed[flag + 1] = if name.ends_with(".json") { b'"' } else { b'C' };
        for damaged in [&changed[..], &intact[..flag], b""] {
            fs::write(&file, damaged).unwrap();
            assert_eq!(runs_despite("out", name), 4);
        }
        fs::write(&file, intact).unwrap();
    }
    scratch.write("in/foreign.tacho", "no capture");
    scratch.tacho(&["batch", "in", "-o", "out"]).exits(1);
    assert_eq!(["in", "out"].map(|path| runs_despite(path, "in/foreign.tacho")), [5, 5]);
    scratch.tacho(&["stats", "in/foreign.tacho"]).fails_with(&["cannot read in/foreign.tacho"]);
}

#[test]
fn labels_stay_text_in_every_format() {
    let mut script = frames(1, Some("=1|<b>\x1b[2J\""), &[]);
    script.event(3.9, "markers", batch(run("a\",*b*", 1.0, 2.0)));
    let scratch = saved([script, frames(2, Some(""), &[]), frames(3, None, &[])]);
    let print = |format| {
        let options = ["--by", "build", "--latency", "a\",*b*", "--format", format];
        scratch.tacho(&[&["stats", "out"], &options[..]].concat()).exits(0)
    };
    print("text").prints(r#""" 1 1 0 - - - - =1|<b>\u{1b}[2J" 1 1 1.00 s"#).prints("(none) 1 1 0");
    print("markdown")
        .prints(r#"**Latency of a",\*b\*, pooled**"#)
        .prints(r"| =1\|\<b\>\\u{1b}\[2J");
    let csv = print("csv").prints(r#""simulated_runs","latency.a"",*b*.count","#).stdout;
    let rows = [
        "\"\",1,0,0,1,0,0,1,,,,,\"true\"",
        "\"'=1|<b>\x1b[2J\"\"\",1,0,0,1,1,0,0,1.0,1.0,1.0,1.0,\"true\"",
        ",1,0,0,1,0,0,1,,,,,\"true\"",
    ];
    assert_eq!(Vec::from_iter(csv.lines().skip(1)), rows);
}

#[test]
fn the_first_release_of_a_batch_lacks_only_latency_and_named_totals() {
    let (scratch, release) = (Scratch::new(), fixture("releases/881ab9b"));
    let path = |name| release.join(name).to_str().unwrap().to_owned();
    let (batch, captures) = (&path("batch"), &path("captures"));
    let options = ["--by=host.soc", "--value=cpu.total_s", "--value=phases.step.p95_s", "--json"];
    let of = |path: &str| scratch.tacho(&[&["stats", path], &options[..]].concat()).json();
    assert_eq!(of(batch)["runs"], 8);
    assert_eq!(of(batch)["groups"], of(captures)["groups"]);
    let advice = "run `tacho batch` on those captures again";
    scratch.tacho(&["stats", batch, "--latency=step"]).fails_with(&["earlier release", advice]);
    scratch.tacho(&["stats", batch, "--value=programs.sh.cpu_s"]).exits(0).prints(advice);
    assert!(!release.join("batch/.work").exists(), "stats wrote in the folder");
}

#[test]
fn unlike_runs_and_unread_captures_get_a_warning() {
    let scratch = saved([(1, "a"), (2, "a"), (3, "b")].map(|(id, build)| {
        let mut script = frames(id, Some(build), &[10]);
        script.metadata.set("command", &*format!("./infer-{build}\0"));
        script
    }));
    let warnings = |args: &[&str]| {
        scratch.tacho(&[&["stats", "--json"], args].concat()).json()["warnings"].clone()
    };
    assert_eq!(warnings(&["in", "--by", "build"]), json!([]));
    let mixed = "A group mixes runs of different commands, such as in/1.tacho and in/3.tacho.";
    assert_eq!(warnings(&["out"]), json!([mixed]));
    scratch.tacho(&["batch", "in", "-o", "in", "--from", "1"]).exits(0);
    assert_eq!(
        warnings(&["in", "--by", "build"]),
        json!([
            "The statistics leave out the start of 3 recordings, such as the first 1.00 s of in/1.tacho.",
            "in holds a batch's results, so its captures are not read. Run tacho batch again to add new ones.",
        ])
    );
}
