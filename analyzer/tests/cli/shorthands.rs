//! The help, and the short ways to write a command.

use serde_json::Value;

use crate::harness::{Run, Scratch, fixture};

fn with_capture() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", crate::top::machine().bytes());
    scratch
}

/// The commands that `tacho --help` lists.
fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.tacho(&["--help"]).exits(0).stdout;
    let lines = help.split("\nOptions:").next().unwrap().lines();
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

#[test]
fn a_capture_alone_is_summarised() {
    let scratch = with_capture();
    let capture = std::fs::read(scratch.path("run.tacho")).unwrap();
    for name in ["plain", "folder/a.tacho", "verify"] {
        scratch.write(name, &capture);
    }
    for args in [
        &["run.tacho"][..],
        &["plain", "--to", "5"],
        &["folder"],
        &["./verify"],
        &["--format", "json", "run.tacho"],
    ] {
        let expected = scratch.tacho(&[&["summary"], args].concat()).exits(0).stdout;
        assert_eq!(scratch.tacho(args).exits(0).stdout, expected, "{args:?}");
    }
    scratch.tacho(&["verify", "run.tacho"]).exits(0).prints("run.tacho: whole");
    scratch.tacho(&["--process", "run", "run.tacho"]).fails_with(&["run.tacho", "no process"]);
    scratch.tacho(&["absent.tacho"]).fails_with(&["cannot read absent.tacho"]);
    scratch.tacho(&["sumary", "run.tacho"]).fails_with(&["similar subcommand", "'summary'"]);
}

#[test]
fn expected_commands_work_or_point_to_the_right_one() {
    let scratch = with_capture();
    scratch.tacho(&["record", "--", "true"]).fails_with(&["tacho run -- COMMAND", "tacho-record"]);
    scratch.tacho(&["probe"]).fails_with(&["tacho-record probe"]);
    let [compare, diff] = ["compare", "diff"]
        .map(|command| scratch.tacho(&[command, "run.tacho", "run.tacho"]).exits(0).stdout);
    assert_eq!(compare, diff);
}

#[test]
fn json_is_short_for_format_json() {
    let scratch = with_capture();
    let [model, allocs] = ["models/tiny.gguf", "allocs/grouped.json"].map(fixture);
    for args in [
        &["summary", "run.tacho"][..],
        &["top", "run.tacho"],
        &["diff", "run.tacho", "run.tacho"],
        &["check", "run.tacho", "--max", "cpu.total_s=1d"],
        &["model", model.to_str().unwrap()],
        &["allocs", allocs.to_str().unwrap()],
    ] {
        let [short, long] = ["--json", "--format=json"]
            .map(|option| scratch.tacho(&[args, &[option]].concat()).stdout);
        assert!(serde_json::from_str::<Value>(&short).is_ok(), "{args:?}: {short}");
        assert_eq!(short, long);
    }
    for command in commands(&scratch) {
        let help = scratch.tacho(&[&command, "--help"]).exits(0).stdout;
        let has_json_format = help.contains("- json:") || help.contains("values: text, json");
        assert!(!has_json_format || help.contains("  --json"), "{command}");
    }
    scratch
        .tacho(&["summary", "run.tacho", "--json", "--format=text"])
        .fails_with(&["cannot be used"]);
    scratch.tacho(&["export", "run.tacho", "--json"]).fails_with(&["unexpected argument"]);
}

#[test]
fn every_example_in_the_help_is_a_valid_command_line() {
    let scratch = with_capture();
    let mut examples = 0;
    for command in commands(&scratch).iter().map(String::as_str).chain(["help"]) {
        let args = if command == "help" { vec![command] } else { vec![command, "--help"] };
        let help = scratch.tacho(&args).exits(0).stdout;
        for line in help.lines().filter_map(|line| line.strip_prefix("  tacho ")) {
            // Two spaces start the explanation, and `--` starts the command to record.
            let example = line.split("  ").next().unwrap().split(" -- ").next().unwrap();
            let words = Vec::from_iter(example.split(' ').chain(["--help"]));
            assert_eq!(scratch.tacho(&words).status, Some(0), "{line}");
            examples += 1;
        }
    }
    assert!(examples > 20, "{examples}");
}

#[test]
fn every_listed_command_has_a_man_page_and_completions() {
    let scratch = Scratch::new();
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    Run::from(tacho.env("TACHO_WRITE_MANUALS", "share").output().unwrap()).exits(0);
    let commands = commands(&scratch);
    // There is one page for each command that exists, and one for `tacho` itself.
    let pages = std::fs::read_dir(scratch.path("share/man/man1")).unwrap().count();
    assert_eq!(pages, commands.len() + 1);
    let completions = scratch.read("share/fish/vendor_completions.d/tacho.fish");
    for command in commands {
        assert!(scratch.read(&format!("share/man/man1/tacho-{command}.1")).contains("SYNOPSIS"));
        assert!(completions.contains(&format!("-a \"{command}\"")), "{command}");
    }
    assert!(completions.contains("-l json"));
    assert!(scratch.read("share/man/man1/tacho-diff.1").contains(r"\-\-json"));
}
