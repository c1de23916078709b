//! Tests `tacho view` in a real terminal.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Duration;

use crate::tmux::Tmux;
use crate::top::machine;

impl Tmux {
    /// Starts the viewer in a way that leaves its pid in a file.
    fn view(&self, arguments: &str) -> &Self {
        self.enter(&format!("sh -c 'echo $$ >pid; exec \"$TACHO\" view {arguments}'"))
    }

    /// Waits for the shell, and checks its last exit status and the state of the terminal.
    #[track_caller]
    fn is_restored(&self, status: i32) {
        self.wait_until("the shell", |screen| screen.trim_end().ends_with("ready>"));
        self.enter("last=$?; stty -g >after; echo \"status=$last.\"");
        self.wait_for(&format!("status={status}."));
        assert_eq!(self.0.read("after"), self.0.read("before"));
        assert_eq!([self.property("alternate_on"), self.property("cursor_flag")], ["0", "1"]);
    }
}

#[test]
fn keys_and_resizes_reach_the_viewer_and_names_stay_text() {
    let tmux = Tmux::start();
    let title = tmux.property("pane_title");
    tmux.view("run.tacho").wait_for("Spikes").wait_for(r"\u{1b}[2J");
    assert_eq!(tmux.property("pane_title"), title);
    tmux.keys(&["n"]).wait_for("from python hog.py (30)").wait_for("2026-01-01 00:01:02");
    tmux.keys(&["g", "00:02:03", "Enter", "Right"]).wait_for("2m04s to 2m05s");
    assert!(!tmux.screen().contains("Run queue"));

    tmux.run(&["resize-window", "-x", "140", "-y", "40"]);
    tmux.wait_for("Run queue").wait_for("2m04s to 2m05s");
    tmux.run(&["resize-window", "-x", "30", "-y", "8"]);
    tmux.wait_for("Enlarge the terminal");
    tmux.run(&["resize-window", "-x", "80", "-y", "24"]);
    tmux.wait_for("burner").keys(&["q"]).is_restored(0);
}

#[test]
fn colour_is_used_unless_no_color_is_set() {
    for (value, has_colour) in [("", true), ("1", false)] {
        let tmux = Tmux::start();
        tmux.enter(&format!("export NO_COLOR={value}")).view("run.tacho").wait_for("Spikes");
        let styled = tmux.run(&["capture-pane", "-p", "-e"]);
        assert_eq!(styled.contains("[38;5;") || styled.contains("[32m"), has_colour, "{styled:?}");
        assert!(styled.contains("7m"), "the selection is in reverse video: {styled:?}");
    }
}

#[test]
fn the_terminal_is_restored_after_ctrl_c_and_after_a_signal() {
    let tmux = Tmux::start();
    tmux.view("run.tacho").wait_for("Spikes").keys(&["/", "C-c"]).is_restored(0);
    for (signal, status) in [("TERM", 143), ("HUP", 129), ("QUIT", 131)] {
        tmux.enter("clear").view("run.tacho").wait_for("Spikes");
        let kill = format!("kill -{signal} $(cat pid)");
        assert!(tmux.0.command("sh").args(["-c", &kill]).status().unwrap().success());
        tmux.is_restored(status);
    }
}

#[test]
fn ctrl_z_hands_the_terminal_back_until_fg() {
    let tmux = Tmux::start();
    tmux.view("run.tacho --at 122").wait_for("2m02s to 2m03s").keys(&["C-z"]).is_restored(148);
    tmux.enter("fg").wait_for("2m02s to 2m03s").keys(&["l"]).wait_for("2m03s to 2m04s");
    tmux.keys(&["q"]).is_restored(0);
}

#[test]
fn ctrl_z_stops_the_whole_pipeline() {
    let tmux = Tmux::start();
    tmux.enter(r#"(cat run.tacho; sleep 600) | "$TACHO" view --follow -"#).wait_for("Spikes");
    tmux.keys(&["C-z"]).is_restored(148);
    tmux.enter("fg").wait_for("Spikes").keys(&["n"]).wait_for("Memory spike");
}

#[test]
fn keys_work_again_after_another_program_has_stopped_the_viewer() {
    let tmux = Tmux::start();
    tmux.view("run.tacho").wait_for("Spikes");
    assert!(tmux.0.command("sh").args(["-c", "kill -STOP $(cat pid)"]).status().unwrap().success());
    // Unlike most shells, dash leaves the terminal's settings as it finds them.
    tmux.wait_for("ready>").keys(&["-l", "stty sane; clear; fg"]).keys(&["C-j"]);
    tmux.wait_until("a repaint", |screen| screen.contains("Spikes") && !screen.contains("ready>"));
    tmux.keys(&["n"]).wait_for("Memory spike").keys(&["q"]).is_restored(0);
}

#[test]
fn the_viewer_exits_when_its_terminal_closes_even_if_sighup_is_ignored() {
    let tmux = Tmux::start();
    tmux.enter("trap '' HUP").view("run.tacho").wait_for("Spikes");
    let status = format!("/proc/{}/status", tmux.0.read("pid").trim());
    tmux.run(&["kill-server"]);
    let has_exited = (0..1200).any(|_| {
        thread::sleep(Duration::from_millis(50));
        std::fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie"))
    });
    assert!(has_exited);
}

#[test]
fn a_damaged_capture_opens_and_a_file_that_is_no_capture_is_an_error() {
    let tmux = Tmux::start();
    let mut chunks = machine().chunks();
    chunks[45].fill(0);
    tmux.0.write("damaged.tacho", chunks[..100].concat());
    tmux.view("damaged.tacho").wait_for("DATA LOST").wait_for("·····");
    tmux.keys(&["e"]).wait_for("nothing after 200.00 s").keys(&["q", "q"]).is_restored(0);

    tmux.0.write("notes.tacho", "These are notes, not samples.\n");
    tmux.view("notes.tacho").wait_for("not a Tachograph capture").is_restored(2);
    tmux.0.tacho(&["view", "run.tacho"]).fails_with(&["needs a terminal", "tacho top"]);
}

#[test]
fn a_growing_file_is_followed() {
    let tmux = Tmux::start();
    let chunks = machine().chunks();
    tmux.view("live.tacho --follow").wait_for("waiting for live.tacho");
    let mut file = File::create(tmux.0.path("live.tacho")).unwrap();
    file.write_all(&chunks[..5].concat()).unwrap();
    tmux.wait_for("LIVE").wait_for("9s to 10s");
    file.write_all(&chunks[5..].concat()).unwrap();
    tmux.wait_for("4m59s to 5m00s").wait_until("the end", |screen| !screen.contains("LIVE"));
    tmux.keys(&["q"]).is_restored(0);
}

#[test]
fn a_real_recording_is_followed_through_a_pipe_while_keys_still_work() {
    let tmux = Tmux::start();
    tmux.0.write("wait.sh", "until [ -e stop ]; do sleep 0.1; done\n");
    tmux.enter(r#""$RECORDER" -o - -- sh wait.sh </dev/null 2>log | "$TACHO" view --follow -"#);
    tmux.wait_for("LIVE").wait_for("  sh wait.sh").keys(&["Enter"]).wait_for("[Threads]");
    tmux.0.write("stop", "");
    tmux.wait_until("the end", |screen| !screen.contains("LIVE")).keys(&["q"]).is_restored(0);
}
