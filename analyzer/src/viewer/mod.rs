//! The state and the screen of `tacho view`. The binary owns the terminal and passes keys in.
//!
//! The viewer computes no figure itself. [`model`] asks `analysis` for results on other threads,
//! [`input`] changes the state, and [`draw`] lays out whatever has arrived.

mod background;
mod draw;
mod input;
mod keys;
mod model;
mod process_list;
mod viewport;

use tachograph_schema::EntityId;

pub use self::draw::Colours;
use self::model::Model;
use self::process_list::ProcessList;
use self::viewport::Viewport;
use crate::load::Micros;
use crate::selection::SelectedRecording;

/// A jump to a time zooms in until a column is this short.
const MOMENT_COLUMN: Micros = 1_000_000;

pub struct Viewer {
    model: Model,
    viewport: Viewport,
    list: ProcessList,
    /// The process whose details are shown instead of the table.
    opened: Option<EntityId>,
    tab: DetailTab,
    overlay: Option<Overlay>,
    prompt: Option<Prompt>,
    /// Replaces the hints at the bottom of the screen until the next key.
    message: Option<String>,
    /// The first line that is shown of the overlay, the details or the table.
    scroll: usize,
    /// How many of those lines were on the screen when it was last drawn.
    page_rows: usize,
    /// Whether the recording is still growing.
    is_live: bool,
    colours: Colours,
}

#[derive(Clone, Copy, PartialEq)]
enum DetailTab {
    Threads,
    Waits,
    Memory,
    Functions,
}

impl DetailTab {
    const ALL: [Self; 4] = [Self::Threads, Self::Waits, Self::Memory, Self::Functions];
}

/// A page of text that covers the timeline and the table.
#[derive(Clone, Copy, PartialEq)]
enum Overlay {
    Help,
    Events,
}

/// A line that is being typed.
enum Prompt {
    Time(String),
    /// The text is the list's filter, which applies as it is typed.
    Filter,
}

impl Viewer {
    /// A viewer for a screen that is `columns` wide. A recording that `is_live` opens at its end.
    pub fn new(selected: SelectedRecording, is_live: bool, columns: u16, colours: Colours) -> Self {
        let viewport = if is_live { Viewport::live } else { Viewport::new };
        Viewer {
            viewport: viewport(selected.window.bounds(), draw::chart_columns(columns)),
            model: Model::new(selected),
            list: ProcessList::default(),
            opened: None,
            tab: DetailTab::Threads,
            overlay: None,
            prompt: None,
            message: None,
            scroll: 0,
            page_rows: 1,
            is_live,
            colours,
        }
    }

    /// Shows more of a growing recording. A cursor at its end stays at the end.
    pub fn extend(&mut self, selected: SelectedRecording, is_live: bool) {
        let bounds = selected.window.bounds();
        let mut was_at_end = self.viewport.is_at_end();
        if selected.capture.id == self.model.selected.capture.id {
            self.model.extend(selected);
        } else {
            // The processes and the times of another recording are unrelated to these.
            self.model = Model::new(selected);
            (self.opened, self.list.chosen, was_at_end) = (None, None, true);
            self.arrange();
        }
        self.is_live = is_live;
        self.viewport.set_bounds(bounds);
        if was_at_end {
            self.viewport.move_to(bounds.to);
        }
    }

    /// Notes that the recording can no longer be followed. What has been read stays on the screen.
    pub fn stop_following(&mut self, reason: String) {
        (self.is_live, self.message) = (false, Some(reason));
    }

    /// Puts the cursor on a moment.
    pub fn go_to(&mut self, time: Micros) {
        self.viewport.jump_to(time, MOMENT_COLUMN);
    }

    /// Collects finished queries and starts new ones. Returns whether the screen has changed.
    pub fn update(&mut self) -> bool {
        let arrivals = self.model.update(&self.viewport, self.opened);
        if arrivals.snapshot {
            self.arrange();
        }
        arrivals.any
    }

    /// Whether a later [`update`](Self::update) will have a result to collect.
    pub fn is_loading(&self) -> bool {
        self.model.is_loading()
    }

    fn arrange(&mut self) {
        self.list.arrange(self.model.snapshot.value_mut().map(|snapshot| &mut snapshot.table));
    }
}
