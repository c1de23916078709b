//! Tests `tacho profile --wall`, which shows where Python threads were blocked.

use serde_json::{Value, json};

use super::saved;
use crate::harness::Scratch;
use crate::scripted::stacks::python;
use crate::scripted::threads::{Doing, LOCK, SLEEP, program, tenth};

/// In each second, `uploader` sleeps for 0.4 s under a lock, and otherwise sleeps elsewhere.
/// `worker` waits for that lock, and has a brief wait of its own. The main thread joins them.
fn contended() -> Scratch {
    let worker = |tenth| if tenth % 10 < 5 { LOCK } else { Doing::Running };
    let mut script =
        program(10.0, &[("python", |_| LOCK), ("python", worker), ("python", |_| SLEEP)]);
    script.sample_stacks(|t| {
        let (worker, uploader) = match tenth(t) % 10 {
            0..4 => {
                (python(7, 8, "a.py:work:5;a.py:add:11").blocked(), "a.py:loop:31;a.py:upload:21")
            }
            4 => (python(7, 8, "a.py:work:6;a.py:infer:40").blocked(), "a.py:loop:30"),
            _ => (python(7, 8, "a.py:work:6;a.py:infer:41"), "a.py:loop:30"),
        };
        vec![
            python(7, 7, "a.py:main:50;/usr/lib/python3.11/threading.py:Thread.join:9").blocked(),
            worker.named("worker"),
            python(7, 9, uploader).blocked().named("uploader"),
        ]
    });
    saved(script)
}

#[test]
fn each_wait_has_its_reason_its_line_and_its_thread() {
    let profile = contended().profile("--wall --format json").json();
    let site = |it: &Value| {
        json!([it["blocked_s"], it["reason"], it["name"], it["line"], it["call"], it["threads"][0]])
    };
    assert_eq!(
        Value::from_iter(profile["waits"].as_array().unwrap().iter().map(site)),
        json!([
            [10.0, "lock", "main", 50, "Thread.join", "python"],
            [6.0, "sleep", "loop", 30, null, "uploader"],
            [4.0, "lock", "add", 11, null, "worker"],
            [4.0, "sleep", "upload", 21, null, "uploader"],
            // No wait sample is near enough to this brief wait's one stack sample.
            [1.0, "unknown", "infer", 40, null, "worker"],
        ])
    );
}

#[test]
fn a_sleep_under_a_lock_is_named_and_a_sleep_that_only_coincides_with_a_wait_is_not() {
    let text = contended().profile("--wall").exits(0).prints(
        "add waited 4.00 s at a.py:11. For 100% of that time another thread was sleeping in upload (a.py:21)",
    );
    assert_eq!(text.stdout.matches("probably").count(), 1, "{}", text.stdout);
}

#[test]
fn the_reason_is_the_leaf_and_blocked_threads_count_only_with_the_option() {
    let scratch = contended();
    let folded = scratch.profile("--wall --thread uploader --format folded").exits(0).stdout;
    let expected = "uploader;loop (a.py);[sleep] 6000000\nuploader;loop (a.py);upload (a.py);[sleep] 4000000\n";
    assert_eq!(folded, expected);
    assert_eq!(scratch.self_times(""), json!([["infer", 5.0]]));
}

#[test]
fn the_summary_labels_threads_with_their_python_names_even_if_they_never_ran() {
    let summary = contended().summary("run.tacho", &[]);
    let threads = summary["processes"][0]["threads"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(threads.map(|it| json!([it["tid"], it["name"], it["label"]]))),
        json!([[8, "python", "worker"], [7, "python", "python"], [9, "python", "uploader"]])
    );
}
