//! Choosing the sides of `diff` and `check` with `--where` and `--base-where`.

use serde_json::json;

use super::successful_run;
use crate::harness::Scratch;

/// Writes build a, which takes 1 s of CPU time, and build b, which takes 2 s on one board and 3 s
/// on another. The last run has no tag.
fn nightly() -> Scratch {
    let scratch = Scratch::new();
    let runs = [("a", "rock", 1.0), ("a", "rock", 1.0), ("b", "rock", 2.0), ("b", "pi", 3.0)];
    for (index, (build, board, cpu_s)) in runs.into_iter().enumerate() {
        let mut script = successful_run(cpu_s);
        script.metadata = script.metadata.with("tag.build", build).with("board", board);
        scratch.write(&format!("runs/{index}.tacho"), script.bytes());
    }
    scratch.write("runs/4.tacho", successful_run(0.5).bytes());
    scratch
}

#[test]
fn diff_takes_both_sides_from_one_folder() {
    let scratch = nightly();
    for paths in [&["runs"][..], &["runs", "runs"]] {
        let options = ["--base-where", "build=a", "--where", "tag.build=b", "--json"];
        let diff = scratch.tacho(&[&["diff"], paths, &options].concat()).json();
        assert_eq!(diff["base"]["captures"], json!(["runs/0.tacho", "runs/1.tacho"]));
        assert_eq!(diff["new"]["captures"], json!(["runs/2.tacho", "runs/3.tacho"]));
        let cpu = diff["figures"].as_array().unwrap().iter().find(|it| it["key"] == "cpu.total_s");
        assert_eq!(cpu.unwrap()["change"], 1.5);
    }
}

#[test]
fn runs_are_chosen_from_folders_of_repeats_too() {
    let scratch = nightly();
    let mut repeat = successful_run(4.0);
    repeat.metadata = repeat.metadata.with("tag.build", "c");
    scratch.write("runs/repeats/run-001.tacho", repeat.bytes());
    let args = ["diff", "runs", "--base-where=build=a", "--where=build=c", "--json"];
    assert_eq!(
        scratch.tacho(&args).json()["new"]["captures"],
        json!(["runs/repeats/run-001.tacho"])
    );
    let here = scratch.tacho(&["diff", ".", "--base-where=build=a", "--where=build=c", "--json"]);
    assert_eq!(here.json()["new"]["captures"], json!(["runs/repeats/run-001.tacho"]));
    let whole = scratch.tacho(&["diff", "runs", "runs/repeats", "--json"]).json();
    assert_eq!(whole["base"]["captures"].as_array().unwrap().len(), 5);
}

#[test]
fn two_windows_come_from_the_same_chosen_runs() {
    let args = ["diff", "runs", "--where=build=a", "--base-to=2", "--from=2", "--json"];
    let diff = nightly().tacho(&args).json();
    assert_eq!(diff["base"]["captures"], json!(["runs/0.tacho", "runs/1.tacho"]));
    assert_eq!(diff["new"]["captures"], diff["base"]["captures"]);
}

#[test]
fn check_gates_only_the_chosen_runs() {
    let scratch = nightly();
    let sides = "--base-where build=a --where build=b --where host.board=rock";
    for (args, status) in [
        ("runs --where build=a --max cpu.total_s=1".to_owned(), 0),
        ("runs --where build=a --where build=b --max cpu.total_s=1".to_owned(), 1),
        ("runs --where day=2026-01-01 --min cpu.total_s=1".to_owned(), 1),
        (format!("runs {sides} --max-increase cpu.total_s=101%"), 0),
        (format!("runs {sides} --max-increase cpu.total_s=99%"), 1),
        (format!("runs --baseline runs {sides} --max-increase cpu.total_s=99%"), 1),
    ] {
        assert_eq!(scratch.check(&args).status, Some(status), "{args}");
    }
}

#[test]
fn an_empty_side_is_an_error_that_lists_the_values() {
    let scratch = nightly();
    for (options, words) in [
        ("--where build=c", "runs: no run has tag.build=c: the values of tag.build are a, b"),
        ("--where build=a --base-where host.board=x", "the values of host.board are pi, rock"),
        ("--where day=2026-01-02", "the only value of day is 2026-01-01"),
        ("--where biuld=a", "none of them has a value for tag.biuld"),
        ("--where build", "give KEY=VALUE"),
        ("--where host.colour=red", "host.board"),
        ("--base-where build=a", "--base-where needs --where"),
    ] {
        scratch.check(&format!("runs --max cpu.total_s=9 {options}")).fails_with(&[words]);
    }
    scratch.tacho(&["diff", "runs", "--base-where=build=a"]).fails_with(&["needs --where"]);
}

#[test]
fn a_side_that_mixes_the_other_sides_key_causes_a_warning() {
    let run = nightly().tacho(&["diff", "runs", "runs/2.tacho", "--where", "build=b"]);
    run.exits(0).prints("The baseline mixes 3 values of tag.build: choose one with --base-where");
}

#[test]
fn an_unreadable_file_is_not_filtered_out() {
    let scratch = nightly();
    scratch.write("runs/5.tacho", "");
    let run = scratch.check("runs --where build=a --max cpu.total_s=9");
    run.exits(3).prints("runs/5.tacho cannot be read");
}
