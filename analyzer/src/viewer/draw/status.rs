//! The single lines of the screen: the header, the two lines about the cursor, and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::{spike_text, text};
use crate::format::clock::elapsed;
use crate::load::{AttributeText, Span, seconds};
use crate::render::top;
use crate::viewer::{Prompt, Viewer};

pub fn header(viewer: &Viewer, area: Rect, buffer: &mut Buffer) {
    let capture = &viewer.model.selected.capture;
    let flags = [
        (capture.is_simulated(), "SIMULATED"),
        (capture.selected_process().is_some(), "FILTERED"),
        (!capture.losses.is_empty(), "DATA LOST"),
        (viewer.is_live && viewer.viewport.is_at_end(), "LIVE"),
        (viewer.is_live && !viewer.viewport.is_at_end(), "PAUSED"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| format!(" {flag}"));
    let flags = Line::raw(flags.collect::<String>());
    let host = capture.metadata.text("host").map(|host| format!(" · {host}")).unwrap_or_default();
    let length = elapsed(seconds(viewer.viewport.bounds().length()));
    let title = format!("{}{host} · {length}", capture.name);
    text(&title, area.width - flags.width() as u16).bold().render(area, buffer);
    let flags_area = Rect { x: area.right() - flags.width() as u16, ..area }.intersection(area);
    flags.style(viewer.colours.style(Color::Red)).bold().render(flags_area, buffer);
}

/// The time of the table below, which for a moment after a key is still the previous one.
fn table_span(viewer: &Viewer) -> Span {
    viewer.model.snapshot.key().map_or(viewer.viewport.cursor_span(), |key| key.span)
}

pub fn cursor_time(viewer: &Viewer, area: Rect, buffer: &mut Buffer) {
    let span = table_span(viewer);
    let mut parts = vec![top::span_title(span, &viewer.model.clock)];
    let chart = viewer.model.chart.value();
    let phases = chart.and_then(|it| Some(&it.phases[it.steps.iter().position(|&it| it == span)?]));
    parts.extend(phases.filter(|names| !names.is_empty()).map(|names| names.join(", ")));
    text(&parts.join(" · "), area.width).reversed().render(area, buffer);
}

/// The most important thing at the cursor: lost data, a spike, a finding, or else the totals.
pub fn cursor_note(viewer: &Viewer, area: Rect, buffer: &mut Buffer) {
    let (model, span, cursor) = (&viewer.model, table_span(viewer), viewer.viewport.cursor());
    let overlaps = |other: Span| other.from < span.to && span.from < other.to;
    let mut losses = model.selected.capture.losses.iter();
    let loss = losses.find(|loss| loss.span().is_some_and(overlaps));
    let loss = (loss.map(|loss| format!("Rates are averages here: {loss}")))
        .or_else(|| top::gap_warning(&model.snapshot.value()?.table));
    // Of several at the cursor, the one that the user jumped to is shown.
    let spike = (model.spikes().iter().filter(|it| overlaps(it.span)))
        .min_by_key(|it| it.span.from.midpoint(it.span.to).abs_diff(cursor))
        .map(spike_text);
    let finding = (model.findings().iter())
        .filter(|it| overlaps(it.span()) || span.contains(it.span().from))
        .min_by_key(|it| it.span().from.abs_diff(cursor))
        .map(|finding| format!("{}: {}", finding.kind.name(), finding.text));

    match loss.or(spike).or(finding) {
        Some(note) => text(&note, area.width).style(viewer.colours.style(Color::Yellow)),
        None => model
            .snapshot
            .value()
            .map_or_else(Line::default, |snapshot| text(&top::totals(&snapshot.table), area.width)),
    }
    .render(area, buffer);
}

pub fn footer(viewer: &Viewer, area: Rect, buffer: &mut Buffer) {
    let filter = &viewer.list.filter;
    let line = match (&viewer.prompt, &viewer.message) {
        (Some(Prompt::Time(typed)), _) => format!("Go to (14:30:05, 90s, -30s): {typed}█"),
        (Some(Prompt::Filter), _) => format!("Filter: {filter}█"),
        (None, Some(message)) => message.clone(),
        _ if viewer.overlay.is_some() => "↑↓ scroll  Esc back".to_owned(),
        _ if viewer.opened.is_some() => {
            "? help  q quit  Esc back  Tab next tab  ↑↓ scroll  ←→ move  +- zoom".to_owned()
        }
        _ if !filter.is_empty() => format!("Filter: {filter}  Esc clear  ? help  q quit"),
        _ => "? help  q quit  ←→ move  +- zoom  n spike  g time  s sort  / filter  Enter open"
            .to_owned(),
    };
    text(&line, area.width).reversed().render(area, buffer);
}
