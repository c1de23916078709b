//! Colour and the progress bar, which only a terminal gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::fixture;
use crate::tmux::Tmux;

const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const YELLOW: &str = "\x1b[33m";

fn terminal() -> Tmux {
    let tmux = Tmux::start();
    tmux.run(&["resize-window", "-x", "130", "-y", "90"]);
    fs::copy(fixture("captures/simulated-rk3588.tacho"), tmux.0.path("hot.tacho")).unwrap();
    tmux
}

/// Runs a command line on an empty screen. Returns the screen as text, and with its escape
/// sequences.
fn show(tmux: &Tmux, line: &str) -> [String; 2] {
    tmux.enter("clear").wait_until("an empty screen", |screen| screen.trim() == "ready>");
    tmux.enter(&format!(r#"clear; {line}; echo "end"ed"#)).wait_for("ended\nready>");
    [tmux.screen(), tmux.run(&["capture-pane", "-p", "-e"])]
}

/// Whether some occurrence of `words` has a colour. tmux writes a colour only where it changes.
fn has_colour(styled: &str, words: &str, colour: &str) -> bool {
    styled.match_indices(words).any(|(at, _)| {
        let last_change = ["\x1b[3", "\x1b[0m"].map(|start| styled[..at].rfind(start));
        last_change.into_iter().max().flatten().is_some_and(|at| styled[at..].starts_with(colour))
    })
}

#[test]
fn colour_marks_results_and_leaves_the_layout_as_it_is() {
    let tmux = terminal();
    for (args, marked) in [
        ("hot.tacho", &[(YELLOW, "SIMULATED"), (RED, "throttled")][..]),
        (
            "check hot.tacho --max cpu.total_s=1 --forbid npu_errors --strict",
            &[(RED, "FAIL: hot"), (GREEN, "pass"), (YELLOW, "CANNOT TELL")],
        ),
        ("check hot.tacho --min cpu.total_s=1", &[(GREEN, "PASS")]),
        // Heat raises the CPU time by a tenth, and lowers the frame rate by a fifth.
        (
            "diff hot.tacho --base-from 15 --base-to 90 --from 120",
            &[(RED, "+9."), (RED, "-21."), (RED, "New finding")],
        ),
        ("diff hot.tacho --from 15 --to 90 --base-from 120", &[(GREEN, "-8."), (GREEN, "+28.")]),
        ("verify hot.tacho absent.tacho", &[(GREEN, "whole"), (RED, "error:")]),
        ("sumary", &[(RED, "error:")]),
    ] {
        let [text, styled] = show(&tmux, &format!(r#""$TACHO" {args}"#));
        for (colour, words) in marked {
            assert!(has_colour(&styled, words, colour), "no {words} in {styled:?}");
        }
        let [_, plain] = show(&tmux, &format!(r#"NO_COLOR=1 "$TACHO" {args}"#));
        assert_eq!(plain, text);
    }
}

#[test]
fn pipes_files_and_dumb_terminals_get_no_colour() {
    let tmux = terminal();
    for line in [
        r#""$TACHO" hot.tacho | cat"#,
        r#""$TACHO" verify hot.tacho absent.tacho >log 2>&1; cat log"#,
        r#"TERM=dumb "$TACHO" hot.tacho"#,
        r#""$TACHO" check hot.tacho --max cpu.total_s=1 --format markdown"#,
    ] {
        let [text, styled] = show(&tmux, line);
        assert!(text.contains("hot.tacho"), "{text}");
        assert_eq!(styled, text);
    }
}

#[test]
fn a_long_step_shows_progress_that_is_gone_before_the_result() {
    let tmux = terminal();
    // This stand-in keeps the step going until the test lets it fail.
    let script = "#!/bin/sh\nuntil [ -e ../stop ]; do sleep 0.05; done; echo stopped >&2; exit 1\n";
    let gnuplot = tmux.0.write("bin/gnuplot", script);
    fs::set_permissions(gnuplot, fs::Permissions::from_mode(0o755)).unwrap();
    // The first command is in the same step for longer than the second, but its stderr is a file.
    tmux.enter(r#"PATH=$PWD/bin:$PATH; "$TACHO" plot hot.tacho -o first 2>log &"#);
    tmux.wait_until("the first command", |_| tmux.0.path("first/cpu-usage.log").exists());
    tmux.enter(r#"clear; "$TACHO" plot hot.tacho -o second; wait; echo "end"ed"#);
    tmux.wait_for("Drawing plots");
    tmux.0.write("stop", "");
    let screen = tmux.wait_for("ended").screen();
    assert!(screen.starts_with("tacho: error: gnuplot failed"), "{screen}");
    assert!(!screen.contains("Drawing"), "{screen}");
    assert_eq!(tmux.0.read("log").lines().count(), 1);
    assert!(tmux.0.read("log").starts_with("tacho: error: gnuplot failed"));
}
