//! Markers from a file and from logs, as they end up in a capture.

use std::fs;

use tachograph_schema::{Event, Marker, Stamp, Verb};

use crate::harness::{Capture, Running, Scratch, expect_exit, stderr};

fn decode(events: Vec<&Event>) -> Vec<Marker<'_>> {
    events.into_iter().flat_map(|event| Marker::decode(&event.attributes).unwrap()).collect()
}

pub fn markers(capture: &Capture) -> Vec<Marker<'_>> {
    decode(capture.events("markers"))
}

pub fn as_lines(markers: &[Marker]) -> Vec<String> {
    let spell = |it: &Marker| format!("{:?} {}", it.verb, String::from_utf8_lossy(it.name));
    markers.iter().map(spell).collect()
}

fn rejected_line_count(capture: &Capture, name: &str) -> Option<i64> {
    capture.events("markers").last()?.attributes.int(name)
}

#[test]
fn a_marker_wakes_the_recorder_for_a_sample() {
    let scratch = Scratch::new();
    let script = r#"echo "$TACHO_MARKS" >path
        sleep 0.3; echo begin load >>"$TACHO_MARKS"; sleep 0.5; echo end load >>"$TACHO_MARKS"
        sleep 0.3"#;
    expect_exit(&mut scratch.launcher("-o run -i 1h --system-interval 1h", script), 0);
    let capture = scratch.capture("run");
    let [begin, end] = markers(&capture)[..] else { panic!() };
    assert_eq!((begin.stamp, end.stamp), (Stamp::Woken, Stamp::Woken));
    assert!(end.time_us - begin.time_us > 300_000);
    let samples = capture.times_us("tasks");
    for edge in [begin, end] {
        assert!(samples.iter().any(|time| (0..100_000).contains(&(time - edge.time_us))));
    }
    assert!(!fs::exists(scratch.text("path").trim()).unwrap(), "the file is left behind");
}

#[test]
fn irregular_lines_are_read_and_malformed_ones_counted() {
    let scratch = Scratch::new();
    let script = r#"exec >>"$TACHO_MARKS"
        printf '\357\273\277BEGIN Load\r\n\r\n  \nnonsense \033[2J\ncount frames many\n'
        head -c 100000 /dev/zero | tr '\0' x
        printf '\nmark clock t=%s\ncount\tframes  3\nEnd Load' "$(date +%s%N)""#;
    let output = expect_exit(&mut scratch.launcher("-o run", script), 0);
    let capture = scratch.capture("run");
    let markers = markers(&capture);
    assert_eq!(as_lines(&markers), ["Begin Load", "Mark clock", "Count(3) frames", "End Load"]);
    assert!(markers.is_sorted_by(|a, b| a.time_us < b.time_us));
    assert_eq!(
        (rejected_line_count(&capture, "malformed"), rejected_line_count(&capture, "mistimed")),
        (Some(3), Some(1))
    );
    assert_eq!(stderr(&output).matches(r"'nonsense \u{1b}[2J'").count(), 1);
}

#[test]
fn a_flood_is_not_lost_and_takes_no_disk() {
    let scratch = Scratch::new();
    let script = r#"seq -f 'count n %.0f' 200000 >>"$TACHO_MARKS"
        until [ "$(du -k "$TACHO_MARKS" | cut -f1)" -lt 1100 ]; do sleep 0.05; done
        seq -f 'count n %.0f' 200001 400000 >>"$TACHO_MARKS""#;
    expect_exit(&mut scratch.launcher("-o run", &format!("timeout 50 sh <<'.'\n{script}\n.")), 0);
    let capture = scratch.capture("run");
    assert!(capture.is_complete());
    assert!(markers(&capture).iter().map(|it| it.verb).eq((1..=400_000).map(Verb::Count)));
}

#[test]
fn frequent_markers_are_polled_and_rare_ones_watched_again() {
    let scratch = Scratch::new();
    let script = r#"exec >>"$TACHO_MARKS"
        for n in $(seq 100); do echo begin step; sleep 0.005; echo end step; done
        sleep 1.5; echo mark calm; sleep 0.2"#;
    expect_exit(&mut scratch.launcher("-o run -i 1h", script), 0);
    let capture = scratch.capture("run");
    let markers = markers(&capture);
    assert_eq!((markers.len(), markers[200].stamp), (201, Stamp::Woken));
    assert!(markers.iter().any(|it| it.stamp == Stamp::Polled));
    let seconds = (markers[199].time_us - markers[0].time_us) as usize / 1_000_000 + 1;
    assert!(capture.times_us("tasks").len() <= 20 * seconds + 3);
}

#[test]
fn a_file_that_was_there_is_read_from_its_end_and_left_alone() {
    let scratch = Scratch::new();
    let old = "mark old\n".repeat(300_000);
    fs::write(scratch.path("marks"), &old).unwrap();
    let script = r#"cd /; echo mark new >>"$TACHO_MARKS"; sleep 0.1"#;
    expect_exit(&mut scratch.launcher("-o run --marks marks", script), 0);
    assert_eq!(as_lines(&markers(&scratch.capture("run"))), ["Mark new"]);
    assert!(scratch.text("marks") == old + "mark new\n");
}

#[test]
fn a_program_that_was_not_launched_can_use_a_named_file() {
    let scratch = Scratch::new();
    let mut recorder =
        Running::start(&mut scratch.recorder("-o run --marks new/marks --flush 50ms"));
    scratch.wait_for_chunks("run", 1);
    expect_exit(&mut scratch.bash("echo mark outside >>new/marks"), 0);
    recorder.signal(rustix::process::Signal::TERM);
    assert!(recorder.wait().success());
    assert_eq!(as_lines(&markers(&scratch.capture("run"))), ["Mark outside"]);
}

#[test]
fn each_rotated_file_restates_open_phases_and_totals() {
    let scratch = Scratch::new();
    let script = r#"printf 'begin a\nbegin b id=1\nbegin b id=2\nend b id=1\ncount n 2\ncount n 3\n' \
        >>"$TACHO_MARKS"; sleep 1"#;
    expect_exit(&mut scratch.launcher("-o parts --rotate 100ms", script), 0);
    let last = scratch.capture(&format!("parts/{}", scratch.list("parts").last().unwrap()));
    let restated = decode(last.events("markers_restated"));
    assert_eq!(as_lines(&restated), ["Begin a", "Begin b", "Count(5) n"]);
    assert_eq!(restated[1].id, Some(&b"2"[..]));
}

#[test]
fn a_log_is_followed_from_its_creation_through_truncation_and_rotation() {
    let scratch = Scratch::new();
    let script = "mkdir logs; echo 'info: Loading model' >logs/app; sleep 0.7
        echo 'Loaded, took=3' >logs/app; sleep 0.7
        echo frame >>logs/app; mv logs/app logs/old; echo frame >>logs/old
        printf 'other\\r\\nframe' >logs/app";
    let mut recorder = scratch.recorder("-o run --watch-log logs/app --watch-log never");
    for rule in ["Loading=begin load", "took==end load", "took==mark ready", "frame=count n 1"] {
        recorder.args(["--mark-on", rule]);
    }
    let output = expect_exit(recorder.args(["--", "sh", "-c", script]), 0);
    assert_eq!(
        as_lines(&markers(&scratch.capture("run"))),
        ["Begin load", "End load", "Mark ready", "Count(1) n", "Count(1) n", "Count(1) n"]
    );
    assert!(stderr(&output).contains("never: No such file"), "{}", stderr(&output));
}

#[test]
fn a_command_can_write_markers_when_it_is_not_being_recorded() {
    let scratch = Scratch::new();
    let script = r#"set -e; sleep 0.3; test -e "$TACHO_MARKS"; echo mark late >>"$TACHO_MARKS""#;
    expect_exit(&mut scratch.launcher("-o runs -d 0.05 --repeat 1 --warmup 1", script), 0);
}

#[test]
fn bad_options_are_refused_before_the_command_runs() {
    let scratch = Scratch::new();
    expect_exit(&mut scratch.bash("mkfifo pipe"), 0);
    for (options, code, cause) in [
        ("--marks pipe", 125, "--marks pipe: it is not a plain file"),
        ("--marks ./run", 125, "it is also the capture"),
        ("--watch-log log", 2, "--mark-on"),
        ("--watch-log log --mark-on Loading=load", 2, "begin, end, mark or count"),
    ] {
        let output = expect_exit(&mut scratch.launcher(&format!("-o run {options}"), ">ran"), code);
        assert!(stderr(&output).contains(cause), "{}", stderr(&output));
        assert_eq!(scratch.list("."), ["pipe"]);
    }
}
