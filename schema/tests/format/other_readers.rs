//! Programs that share no code with this crate: the zstd command, and a reader in Python.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use proptest::prelude::*;
use serde_json::Value as Json;

use crate::dump::dump;
use crate::program::{programs, run};
use crate::version_1::CAPTURE;
use crate::{npu_calls, raw, stacks};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/read_capture.py");

/// Both programs read all their input before they write much, so the pipes cannot deadlock.
fn pipe(program: &str, arguments: &[&str], input: &[u8]) -> Output {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

fn check_python_agrees(capture: &[u8]) {
    let output = pipe("python3", &[SCRIPT, "-"], capture);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    let read: Vec<Json> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(read, dump(capture).unwrap());
}

#[test]
fn zstd_accepts_a_capture_but_not_a_cut_one() {
    let written = crate::version_1::write_again();
    assert!(pipe("zstd", &["-t"], CAPTURE).status.success());
    assert!(pipe("zstd", &["-t"], &written).status.success());
    assert!(!pipe("zstd", &["-t"], &written[..written.len() - 1]).status.success());
}

#[test]
fn python_agrees_on_the_fixtures() {
    check_python_agrees(CAPTURE);
    check_python_agrees(stacks::stored::CAPTURE);
    check_python_agrees(npu_calls::CAPTURE);
}

#[test]
fn python_agrees_on_damage_and_unknown_records() {
    let later = raw::chunk(&[raw::OPENING, &raw::optional(300, b"later")].concat());
    check_python_agrees(
        &[&CAPTURE[9..], &[0; 500], &later, &CAPTURE[..CAPTURE.len() - 3]].concat(),
    );
}

#[test]
fn python_refuses_what_it_cannot_read() {
    let required = raw::chunk(&[raw::OPENING, &raw::required(8, &[])].concat());
    let cases =
        [(required, "kind 8"), (raw::any_header(2, &[]), "version 2"), (vec![0; 99], "no segment")];
    for (capture, expected) in cases {
        let output = pipe("python3", &[SCRIPT, "-"], &capture);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected));
    }
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn python_agrees_on_any_program(program in programs(600)) {
        check_python_agrees(&[CAPTURE, &run(&program).capture].concat());
    }

    #[test]
    fn python_agrees_on_any_npu_calls(calls in npu_calls::any_calls()) {
        check_python_agrees(&npu_calls::write(&calls, 150));
    }

    #[test]
    fn python_agrees_on_any_stacks(program in stacks::round_trip::programs(300)) {
        check_python_agrees(&stacks::round_trip::run(&program).0);
    }
}
