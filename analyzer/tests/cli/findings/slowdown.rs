//! Tests `slowdown`.

use tachograph_schema::Verb;

use super::{assert_finding, assert_no_finding};
use crate::harness::assert_near;
use crate::scripted::Script;
use crate::scripted::stacks::{native, python};
use crate::scripted::threads::Doing::{self, RunQueue, Running};
use crate::scripted::threads::{LOCK, POLL, SLEEP, program, tenth};
use crate::trace::mark;

/// Scripts 20 s of a worker beside an idle thread. It counts each frame, which takes the time that
/// `frame_s` gives for its start.
fn counting(worker: fn(u32) -> Doing, frame_s: fn(f64) -> f64) -> Script {
    let mut script = program(20.0, &[("worker", worker), ("pool", |_| LOCK)]);
    frames(frame_s).for_each(|(_, to_s)| mark(&mut script, to_s, Verb::Count(1), b"frames", None));
    script
}

fn frames(frame_s: fn(f64) -> f64) -> impl Iterator<Item = (f64, f64)> {
    let next = move |&(_, from_s): &(f64, f64)| Some((from_s, from_s + frame_s(from_s + 1e-6)));
    std::iter::successors(next(&(0.0, 0.0)), next).take_while(|&(_, to_s)| to_s <= 20.0)
}

fn twice_as_long_from_12(t: f64) -> f64 {
    if t < 12.0 { 0.05 } else { 0.1 }
}

/// From 12 s on, this is true of every other tenth of a second.
fn is_extra(tenth: u32) -> bool {
    tenth >= 120 && tenth % 2 == 1
}

#[test]
fn a_fall_in_throughput_is_dated_and_a_new_wait_is_named() {
    let script =
        counting(|tenth| if is_extra(tenth) { SLEEP } else { Running }, twice_as_long_from_12);
    let words =
        ["from 20.0 to 10.", "frames a second", "thread worker (7) was blocked (sleep) for"];
    let found = assert_finding(script, "slowdown", &words);
    assert_near(&found["from_s"], 12.0, 0.03);
    assert_near(&found["numbers"]["slower_pct"], 100.0, 0.05);
    assert!(!found["text"].as_str().unwrap().contains("pool"), "{found}");
}

#[test]
fn a_function_that_appeared_is_named_with_its_line() {
    let mut script = counting(|_| Running, twice_as_long_from_12);
    script.sample_stacks(|t| {
        vec![python(7, 7, if is_extra(tenth(t)) { "a.py:dedupe:9" } else { "a.py:infer:3" })]
    });
    assert_finding(
        script,
        "slowdown",
        &["dedupe (a.py:9) used", "of a core, up from 0%", "tacho profile --from"],
    );
}

#[test]
fn if_the_only_function_got_slower_its_time_for_each_item_is_given() {
    let mut script = counting(|_| Running, twice_as_long_from_12);
    script.sample_stacks(|_| vec![native(7, 7, "main;search")]);
    assert_finding(script, "slowdown", &["search (app) ran for", "per item, up from 50."]);
    assert_finding(
        counting(|_| Running, twice_as_long_from_12),
        "slowdown",
        &["thread worker (7) ran for"],
    );
}

#[test]
fn a_repeated_phase_that_got_slower_names_the_thread_that_took_its_core() {
    let worker = |tenth| if is_extra(tenth) { RunQueue } else { Running };
    let mut script = program(
        20.0,
        &[("worker", worker), ("indexer", |it| if is_extra(it) { Running } else { SLEEP })],
    );
    for (from_s, to_s) in frames(twice_as_long_from_12) {
        mark(&mut script, from_s, Verb::Begin, b"frame", None);
        mark(&mut script, to_s, Verb::End, b"frame", None);
    }
    let words = [
        "Phase frame slowed from 50.",
        "thread indexer (8) ran for",
        "worker (7) waited for a core",
    ];
    assert_eq!(assert_finding(script, "slowdown", &words)["subject"], "frame");
}

#[test]
fn gradual_decay_is_found() {
    assert_finding(counting(|_| Running, |t| 0.02 + 0.002 * t), "slowdown", &[]);
}

#[test]
fn warm_up_noise_a_slow_spell_a_pause_and_a_small_change_are_no_slowdown() {
    let look_alikes: [fn(f64) -> f64; 7] = [
        |t| if t < 4.0 { 0.2 } else { 0.05 },
        |t| 0.05 * (1.0 + (t * 7919.0).sin() * 0.8),
        |t| if t % 4.0 < 2.0 { 0.05 } else { 0.1 },
        |t| if (8.0..16.0).contains(&t) { 0.1 } else { 0.05 },
        |t| if (10.0..10.05).contains(&t) { 8.0 } else { 0.05 },
        |t| if t < 12.0 { 0.05 } else { 0.056 },
        |t| if t < 19.2 { 0.05 } else { 0.2 },
    ];
    look_alikes.into_iter().for_each(|frame_s| assert_no_finding(counting(|_| Running, frame_s)));
}

#[test]
fn a_server_that_gets_fewer_requests_and_a_phase_of_heavier_work_are_no_slowdown() {
    let server = |tenth| if tenth % if tenth < 120 { 2 } else { 4 } == 0 { Running } else { POLL };
    assert_no_finding(counting(server, twice_as_long_from_12));

    let mut script = counting(|_| Running, twice_as_long_from_12);
    mark(&mut script, 12.0, Verb::Begin, b"large images", None);
    mark(&mut script, 20.0, Verb::End, b"large images", None);
    assert_no_finding(script);
}

#[test]
fn an_idle_listener_does_not_hide_a_lock_but_one_that_passes_on_the_work_explains_it() {
    let with_listener = |listener: fn(u32) -> Doing| {
        let worker = |tenth| if is_extra(tenth) { LOCK } else { Running };
        let mut script = program(20.0, &[("worker", worker), ("listener", listener)]);
        frames(twice_as_long_from_12)
            .for_each(|(_, to_s)| mark(&mut script, to_s, Verb::Count(1), b"frames", None));
        script
    };
    assert_finding(with_listener(|_| POLL), "slowdown", &["thread worker (7) was blocked (lock)"]);
    assert_no_finding(with_listener(|tenth| {
        if tenth % if tenth < 120 { 8 } else { 16 } == 0 { Running } else { POLL }
    }));
}

#[test]
fn an_empty_input_pipe_is_no_slowdown_but_a_full_output_pipe_is() {
    let reader =
        |tenth| if tenth >= 120 && tenth % 4 > 0 { Doing::BlockedIn("pipe_read") } else { Running };
    let writer = |tenth| {
        if tenth >= 120 && tenth % 4 > 0 { Doing::BlockedIn("pipe_write") } else { Running }
    };
    let frame_s = |t| if t < 12.0 { 0.05 } else { 0.2 };
    assert_no_finding(counting(reader, frame_s));
    assert_finding(counting(writer, frame_s), "slowdown", &["was blocked (pipe)"]);
}
