//! What each key does. The help screen is made from the same table.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Backward = -1,
    Forward = 1,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Moves the cursor by this many columns.
    Step(i64),
    Start,
    End,
    ZoomIn,
    ZoomOut,
    ShowAll,
    GoTo,
    Spike(Direction),
    Finding(Direction),
    Row(Direction),
    Page(Direction),
    Sort(Direction),
    ToggleTree,
    Filter,
    Open,
    Tab(Direction),
    Back,
    Events,
    Help,
    Quit,
}

/// One line of the help screen, and the keys that it describes.
pub struct Binding {
    pub keys: &'static str,
    pub help: &'static str,
    actions: &'static [(KeyCode, Action)],
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = {
    use Action::*;
    use Direction::{Backward, Forward};
    use KeyCode::{self as Key, Char};

    const fn bind(
        keys: &'static str,
        help: &'static str,
        actions: &'static [(KeyCode, Action)],
    ) -> Binding {
        Binding { keys, help, actions }
    }
    &[
        bind("← →  h l", "Move the cursor by one column", &[
            (Key::Left, Step(-1)), (Key::Right, Step(1)), (Char('h'), Step(-1)), (Char('l'), Step(1)),
        ]),
        bind("H L", "Move it by ten columns", &[(Char('H'), Step(-10)), (Char('L'), Step(10))]),
        bind("Home End", "Go to the start or the end. End resumes --follow", &[
            (Key::Home, Start), (Key::End, End),
        ]),
        bind("+ - 0", "Zoom in, zoom out, or show the whole recording", &[
            (Char('+'), ZoomIn), (Char('='), ZoomIn), (Char('-'), ZoomOut), (Char('0'), ShowAll),
        ]),
        bind("g", "Go to a time: 14:30:05, 90s, 1h20m, -30s or a date", &[(Char('g'), GoTo)]),
        bind("n N", "Go to the next or the previous spike", &[
            (Char('n'), Spike(Forward)), (Char('N'), Spike(Backward)),
        ]),
        bind("f F", "Go to the next or the previous finding", &[
            (Char('f'), Finding(Forward)), (Char('F'), Finding(Backward)),
        ]),
        bind("e", "List the findings, spikes and lost data in full", &[(Char('e'), Events)]),
        bind("↑ ↓  k j", "Select a process, or scroll", &[
            (Key::Up, Row(Backward)), (Key::Down, Row(Forward)),
            (Char('k'), Row(Backward)), (Char('j'), Row(Forward)),
        ]),
        bind("PgUp PgDn", "The same, by a page", &[
            (Key::PageUp, Page(Backward)), (Key::PageDown, Page(Forward)),
        ]),
        bind("s S", "Sort by the next or the previous column", &[
            (Char('s'), Sort(Forward)), (Char('S'), Sort(Backward)),
        ]),
        bind("t", "Switch between the process tree and a flat list", &[(Char('t'), ToggleTree)]),
        bind("/", "Filter by a pid, or by a part of a name or command", &[(Char('/'), Filter)]),
        bind("Enter", "Open the selected process", &[(Key::Enter, Open)]),
        bind("Tab", "Show its threads, waits, memory or functions", &[
            (Key::Tab, Tab(Forward)), (Key::BackTab, Tab(Backward)),
        ]),
        bind("Esc", "Go back, or clear the filter", &[(Key::Esc, Back)]),
        bind("?", "Show this help", &[(Char('?'), Help), (Key::F(1), Help)]),
        bind("q", "Quit", &[(Char('q'), Quit)]),
    ]
};

/// Whether a key was pressed without Control or Alt.
pub fn is_plain(key: KeyEvent) -> bool {
    !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
}

pub fn action(key: KeyEvent) -> Option<Action> {
    let mut actions = BINDINGS.iter().flat_map(|binding| binding.actions);
    actions.find(|(code, _)| *code == key.code && is_plain(key)).map(|&(_, action)| action)
}
