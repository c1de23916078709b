//! Profiles real programs, recorded by the real recorder.

use std::fs;

use serde_json::Value;

use crate::harness::{Run, Scratch};
use crate::live::LiveRecording;

/// `crunch` has three quarters of the CPU time, and `munch` the rest.
const PROGRAM: &str = r#"
static volatile unsigned long sink;
#define SPIN(count) for (long step = 0; step < count; step++) sink += step
__attribute__((noinline)) static void crunch(void) { SPIN(900000); }
__attribute__((noinline)) static void munch(void) { SPIN(300000); }
#include <time.h>
int main(void) { while (clock() < 3 * CLOCKS_PER_SEC) crunch(), munch(); }
"#;

fn run(scratch: &Scratch, command: &str) {
    Run::from(scratch.command("sh").args(["-c", command]).output().unwrap()).exits(0);
}

fn share(profile: &Value, name: &str, key: &str) -> f64 {
    let function = profile["functions"].as_array().unwrap().iter().find(|it| it["name"] == name);
    function.map_or(0.0, |it| it[key].as_f64().unwrap() / profile["sampled_s"].as_f64().unwrap())
}

fn assert_shares(profile: &Value) {
    assert!((share(profile, "crunch", "self_s") - 0.75).abs() < 0.12, "{profile:#}");
    assert!(share(profile, "main", "total_s") >= 0.95, "{profile:#}");
}

#[test]
fn a_program_without_frame_pointers_keeps_its_names_after_it_is_deleted() {
    let scratch = Scratch::new();
    scratch.write("app.c", PROGRAM);
    run(&scratch, "cc -O2 -fomit-frame-pointer app.c -o app");
    scratch.record(&["-o", "run.tacho", "--stacks", "--", "./app"]).exits(0);
    fs::remove_file(scratch.path("app")).unwrap();
    assert_shares(&scratch.profile("--format json").json());
    assert_eq!(scratch.summary("run.tacho", &[])["functions"][0]["name"], "crunch");
}

#[test]
fn a_stripped_program_is_named_from_a_debug_file_with_its_build_id() {
    let scratch = Scratch::new();
    scratch.write("app.c", PROGRAM);
    run(&scratch, "cc -O2 -g -Wl,--build-id app.c -o app && mkdir -p debug/deep other");
    run(&scratch, "objcopy --only-keep-debug app debug/deep/x.debug && strip app");
    run(&scratch, "cc -O1 -Wl,--build-id app.c -o other/app && head -c 99 app >debug/cut");
    scratch.record(&["-o", "run.tacho", "--stacks", "--", "./app"]).exits(0);

    let hottest = |args| scratch.self_times(args)[0][0].as_str().unwrap().to_owned();
    assert!(hottest("").starts_with("app+0x") && hottest("--symbols other") == hottest(""));
    assert!(scratch.profile("--symbols other").stderr.contains("no file under --symbols"));
    let named = scratch.profile("--symbols debug --format json");
    assert!(named.stderr.contains("debug/cut"), "{}", named.stderr);
    assert_shares(&named.json());
}

#[test]
fn a_python_thread_that_sleeps_under_a_lock_is_named_with_its_line() {
    let scratch = Scratch::new();
    let program = "\
import sys, threading, time
lock = threading.Lock()
def upload():
    with lock:
        time.sleep(0.4)
def repeat(work, pause):
    while True:
        work()
        time.sleep(pause)
def add():
    with lock:
        pass
threading.Thread(target=repeat, args=[upload, 0.3], name='uploader', daemon=True).start()
threading.Thread(target=repeat, args=[add, 0.01], name='worker', daemon=True).start()
sys.stdin.read()
";
    scratch.write("app.py", program);
    let recording =
        LiveRecording::start(&scratch, "run.tacho", &["--stacks", "--", "python3", "app.py"]);
    recording.wait_until(|summary| {
        let threads = summary["processes"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["threads"].as_array().unwrap());
        threads
            .filter(|it| it["label"] == "worker")
            .any(|it| it["blocked_on"]["lock"].as_f64() > Some(3.0))
    });
    recording.finish();
    let profile = scratch.profile("--wall --format json").json();
    let wait = profile["waits"].as_array().unwrap().iter().find(|it| it["name"] == "add").unwrap();
    assert_eq!([&wait["reason"], &wait["threads"][0]], ["lock", "worker"]);
    let holder = &wait["probable_holder"];
    assert_eq!([&holder["name"], &holder["reason"]], ["upload", "sleep"], "{profile:#}");
    assert_eq!([&wait["line"], &holder["line"]], [11, 5]);
}
