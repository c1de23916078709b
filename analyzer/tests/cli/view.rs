//! Tests the viewer's screens with ratatui's `TestBackend`. `terminal` tests the real binary.

mod terminal;

use std::path::Path;
use std::thread;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::{Color, Modifier};
use tachograph_analyzer::selection::{SelectedRecording, TimeFilter};
use tachograph_analyzer::viewer::{Colours, Viewer};

use crate::harness::{Scratch, fixture};
use crate::phases::{batch, run};
use crate::scripted::stacks::native;
use crate::scripted::{Script, about};
use crate::summary::server;
use crate::top::{machine, three_threads};

/// A viewer on a screen. At 85 columns, the timeline has 60.
struct Screen {
    viewer: Viewer,
    terminal: Terminal<TestBackend>,
    scratch: Scratch,
}

fn open(path: &Path) -> SelectedRecording {
    TimeFilter::default().open_all(path).unwrap().remove(0)
}

impl Screen {
    fn new(script: Script) -> Self {
        Screen::with(&script.bytes(), 85, false, Colours::On)
    }

    fn with(capture: &[u8], columns: u16, is_live: bool, colours: Colours) -> Self {
        let scratch = Scratch::new();
        let mut selected = open(&scratch.write("run.tacho", capture));
        if is_live {
            selected.capture.assume_still_recording();
        }
        let viewer = Viewer::new(selected, is_live, columns, colours);
        let terminal = Terminal::new(TestBackend::new(columns, 24)).unwrap();
        let mut screen = Screen { viewer, terminal, scratch };
        screen.settle();
        screen
    }

    /// Draws until every query has finished.
    fn settle(&mut self) -> &mut Self {
        loop {
            self.terminal.draw(|frame| self.viewer.draw(frame)).unwrap();
            if !self.viewer.update() && !self.viewer.is_loading() {
                return self;
            }
            thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    fn press(&mut self, key: KeyCode) -> &mut Self {
        assert!(self.viewer.handle_key(key.into()).is_continue());
        self.settle()
    }

    /// A newline stands for Enter, and a tab for Tab.
    fn types(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press(match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                _ => KeyCode::Char(key),
            });
        }
        self
    }

    fn lines(&self) -> Vec<String> {
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(buffer.area.width.max(1).into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
    }

    /// The text of the screen, in which any sequence of whitespace is one space.
    fn words(&self) -> String {
        self.lines().join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Self {
        assert!(self.words().contains(words), "no {words:?} in:\n{}", self.lines().join("\n"));
        self
    }

    #[track_caller]
    fn lacks(&mut self, words: &str) -> &mut Self {
        assert!(!self.words().contains(words), "{words:?} in:\n{}", self.lines().join("\n"));
        self
    }

    /// The timeline's columns in the row with this label.
    fn row(&self, label: &str) -> Vec<char> {
        let line = self.lines().into_iter().find(|line| line.starts_with(label)).unwrap();
        line.chars().skip(12).take(60).collect()
    }

    /// Asserts that the highlighted row of the table contains `words`.
    #[track_caller]
    fn selects(&mut self, words: &str) -> &mut Self {
        let (buffer, lines) = (self.terminal.backend().buffer(), self.lines());
        let headings = lines.iter().position(|line| line.contains("Pid")).unwrap();
        let is_reversed = |&y: &usize| buffer[(0, y as u16)].modifier.contains(Modifier::REVERSED);
        let selected = &lines[(headings..lines.len()).find(is_reversed).unwrap()];
        assert!(selected.contains(words), "{words:?} is not selected in:\n{}", lines.join("\n"));
        self
    }
}

#[test]
fn the_timeline_shows_each_incident_in_its_column() {
    let mut screen = Screen::new(machine());
    // A column is 5 s, so the incidents at 60, 120, 180 and 240 s are in every twelfth.
    // Each row is three lines high here, and these are the columns that fill the lowest line.
    let full_bars = |row: Vec<char>| Vec::from_iter((0..60).filter(|&column| row[column] == '█'));
    assert_eq!(full_bars(screen.row("Memory")), [12]);
    assert_eq!(full_bars(screen.row("CPU")), [24, 48]);
    assert_eq!(full_bars(screen.row("I/O")), [36]);
    assert_eq!(screen.row("I/O")[0], '▁', "zero has a bar of its own");
    let spikes = screen.row("Spikes");
    assert_eq!([12, 24, 36].map(|column| spikes[column]), ['┣'; 3]);
    screen.shows("SIMULATED").shows("0s to 5s").selects("python app.py");

    screen.types("LLllll").shows("2m00s to 2m05s").shows("220%").selects("burner");
    assert!(screen.lines().iter().any(|line| line.chars().nth(12 + 24) == Some('▲')));
    screen
        .press(KeyCode::End)
        .shows("4m55s to 5m00s")
        .press(KeyCode::Right)
        .shows("4m55s to 5m00s");
    screen.press(KeyCode::Home).press(KeyCode::Left).shows("0s to 5s");
}

#[test]
fn each_spike_is_one_key_away_with_its_process_selected() {
    let mut screen = Screen::new(machine());
    screen.types("n").shows("Memory spike").shows("▼Peak RSS").selects("python hog.py");
    screen.types("n").shows("CPU spike to 220%, usually 20%, from burner (40)").selects("200%");
    screen.types("n").shows("▼Written").selects("100 MiB").selects("backup");
    screen.types("N").selects("burner").types("N").selects("python hog.py");
    screen.types("e").shows("Spikes").shows("from python hog.py (30)").shows("from backup (50)");
    Screen::new(three_threads(10.0)).types("n").shows("The recording has no spike.");
}

#[test]
fn enter_directly_after_a_jump_opens_the_process_of_the_spike() {
    let mut screen = Screen::new(machine());
    assert!(screen.viewer.handle_key(KeyCode::Char('n').into()).is_continue());
    screen.types("\n").shows("30 python hog.py [Threads]");
}

#[test]
fn zooming_and_jumping_change_the_time_of_the_table() {
    let mut screen = Screen::new(machine());
    screen.types("g62.5\n").shows("1m02s to 1m03s").shows("581 MiB");
    screen.types("+").shows("1m02.50s to 1m03.00s").types("--").shows("1m02s to 1m04s");
    screen.types("0").shows("1m00s to 1m05s").shows("601 MiB");
    screen.types("g-117.5s\n").shows("3m02s to 3m03s");
    screen.types("g9m\n").shows("9m is outside the recording, which is 0s to 5m00s");
    screen.types("gsoon\n").shows("give seconds").shows("3m02s to 3m03s");
    screen.types("g1").press(KeyCode::Esc).shows("3m02s to 3m03s").shows("? help");
}

#[test]
fn the_tree_can_be_sorted_filtered_and_flattened() {
    let mut screen = Screen::new(machine());
    let names = |screen: &Screen| {
        let rows = screen.lines().into_iter().skip_while(|line| !line.contains("Pid"));
        let mut rows = rows.map(|row| Vec::from_iter(row.chars()));
        let column = rows.next().unwrap().windows(3).position(|it| it == ['P', 'r', 'o']).unwrap();
        let names = rows.map(|row| String::from_iter(&row[column..]).trim_end().to_owned());
        Vec::from_iter(names.take_while(|name| !name.is_empty()).take(4))
    };
    screen.types("g122\n");
    assert_eq!(names(&screen), ["init", "└ sh", " └ burner", "└ python app.py"]);
    screen.types("s").shows("▼Peak RSS").selects("python app.py");
    assert_eq!(names(&screen), ["init", "└ python app.py", "└ sh", " └ burner"]);
    screen.types("SS").shows("▼Blocked").lacks("Written").types("st");
    assert_eq!(names(&screen)[..2], ["burner", "python app.py"]);

    screen.types("t/BURN");
    assert_eq!(names(&screen), ["init", "└ sh", " └ burner"]);
    screen.types("q\n").shows("No process matches").press(KeyCode::Esc).shows("backup");
    // The selection stays on its process as the order changes.
    screen.types("j").selects("python app.py").types("g243\n").selects("python app.py");
    screen.shows("└ sh - 100% - - - - └ children of 21 sh");
}

#[test]
fn a_process_opens_into_threads_waits_memory_and_functions() {
    let mut script = three_threads(60.0);
    script
        .sample_stacks(|t| vec![native(7, 7, if t <= 30.0 { "main;early" } else { "main;late" })]);
    let mut screen = Screen::new(script);
    screen.types("\n").shows("7 python app.py [Threads]").shows("9 20% 0% 80% lock waiting");
    screen.types("\t").shows("1.90 s 63% running 800 ms 27% blocked: lock 300 ms 10% waiting for");
    screen.types("\t").shows("no reading of its memory maps");
    screen.types("\tl").shows("1.00 s 1.00 s 10 early").lacks("late");
    screen.types("g45\n").shows("1.00 s 1.00 s 10 late").lacks("early");
    screen.press(KeyCode::Esc).selects("python app.py");

    let mut script = machine();
    let hog = 4;
    script.add("maps", about!()).child_of(hog).lives(61.0, 65.0).counter(
        "readings",
        "count",
        |_| 1.0,
    );
    (script.add("map_class", about!(class = "heap")).child_of(hog).lives(61.0, 65.0))
        .gauge("rss", "kib", |_| 4096.0)
        .gauge("pss", "kib", |_| 2048.0)
        .gauge("mappings", "count", |_| 1.0);
    let mut screen = Screen::new(script);
    screen
        .types("n\n\t\t")
        .shows("heap 4.00 MiB 2.00 MiB")
        .types("\t")
        .shows("Record with --stacks");
    screen.types("L").shows("The process was not alive at this time");
}

#[test]
fn a_board_fits_80_by_24_without_colour() {
    let capture = std::fs::read(fixture("captures/simulated-rk3588.tacho")).unwrap();
    let mut screen = Screen::with(&capture, 80, false, Colours::Off);
    for label in ["CPU", "Memory", "NPU", "Temperature", "cpu6-7", "npu", "Phases", "Findings"] {
        assert!(screen.row(label).iter().any(|&cell| cell != ' '), "{label}");
    }
    screen.types("f").shows("slowdown: Throughput fell 22%");
    screen.types("f").shows("throttled: For 85.0 s heat capped").shows("· inference");
    screen.press(KeyCode::End).shows("1608 MHz").shows("800 MHz").shows("Enter open");
    let cells = &screen.terminal.backend().buffer().content;
    assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    screen.types("e").shows("Fit a heatsink").types("?").shows("q Quit").shows("missing data.");
    screen.types("q").shows("Temperature");
    assert!(screen.viewer.handle_key(KeyCode::Char('q').into()).is_break());
}

#[test]
fn lost_samples_are_shown_as_missing_and_named_at_the_cursor() {
    let mut chunks = machine().chunks();
    chunks[45].fill(0);
    let mut screen = Screen::with(&chunks.concat(), 85, false, Colours::On);
    // Chunk 45 starts at 90 s, and the rest of its segment depends on it.
    for row in [screen.row("CPU"), screen.row("Memory")] {
        assert_eq!(Vec::from_iter((0..60).filter(|&it| row[it] == '·')), [18, 19, 20, 21, 22, 23]);
    }
    screen.shows("DATA LOST").types("g100\n").shows("samples from 90.00 s to 120.00 s are lost");
    screen.types("e").shows("are damaged");
}

#[test]
fn the_time_between_the_runs_of_a_chosen_phase_is_missing() {
    let mut script = machine();
    script.event(
        299.0,
        "markers",
        batch([run("work", 0.0, 52.0), run("work", 252.0, 300.0)].concat()),
    );
    let mut screen = Screen::new(script);
    let filter = TimeFilter { phase: Some("work".to_owned()), ..TimeFilter::default() };
    let selected = filter.open_all(&screen.scratch.path("run.tacho")).unwrap().remove(0);
    screen.viewer = Viewer::new(selected, false, 85, Colours::On);
    screen.settle().types("LL").shows("the chosen phase was not running");
    for label in ["CPU", "Memory", "I/O"] {
        assert_eq!(screen.row(label)[11..50], ['·'; 39], "{label}");
    }
}

#[test]
fn a_capture_that_vanishes_gives_an_error_on_the_screen() {
    // The segments of a recording this long are not all in the cache.
    let mut screen = Screen::new(server(4000.0));
    std::fs::remove_file(screen.scratch.path("run.tacho")).unwrap();
    screen.types("g3000\n").shows("cannot read").shows("? help");
}

#[test]
fn a_live_cursor_stays_at_the_end_until_it_is_moved() {
    let chunks = machine().chunks();
    let mut screen = Screen::with(&chunks[..5].concat(), 85, true, Colours::On);
    let grow = |screen: &mut Screen, count: usize| {
        let mut selected = open(&screen.scratch.write("run.tacho", chunks[..count].concat()));
        selected.capture.assume_still_recording();
        screen.viewer.extend(selected, count < chunks.len());
        screen.settle();
    };
    screen.shows("LIVE").shows("9s to 10s").lacks("DATA LOST");
    grow(&mut screen, 61);
    screen.shows("2m01s to 2m02s").selects("burner").types("h").shows("PAUSED");
    grow(&mut screen, 70);
    screen.shows("2m00s to 2m01s").press(KeyCode::End).shows("LIVE").shows("2m19s to 2m20s");
    grow(&mut screen, 150);
    screen.shows("4m59s to 5m00s").lacks("LIVE").shows("Spikes");
}

#[test]
fn every_screen_can_be_drawn_at_every_size() {
    let board = std::fs::read(fixture("captures/simulated-rk3588.tacho")).unwrap();
    for capture in [machine().bytes(), board, Script::new(0.0).bytes()] {
        let mut screen = Screen::with(&capture, 80, false, Colours::On);
        for keys in ["", "n", "\n", "\t", "\t", "\t", "e", "?", "g"] {
            screen.types(keys);
            for (columns, rows) in [(0, 0), (1, 1), (49, 30), (50, 18), (51, 19), (300, 90)] {
                screen.terminal.backend_mut().resize(columns, rows);
                screen.settle();
                assert!(!screen.words().contains(char::is_control));
                assert_eq!(screen.words().contains("Enlarge the terminal"), columns == 49);
            }
        }
    }
}
