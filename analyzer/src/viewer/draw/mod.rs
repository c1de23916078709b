//! Lays out the screen. All text from a capture passes through [`text`], which makes it printable.

mod details;
mod overlays;
mod status;
mod timeline;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Paragraph, Widget, Wrap};

pub use self::timeline::chart_columns;
use super::Viewer;
use crate::analysis::spikes::Spike;
use crate::format::text::{fit, wrap};
use crate::render::summary::spike_level;
use crate::render::table::Table;
use crate::render::top::TableLayout;

const MIN_WIDTH: u16 = 50;
const MIN_HEIGHT: u16 = 18;

/// Colour is never the only way in which something is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Colours {
    On,
    Off,
}

impl Colours {
    fn style(self, colour: Color) -> Style {
        if self == Colours::On { Style::new().fg(colour) } else { Style::new() }
    }
}

/// One line of text that is safe to show and fits a width.
fn text(raw: &str, width: u16) -> Line<'static> {
    Line::raw(fit(raw, width.into()))
}

/// The lines of a paragraph that starts with a label.
fn paragraph(label: &str, raw: &str, width: u16) -> Vec<Line<'static>> {
    wrap(label, raw, width.into()).lines().map(|line| Line::raw(line.to_owned())).collect()
}

/// The lines of a table, starting with its headings.
fn table_lines(table: &Table) -> Vec<Line<'static>> {
    let mut lines = Vec::from_iter(table.to_text().lines().map(|line| Line::raw(line.to_owned())));
    lines.iter_mut().take(1).for_each(|headings| headings.style = Style::new().bold());
    lines
}

fn spike_text(spike: &Spike) -> String {
    let [peak, usual] = [spike.peak, spike.usual].map(|level| spike_level(spike.resource, level));
    let process = (spike.label.as_ref().zip(spike.pid))
        .map_or("no recorded process".to_owned(), |(label, pid)| format!("{label} ({pid})"));
    format!("{} spike to {peak}, usually {usual}, from {process}", spike.resource.title())
}

impl Viewer {
    pub fn draw(&mut self, frame: &mut Frame) {
        let (area, buffer) = (frame.area(), frame.buffer_mut());
        if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
            let advice = format!("Enlarge the terminal to {MIN_WIDTH}×{MIN_HEIGHT}, or press q.");
            return Paragraph::new(advice).wrap(Wrap { trim: true }).render(area, buffer);
        }
        self.viewport.set_width(chart_columns(area.width));
        let [line, rest] = [Constraint::Length(1), Constraint::Fill(1)];
        let [header, body, footer] = area.layout(&Layout::vertical([line, rest, line]));
        status::header(self, header, buffer);
        status::footer(self, footer, buffer);
        if let Some(overlay) = self.overlay {
            let lines = overlays::lines(self, overlay, body.width);
            return self.draw_scrolled(lines, 0, body, buffer);
        }

        let max_height = area.height / 2;
        let height = timeline::draw(self, Rect { height: max_height, ..body }, buffer);
        let rows = [Constraint::Length(height), line, line, rest];
        let [_, time, note, lower] = body.layout(&Layout::vertical(rows));
        status::cursor_time(self, time, buffer);
        status::cursor_note(self, note, buffer);
        if let Some(error) = self.model.snapshot.error() {
            Text::from(paragraph("", &format!("{error:#}"), lower.width)).render(lower, buffer);
        } else if self.opened.is_some() {
            let (lines, fixed) = details::lines(self, lower.width);
            self.draw_scrolled(lines, fixed, lower, buffer);
        } else {
            self.draw_processes(lower, buffer);
        }
    }

    /// Draws lines, of which the first `fixed` stay in place while the others scroll.
    fn draw_scrolled(&mut self, mut lines: Vec<Line>, fixed: usize, area: Rect, to: &mut Buffer) {
        self.page_rows = usize::from(area.height).saturating_sub(fixed).max(1);
        self.scroll = self.scroll.min(lines.len().saturating_sub(fixed + self.page_rows));
        if self.scroll > 0 {
            lines.drain(fixed..fixed + self.scroll);
        }
        Text::from(lines).render(area, to);
    }

    /// Only the rows on the screen are formatted, since a build can have 100,000 processes.
    fn draw_processes(&mut self, area: Rect, buffer: &mut Buffer) {
        let Some(snapshot) = self.model.snapshot.value() else { return };
        let (rows, selected) = (self.list.rows(), self.list.selected());
        if rows.is_empty() {
            let reason = if snapshot.table.processes.is_empty() {
                "No process was recorded at this time."
            } else {
                "No process matches the filter. Esc clears it."
            };
            return text(reason, area.width).render(area, buffer);
        }
        self.page_rows = usize::from(area.height).saturating_sub(1).max(1);
        self.scroll = (self.scroll.min(rows.len().saturating_sub(self.page_rows)))
            .clamp((selected + 1).saturating_sub(self.page_rows), selected);
        let shown = &rows[self.scroll..rows.len().min(self.scroll + self.page_rows)];
        let layout = TableLayout { sort: self.list.sort, columns: area.width.into() };
        let mut lines = table_lines(&layout.processes(&snapshot.table, shown));
        let highlighted = &mut lines[1 + selected - self.scroll];
        *highlighted = std::mem::take(highlighted).reversed();
        Text::from(lines).render(area, buffer);
    }
}
