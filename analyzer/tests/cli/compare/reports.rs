//! The output of `check` and `diff`: escaping of names, write errors and JUnit files.

use std::fs::{self, File};
use std::io;

use serde_json::{Value, json};

use super::successful_run;
use crate::harness::{Run, Scratch};
use crate::scripted::about;

const NAME: &str = "<b>&\"|`x`]]>\x1b[2J\n\u{ffff}";

const READ_JUNIT: &str = "
import json, xml.etree.ElementTree as xml
cases = xml.parse('out/junit.xml').iter('testcase')
print(json.dumps([[case.get('name')] + [inner.tag for inner in case] for case in cases]))";

#[test]
fn names_are_escaped_in_every_format() {
    let scratch = Scratch::new();
    for (file, cpu_us) in [("a", 1e5), ("b", 2e5)] {
        let mut script = successful_run(1.0);
        script.add("process", about!(name = NAME)).counter("cpu", "us", move |t| cpu_us * t);
        scratch.write(&format!("{file}{NAME}"), script.bytes());
    }
    let (a, b) = (format!("a{NAME}"), format!("b{NAME}"));
    let limit = format!("programs.{}.cpu_s=1ms", json!(NAME));
    let check =
        ["check", &a, &b, "--max", &limit, "--max=io.read_bytes=1", "--junit=out/junit.xml"];
    for (args, status) in [(&check[..], 1), (&["diff", &a, &b], 0)] {
        let text = scratch.tacho(args).exits(status).prints("SIMULATED").stdout;
        assert!(text.contains("<b>&") && !text.contains('\x1b'), "{text}");
        let page =
            scratch.tacho(&[args, &["--format=markdown"]].concat()).prints("SIMULATED").stdout;
        assert!(
            page.contains(r"\<b\>\&") && !page.contains("<b>") && !page.contains("\"|"),
            "{page}"
        );
    }
    let cases = Run::from(scratch.command("python3").args(["-c", READ_JUNIT]).output().unwrap());
    let name = r#"max programs."<b>&\"|`x`]]>\u001b[2J\n\u{ffff}".cpu_s=1ms"#;
    let expected: Value = json!([
        ["the run is sound", "system-out"],
        [name, "failure"],
        ["max io.read_bytes=1", "error"]
    ]);
    assert_eq!(cases.json(), expected);
}

#[test]
fn a_write_error_never_turns_a_failure_into_success() {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[2.0]);
    for (limit, if_closed, if_full) in
        [("cpu.total_s=1", 1, 1), ("io.read_bytes=1", 3, 3), ("cpu.total_s=3", 0, 2)]
    {
        for option in ["--format=text", "--format=json", "--junit=-"] {
            let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
            tacho.args(["check", "runs", "--max", limit, option]);
            let (_, closed) = io::pipe().unwrap();
            Run::from(tacho.stdout(closed).output().unwrap()).exits(if_closed);
            let full = File::options().write(true).open("/dev/full").unwrap();
            Run::from(tacho.stdout(full).output().unwrap()).exits(if_full);
        }
    }
}

#[test]
fn junit_never_replaces_an_input() {
    let scratch = Scratch::new();
    let bytes = successful_run(1.0).bytes();
    let paths = ["run", "other.tacho"].map(|name| scratch.write(name, &bytes));
    scratch.check("run --max cpu.total_s=2 --junit ./run").fails_with(&["is the input"]);
    scratch.check("run --max cpu.total_s=2 --junit other.tacho").fails_with(&["a capture"]);
    assert!(paths.iter().all(|path| fs::read(path).unwrap() == bytes));
}
