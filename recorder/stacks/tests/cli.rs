//! What `tacho-stacks` does when something other than the recorder runs it. The recorder's tests
//! cover sampling, with the binary that cargo builds for this file.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use tachograph_schema::stacks::protocol::{GREETING, Request};

fn run(arguments: &[&str], input: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tacho-stacks"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn a_person_is_sent_to_the_recorder() {
    let version = run(&["--version"], b"");
    assert_eq!(version.stdout, format!("tacho-stacks {}\n", env!("CARGO_PKG_VERSION")).as_bytes());
    let misuse = run(&["--pid", "1"], b"");
    assert_eq!(misuse.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&misuse.stderr).contains("tacho-record --stacks"));
}

#[test]
fn input_that_breaks_the_protocol_is_an_error() {
    for (input, message) in [
        (b"hello, helper\n".to_vec(), "does not come from tacho-record"),
        (Request::AddProcess { pid: 1 }.encode(), "came before the request to start"),
    ] {
        let output = run(&[], &input);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), GREETING.as_bytes()));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}
