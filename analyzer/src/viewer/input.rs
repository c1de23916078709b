//! Changes the viewer's state in response to keys.

use std::ops::ControlFlow;

use anyhow::{Result, anyhow, ensure};
use ratatui::crossterm::event::{KeyCode, KeyEvent};

use super::keys::{self, Action, Direction};
use super::{DetailTab, Overlay, Prompt, Viewer};
use crate::analysis::process_table::SortKey;
use crate::analysis::spikes::Resource;
use crate::format::clock::elapsed;
use crate::load::{Micros, seconds};
use crate::selection::TimeSpec;

/// A jump to a spike zooms in until the spike is at least this many columns wide.
const SPIKE_COLUMNS: Micros = 3;

impl Viewer {
    /// Breaks if the user has asked to quit.
    pub fn handle_key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        self.message = None;
        if let Some(prompt) = self.prompt.take() {
            self.prompt = self.edit(prompt, key);
        } else if let Some(action) = keys::action(key) {
            return self.act(action);
        }
        ControlFlow::Continue(())
    }

    fn act(&mut self, action: Action) -> ControlFlow<()> {
        let is_scrolling = matches!(action, Action::Row(_) | Action::Page(_));
        // Any other key closes an overlay, and also acts unless it only asks for that.
        if let Some(overlay) = self.overlay.take_if(|_| !is_scrolling) {
            self.scroll = 0;
            if let (_, Action::Back | Action::Quit | Action::Open)
            | (Overlay::Help, Action::Help)
            | (Overlay::Events, Action::Events) = (overlay, action)
            {
                return ControlFlow::Continue(());
            }
        }
        match action {
            Action::Step(columns) => self.viewport.step(columns),
            Action::Start => self.viewport.move_to(Micros::MIN),
            Action::End => self.viewport.move_to(Micros::MAX),
            Action::ZoomIn => self.viewport.zoom_in(),
            Action::ZoomOut => self.viewport.zoom_out(),
            Action::ShowAll => self.viewport.show_all(),
            Action::GoTo => self.prompt = Some(Prompt::Time(String::new())),
            Action::Spike(direction) => self.go_to_spike(direction),
            Action::Finding(direction) => self.go_to_finding(direction),
            Action::Row(direction) => self.move_rows(direction as isize),
            Action::Page(direction) => self.move_rows(direction as isize * self.page_rows as isize),
            Action::Sort(direction) => {
                self.list.shift_sort(direction as isize);
                self.scroll = 0;
                self.arrange();
            }
            Action::ToggleTree => {
                self.list.is_flat ^= true;
                self.arrange();
            }
            Action::Filter => {
                (self.prompt, self.opened, self.list.chosen) = (Some(Prompt::Filter), None, None);
            }
            Action::Tab(direction) if self.opened.is_some() => {
                let index = self.tab as isize + direction as isize;
                self.tab = DetailTab::ALL[index.rem_euclid(DetailTab::ALL.len() as isize) as usize];
                self.scroll = 0;
            }
            Action::Open | Action::Tab(_) => self.open_selected(),
            Action::Back if self.opened.is_some() => (self.opened, self.scroll) = (None, 0),
            Action::Back => {
                self.list.filter.clear();
                self.list.chosen = None;
                self.arrange();
            }
            Action::Events => (self.overlay, self.scroll) = (Some(Overlay::Events), 0),
            Action::Help => (self.overlay, self.scroll) = (Some(Overlay::Help), 0),
            Action::Quit => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    /// Returns the prompt if it stays open.
    fn edit(&mut self, mut prompt: Prompt, key: KeyEvent) -> Option<Prompt> {
        let text = match &mut prompt {
            Prompt::Time(text) => text,
            Prompt::Filter => &mut self.list.filter,
        };
        match key.code {
            KeyCode::Char(character) if keys::is_plain(key) => text.push(character),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Esc => text.clear(),
            _ => {}
        }
        match &prompt {
            Prompt::Filter => self.arrange(),
            Prompt::Time(text) if key.code == KeyCode::Enter && !text.is_empty() => {
                match self.parse_time(text) {
                    Ok(time) => self.go_to(time),
                    Err(error) => self.message = Some(format!("{error:#}")),
                }
            }
            Prompt::Time(_) => {}
        }
        (!matches!(key.code, KeyCode::Enter | KeyCode::Esc)).then_some(prompt)
    }

    fn parse_time(&self, text: &str) -> Result<Micros> {
        let time = TimeSpec::parse(text).map_err(|error| anyhow!(error))?;
        let time = time.preferring_time_of_day().resolve(&self.model.selected.capture)?;
        let bounds = self.viewport.bounds();
        let [from, to] = [bounds.from, bounds.to].map(seconds).map(elapsed);
        ensure!(bounds.contains(time), "{text} is outside the recording, which is {from} to {to}");
        Ok(time)
    }

    fn move_rows(&mut self, rows: isize) {
        if self.overlay.is_some() || self.opened.is_some() {
            self.scroll = self.scroll.saturating_add_signed(rows);
        } else if let Some(snapshot) = self.model.snapshot.value() {
            self.list.move_selection(rows, &snapshot.table);
        }
    }

    fn open_selected(&mut self) {
        let Some(snapshot) = self.model.snapshot.value().filter(|_| self.opened.is_none()) else {
            return;
        };
        // Just after a jump to a spike, its process is chosen but its table has not arrived.
        let shown = self.model.snapshot.key().map(|key| key.span);
        let awaited = self.list.chosen.filter(|_| shown != Some(self.viewport.cursor_span()));
        self.list.chosen = awaited.or(self.list.selected_process(&snapshot.table));
        (self.opened, self.scroll) = (self.list.chosen, 0);
    }

    /// Sorts the table by the spike's resource, and selects the process that caused it.
    fn go_to_spike(&mut self, direction: Direction) {
        let middles =
            self.model.spikes().iter().map(|it| it.span.from.midpoint(it.span.to)).collect();
        let Some((index, time)) = self.next_of(middles, direction, "spike") else { return };
        let spike = &self.model.spikes()[index];
        self.list.sort = match spike.resource {
            Resource::Cpu | Resource::Forks => SortKey::Cpu,
            Resource::Memory => SortKey::Rss,
            Resource::Io => SortKey::Io,
        };
        (self.list.chosen, self.opened, self.scroll) = (spike.process, None, 0);
        self.list.filter.clear();
        self.viewport.jump_to(time, spike.span.length() / SPIKE_COLUMNS);
        self.arrange();
    }

    fn go_to_finding(&mut self, direction: Direction) {
        let starts = self.model.findings().iter().map(|finding| finding.span().from).collect();
        if let Some((_, time)) = self.next_of(starts, direction, "finding") {
            self.viewport.jump_to(time, Micros::MAX);
        }
    }

    /// The index and the time of the event that follows the cursor. The search wraps around at the
    /// ends of the recording.
    fn next_of(
        &mut self,
        times: Vec<Micros>,
        direction: Direction,
        noun: &str,
    ) -> Option<(usize, Micros)> {
        let mut events = Vec::from_iter(times.into_iter().enumerate());
        events.sort_by_key(|&(_, time)| time);
        // Simultaneous events are a microsecond apart, so that the cursor can stop at each.
        for index in 1..events.len() {
            events[index].1 = events[index].1.max(events[index - 1].1 + 1);
        }
        let cursor = self.viewport.cursor();
        let next = match direction {
            Direction::Forward => events.iter().find(|it| it.1 > cursor).or(events.first()),
            Direction::Backward => events.iter().rfind(|it| it.1 < cursor).or(events.last()),
        };
        if next.is_none() {
            self.message = Some(match self.model.overview.value() {
                Some(_) => format!("The recording has no {noun}."),
                None => "The recording has not been read to its end yet.".to_owned(),
            });
        }
        next.copied()
    }
}
